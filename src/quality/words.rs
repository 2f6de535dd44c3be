//! A text's words, and the totals that are cheapest to count while finding them.

use std::ops::Range;

use super::chars::{LETTER, LINE_BREAK, SYMBOL, classes_of, is_space};
use super::sentences::SentenceState;
use super::splitter::split_chunk;
use crate::cancel::{Cancel, TEXT_BYTES_PER_CHECK};
use crate::error::Result;

/// The bytes that are loaded at once.
pub const WINDOW: usize = size_of::<u128>();

#[derive(Default)]
pub struct Words {
    /// The words end to end, which is the text without its whitespace, and then a [`WINDOW`] of zeros.
    joined: Vec<u8>,
    /// Where each word starts in `joined`, and where the last one ends.
    starts: Vec<u32>,
    /// The words that are only symbols.
    pub symbol_words: u32,
    /// The characters of the other words.
    pub content_chars: u32,
    pub words_without_letters: u32,
    /// The sentences that are not the first of their line.
    pub later_sentences: u32,
}

impl Words {
    pub fn of(text: &str, cancel: &Cancel) -> Result<Self> {
        let (joined, starts) = (Vec::with_capacity(text.len() + WINDOW), Vec::with_capacity(text.len() / 4 + 2));
        let mut words = Self { joined, starts, ..Self::default() };
        let (mut at, mut sentence) = (0, SentenceState::default());
        while at < text.len() {
            cancel.check()?;
            let next_check = text.len().min(at + TEXT_BYTES_PER_CHECK);
            while at < next_check {
                at += match words.push_plain(&text.as_bytes()[at..], &mut sentence) {
                    Some(len) => len,
                    None if text.as_bytes()[at] == b' ' => 1,
                    None => words.push_any(&text[at..], &mut sentence),
                };
            }
        }
        words.starts.push(words.joined.len() as u32);
        words.joined.extend([0; WINDOW]);
        Ok(words)
    }

    /// Takes a short run of ASCII letters and the space after it, which is what most of English is. Returns its bytes.
    #[inline]
    fn push_plain(&mut self, text: &[u8], sentence: &mut SentenceState) -> Option<usize> {
        let window: &[u8; WINDOW] = text.first_chunk()?;
        let len = leading_letters(u128::from_le_bytes(*window));
        if len == 0 || window.get(len) != Some(&b' ') {
            return None;
        }
        let start = self.joined.len();
        self.starts.push(start as u32);
        self.joined.extend_from_slice(window);
        self.joined.truncate(start + len);
        self.content_chars += len as u32;
        self.later_sentences += u32::from(sentence.letters_start_sentence());
        Some(len + 1)
    }

    /// Takes the chunk that `text` starts with, which may be empty, and one whitespace character. Returns their bytes.
    fn push_any(&mut self, text: &str, sentence: &mut SentenceState) -> usize {
        let (chunk, rest) = text.split_at(text.find(is_space).unwrap_or(text.len()));
        let mut start = self.joined.len();
        self.joined.extend_from_slice(chunk.as_bytes());
        split_chunk(chunk, &mut |word| {
            self.starts.push(start as u32);
            start += word.len();
            let (mut chars, mut any, mut all) = (0, 0, u16::MAX);
            for classes in word.chars().map(classes_of) {
                (chars, any, all) = (chars + 1, any | classes, all & classes);
            }
            match all & SYMBOL {
                0 => self.content_chars += chars,
                _ => self.symbol_words += 1,
            }
            self.words_without_letters += u32::from(any & LETTER == 0);
            self.later_sentences += u32::from(sentence.starts_sentence(word));
        });
        let Some(space) = rest.chars().next() else { return chunk.len() };
        if classes_of(space) & LINE_BREAK != 0 {
            *sentence = SentenceState::default();
        }
        chunk.len() + space.len_utf8()
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.starts.array_windows().map(|&[start, end]| &self.joined[start as usize..end as usize])
    }

    /// Where `n` words from `first` on are among the joined bytes.
    #[inline]
    pub fn span(&self, first: u32, n: usize) -> Range<usize> {
        self.starts[first as usize] as usize..self.starts[first as usize + n] as usize
    }

    /// `n` words from `first` on, with nothing between them.
    #[inline]
    pub fn joined(&self, first: u32, n: usize) -> &[u8] {
        &self.joined[self.span(first, n)]
    }

    /// The joined bytes from `at` on, as a little-endian number.
    #[inline]
    pub fn eight_bytes(&self, at: usize) -> u64 {
        u64::from_le(bytemuck::pod_read_unaligned(&self.joined[at..at + 8]))
    }
}

/// The number of bytes, from the lowest up, that are ASCII letters.
#[inline]
fn leading_letters(bytes: u128) -> usize {
    const ONES: u64 = u64::MAX / 0xFF;
    let others = |bytes: u64| {
        // Adding to a byte of seven bits sets its top bit if it is at least a given value, and never carries.
        let small = (bytes | (ONES * 0x20)) & (ONES * 0x7F);
        let at_least = |byte: u8| small + ONES * u64::from(0x80 - byte);
        u128::from((!at_least(b'a') | at_least(b'z' + 1) | bytes) & (ONES * 0x80))
    };
    (others(bytes as u64) | others((bytes >> 64) as u64) << 64).trailing_zeros() as usize / 8
}
