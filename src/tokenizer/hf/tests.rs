//! Checks the rules for cuts by themselves, at every place that they allow, on tokenizers made of random steps.

use fastrand::Rng;
use serde_json::{Map, Value, json};
use tokenizers::Tokenizer;

use super::cut_rule::{self, CONTEXT_LETTERS};
use super::encode_whole;

const FRAGMENTS: [&str; 20] = [
    "ab", "ab", "ba", "cc", "a", "中中", " ", " ", " ", " ", ",", ",", "。", "\n", "1", "A", "\u{301}", "'s", "▁",
    "<x>",
];

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    random.choice(choices).unwrap().clone()
}

fn pattern(random: &mut Rng) -> Value {
    let regexes = [
        " ",
        r"\s+",
        " {2,}",
        "ab",
        "cab",
        "b ",
        r" ?\p{L}+|\s+(?!\S)|\s+",
        r"\w{1,3}",
        r"\w+ ?",
        ",.*?,",
        r"\d",
        "^a",
    ];
    json!({ "Regex": pick(random, &regexes) })
}

fn normalizer(random: &mut Rng) -> Value {
    match random.u8(..5) {
        0 => json!({ "type": "Replace", "pattern": pattern(random), "content": pick(random, &["", " ", "▁", "a"]) }),
        1 => json!({ "type": "Prepend", "prepend": "▁" }),
        2 => json!({ "type": "Strip", "strip_left": true, "strip_right": random.bool() }),
        _ => json!({ "type": pick(random, &["NFKC", "NFD", "Lowercase", "StripAccents", "Nmt"]) }),
    }
}

fn pre_tokenizer(random: &mut Rng) -> Value {
    let behavior =
        pick(random, &["Isolated", "Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]);
    let (scheme, flag) = (pick(random, &["first", "always", "never"]), random.bool());
    match random.u8(..9) {
        0..3 => {
            json!({ "type": "Split", "pattern": pattern(random), "behavior": behavior, "invert": random.u8(..4) == 0 })
        }
        3 => json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": flag }),
        4 => json!({ "type": "ByteLevel", "add_prefix_space": flag, "trim_offsets": true, "use_regex": random.bool() }),
        5 => json!({ "type": "Punctuation", "behavior": behavior }),
        6 => json!({ "type": "Digits", "individual_digits": flag }),
        _ => json!({ "type": pick(random, &["Whitespace", "WhitespaceSplit", "BertPreTokenizer", "UnicodeScripts"]) }),
    }
}

/// BPE with random merges, or with a mark on the last token of each piece, so that the ids show where pieces end.
fn model(random: &mut Rng) -> Value {
    let mut tokens: Vec<String> = "?abc中 ,。▁Ġ1".chars().map(String::from).collect();
    let mut merges = Vec::new();
    let suffix = random.bool().then_some("</w>");
    match suffix {
        Some(suffix) => tokens.extend(tokens.clone().into_iter().map(|token| token + suffix)),
        None => merges.extend((0..15).map(|_| {
            let pair = [pick(random, &tokens), pick(random, &tokens)];
            tokens.push(pair.concat());
            pair
        })),
    }
    tokens.sort();
    tokens.dedup();
    let vocab: Map<_, _> = tokens.into_iter().zip((0..).map(Value::from)).collect();
    json!({ "type": "BPE", "vocab": vocab, "merges": merges, "unk_token": "?", "fuse_unk": true, "end_of_word_suffix": suffix })
}

fn random_tokenizer(random: &mut Rng) -> Value {
    let added = json!({
        "id": 0, "content": pick(random, &["<x>", "<x>", "cc", "b a", "b,", " a", "ab1"]), "special": false,
        "single_word": random.bool(), "lstrip": random.bool(), "rstrip": random.bool(), "normalized": random.bool(),
    });
    let normalizers: Vec<_> = (0..random.u8(..3)).map(|_| normalizer(random)).collect();
    let pre_tokenizers: Vec<_> = (0..random.u8(..4)).map(|_| pre_tokenizer(random)).collect();
    json!({
        "added_tokens": [added],
        "normalizer": { "type": "Sequence", "normalizers": normalizers },
        "pre_tokenizer": { "type": "Sequence", "pretokenizers": pre_tokenizers },
        "model": model(random),
    })
}

/// Set `ROCPIPE_TEST_ROUNDS` for a longer search.
#[test]
fn no_cut_that_a_rule_allows_changes_the_ids() {
    let rounds = std::env::var("ROCPIPE_TEST_ROUNDS").map_or(50, |rounds| rounds.parse().unwrap());
    let mut cuts = 0;
    for seed in 0..rounds {
        let random = &mut Rng::with_seed(seed);
        let file = random_tokenizer(random);
        let tokenizer = Tokenizer::from_bytes(file.to_string()).unwrap();
        let rules = cut_rule::rules(&tokenizer);
        for _ in 0..60 {
            let text: String = (0..20).map(|_| pick(random, &FRAGMENTS)).collect();
            let ids = |text: &str| encode_whole(&tokenizer, text);
            let Ok(whole) = ids(&text) else { continue };
            for (at, _) in text.char_indices().filter(|&(at, _)| rules.iter().any(|rule| rule.allows(&text, at))) {
                let (start, _) = text[..at].char_indices().nth_back(CONTEXT_LETTERS - 1).unwrap();
                let [before, repeated, after] =
                    [&text[..at], &text[start..at], &text[start..]].map(|text| ids(text).unwrap());
                assert_eq!(
                    [&before, &after[repeated.len()..]].concat(),
                    whole,
                    "seed {seed}, {text:?} at {at}: {file}"
                );
                cuts += 1;
            }
        }
    }
    assert!(cuts > 5 * rounds, "{cuts} cuts");
}
