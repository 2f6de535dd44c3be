//! A small `tokenizer.json` of every family and variant that our own engines run.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::vocabulary::TrainedVocab;

pub const CL100K: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*",
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
);
pub const O200K: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
    r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?",
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
);
pub const QWEN35: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*",
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
);
const DEEPSEEK: [&str; 3] = [
    r"\p{N}{1,3}",
    "[一-龥\u{3040}-ゟ゠-ヿ]+",
    concat!(
        r##"[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|"##,
        "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"
    ),
];

pub const NAMES: [&str; 23] = [
    "gpt2",
    "prefix_space",
    "shuffled",
    "pythia",
    "smollm2",
    "llama3",
    "qwen",
    "llama4",
    "tekken",
    "mistral",
    "mistral_split",
    "llama2",
    "gemma",
    "bert",
    "bert_cased",
    "bert_accents",
    "t5",
    "xlmr",
    "unigram_whole",
    "bpe_words",
    "deepseek",
    "qwen35",
    "kimi",
];

pub static BYTES: LazyLock<TrainedVocab> = LazyLock::new(TrainedVocab::bytes);
pub static RANKS: LazyLock<TrainedVocab> = LazyLock::new(|| BYTES.clone().with_every_merge());
pub static CHARACTERS: LazyLock<TrainedVocab> = LazyLock::new(|| TrainedVocab::characters(false));

/// One of [`NAMES`]. Each has the special tokens `<s>`, `</s>` and `<|endoftext|>`, and a template of the first two.
pub fn tokenizer(name: &str) -> Value {
    let none = Value::Null;
    let nfc = json!({ "type": "NFC" });
    let one_digit = |pattern: &str| pattern.replace("{1,3}", "");
    let replace_spaces = json!({ "type": "Replace", "pattern": { "String": " " }, "content": "▁" });
    let words = pre_tokenizer_steps([json!({ "type": "WhitespaceSplit" }), metaspace("always", true)]);
    let bert_pre_tokenizer = json!({ "type": "BertPreTokenizer" });
    let (normalizer, pre_tokenizer, model) = match name {
        "gpt2" => (none, byte_level(false, true), BYTES.byte_level_bpe()),
        "prefix_space" => (none, byte_level(true, true), BYTES.byte_level_bpe()),
        "shuffled" => (none, byte_level(false, true), RANKS.clone().shuffled().byte_level_bpe()),
        "pythia" => (nfc, byte_level(false, true), BYTES.byte_level_bpe()),
        "smollm2" => {
            let digits = json!({ "type": "Digits", "individual_digits": true });
            (none, pre_tokenizer_steps([digits, byte_level(false, true)]), without_a_byte(BYTES.byte_level_bpe()))
        }
        "llama3" => (none, pattern_pre_tokenizer(CL100K), tiktoken_style_bpe()),
        "qwen" => (nfc, pattern_pre_tokenizer(&one_digit(CL100K)), tiktoken_style_bpe()),
        "llama4" => (none, pattern_pre_tokenizer(O200K), tiktoken_style_bpe()),
        "tekken" => (
            none,
            pattern_pre_tokenizer(&one_digit(O200K).replace("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", "")),
            tiktoken_style_bpe(),
        ),
        "deepseek" => {
            let splits = DEEPSEEK.map(|regex| split(regex, "Isolated")).into();
            (normalizer_steps([]), splits_pre_tokenizer(splits, false), BYTES.byte_level_bpe())
        }
        "qwen35" => (nfc, pattern_pre_tokenizer(QWEN35), tiktoken_style_bpe()),
        "kimi" => {
            let without_han = O200K.replace(r"{M}]", r"{M}&&[^\p{Han}]]").replace("/]", "]");
            (none, pattern_pre_tokenizer(&(r"[\p{Han}]+|".to_owned() + &without_han)), tiktoken_style_bpe())
        }
        "mistral" => (none, metaspace("first", false), CHARACTERS.sentencepiece_bpe()),
        "mistral_split" => (none, metaspace("always", true), CHARACTERS.sentencepiece_bpe()),
        "llama2" => {
            let prepend = json!({ "type": "Prepend", "prepend": "▁" });
            (normalizer_steps([prepend, replace_spaces]), none, CHARACTERS.sentencepiece_bpe())
        }
        "gemma" => {
            let split = json!({ "type": "Split", "pattern": { "String": " " }, "behavior": "MergedWithPrevious", "invert": false });
            (replace_spaces, split, TrainedVocab::characters(true).sentencepiece_bpe())
        }
        "bert" => (bert(true, None), bert_pre_tokenizer, CHARACTERS.wordpiece()),
        "bert_cased" => (bert(false, None), bert_pre_tokenizer, CHARACTERS.wordpiece()),
        "bert_accents" => (bert(true, Some(false)), bert_pre_tokenizer, CHARACTERS.wordpiece()),
        "t5" => (charsmap(), words, CHARACTERS.unigram()),
        "xlmr" => {
            let squeeze = json!({ "type": "Replace", "pattern": { "Regex": " {2,}" }, "content": " " });
            (normalizer_steps([charsmap(), squeeze]), metaspace("always", true), CHARACTERS.unigram())
        }
        "unigram_whole" => (none, metaspace("never", false), CHARACTERS.unigram()),
        "bpe_words" => (nfc, words, CHARACTERS.sentencepiece_bpe()),
        _ => panic!("no fixture {name}"),
    };
    assemble(normalizer, pre_tokenizer, model)
}

/// [`tokenizer`], with added tokens of every kind.
pub fn with_added_tokens(name: &str) -> Value {
    let mut file = tokenizer(name);
    file["added_tokens"].as_array_mut().unwrap().extend([
        added("<left>", &["lstrip"]),
        added("<right>", &["rstrip", "normalized"]),
        added("<both>", &["lstrip", "rstrip"]),
        added("[MASK]", &["lstrip", "special"]),
        added("word", &["single_word"]),
        added("The", &["single_word", "normalized"]),
        added("e\u{301}", &["normalized"]),
        added("s>", &[]),
        added("--", &[]),
        added("----", &[]),
    ]);
    file
}

/// An added token with these `flags` set. Its id is wrong on purpose, because `tokenizers` ignores it.
pub fn added(content: &str, flags: &[&str]) -> Value {
    let mut token = json!({ "id": 0, "content": content });
    for flag in ["single_word", "lstrip", "rstrip", "normalized", "special"] {
        token[flag] = flags.contains(&flag).into();
    }
    token
}

pub fn pattern_pre_tokenizer(pattern: &str) -> Value {
    splits_pre_tokenizer(vec![split(pattern, "Isolated")], false)
}

pub fn split(regex: &str, behavior: &str) -> Value {
    json!({ "type": "Split", "pattern": { "Regex": regex }, "behavior": behavior, "invert": false })
}

/// These steps, and then a byte-level one. With `use_regex`, that cuts by GPT-2's pattern.
pub fn splits_pre_tokenizer(mut steps: Vec<Value>, use_regex: bool) -> Value {
    steps.push(byte_level(false, use_regex));
    json!({ "type": "Sequence", "pretokenizers": steps })
}

fn assemble(normalizer: Value, pre_tokenizer: Value, model: Value) -> Value {
    let vocab = &model["vocab"];
    let first_added = vocab.as_object().map_or_else(|| vocab.as_array().unwrap().len(), |tokens| tokens.len());
    json!({
        "version": "1.0",
        "added_tokens": (["<s>", "</s>", "<|endoftext|>"].map(|content| added(content, &["special"]))),
        "normalizer": normalizer,
        "pre_tokenizer": pre_tokenizer,
        "post_processor": { "type": "BertProcessing", "cls": ["<s>", first_added], "sep": ["</s>", first_added + 1] },
        "model": model,
    })
}

fn tiktoken_style_bpe() -> Value {
    let mut model = RANKS.byte_level_bpe();
    model["ignore_merges"] = true.into();
    model
}

/// Leaves `q` with no token, so that it vanishes from the text.
fn without_a_byte(mut model: Value) -> Value {
    let vocab = model["vocab"].as_object_mut().unwrap();
    let id = vocab.remove("q").unwrap();
    vocab.insert("no byte-level token".into(), id);
    model["merges"].as_array_mut().unwrap().retain(|pair| pair[0] != "q" && pair[1] != "q");
    model
}

fn byte_level(add_prefix_space: bool, use_regex: bool) -> Value {
    json!({ "type": "ByteLevel", "add_prefix_space": add_prefix_space, "trim_offsets": true, "use_regex": use_regex })
}

fn metaspace(prepend_scheme: &str, split: bool) -> Value {
    json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": prepend_scheme, "split": split })
}

fn bert(lowercase: bool, strip_accents: Option<bool>) -> Value {
    json!({
        "type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true,
        "strip_accents": strip_accents, "lowercase": lowercase,
    })
}

fn pre_tokenizer_steps(steps: [Value; 2]) -> Value {
    json!({ "type": "Sequence", "pretokenizers": steps })
}

fn normalizer_steps<const N: usize>(steps: [Value; N]) -> Value {
    json!({ "type": "Sequence", "normalizers": steps[..] })
}

/// A few SentencePiece rules, compiled to a Darts double array in which each node has a block of 256 units.
fn charsmap() -> Value {
    let rules = [
        ("\n", " "),
        ("\r", " "),
        ("\u{a0}", " "),
        ("\u{1c}", ""),
        ("ﬁ", "fi"),
        ("１", "1"),
        ("É", "e"),
        ("H", "h"),
        ("e\u{301}", "é"),
        ("𠀀", "中"),
        ("한", "a"),
        ("\u{600}", "s"),
    ];
    let mut units = vec![0u32; 512];
    units[0] = 256 << 10;
    let mut blocks = BTreeMap::from([(&b""[..], 256)]);
    let mut replacements = Vec::new();
    for (from, to) in rules.map(|(from, to)| (from.as_bytes(), to)) {
        for len in 1..=from.len() {
            let place = blocks[&from[..len - 1]] ^ usize::from(from[len - 1]);
            let block = *blocks.entry(&from[..len]).or_insert(units.len());
            units.resize(units.len().max(block + 256), 0);
            units[place] |=
                ((place ^ block) as u32) << 10 | u32::from(len == from.len()) << 8 | u32::from(from[len - 1]);
        }
        units[blocks[from]] = 1 << 31 | replacements.len() as u32;
        replacements.extend(to.bytes().chain([0]));
    }
    let words = [4 * units.len() as u32].into_iter().chain(units);
    let compiled: Vec<u8> = words.flat_map(u32::to_le_bytes).chain(replacements).collect();
    json!({ "type": "Precompiled", "precompiled_charsmap": BASE64_STANDARD.encode(compiled) })
}
