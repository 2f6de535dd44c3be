//! Classifies and translates 64 bytes of a JSON string at once. A mask has a bit for each byte.

use crate::source::jsonl::simd::{LANES, Simd};

/// A table for [`Simd::lookup`], from a formula for each index.
macro_rules! table {
    (|$index:ident| $entry:expr) => {
        const {
            let (mut table, mut $index) = ([0; 16], 0u8);
            while $index < 16 {
                table[$index as usize] = $entry;
                $index += 1;
            }
            table
        }
    };
}

/// A byte's code is the low four bits of its sum with the entry for its high four. The code of a hex digit is its
/// value, and the bytes that may follow a backslash all have different codes.
const CODE_OFFSETS: [u8; 16] = [0, 0, 1, 0, 9, 0, 9, 0, 0, 0, 0, 0, 0, 0, 0, 0];

/// By their codes, the bytes that may follow a backslash, and what they stand for. A dot fills each gap, as
/// its own code is not one of them.
const LETTERS: [u8; 16] = *b"/.r\"tu.n...b\\..f";
const MEANINGS: [u8; 16] = *b"/.\r\"\tu.\n...\x08\\..\x0c";

/// One vector of a string's bytes.
#[derive(Clone, Copy)]
pub(super) struct Chunk<S: Simd> {
    simd: S,
    bytes: S::Vector,
}

impl<S: Simd> Chunk<S> {
    #[inline(always)]
    pub fn load(simd: S, bytes: &[u8]) -> Self {
        Self { simd, bytes: simd.load(bytes) }
    }

    #[inline(always)]
    pub fn find(self, byte: u8) -> u64 {
        self.simd.equal(self.bytes, self.simd.vector([byte; LANES]))
    }

    #[inline(always)]
    pub fn controls(self) -> u64 {
        let simd = self.simd;
        let is_control = simd.lookup(table!(|nibble| (nibble < 2) as u8), simd.high_nibbles(self.bytes));
        Self { simd, bytes: is_control }.find(1)
    }

    /// The bytes that may follow a backslash.
    #[inline(always)]
    pub fn escape_letters(self) -> u64 {
        self.find_any(LETTERS)
    }

    #[inline(always)]
    pub fn hex_digits(self) -> u64 {
        self.find_any(*b"0123456789abcdef") | self.find_any(*b"0123456789ABCDEF")
    }

    /// The bytes, with what each of `letters` stands for in its place.
    #[inline(always)]
    pub fn replace_letters(self, letters: u64) -> S::Vector {
        self.simd.replace(self.bytes, letters, self.translate(MEANINGS))
    }

    /// The entry for each byte's code.
    #[inline(always)]
    fn translate(self, table: [u8; 16]) -> S::Vector {
        let Self { simd, bytes } = self;
        simd.lookup(table, simd.add(bytes, simd.lookup(CODE_OFFSETS, simd.high_nibbles(bytes))))
    }

    /// Finds the bytes that `table` has at their codes.
    #[inline(always)]
    fn find_any(self, table: [u8; 16]) -> u64 {
        self.simd.equal(self.translate(table), self.bytes)
    }

    /// Returns the backslashes that start an escape, the letter after each, and whether the next chunk starts with one.
    #[inline(always)]
    pub fn escapes(self, starts_with_letter: bool) -> (u64, u64, bool) {
        const EVEN: u64 = 0x5555_5555_5555_5555;
        let all = self.find(b'\\') & !u64::from(starts_with_letter);
        // In a run of backslashes, every other one starts an escape. Adding a run's first bit clears the whole run.
        let runs_from_odd = all & all.wrapping_add(all & !(all << 1) & EVEN);
        let starts = all & (runs_from_odd ^ EVEN);
        (starts, starts << 1 | u64::from(starts_with_letter), starts >> (LANES - 1) == 1)
    }

    /// Puts the UTF-8 of each `\uXXXX` in `text`, in place of its first three digits. `unicode` has each `u`, and
    /// `next` is the chunk that starts a byte later. Also returns the lanes to drop, and the `u` of each surrogate.
    #[inline(always)]
    pub fn encode(self, mut text: S::Vector, unicode: u64, next: Self) -> (S::Vector, u64, u64) {
        let simd = self.simd;
        let (zeros, below_8) = (self.find(b'0'), self.find_any(*b"01234567........"));
        let below_0800 = unicode & zeros >> 1 & below_8 >> 2;
        let below_0080 = below_0800 & zeros >> 2 & below_8 >> 3;
        let surrogates = unicode & (self.find(b'd') | self.find(b'D')) >> 1 & !below_8 >> 2;

        let next_digit = next.translate(table!(|digit| digit));
        let first = self.translate(table!(|digit| 0xe0 | digit));
        let second =
            simd.add(self.translate(table!(|digit| 0x80 | digit << 2)), next.translate(table!(|digit| digit >> 2)));
        let third = simd.add(self.translate(table!(|digit| 0x80 | (digit & 3) << 4)), next_digit);
        text = simd.replace(text, unicode << 1, first);
        text = simd.replace(text, unicode << 2, second);
        text = simd.replace(text, unicode << 3, third);
        text = simd.replace(text, below_0800 << 2, simd.add(second, simd.vector([0x40; LANES])));
        text = simd.replace(text, below_0080 << 3, simd.add(self.translate(table!(|digit| digit << 4)), next_digit));
        (text, unicode | below_0800 << 1 | below_0080 << 2 | unicode << 4, surrogates)
    }
}
