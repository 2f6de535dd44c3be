//! The text of small files, and classes of characters. Those are by Unicode 16, so that a newer `regex-syntax` changes no
//! token and no verdict.

use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use regex_syntax::hir::{self, ClassUnicode, ClassUnicodeRange, HirKind};

/// Decodes UTF-8, or the UTF-16 that Windows tools write with a byte order mark. Returns `None` for malformed text.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (encoding, mark_len) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark_len..]).map(String::from)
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

/// Each character of a class that is a constant of ours.
pub fn characters_of(class: &str) -> impl Iterator<Item = char> + use<> {
    let ranges = char_set(class).expect("the constant is a class of characters").ranges().to_vec();
    ranges.into_iter().flat_map(|range| range.start()..=range.end())
}
