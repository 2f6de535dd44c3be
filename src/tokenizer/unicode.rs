//! The character classes that pre-tokenizers tell apart.

use std::sync::LazyLock;

use regex_syntax::hir::{self, ClassUnicode, ClassUnicodeRange, HirKind};
use unicode_categories::UnicodeCategories;

use super::patterns::Pattern;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Class {
    /// None of the others: punctuation, symbols, controls and unassigned code points.
    Other,
    /// `\p{Lu}` and `\p{Lt}`.
    Upper,
    /// `\p{Ll}`.
    Lower,
    /// `\p{Lm}` and `\p{Lo}`.
    Caseless,
    /// `\p{M}`, which is not a letter.
    Mark,
    /// `\p{N}`.
    Number,
    /// `\s`, except `\r` and `\n`.
    Space,
    /// `\r` and `\n`.
    Newline,
}

/// Whether BERT's pre-tokenizer makes `c` a piece of its own.
pub fn is_bert_punctuation(c: char) -> bool {
    if c.is_ascii() { c.is_ascii_punctuation() } else { c.is_punctuation() }
}

/// The class of every code point, as `pattern` sees it.
pub fn classes(pattern: Pattern) -> &'static [Class] {
    static REGEX: LazyLock<Vec<Class>> = LazyLock::new(regex_classes);
    // `tokenizers` isolates digits by `char::is_numeric`, whose Unicode version is the compiler's.
    static DIGITS: LazyLock<Vec<Class>> = LazyLock::new(|| {
        let mut classes = regex_classes();
        for numeral in ('\0'..'\u{20000}').filter(|c| c.is_numeric()) {
            classes[numeral as usize] = Class::Number;
        }
        classes
    });
    if pattern == Pattern::Gpt2Digits { &DIGITS } else { &REGEX }
}

fn regex_classes() -> Vec<Class> {
    let mut classes = vec![Class::Other; char::MAX as usize + 1];
    for (set, class) in [
        (r"\p{Lu}\p{Lt}", Class::Upper),
        (r"\p{Ll}", Class::Lower),
        (r"\p{Lm}\p{Lo}", Class::Caseless),
        (r"\p{M}", Class::Mark),
        (r"\p{N}", Class::Number),
        (r"\s", Class::Space),
        (r"\r\n", Class::Newline),
    ] {
        for range in char_set(&format!("[{set}]")).expect("each is a character class").iter() {
            classes[range.start() as usize..=range.end() as usize].fill(class);
        }
    }
    classes
}

/// The characters of a class such as `\p{L}`, which must not be negated. The regex engine of `tokenizers` 0.23 knows
/// Unicode 16, so the characters that are newer than that count as unassigned.
pub fn char_set(class: &str) -> Option<ClassUnicode> {
    static NEWER: LazyLock<ClassUnicode> = LazyLock::new(|| parse_class(r"\P{Age=16.0}").expect("it is a class"));
    /// Unicode will never assign this one.
    const UNASSIGNED: char = '\u{fdd0}';
    let mut set = parse_class(class)?;
    if set.iter().any(|range| (range.start()..=range.end()).contains(&UNASSIGNED)) {
        set.union(&NEWER);
    } else {
        set.difference(&NEWER);
    }
    Some(set)
}

fn parse_class(class: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(class).ok()?.into_kind() {
        HirKind::Class(hir::Class::Unicode(set)) => Some(set),
        // A class of one character is parsed as that character.
        HirKind::Literal(literal) => {
            Some(ClassUnicode::new(str::from_utf8(&literal.0).ok()?.chars().map(|c| ClassUnicodeRange::new(c, c))))
        }
        _ => None,
    }
}
