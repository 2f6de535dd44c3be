//! Seeded patterns and texts, with the cuts that `tokenizers` makes. Each engine's tests run the machines on them.

mod random;

use std::collections::BTreeSet;

use fastrand::Rng;
use tokenizers::pre_tokenizers::split::SplitPattern;
use tokenizers::utils::SysRegex;
use tokenizers::{OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer, SplitDelimiterBehavior};

use super::*;
use crate::tokenizer::patterns::Pattern;
use crate::tokenizer::samples;
use crate::tokenizer::spec::{self, Spec};

pub struct Case {
    pub splits: Vec<Split>,
    pub machine: Machine,
    pub classes: CharClasses,
    /// Texts that are not empty, and their cuts, with those at both ends.
    pub texts: Vec<(String, BTreeSet<usize>)>,
}

/// The real patterns, and then random ones that compile.
pub fn cases(seed: u64) -> impl Iterator<Item = Case> {
    let mut random = Rng::with_seed(seed);
    let rounds = std::env::var("ROCPIPE_TEST_ROUNDS").map_or(100, |rounds| rounds.parse().unwrap());
    let real = real_patterns().into_iter().map(|splits| (compile(&splits).unwrap(), splits, 1500));
    let mut patterns = random.fork();
    let made_up = std::iter::repeat_with(move || random_splits(&mut patterns))
        .filter_map(|splits| Some((compile(&splits).ok()?, splits, 40)));
    real.chain(made_up.take(rounds)).map(move |((machine, classes), splits, texts)| {
        let oracle = oracle(&splits);
        let has_nesting = splits.iter().any(|split| random::has_nested_repeats(&split.regex));
        let longest = if has_nesting { 11 } else { 150 };
        let texts =
            (0..texts).map(|_| random::text(&mut random, longest)).map(|text| (text.clone(), oracle(&text))).collect();
        Case { splits, machine, classes, texts }
    })
}

fn real_patterns() -> Vec<Vec<Split>> {
    let named = Pattern::NAMED.map(Pattern::splits);
    let possessive = r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s*[\r\n]|\s+(?!\S)|\s";
    // Here the earlier steps cut late, and leave gaps.
    let chain = [r"[\r\n]", r"\s?\p{L}+", r"\s?[!-/:-@]+", r"\s+$", "[一-龥]+"].map(Split::isolated);
    let others = [samples::deepseek_splits(), samples::kimi_splits(), vec![Split::isolated(possessive)], chain.into()];
    named.into_iter().chain(others).collect()
}

fn random_splits(random: &mut Rng) -> Vec<Split> {
    use Behavior::*;
    let split = |random: &mut Rng| Split {
        regex: random::regex(random),
        behavior: random
            .choice([Isolated, Isolated, MergedWithPrevious, MergedWithNext, Contiguous, MatchesOnly])
            .unwrap(),
    };
    (0..random.usize(1..4)).map(|_| split(random)).collect()
}

fn oracle(splits: &[Split]) -> impl Fn(&str) -> BTreeSet<usize> + use<> {
    let step = |split: &Split| {
        let behavior = match split.behavior {
            Behavior::Isolated => SplitDelimiterBehavior::Isolated,
            Behavior::MergedWithPrevious => SplitDelimiterBehavior::MergedWithPrevious,
            Behavior::MergedWithNext => SplitDelimiterBehavior::MergedWithNext,
            Behavior::Contiguous => SplitDelimiterBehavior::Contiguous,
            Behavior::MatchesOnly => SplitDelimiterBehavior::Removed,
        };
        let (pattern, invert) = (SplitPattern::Regex(split.regex.clone()), split.behavior == Behavior::MatchesOnly);
        tokenizers::pre_tokenizers::split::Split::new(pattern, behavior, invert).unwrap()
    };
    let steps: Vec<_> = splits.iter().map(step).collect();
    move |text| {
        let mut pieces = PreTokenizedString::from(text);
        steps.iter().for_each(|step| step.pre_tokenize(&mut pieces).unwrap());
        let pieces = pieces.get_splits(OffsetReferential::Original, OffsetType::Byte);
        assert_eq!(pieces.iter().map(|(piece, ..)| *piece).collect::<String>(), text, "text was removed");
        pieces.iter().flat_map(|&(_, (start, end), _)| [start, end]).collect()
    }
}

#[test]
fn every_character_is_in_the_sets_that_the_regex_engine_puts_it_in() {
    let properties = "L Lu Ll Lt Lm Lo LC M Mn Mc Me N Nd Nl No P Pc Pd Ps Pe Pi Pf Po S Sm Sc Sk So Z Zs Zl Zp C Cc Cf \
                      Co Cn Letter Any ASCII Assigned Han Hiragana Katakana Hangul Latin Greek Cyrillic Arabic Hebrew \
                      Thai Lao Khmer Myanmar Devanagari Bengali Tamil Common Inherited";
    let others =
        [r"\s", r"\S", r"[^\s]", r"\d", r"[\D]", ".", r"\P{L}", r"[\a\f\v\t\x7f\-\'-]", "(?i:[ -~])", r"(?i:[\s\d’])"];
    let letters = [
        "(?i:k)",
        "(?i:S)",
        "(?i:i)",
        r"[^\p{L}&&[^\p{Han}]]",
        "[a-c-e]",
        "[-a]",
        r"\w",
        r"\W",
        r"[\w]",
        r"[\W]",
        r"[^\w\s]",
    ];
    let properties = properties.split_whitespace().map(|name| format!(r"\p{{{name}}}"));
    let everything: String = ('\0'..=char::MAX).collect();
    for regex in properties.chain(others.into_iter().chain(letters).map(String::from)) {
        let mut sets = char_sets::CharSets::default();
        assert!(syntax::parse(&regex, &mut sets).is_ok(), "{regex}");
        let ours: String = sets.all()[0].iter().flat_map(|range| range.start()..=range.end()).collect();
        let engine = SysRegex::new(&format!("{regex}+")).unwrap();
        let theirs: String = engine.find_iter(&everything).map(|(start, end)| &everything[start..end]).collect();
        let difference = ours.chars().zip(theirs.chars()).find(|(ours, theirs)| ours != theirs);
        assert_eq!((difference, ours.len()), (None, theirs.len()), "{regex}");
    }
}

#[test]
fn what_cannot_be_done_exactly_is_refused_with_its_reason() {
    for (regex, reason) in [
        (r"\h+", r"`\h` at character 1"),
        (r"é\b", r"`\b` at character 2"),
        ("^a", "`^`"),
        ("(?<=a)b", "`(?<=`"),
        ("a(?!bc)", "`(?!bc)`"),
        ("a+?", "`+?`"),
        ("a{2}?", "`{2}?`"),
        ("a{1, 2}", "`{1, 2}`"),
        ("(?:ab)++", "`(?:ab)+`"),
        ("(?:a?)+b", "`(?:a?)+`"),
        ("a(?i)b|c", "`(?i)`"),
        ("(?m:.)", "`m`"),
        ("(?i:'st)", "`t`"),
        ("(?i:é)", "`é`"),
        (r"(?i:\p{Lu})", r"`\p{Lu}`"),
        ("(?i:[^a])", "`[^a]`"),
        ("[[:alpha:]]", "`[:alpha:]`"),
        ("[a-z--b]", "`a-z--b`"),
        ("[--a]", "`[--a]`"),
        (r"\xe9", r"`\xe9`"),
        (r"\p{Emoji}", r"`\p{Emoji}`"),
        ("a*", "empty text"),
        ("a+b|a", "more than 3 cuts"),
        ("(?:a{1000}){1000}", "over 512 parts"),
        ("[ab]*a[ab]{20}", "this large"),
    ] {
        let error = compile(&[Split::isolated(regex)]).err().unwrap_or_default();
        assert!(error.contains(reason), "{regex}: {error}");
    }
    let removes = Split { regex: r"\S+".into(), behavior: Behavior::MatchesOnly };
    assert_eq!(compile(&[removes]).err().unwrap(), "the removal of unmatched text");
}

#[test]
fn the_self_test_has_a_pattern_that_uses_every_mark() {
    let Spec::Subword(spec) = samples::bpe_with_own_pattern() else { panic!("it is BPE") };
    let spec::PreTokenizer::ByteLevel { pattern, .. } = spec.pre_tokenizer else { panic!("it is byte-level") };
    assert!(pattern.compiled().machine.states.iter().any(|state| state.undecided.count_ones() as usize == MARKS));
}
