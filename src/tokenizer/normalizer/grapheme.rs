//! How each character takes part in graphemes. The segmenter keeps its tables private, so it is asked about examples.

use unicode_segmentation::UnicodeSegmentation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GraphemeRole {
    Base,
    /// It joins nothing, except that a carriage return joins a newline.
    Control,
    /// It joins the character before it, unless that is a `Control`.
    Extend,
    /// It joins the character after it, unless that is a `Control`.
    Prepend,
    /// It joins only certain characters outside ASCII, as in a Hangul syllable, a flag, an emoji sequence or a conjunct.
    Contextual,
}

/// Each `Contextual` character joins one of these: two Hangul jamo, half a flag, an emoji with a joiner, and a virama.
const CONTEXTS: [&str; 5] = ["\u{1100}", "\u{1161}", "\u{1F1E6}", "😀\u{200D}", "क्"];

impl GraphemeRole {
    pub fn of(c: char) -> GraphemeRole {
        let mut text = String::with_capacity(16);
        let mut joins = |before: &str, after: &str| {
            text.clear();
            text.extend([before, c.encode_utf8(&mut [0; 4]), after]);
            text.graphemes(true).next() == Some(&text)
        };
        if joins("a", "") {
            GraphemeRole::Extend
        } else if joins("", "a") {
            GraphemeRole::Prepend
        } else if !joins("", "\u{301}") {
            GraphemeRole::Control
        } else if CONTEXTS.iter().any(|before| joins(before, "")) {
            GraphemeRole::Contextual
        } else {
            GraphemeRole::Base
        }
    }
}
