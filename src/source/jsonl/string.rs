//! Checks and unescapes JSON strings, which is most of the work on a corpus.
//!
//! Code and prose have an escape every 25 bytes or so, and a loop that stops at each one spends its time on mispredicted
//! branches. So these take 64 bytes at a time, with a bit for each in a mask, and treat all their escapes at once.

use super::simd::{InstructionSet, LANES, Simd, SimdTask};

/// The room that [`unescape`] needs beyond the length of its input, because it writes whole vectors.
pub(super) const SLACK: usize = LANES;

/// Where a string is malformed, and what was expected there.
#[derive(Debug, PartialEq)]
pub(super) struct Fault {
    pub at: usize,
    pub expected: &'static str,
}

/// As [`find_end`], for a string of under 16 bytes with no escapes. Most keys are such, and this is cheaper for them.
#[inline(always)]
pub(super) fn find_plain_end(bytes: &[u8]) -> Option<usize> {
    const ONES: u128 = u128::MAX / 0xff;
    let word = u128::from_le_bytes(*bytes.first_chunk()?);
    // A byte that is below the limit borrows its top bit. That can also mark later bytes, but not earlier ones.
    let below = |word: u128, limit: u8| word.wrapping_sub(ONES * u128::from(limit));
    let equal = |byte: u8| below(word ^ (ONES * u128::from(byte)), 1);
    let stops = (equal(b'"') | equal(b'\\') | below(word, b' ')) & !word & ONES << 7;
    Some(stops.trailing_zeros() as usize / 8).filter(|&at| stops != 0 && bytes[at] == b'"')
}

/// The offset of the quote that closes a string, in the `bytes` after its opening one.
#[inline]
pub(super) fn find_end(bytes: &[u8]) -> Result<usize, Fault> {
    InstructionSet::fastest().run(FindEnd(bytes))
}

/// Writes the text of a string that [`find_end`] has accepted, and returns its length. `escaped` is without the quotes.
/// Returns `None` if it has an unpaired surrogate, which is not a character.
#[inline]
pub(super) fn unescape(escaped: &[u8], out: &mut [u8]) -> Option<usize> {
    InstructionSet::fastest().run(Unescape { escaped, out })
}

struct FindEnd<'a>(&'a [u8]);

impl SimdTask for FindEnd<'_> {
    type Output = Result<usize, Fault>;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) -> Self::Output {
        const IS_CONTROL: [u8; 16] = table!(|high_nibble| (high_nibble < 2) as u8);
        let (mut at, mut starts_with_letter, mut first_digits) = (0, false, 0);
        loop {
            // The zeros after the last byte are control characters, so they end the loop.
            let chunk = Chunk::load(simd, &self.0[at..]);
            let letters;
            (_, letters, starts_with_letter) = chunk.escapes(starts_with_letter);
            let mut faults = Chunk { simd, bytes: simd.lookup(IS_CONTROL, simd.high_nibbles(chunk.bytes)) }.find(1);
            faults |= letters & !chunk.find_any(LETTERS);
            let unicode = letters & chunk.find(b'u');
            if unicode | first_digits != 0 {
                let unicode = u128::from(unicode);
                let digits = unicode << 1 | unicode << 2 | unicode << 3 | unicode << 4;
                let is_digit = chunk.find_any(*b"0123456789abcdef") | chunk.find_any(*b"0123456789ABCDEF");
                faults |= (first_digits | digits as u64) & !is_digit;
                first_digits = (digits >> LANES) as u64;
            }
            let stops = faults | chunk.find(b'"') & !letters;
            if stops != 0 {
                let lane = stops.trailing_zeros();
                // The plain loop says what is wrong.
                return if faults >> lane & 1 == 0 { Ok(at + lane as usize) } else { self.run_portably() };
            }
            at += LANES;
        }
    }

    #[inline(never)]
    fn run_portably(self) -> Self::Output {
        let (bytes, mut at) = (self.0, 0);
        loop {
            at += memchr::memchr2(b'"', b'\\', &bytes[at..]).unwrap_or_else(|| bytes[at..].trim_ascii_end().len());
            at += match bytes[at..] {
                [b'"', ..] => break,
                [b'\\', letter, ..] if simple_escape(letter).is_some() => 2,
                [b'\\', ..] if code_unit(&bytes[at..]).is_some() => UNICODE_ESCAPE,
                [b'\\', ..] => return Err(Fault { at, expected: "a known escape" }),
                _ => return Err(Fault { at, expected: "a closing `\"`" }),
            };
        }
        // The compiler vectorizes taking the minimum, but not a search.
        if bytes[..at].iter().copied().fold(u8::MAX, u8::min) < b' ' {
            let at = bytes.iter().take_while(|&&byte| byte >= b' ').count();
            return Err(Fault { at, expected: "an escape for the control character" });
        }
        Ok(at)
    }
}

struct Unescape<'a> {
    escaped: &'a [u8],
    out: &'a mut [u8],
}

impl SimdTask for Unescape<'_> {
    type Output = Option<usize>;

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) -> Self::Output {
        let Self { escaped, out } = self;
        let (mut at, mut len, mut starts_with_letter) = (0, 0, false);
        while at < escaped.len() {
            let chunk = Chunk::load(simd, &escaped[at..]);
            let (backslashes, letters);
            (backslashes, letters, starts_with_letter) = chunk.escapes(starts_with_letter);
            let mut text = simd.replace(chunk.bytes, letters, chunk.translate(MEANINGS));
            let (mut kept, mut taken, mut ends_at_surrogate) = (!backslashes, LANES, false);
            let unicode = letters & chunk.find(b'u');
            if unicode != 0 {
                let (dropped, surrogates);
                (text, dropped, surrogates) = chunk.encode(text, unicode, Chunk::load(simd, &escaped[at + 1..]));
                kept &= !dropped;
                // The chunk ends before the `u` of an escape that it cannot finish.
                let stops = surrogates | unicode & !(u64::MAX >> 4);
                taken = stops.trailing_zeros() as usize;
                kept &= !stops & stops.wrapping_sub(1);
                starts_with_letter |= stops != 0;
                ends_at_surrogate = surrogates != 0;
            }
            simd.compress(text, kept, out[len..].first_chunk_mut().expect("the output has slack"));
            (at, len) = (at + taken, len + kept.count_ones() as usize);
            if ends_at_surrogate {
                let (c, bytes) = character(&escaped[at - 1..])?;
                len += c.encode_utf8(&mut out[len..]).len();
                (at, starts_with_letter) = (at - 1 + bytes, false);
            }
        }
        // The zeros after the last byte were copied too.
        Some(len - (at - escaped.len()))
    }

    #[inline(never)]
    fn run_portably(self) -> Self::Output {
        let (Self { escaped: mut rest, out }, mut len) = (self, 0);
        loop {
            let plain = memchr::memchr(b'\\', rest).unwrap_or(rest.len());
            out[len..len + plain].copy_from_slice(&rest[..plain]);
            (rest, len) = (&rest[plain..], len + plain);
            let Some(&letter) = rest.get(1) else { return Some(len) };
            let (c, bytes) = simple_escape(letter).map(|c| (c, 2)).or_else(|| character(rest))?;
            (rest, len) = (&rest[bytes..], len + c.encode_utf8(&mut out[len..]).len());
        }
    }
}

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
use table;

/// A byte's code is the low four bits of its sum with the entry for its high four. The code of a hex digit is its
/// value, and the bytes that may follow a backslash all have different codes.
const CODE_OFFSETS: [u8; 16] = [0, 0, 1, 0, 9, 0, 9, 0, 0, 0, 0, 0, 0, 0, 0, 0];

/// By their codes, the bytes that may follow a backslash, and what they stand for. A dot fills each gap, as
/// its own code is not one of them.
const LETTERS: [u8; 16] = *b"/.r\"tu.n...b\\..f";
const MEANINGS: [u8; 16] = *b"/.\r\"\tu.\n...\x08\\..\x0c";

/// One vector of a string's bytes.
#[derive(Clone, Copy)]
struct Chunk<S: Simd> {
    simd: S,
    bytes: S::Vector,
}

impl<S: Simd> Chunk<S> {
    #[inline(always)]
    fn load(simd: S, bytes: &[u8]) -> Self {
        Self { simd, bytes: simd.load(bytes) }
    }

    #[inline(always)]
    fn find(self, byte: u8) -> u64 {
        self.simd.equal(self.bytes, self.simd.vector([byte; LANES]))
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
    fn escapes(self, starts_with_letter: bool) -> (u64, u64, bool) {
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
    fn encode(self, mut text: S::Vector, unicode: u64, next: Self) -> (S::Vector, u64, u64) {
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

/// The length of `\uXXXX`.
const UNICODE_ESCAPE: usize = 6;

fn simple_escape(letter: u8) -> Option<char> {
    match letter {
        b'"' | b'\\' | b'/' => Some(letter.into()),
        b'n' => Some('\n'),
        b't' => Some('\t'),
        b'r' => Some('\r'),
        b'b' => Some('\x08'),
        b'f' => Some('\x0c'),
        _ => None,
    }
}

/// The value of the `\uXXXX` that `bytes` start with.
fn code_unit(bytes: &[u8]) -> Option<u16> {
    let digits = bytes.strip_prefix(b"\\u")?.first_chunk::<4>()?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}

/// The character of the `\uXXXX` or the pair of them that `bytes` start with, and how many bytes that takes.
fn character(bytes: &[u8]) -> Option<(char, usize)> {
    let first = code_unit(bytes)?;
    let c = char::from_u32(first.into())
        .or_else(|| char::decode_utf16([first, code_unit(&bytes[UNICODE_ESCAPE..])?]).next()?.ok())?;
    Some((c, c.len_utf16() * UNICODE_ESCAPE))
}
