//! Lines and paragraphs, cut as Python's string methods cut them.

use foldhash::HashSet;
use memchr::{memchr_iter, memmem};

use super::chars::{LINE_BREAK, is, is_space};
use crate::cancel::Cancel;
use crate::error::Result;

/// Python's `len`.
pub fn char_count(text: &str) -> u32 {
    text.chars().count() as u32
}

/// Python's `str.strip`.
pub fn strip(text: &str) -> &str {
    text.trim_matches(is_space)
}

/// Python's `str.splitlines`. Ten characters end a line, `\r\n` is one end, and no empty line follows the last end.
pub fn split_lines(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (line, rest) = Some(text).filter(|text| !text.is_empty())?.split_at(line_len(text));
        let mut after_break = rest.chars();
        after_break.next();
        text = rest.strip_prefix("\r\n").unwrap_or(after_break.as_str());
        Some(line)
    })
}

fn line_len(text: &str) -> usize {
    const BLOCK: usize = 32;
    // The last bytes of all line breaks are among these.
    let may_end_line = |byte: u8| (byte < 0x1F) | (byte == 0x85) | (byte & 0xFE == 0xA8);
    for (index, block) in text.as_bytes().chunks(BLOCK).enumerate() {
        // With no early exit, this compiles to a few vector instructions.
        if block.iter().fold(false, |found, &byte| found | may_end_line(byte)) {
            let suspects = (index * BLOCK..).zip(block).filter(|(_, byte)| may_end_line(**byte));
            let mut starts = suspects.map(|(at, _)| text.floor_char_boundary(at));
            if let Some(start) = starts.find(|&start| text[start..].starts_with(|first| is(first, LINE_BREAK))) {
                return start;
            }
        }
    }
    text.len()
}

/// The pieces between `\n`s, empty ones included.
pub fn split_at_newlines(text: &str) -> impl Iterator<Item = &str> {
    between(text, memchr_iter(b'\n', text.as_bytes()), 1)
}

/// The pieces of the stripped text between runs of two or more `\n`s.
pub fn split_paragraphs(text: &str) -> impl Iterator<Item = &str> {
    let text = strip(text);
    let pieces = between(text, memmem::find_iter(text.as_bytes(), b"\n\n"), 2);
    pieces.map(|piece| piece.trim_start_matches('\n')).filter(|piece| !piece.is_empty())
}

fn between(text: &str, separators: impl Iterator<Item = usize>, separator_len: usize) -> impl Iterator<Item = &str> {
    let mut start = 0;
    separators.chain([text.len()]).map(move |end| &text[std::mem::replace(&mut start, end + separator_len)..end])
}

/// How many of some lines or paragraphs equal an earlier one.
#[repr(C)]
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
pub struct Repeats {
    pub all: u32,
    pub repeated: u32,
    pub repeated_chars: u32,
}

impl Repeats {
    pub fn among<'a>(pieces: impl Iterator<Item = &'a str>, cancel: &Cancel) -> Result<Self> {
        let (mut repeats, mut seen) = (Self::default(), HashSet::default());
        for piece in pieces {
            cancel.check()?;
            repeats.all += 1;
            if !seen.insert(piece) {
                repeats.repeated += 1;
                repeats.repeated_chars += char_count(piece);
            }
        }
        Ok(repeats)
    }
}
