//! Checks every implementation of the patterns against the regex engine of `tokenizers`.

use tokenizers::utils::SysRegex;

use super::*;
use crate::tokenizer::cpu::simd::Portable;
use crate::tokenizer::patterns::Pattern;
use crate::tokenizer::split::tests::{Case, cases};
use crate::tokenizer::unicode::{self, Class};

/// One or two characters of every class, of one to four bytes each, and the letters of contractions.
const FRAGMENTS: [&str; 36] = [
    "a", "s", "l", "re", "S", "T", "LL", "é", "É", "ſ", "ǅ", "中", "ʰ", "𠀀", "\u{301}", "\u{93e}", "1", "23", "٣",
    "½", " ", " ", "\t", "\n", "\r", "\u{a0}", "\u{3000}", "\u{85}", "'", "'", "/", ".", "—", "😀", "\0", "\u{1c}",
];

fn random_text(random: &mut fastrand::Rng) -> String {
    // Each text uses only a few fragments, so that rare sequences of them occur.
    let fragments: Vec<_> = (0..random.usize(2..9)).map(|_| FRAGMENTS[random.usize(..FRAGMENTS.len())]).collect();
    let mut text = String::new();
    for _ in 0..random.usize(1..60) {
        let repeats = if random.u8(..40) == 0 { random.usize(..80) } else { 1 };
        text += &fragments[random.usize(..fragments.len())].repeat(repeats);
    }
    text
}

fn by_regex<'a>(regex: &SysRegex, pattern: Pattern, text: &'a str) -> Vec<&'a str> {
    let is_isolated = |c: char| pattern == Pattern::Gpt2Digits && c.is_numeric();
    let mut pieces = Vec::new();
    for fragment in text.split_inclusive(is_isolated) {
        let segment = fragment.strip_suffix(is_isolated).unwrap_or(fragment);
        pieces.extend(regex.find_iter(segment).map(|(start, end)| &segment[start..end]));
        pieces.extend(Some(&fragment[segment.len()..]).filter(|numeral| !numeral.is_empty()));
    }
    pieces
}

fn by_scalar<'a>(rules: &PatternRules, mut text: &'a str) -> Vec<&'a str> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let (piece, rest) = text.split_at(scalar::piece_len(rules, text));
        pieces.push(piece);
        text = rest;
    }
    pieces
}

fn by_windows<'a>(rules: &PatternRules, text: &'a str, find: fn(FindByRules) -> FoundPieces) -> Vec<&'a str> {
    let (mut pieces, mut start, mut spans) = (Vec::new(), 0, [Span::default(); MAX_PIECES]);
    while start < text.len() {
        let found = find(FindByRules { rules, text, start, spans: &mut spans });
        pieces.extend(spans[..found.count].iter().map(|span| &text[span.start..span.end]));
        start = found.next;
    }
    pieces
}

#[test]
fn pieces_are_the_matches_of_the_regex() {
    for (pattern, seed) in Pattern::NAMED.into_iter().zip(0..) {
        let (rules, regex) = (PatternRules::of(pattern).unwrap(), SysRegex::new(&pattern.regex()).unwrap());
        let mut random = fastrand::Rng::with_seed(seed);
        for round in 0..3000 {
            let text = random_text(&mut random);
            let expected = by_regex(&regex, pattern, &text);
            assert_eq!(by_scalar(&rules, &text), expected, "{pattern:?}, scalar");
            assert_eq!(by_windows(&rules, &text, |task| simd::dispatch(task)), expected, "{pattern:?}");
            if round % 10 == 0 {
                assert_eq!(by_windows(&rules, &text, |task| task.run(Portable)), expected, "{pattern:?}, portable");
            }
        }
    }
}

#[test]
fn a_machine_cuts_where_its_splits_do() {
    let (mut cuts, mut spans) = (Vec::new(), [Span::default(); MAX_PIECES]);
    for Case { splits, machine, classes, texts } in cases(2) {
        let finder = PieceFinder::Machine(MachineTable::new(&machine, &classes).into());
        for (text, expected) in texts {
            finder.prepare(&text, &mut cuts, &Cancel::default()).unwrap();
            let found = finder.next_pieces(&text, &cuts, 0, &mut spans);
            let ends = spans[..found.count].iter().map(|span| span.end);
            assert_eq!(Vec::from_iter([0].into_iter().chain(ends)), Vec::from_iter(expected), "{splits:?} on {text:?}");
        }
    }
}

#[test]
fn every_character_has_the_class_that_the_regex_engine_gives_it() {
    let everything: String = ('\0'..=char::MAX).collect();
    let mut expected = vec![Class::Other; char::MAX as usize + 1];
    for (set, class) in [
        (r"\p{L}+", Class::Caseless),
        (r"[\p{Lu}\p{Lt}]+", Class::Upper),
        (r"\p{Ll}+", Class::Lower),
        (r"\p{M}+", Class::Mark),
        (r"\p{N}+", Class::Number),
        (r"\s+", Class::Space),
        (r"[\r\n]+", Class::Newline),
    ] {
        for (start, end) in SysRegex::new(set).unwrap().find_iter(&everything) {
            everything[start..end].chars().for_each(|c| expected[c as usize] = class);
        }
    }
    let first_difference =
        unicode::classes(Pattern::Gpt2).iter().zip(&expected).position(|(ours, theirs)| ours != theirs);
    assert_eq!(first_difference, None);
}
