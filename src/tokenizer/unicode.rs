//! The character classes that pre-tokenizers tell apart.

use std::sync::LazyLock;

use unicode_categories::UnicodeCategories;

use super::patterns::Pattern;
use crate::unicode::char_set;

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

/// What the `Digits` step of `tokenizers` isolates. It goes by `char::is_numeric`, whose Unicode version is the compiler's.
pub fn numerals() -> impl Iterator<Item = char> {
    ('\0'..'\u{20000}').filter(|c| c.is_numeric())
}

/// The class of every code point, as `pattern` sees it.
pub fn classes(pattern: Pattern) -> &'static [Class] {
    static REGEX: LazyLock<Vec<Class>> = LazyLock::new(regex_classes);
    static DIGITS: LazyLock<Vec<Class>> = LazyLock::new(|| {
        let mut classes = regex_classes();
        numerals().for_each(|numeral| classes[numeral as usize] = Class::Number);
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
