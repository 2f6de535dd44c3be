//! The ways in which the byte-level patterns differ from each other.

use crate::tokenizer::patterns::Pattern;
use crate::tokenizer::unicode::{self, Class};

pub struct PatternRules {
    pub classes: &'static [Class],
    pub words: WordRule,
    pub digits: DigitRule,
    pub contractions: ContractionRule,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WordRule {
    /// GPT-2: letters, with an optional space before them. A newline is whitespace like any other.
    SpacePrefix,
    /// Letters, optionally after any one character that is not a newline or a digit. Punctuation takes the newlines
    /// after it, and other whitespace is cut after its last newline.
    AnyPrefix,
    /// Like `AnyPrefix`, but marks count as letters, a capital after lower case starts a new word, and the newlines
    /// after punctuation may have slashes among them.
    Cased,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DigitRule {
    /// Any number of digits, with an optional space before them.
    Unlimited,
    Threes,
    Single,
    /// Like `Single`, and the whitespace before a digit ends as it would at the end of the text.
    Isolated,
}

/// Where `'s`, `'t`, `'re`, `'ve`, `'m`, `'ll` and `'d` are special.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ContractionRule {
    Nowhere,
    /// In lower case, each is a piece of its own.
    LowerCase,
    /// In either case, each is a piece of its own.
    AnyCase,
    /// In either case, they end the word before them.
    Attached,
}

impl PatternRules {
    /// Only the patterns that have names have rules.
    pub fn of(pattern: Pattern) -> Option<Self> {
        let (words, digits, contractions) = match pattern {
            Pattern::Gpt2 => (WordRule::SpacePrefix, DigitRule::Unlimited, ContractionRule::LowerCase),
            Pattern::Gpt2Digits => (WordRule::SpacePrefix, DigitRule::Isolated, ContractionRule::LowerCase),
            Pattern::Cl100k => (WordRule::AnyPrefix, DigitRule::Threes, ContractionRule::AnyCase),
            Pattern::Qwen => (WordRule::AnyPrefix, DigitRule::Single, ContractionRule::AnyCase),
            Pattern::O200k => (WordRule::Cased, DigitRule::Threes, ContractionRule::Attached),
            Pattern::Tekken => (WordRule::Cased, DigitRule::Single, ContractionRule::Nowhere),
            Pattern::Other(_) => return None,
        };
        Some(Self { classes: unicode::classes(pattern), words, digits, contractions })
    }

    #[inline(always)]
    pub fn class(&self, c: char) -> Class {
        self.classes[c as usize]
    }

    /// The length of the contraction that `text` starts with, if it starts with one.
    #[inline]
    pub fn contraction(&self, text: &[u8]) -> Option<usize> {
        let ending = text.strip_prefix(b"'")?;
        let any_case = self.contractions != ContractionRule::LowerCase;
        let letter =
            |index: usize| ending.get(index).map(|byte| if any_case { byte.to_ascii_lowercase() } else { *byte });
        match (letter(0)?, letter(1)) {
            (b's' | b't' | b'm' | b'd', _) => Some(2),
            (b'r' | b'v', Some(b'e')) | (b'l', Some(b'l')) => Some(3),
            // The long s folds to `s`.
            _ => (any_case && ending.starts_with("ſ".as_bytes())).then_some(3),
        }
    }
}
