//! Unigram models, charsmaps, and vocabularies whose tokens span words.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{WAVES, assert_exact};
use crate::tokenize::fixtures::{self, added};
use crate::tokenize::harness::Job;
use crate::tokenize::text;

/// Characters that the charsmaps replace, and some for each rule of graphemes: controls, marks of two to four bytes, a
/// joiner and emoji, viramas and consonants, Hangul, and a flag's half.
const GRAPHEME_PARTS: &str = "eeHÉaи \r\r\n\n\t\u{a0}\u{1c}\u{200b}ﬁ１ｶﾞ\u{301}\u{301}\u{306}\u{323}\u{653}ا\u{93e}\u{fe0f}\u{1d165}\
                              \u{200c}\u{200d}©™😀\u{94d}\u{1cf5}क\u{958}한\u{1112}\u{1161}\u{11ab}🇫𠀀";

/// Rows of up to `max_len` of these parts.
fn mixtures(parts: &[String], rows: usize, max_len: usize) -> Vec<Option<String>> {
    let mut random = Rng::with_seed(rows as u64);
    let mut row = |_| (0..random.usize(..=max_len)).map(|_| &*parts[random.usize(..parts.len())]).collect();
    (0..rows).map(|index| Some(row(index))).collect()
}

/// Short rows, so that one doubtful grapheme takes few others with it to the host.
pub fn graphemes(rows: usize) -> Job {
    // The last two characters would be replaced as a whole, if the first did not join them.
    let conjunct = text::rows(&["\u{1cf5}\u{958}\u{306}"]);
    Job::new([conjunct, mixtures(&Vec::from_iter(GRAPHEME_PARTS.chars().map(String::from)), rows, 12)].concat())
}

#[test]
fn graphemes_are_replaced_as_the_oracle_replaces_them() {
    let job = graphemes(6000);
    for (wave, name) in WAVES.into_iter().zip(["t5", "xlmr"]) {
        let on_host = assert_exact(&job, wave, name, &fixtures::tokenizer(name).to_string(), "plain");
        assert!(on_host < 6000 / 20, "{name} left {on_host} rows to the host");
    }
}

#[test]
fn spaces_are_dropped_and_inserted_around_added_tokens() {
    let parts = [" ", " ", "  ", "\n", "\u{a0}", "\u{2028}", "the", "a", "<s>", "<both>", &" ".repeat(31)];
    let job = Job::new(mixtures(&parts.map(String::from), 1500, 10));
    let mut uncollapsed = fixtures::tokenizer("xlmr");
    uncollapsed["normalizer"] = fixtures::tokenizer("t5")["normalizer"].take();
    let named = ["t5", "xlmr", "bpe_words"].map(|name| (name, fixtures::tokenizer(name)));
    for (index, (name, mut file)) in named.into_iter().chain([("uncollapsed", uncollapsed)]).enumerate() {
        file["added_tokens"].as_array_mut().unwrap().push(added("<both>", &["lstrip", "rstrip"]));
        assert_eq!(assert_exact(&job, WAVES[index % 2], name, &file.to_string(), "match"), 0, "{name}");
    }
}

/// Tenths are not exact in binary, so sums that would be equal depend on the order of adding. With positive scores, two
/// unknown characters beat the token that spells them, and are then fused into it.
#[test]
fn ties_rounding_and_fused_unknowns_match() {
    let job = Job::new(mixtures(&["a", "a", "b", "b", "ab", "x", "y", "日", " ", "<unk>"].map(String::from), 400, 60));
    let tokens = ["<unk>", "▁", "a", "b", "▁a", "▁ab", "aa", "ab", "ba", "bb", "aba", "abab", "xy", "x<unk>", "日b"];
    for (seed, base) in [(1, -1.0), (2, -0.5), (3, 30.0)] {
        let mut random = Rng::with_seed(seed);
        let vocab: Value = tokens.iter().map(|token| json!([token, base + f64::from(random.u8(..5)) / 10.0])).collect();
        let mut file = fixtures::tokenizer("t5");
        file["model"] = json!({ "type": "Unigram", "unk_id": 0, "vocab": vocab });
        assert_eq!(assert_exact(&job, WAVES[seed as usize % 2], "ties", &file.to_string(), "plain"), 0);
    }
}

#[test]
fn tokens_may_span_words_beside_added_tokens_of_whitespace() {
    let mut file = fixtures::tokenizer("gemma");
    let vocab = file["model"]["vocab"].as_object().unwrap();
    let spanning: Vec<String> = vocab
        .keys()
        .filter(|token| token.trim_start_matches('▁').contains('▁'))
        .map(|token| token.replace('▁', " "))
        .collect();
    assert!(!spanning.is_empty());
    let runs = (1..6).flat_map(|len| ["\n".repeat(len), "▁".repeat(len + 1)]);
    file["added_tokens"].as_array_mut().unwrap().extend(runs.map(|run| added(&run, &[])));
    let parts = [spanning, [" ", "▁", "\n", "\n\n\n"].map(String::from).into()].concat();
    let job = Job::new([mixtures(&parts, 200, 30), text::awkward_rows(5, 100)].concat());
    for wave in WAVES {
        assert_eq!(assert_exact(&job, wave, "gemma", &file.to_string(), "match"), 0);
    }
}
