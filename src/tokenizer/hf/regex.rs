//! Tells whether a regular expression can match across a cut, from a letter to a separator.

use std::ops::RangeInclusive;

use regex_syntax::hir::{Class, Hir, HirKind};
use tokenizers::pre_tokenizers::split::SplitPattern;

/// The crate's engine is Oniguruma, which reads these otherwise than `regex_syntax` does.
const OTHER_SYNTAX: [&str; 3] = ["[:", "--", "~~"];

/// What the matches of an expression may hold. A flag may be set needlessly, but is never missing.
#[derive(Clone, Copy, Default)]
pub(super) struct Matches {
    pub has_letter: bool,
    /// Whether the separator may follow a letter.
    pub spans_cut: bool,
    may_be_empty: bool,
    starts_with_separator: bool,
    ends_with_letter: bool,
}

impl Matches {
    /// Returns `None` for a pattern that may match nothing, looks at text outside its match, or is not understood.
    pub fn of(pattern: &SplitPattern, letters: &RangeInclusive<char>, separator: char) -> Option<Self> {
        let regex = match pattern {
            SplitPattern::String(text) => regex_syntax::escape(text),
            // This common lookahead is tried only after white space, so never at a cut.
            SplitPattern::Regex(regex) => regex.replace(r"\s+(?!\S)", r"\s+"),
        };
        let has_other_flags = regex.split("(?").skip(1).any(|rest| !rest.starts_with(':') && !rest.starts_with("i:"));
        if has_other_flags || OTHER_SYNTAX.iter().any(|syntax| regex.contains(syntax)) {
            return None;
        }
        Self::of_hir(&regex_syntax::parse(&regex).ok()?, letters, separator).filter(|matches| !matches.may_be_empty)
    }

    fn of_hir(hir: &Hir, letters: &RangeInclusive<char>, separator: char) -> Option<Self> {
        let of = |hir| Self::of_hir(hir, letters, separator);
        let one_of = |first: char, last: char| {
            let has_letter = first <= *letters.end() && *letters.start() <= last;
            let starts_with_separator = (first..=last).contains(&separator);
            Self { has_letter, ends_with_letter: has_letter, starts_with_separator, ..Self::default() }
        };
        let empty = Self { may_be_empty: true, ..Self::default() };
        Some(match hir.kind() {
            HirKind::Empty => empty,
            HirKind::Literal(literal) => {
                str::from_utf8(&literal.0).ok()?.chars().map(|c| one_of(c, c)).fold(empty, Self::then)
            }
            HirKind::Class(Class::Unicode(class)) => {
                class.iter().map(|range| one_of(range.start(), range.end())).fold(Self::default(), Self::or)
            }
            HirKind::Capture(capture) => of(&capture.sub)?,
            HirKind::Concat(parts) => parts.iter().try_fold(empty, |all, part| Some(all.then(of(part)?)))?,
            HirKind::Alternation(parts) => {
                parts.iter().try_fold(Self::default(), |all, part| Some(all.or(of(part)?)))?
            }
            HirKind::Repetition(repetition) => {
                let once = of(&repetition.sub)?;
                let repeated = if repetition.max == Some(1) { once } else { once.then(once) };
                if repetition.min == 0 { repeated.or(empty) } else { repeated }
            }
            HirKind::Class(Class::Bytes(_)) | HirKind::Look(_) => return None,
        })
    }

    fn then(self, next: Self) -> Self {
        Self {
            has_letter: self.has_letter || next.has_letter,
            spans_cut: self.spans_cut || next.spans_cut || (self.ends_with_letter && next.starts_with_separator),
            may_be_empty: self.may_be_empty && next.may_be_empty,
            starts_with_separator: self.starts_with_separator || (self.may_be_empty && next.starts_with_separator),
            ends_with_letter: next.ends_with_letter || (next.may_be_empty && self.ends_with_letter),
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            has_letter: self.has_letter || other.has_letter,
            spans_cut: self.spans_cut || other.spans_cut,
            may_be_empty: self.may_be_empty || other.may_be_empty,
            starts_with_separator: self.starts_with_separator || other.starts_with_separator,
            ends_with_letter: self.ends_with_letter || other.ends_with_letter,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tokenizer::patterns::PATTERN_NAMES;

    fn spans_cut(regex: &str) -> Option<bool> {
        Matches::of(&SplitPattern::Regex(regex.into()), &('a'..='z'), ' ').map(|matches| matches.spans_cut)
    }

    #[test]
    fn only_a_pattern_that_stops_after_a_letter_allows_a_cut() {
        for (name, pattern) in PATTERN_NAMES {
            assert_eq!(spans_cut(&pattern.regex()), Some(false), "{name}");
        }
        for regex in [r"\w+ ?", r#""[^"]*"|\w"#, r"(?i:A)\d*\s", r"(?: |b)+", ".{2}"] {
            assert_eq!(spans_cut(regex), Some(true), "{regex}");
        }
        for regex in [r"^\w", r"\w+\b", r"\w(?= )", r"(?<=a) ", r"\w*", r"[[:alpha:]]", r"(?x)a b"] {
            assert_eq!(spans_cut(regex), None, "{regex}");
        }
    }
}
