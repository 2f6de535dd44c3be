//! Works out from a tokenizer's steps where any text can be cut.
//!
//! A cut lies between a letter and a separator, as in `the| cat`, with two letters of one script on each side. It is
//! safe if every step treats the two sides apart, up to a step that is sure to end a piece there. Later steps see one
//! piece at a time. Whatever is not known to be safe gives no rule.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use tokenizers::pre_tokenizers::split::{Split, SplitPattern};
use tokenizers::{
    Model, ModelWrapper, NormalizedString, Normalizer, NormalizerWrapper, OffsetReferential, OffsetType,
    PreTokenizedString, PreTokenizer, PreTokenizerWrapper, SplitDelimiterBehavior, Tokenizer,
};

use super::regex::Matches;

pub(super) const SEPARATORS: [char; 3] = [' ', ',', '。'];

/// With two, the letter next to the separator cannot be part of a longer grapheme.
pub(super) const CONTEXT_LETTERS: usize = 2;

/// Lowercase or caseless letters that never compose with the character before them: Latin, Greek, Cyrillic on each side
/// of `й` (which decomposes), Hebrew, Arabic, Devanagari, hiragana, ideographs and Hangul.
const SCRIPTS: [RangeInclusive<char>; 10] = [
    'a'..='z',
    'α'..='ω',
    'а'..='и',
    'к'..='я',
    '\u{5d0}'..='\u{5ea}',
    '\u{641}'..='\u{64a}',
    'क'..='न',
    'ぁ'..='ゖ',
    '一'..='龥',
    '가'..='힣',
];

pub(super) struct CutRule {
    separator: char,
    /// Sorted.
    letters: Vec<char>,
}

impl CutRule {
    /// Whether `text` can be cut at the offset `at`.
    pub fn allows(&self, text: &str, at: usize) -> bool {
        let is_letter = |c: Option<char>| c.is_some_and(|c| self.letters.binary_search(&c).is_ok());
        let (mut before, mut after) = (text[..at].chars(), text[at..].chars());
        after.next() == Some(self.separator)
            && (0..CONTEXT_LETTERS).all(|_| is_letter(before.next_back()) && is_letter(after.next()))
    }
}

pub(super) fn rules(tokenizer: &Tokenizer) -> Vec<CutRule> {
    let mut steps = Steps { tokenizer, added: added_token_ends(tokenizer), vocabulary: None };
    let sites =
        SCRIPTS.iter().flat_map(|script| SEPARATORS.map(|separator| Site { script: script.clone(), separator }));
    sites.filter_map(|site| steps.rule(site)).collect()
}

/// Each character of some tokens that no letter follows, with what does follow it. `None` is the token's end.
type WordEnds = HashSet<(char, Option<char>)>;

fn word_ends(tokens: impl Iterator<Item = String>) -> WordEnds {
    let mut ends = WordEnds::new();
    for token in tokens {
        let following = token.chars().skip(1).map(Some).chain([None]);
        ends.extend(token.chars().zip(following).filter(|(_, next)| !next.is_some_and(char::is_alphabetic)));
    }
    ends
}

/// Added tokens are matched both before the text is normalized and after.
fn added_token_ends(tokenizer: &Tokenizer) -> WordEnds {
    let normalize = |text: &str| tokenizer.get_normalizer().and_then(|normalizer| normalized(normalizer, text));
    let tokens = tokenizer.get_added_tokens_decoder().into_values();
    word_ends(tokens.flat_map(|token| [normalize(&token.content), Some(token.content)]).flatten())
}

struct Steps<'a> {
    tokenizer: &'a Tokenizer,
    added: WordEnds,
    /// Made only if a cut falls within a piece.
    vocabulary: Option<WordEnds>,
}

impl Steps<'_> {
    fn rule(&mut self, mut site: Site) -> Option<CutRule> {
        let separator = site.separator;
        self.tokenizer.get_normalizer().map_or(Some(()), |normalizer| site.normalize(normalizer))?;
        // An added token must neither span the cut nor end at it, since the text after one counts as a new text.
        let ends = [None, Some(separator), Some(site.separator)];
        let is_free = |letter: &char| !ends.iter().any(|&next| self.added.contains(&(*letter, next)));
        let mut letters: Vec<char> = site.script.clone().filter(is_free).collect();
        if self.tokenizer.get_pre_tokenizer().map_or(Some(false), |step| site.ends_piece(step))? {
            return Some(CutRule { separator, letters });
        }

        // Within a piece, BPE merges across the cut only if some token spans it.
        let ModelWrapper::BPE(bpe) = self.tokenizer.get_model() else { return None };
        let is_token = |c: char| bpe.token_to_id(c.encode_utf8(&mut [0; 4])).is_some();
        let marks_words = [&bpe.continuing_subword_prefix, &bpe.end_of_word_suffix]
            .into_iter()
            .flatten()
            .any(|affix| !affix.is_empty());
        if marks_words || bpe.ignore_merges || !is_token(site.separator) {
            return None;
        }
        let vocabulary = self.vocabulary.get_or_insert_with(|| word_ends(bpe.get_vocab().into_keys()));
        letters.retain(|&letter| is_token(letter) && !vocabulary.contains(&(letter, Some(site.separator))));
        Some(CutRule { separator, letters })
    }
}

/// The characters around a cut, as the steps so far have left them.
struct Site {
    script: RangeInclusive<char>,
    separator: char,
}

impl Site {
    /// Returns `None` unless the step keeps the letters, and makes one character of the separator.
    fn normalize(&mut self, step: &NormalizerWrapper) -> Option<()> {
        use NormalizerWrapper::*;
        match step {
            Sequence(steps) => return steps.as_ref().iter().try_for_each(|step| self.normalize(step)),
            Prepend(_) => return Some(()),
            Replace(replace) => {
                // The pattern is private, and has the same form as that of `Split`.
                let pattern = serde_json::from_value(serde_json::to_value(replace).ok()?["pattern"].take()).ok()?;
                self.matches(&pattern).filter(|matches| !matches.has_letter)?;
            }
            // These work on a character or a grapheme at a time, or on the ends of the text.
            BertNormalizer(_) | StripNormalizer(_) | StripAccents(_) | NFC(_) | NFD(_) | NFKC(_) | NFKD(_)
            | Lowercase(_) | Nmt(_) | Precompiled(_) | ByteLevel(_) => {}
        }
        let letters: String = self.script.clone().collect();
        let word = self.word();
        let result = normalized(step, &format!("{letters}{}{word}", self.separator))?;
        self.set_separator(result.strip_prefix(&letters)?.strip_suffix(&word)?.parse().ok()?)
    }

    /// Whether the step always ends a piece at the cut. Returns `None` if one side may affect the other.
    fn ends_piece(&mut self, step: &PreTokenizerWrapper) -> Option<bool> {
        use PreTokenizerWrapper::*;
        match step {
            Sequence(steps) => {
                steps.as_ref().iter().try_fold(false, |has_ended, step| Some(has_ended || self.ends_piece(step)?))
            }
            // No match of GPT-2's pattern goes on from a letter to anything else.
            ByteLevel(step) => step.use_regex.then_some(true),
            Split(split) => {
                let matches = self.matches(&split.pattern)?;
                if matches.has_letter {
                    (!matches.spans_cut && self.isolates_letters(split)).then_some(true)
                } else {
                    self.try_step(step)
                }
            }
            Delimiter(step) if self.script.contains(&step.delimiter) => None,
            BertPreTokenizer(_) | Delimiter(_) | Metaspace(_) | Whitespace(_) | Punctuation(_) | WhitespaceSplit(_)
            | Digits(_) => self.try_step(step),
            UnicodeScripts(_) | FixedLength(_) => None,
        }
    }

    /// A letter that matches by itself is in some match wherever it stands, and these behaviours end a piece with it.
    fn isolates_letters(&self, split: &Split) -> bool {
        matches!(split.behavior, SplitDelimiterBehavior::Isolated | SplitDelimiterBehavior::Removed)
            && self.script.clone().all(|c| split.regex.find_iter(c.encode_utf8(&mut [0; 4])).next().is_some())
    }

    /// Runs a step that treats all of the script's letters alike, and sees whether it ends a piece at the cut.
    fn try_step(&mut self, step: &PreTokenizerWrapper) -> Option<bool> {
        let word = self.word();
        let mut text = PreTokenizedString::from(format!("{word}{}{word}", self.separator));
        step.pre_tokenize(&mut text).ok()?;
        let (first_piece, ..) = *text.get_splits(OffsetReferential::Normalized, OffsetType::None).first()?;
        match first_piece.split_once(&word)?.1.chars().next() {
            None => Some(true),
            Some(separator) => self.set_separator(separator).map(|()| false),
        }
    }

    fn matches(&self, pattern: &SplitPattern) -> Option<Matches> {
        Matches::of(pattern, &self.script, self.separator)
    }

    fn word(&self) -> String {
        self.script.start().to_string().repeat(CONTEXT_LETTERS)
    }

    fn set_separator(&mut self, separator: char) -> Option<()> {
        self.separator = separator;
        (!separator.is_alphabetic()).then_some(())
    }
}

fn normalized(normalizer: &NormalizerWrapper, text: &str) -> Option<String> {
    let mut text = NormalizedString::from(text);
    normalizer.normalize(&mut text).ok()?;
    Some(text.get().to_owned())
}
