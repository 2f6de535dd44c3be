//! Small tokenizers for the GPU self-test and the unit tests, and seeded text that gives every kernel something to do.

use std::collections::{BTreeSet, HashMap};

use crate::tokenizer::normalizer::Normalizer;
use crate::tokenizer::patterns::Pattern;
use crate::tokenizer::spec::{AddedToken, Alphabet, Bpe, Merge, Model, PreTokenizer, Spec, SubwordSpec, WordPiece};
use crate::tokenizer::split::Split;
use crate::tokenizer::trie::Trie;
use crate::tokenizer::vocab::{METASPACE, Vocab};

/// The vocabularies hold these words, and the tokens that merge into them.
const WORDS: [&str; 14] = [
    " the",
    "there",
    " internationalization",
    "ing",
    "aaaa",
    "abab",
    "        ",
    "----------------",
    "2024",
    "école",
    " привет",
    "日本語",
    "'ll",
    "HTTP",
];

const OTHER_FRAGMENTS: [&str; 40] = [
    " ",
    " ",
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "\u{a0}",
    "\u{3000}",
    "'",
    "'s",
    "'R",
    "'v",
    "e",
    "L",
    "ſ",
    "a",
    "b",
    "X",
    "7",
    "٣",
    "/",
    "!",
    ".",
    "<",
    "<a>",
    "<b>",
    "<a><b>",
    "▁",
    "本",
    "旦",
    "😀",
    "e\u{301}",
    "\u{323}",
    "\u{212b}",
    "한",
    "\u{1112}\u{1161}",
    "\u{958}",
    "\0",
    "İ",
];

/// This is more than three tiles, even for the kernel with the largest ones.
const TEXT_BYTES: usize = 13_000;

/// Rows that the kernels encode without the host. They include null and empty rows, and a piece for every queue.
pub fn rows(seed: u64) -> Vec<Option<String>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut rows = vec![Some(String::new()), None];
    for len in [20, 40, 100, 200, 500] {
        rows.push(Some((0..len).map(|_| if random.bool() { 'a' } else { 'b' }).collect()));
    }
    rows.push(Some(format!("{}\n{}x {}", " ".repeat(70), " ".repeat(70), "1234567".repeat(12))));
    let mut bytes = 0;
    while bytes < TEXT_BYTES {
        let fragments = if random.u8(..16) == 0 { 600 } else { random.usize(..24) };
        let mut fragment = |_| match random.u8(..3) {
            0 => WORDS[random.usize(..WORDS.len())],
            _ => OTHER_FRAGMENTS[random.usize(..OTHER_FRAGMENTS.len())],
        };
        let row: String = (0..fragments).map(&mut fragment).collect();
        bytes += row.len();
        rows.push(Some(row));
    }
    rows.extend([None, Some(String::new())]);
    rows
}

/// DeepSeek V3's three steps, the last of which leaves some text unmatched.
pub fn deepseek_splits() -> Vec<Split> {
    let rest = concat!(
        r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*",
        r"|\s*[\r\n]+|\s+(?!\S)|\s+"
    );
    [r"\p{N}{1,3}", r"[\u4e00-\u9fa5\u3040-\u30ff]+", rest].map(Split::isolated).into()
}

/// Kimi K2's pattern is nearly `o200k`, with Han characters apart.
#[cfg(test)]
pub fn kimi_splits() -> Vec<Split> {
    let words = Pattern::O200k.regex().replace(r"\p{M}]", r"\p{M}&&[^\p{Han}]]").replace(r"\n/]", r"\n]");
    vec![Split::isolated(format!(r"[\p{{Han}}]+|{words}"))]
}

/// BPE with a pattern that has no name. Within `abab`, its machine uses every mark.
pub fn bpe_with_own_pattern() -> Spec {
    let splits = [deepseek_splits(), vec![Split::isolated("ababa|[ab]")]].concat();
    let pattern = Pattern::new(splits).expect("it is within the limits");
    bpe(
        Normalizer::None,
        PreTokenizer::ByteLevel { pattern, add_prefix_space: false },
        vec![added_token("<a>", FREE_ID)],
    )
}

/// The first id that the models leave free.
pub const FREE_ID: u32 = 2000;

pub fn added_token(text: &str, id: u32) -> AddedToken {
    let text = text.to_owned();
    AddedToken { text, id, enabled: true, normalized: false, single_word: false, lstrip: false, rstrip: false }
}

pub fn bpe(normalizer: Normalizer, pre_tokenizer: PreTokenizer, added_tokens: Vec<AddedToken>) -> Spec {
    let alphabet =
        if matches!(pre_tokenizer, PreTokenizer::ByteLevel { .. }) { Alphabet::Bytes } else { Alphabet::Chars };
    let all = (0..=u8::MAX).map(|byte| if alphabet == Alphabet::Bytes { vec![byte] } else { Vec::new() }).collect();
    let mut tokens = VocabBuilder { all, ..VocabBuilder::default() };
    if alphabet == Alphabet::Bytes {
        tokens.ids = tokens.all.iter().cloned().zip(0..).collect();
    }
    let mut merges = Vec::new();
    for word in WORDS {
        let mut subwords: Vec<Vec<u8>> = match alphabet {
            Alphabet::Bytes => word.bytes().map(|byte| vec![byte]).collect(),
            Alphabet::Chars => word.replace(' ', METASPACE).chars().map(|c| c.to_string().into()).collect(),
        };
        while subwords.len() > 1 {
            for pair in subwords.chunks_exact(2) {
                let merge =
                    Merge { left: tokens.id(&pair[0]), right: tokens.id(&pair[1]), merged: tokens.id(&pair.concat()) };
                if !merges.contains(&merge) {
                    merges.push(merge);
                }
            }
            subwords = subwords.chunks(2).map(<[_]>::concat).collect();
        }
    }
    let byte_ids = std::array::from_fn(|byte| byte as u32);
    let model = Model::Bpe(Bpe { alphabet, byte_ids, merges, ignore_merges: false }.into());
    Spec::Subword(
        SubwordSpec { added_tokens, normalizer, pre_tokenizer, vocab: tokens.all.into_iter().collect(), model }.into(),
    )
}

#[derive(Default)]
struct VocabBuilder {
    all: Vec<Vec<u8>>,
    ids: HashMap<Vec<u8>, u32>,
}

impl VocabBuilder {
    fn id(&mut self, token: &[u8]) -> u32 {
        *self.ids.entry(token.to_vec()).or_insert_with(|| {
            self.all.push(token.to_vec());
            self.all.len() as u32 - 1
        })
    }
}

pub fn word_piece(normalizer: Normalizer) -> Spec {
    let subwords = WORDS.iter().map(|word| word.trim()).chain(["a", "b", "e", "l", "s", "x", "7", "!", "本", "ᄒ", "ᅡ"]);
    let subwords: BTreeSet<&str> = subwords.filter(|subword| !subword.is_empty()).collect();
    let tokens = subwords.iter().flat_map(|subword| [subword.to_string(), format!("##{subword}")]);
    let vocab: Vocab = ["[UNK]".to_owned()].into_iter().chain(tokens).collect();
    let model = Model::WordPiece(WordPiece { prefix: "##".into(), max_chars: 100, unk: 0 });
    Spec::Subword(
        SubwordSpec { added_tokens: Vec::new(), normalizer, pre_tokenizer: PreTokenizer::Bert, vocab, model }.into(),
    )
}

/// A token of this many `^` spans whole tiles.
pub const LONG_TOKEN: usize = 1100;

pub fn trie() -> Spec {
    let long = "^".repeat(LONG_TOKEN);
    let tokens = WORDS.iter().copied().chain(["a", "b", "ab", "ba", " ", "^", "e ", &long]);
    Spec::Trie { trie: Trie::from_tokens((2..).zip(tokens.map(str::as_bytes))).into(), unk: 1 }
}
