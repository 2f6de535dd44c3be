//! Checks and unescapes JSON strings, which is most of the work on a corpus.
//!
//! Code and prose have an escape every 25 bytes or so, and a loop that stops at each one spends its time on
//! mispredicted branches. So these take 64 bytes at a time, with a bit for each in a mask, and treat all their escapes
//! at once.

mod chunk;
#[cfg(test)]
mod tests;

use self::chunk::Chunk;
use super::simd::{InstructionSet, LANES, Simd, SimdTask};

/// The room that [`unescape`] needs beyond the length of its input, because it writes whole vectors.
pub(super) const SLACK: usize = LANES;

/// Later lines are fetched from memory this far ahead, while the processor is busy with unescaping.
const PREFETCH_BYTES: usize = 64 << 10;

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
    // Near a line's end, zeros fill the word. They are control characters.
    let padded = || bytes.iter().rev().fold(0, |word, &byte| word << 8 | u128::from(byte));
    let word = bytes.first_chunk().map_or_else(padded, |&first| u128::from_le_bytes(first));
    // A byte that is below the limit borrows its top bit. That can also mark later bytes, but not earlier ones.
    let below = |word: u128, limit: u8| word.wrapping_sub(ONES * u128::from(limit));
    let equal = |byte: u8| below(word ^ (ONES * u128::from(byte)), 1);
    let stops = (equal(b'"') | equal(b'\\') | below(word, b' ')) & !word & ONES << 7;
    Some(stops.trailing_zeros() as usize / 8).filter(|&at| stops != 0 && bytes.get(at) == Some(&b'"'))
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
        let (mut at, mut starts_with_letter, mut first_digits) = (0, false, 0);
        loop {
            // The zeros after the last byte are control characters, so they end the loop.
            let chunk = Chunk::load(simd, &self.0[at..]);
            let letters;
            (_, letters, starts_with_letter) = chunk.escapes(starts_with_letter);
            let mut faults = chunk.controls() | letters & !chunk.escape_letters();
            let unicode = letters & chunk.find(b'u');
            if unicode | first_digits != 0 {
                let unicode = u128::from(unicode);
                let digits = unicode << 1 | unicode << 2 | unicode << 3 | unicode << 4;
                faults |= (first_digits | digits as u64) & !chunk.hex_digits();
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
            simd.prefetch(escaped.as_ptr().wrapping_add(at + PREFETCH_BYTES));
            let chunk = Chunk::load(simd, &escaped[at..]);
            let (backslashes, letters);
            (backslashes, letters, starts_with_letter) = chunk.escapes(starts_with_letter);
            let mut text = chunk.replace_letters(letters);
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
