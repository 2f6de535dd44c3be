//! The classes of characters that the rules ask about, as bits in one table. `hip/quality.h` has the same bits.

use std::sync::LazyLock;

use crate::unicode::characters_of;

/// Python's `str.isspace`.
pub const SPACE: u16 = 1;
/// Where Python's `str.splitlines` cuts.
pub const LINE_BREAK: u16 = 1 << 1;
/// Python's `str.isalpha`.
pub const LETTER: u16 = 1 << 2;
pub const CAPITAL: u16 = 1 << 3;
pub const SMALL: u16 = 1 << 4;
pub const DIGIT: u16 = 1 << 5;
/// A word of only these does not count towards a document's length in Gopher's rules.
pub const SYMBOL: u16 = 1 << 6;
/// A word of only these does not start a sentence.
pub const PUNCTUATION: u16 = 1 << 7;
/// The splitter peels these off the front of a chunk.
pub const LEADING: u16 = 1 << 8;
/// The splitter peels these off the back of a chunk.
pub const TRAILING: u16 = 1 << 9;

/// The characters that datatrove takes to end a sentence, in any script.
const TERMINALS: &str = r"[!.?\u0589\u061D-\u061F\u06D4\u0700-\u0702\u07F9\u0837\u0839\u083D\u083E\u0964\u0965
    \u104A\u104B\u1362\u1367\u1368\u166E\u1735\u1736\u17D4-\u17D6\u17D9\u17DA\u1803\u1809\u1944\u1945\u1AA8-\u1AAB
    \u1B5A\u1B5B\u1B5E\u1B5F\u1B7D\u1B7E\u1C3B\u1C3C\u1C7E\u1C7F\u203C\u203D\u2047-\u2049\u2E2E\u2E3C\u2E53\u2E54
    \u3002\uA4FF\uA60E\uA60F\uA6F3\uA6F7\uA876\uA877\uA8CE\uA8CF\uA92F\uA9C8\uA9C9\uAA5D-\uAA5F\uAAF0\uAAF1\uABEB
    \uFE52\uFE56\uFE57\uFF01\uFF0E\uFF1F\uFF61\u{10A56}\u{10A57}\u{10F55}-\u{10F59}\u{10F86}-\u{10F89}
    \u{11047}\u{11048}\u{110BE}-\u{110C1}\u{11141}-\u{11143}\u{111C5}\u{111C6}\u{111CD}\u{111DE}\u{111DF}
    \u{11238}\u{11239}\u{1123B}\u{1123C}\u{112A9}\u{1144B}\u{1144C}\u{115C2}\u{115C3}\u{115C9}-\u{115D7}
    \u{11641}\u{11642}\u{1173C}-\u{1173E}\u{11944}\u{11946}\u{11A42}\u{11A43}\u{11A9B}\u{11A9C}\u{11C41}\u{11C42}
    \u{11EF7}\u{11EF8}\u{11F43}\u{11F44}\u{16A6E}\u{16A6F}\u{16AF5}\u{16B37}\u{16B38}\u{16B44}\u{16E98}\u{1BC9F}
    \u{1DA88}]";

/// The rest of what datatrove counts as punctuation. The full-width digit 1, U+FF11, is on its list.
const OTHER_SYMBOLS: &str = r"[[:punct:]\x00-\x08\x0B-\x1F\x7F-\x9F«´»–—’“”„…∶━►、\u3008-\u300D【】
    \uFF05\uFF08\uFF09\uFF0C\uFF11\uFF1A\uFF1B\uFF5E]";

const CLASSES: [(u16, &str); 11] = [
    (SPACE, r"[\s\x1C-\x1F]"),
    (LINE_BREAK, r"[\n-\r\x1C-\x1E\x85\u2028\u2029]"),
    (LETTER, r"\p{L}"),
    (CAPITAL, r"\p{Lu}"),
    (SMALL, r"\p{Ll}"),
    (DIGIT, r"\p{Nd}"),
    (SYMBOL, TERMINALS),
    (SYMBOL, OTHER_SYMBOLS),
    (PUNCTUATION, r"\p{P}"),
    (LEADING | TRAILING, r#"[\p{Ps}\p{Pe}<>\p{Pi}\p{Pf}'"`´,:;!?_\#*\&–—…]"#),
    (LEADING, r"[§%=\p{Sc}]"),
];

/// The classes of each code point, up to the last one that has any.
pub fn table() -> &'static [u16] {
    static TABLE: LazyLock<Vec<u16>> = LazyLock::new(|| {
        let mut table = Vec::new();
        for (bits, pattern) in CLASSES {
            for code in characters_of(&format!("(?x){pattern}")).map(|character| character as usize) {
                table.resize(table.len().max(code + 1), 0);
                table[code] |= bits;
            }
        }
        table
    });
    &TABLE
}

/// Whether `character` is in any of `classes`.
#[inline]
pub fn is(character: char, classes: u16) -> bool {
    classes_of(character) & classes != 0
}

#[inline]
pub fn classes_of(character: char) -> u16 {
    table().get(character as usize).copied().unwrap_or(0)
}

#[inline]
pub fn is_space(character: char) -> bool {
    is(character, SPACE)
}

pub fn terminals() -> Vec<char> {
    characters_of(&format!("(?x){TERMINALS}")).collect()
}
