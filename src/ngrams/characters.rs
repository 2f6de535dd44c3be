//! What each character is to the word rule, by Unicode 16.0. Newer characters separate words, as unassigned ones do.

use std::sync::LazyLock;

use crate::unicode::characters_of;

/// The three marks that are left out belong to emoji. As words, they would make `❤️` and `☠️` the same text.
const WORD_CHARACTERS: &str = r"[[\p{L}\p{M}\p{N}]--[\uFE0E\uFE0F\u20E3]]";

/// The scripts that are written without spaces. The last line has the signs of kana, such as the prolonged sound mark,
/// which Unicode puts in no one script.
const WITHOUT_SPACES: &str = r"(?x)[
    \p{sc=Han} \p{sc=Hiragana} \p{sc=Katakana} \p{sc=Bopomofo} \p{sc=Yi} \p{sc=Tangut} \p{sc=Nushu}
    \p{sc=Thai} \p{sc=Lao} \p{sc=Khmer} \p{sc=Myanmar} \p{sc=Javanese} \p{sc=Balinese}
    \p{sc=Tai_Le} \p{sc=New_Tai_Lue} \p{sc=Tai_Tham} \p{sc=Tai_Viet} \p{sc=Ahom}
    \u3006 \u3031-\u3035 \u303C \u3099 \u309A \u30FC \uFF70 \uFF9E \uFF9F
]";

/// Adjacent characters whose entries have this bit form one word.
pub const JOINS: u32 = 1 << 31;

/// An entry's bits for the code point in lower case.
pub const CODE_POINT: u32 = JOINS - 1;

/// The entry of a character that is in no word.
pub const SEPARATOR: u32 = 0;

pub type Table = [u32; char::MAX as usize + 1];

/// The entry of each code point.
pub fn table() -> &'static Table {
    static TABLE: LazyLock<Box<Table>> = LazyLock::new(build);
    &TABLE
}

fn build() -> Box<Table> {
    let mut table = vec![SEPARATOR; char::MAX as usize + 1];
    for c in characters_of(WORD_CHARACTERS) {
        table[c as usize] = JOINS | u32::from(lowercase(c));
    }
    for c in characters_of(WITHOUT_SPACES) {
        table[c as usize] &= !JOINS;
    }
    table.try_into().expect("it has an entry for each code point")
}

/// Always one character, whatever stands around it: `İ` gives `i`, and every sigma gives `σ`.
fn lowercase(c: char) -> char {
    if c == 'ς' { 'σ' } else { c.to_lowercase().next().unwrap_or(c) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The table comes from `regex-syntax` and the standard library. If a new version of either changes it, override the
    /// changed characters in `build`. Do not change the digest.
    #[test]
    fn the_table_is_that_of_earlier_releases() {
        let bytes: Vec<u8> = table().iter().flat_map(|entry| entry.to_le_bytes()).collect();
        assert_eq!(twox_hash::XxHash3_64::oneshot(&bytes), 0x94e966fecc9f8f6d);
    }
}
