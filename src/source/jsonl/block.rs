//! A block of lines, which is the text of one batch.

use std::ops::Range;

use crate::limits::ROW_BYTES;
use crate::source::format::BYTE_ORDER_MARK;
use crate::source::reader::ROW_OVERHEAD;

/// A line beyond this length is worth accounting for by itself.
pub(super) const LONG_LINE: usize = 1 << 20;

/// The size of a number or an offset in a column builder.
pub(super) const VALUE_BYTES: usize = 8;

/// DOS tools end a file with this.
pub(super) const END_OF_FILE_MARK: u8 = 0x1a;

/// The most values that a list with this much text may decode to. Only a list of objects that lack most of their
/// struct's keys can reach it.
pub(super) fn max_list_values(text_bytes: usize) -> usize {
    text_bytes.max(1 << 20)
}

/// What a line adds to a block's decoded size, beside its text.
#[derive(Clone, Copy)]
pub(super) struct LineOverhead {
    pub fixed_bytes: usize,
    /// The most values that an item of any list takes in the columns, or 0 if no list is decoded.
    pub widest_item: usize,
}

impl LineOverhead {
    pub const MINIMAL: Self = Self { fixed_bytes: ROW_OVERHEAD as usize, widest_item: 0 };

    /// An item may take two bytes of text, so commas give an upper bound on the number of items. An object takes a value
    /// for each field of its struct, whether or not it has the key.
    fn of(self, line: &[u8]) -> usize {
        let count = |byte| memchr::memchr_iter(byte, line).count();
        let values = match self.widest_item {
            0 => 0,
            1 => count(b','),
            width => count(b',') + (count(b'{') * width).min(max_list_values(line.len())),
        };
        self.fixed_bytes + values * VALUE_BYTES
    }
}

/// Consecutive lines, without the blank ones. In an array or in indented JSON, each record counts as one line, and has
/// the number of the line on which it starts.
#[derive(Default)]
pub(super) struct LineBlock {
    pub bytes: Vec<u8>,
    lines: Vec<Line>,
    /// The sum of the lines' [`LineOverhead`].
    overhead: usize,
    /// The offset of `bytes` in the file's text.
    pub offset: u64,
    pub stored_bytes: u64,
}

struct Line {
    /// From 1, as an editor counts.
    number: u64,
    /// Where the line is in the block. It is empty for a line past the limit, whose bytes are not kept.
    bytes: Range<usize>,
}

impl LineBlock {
    /// A block that has no lines yet. `offset` is that of `bytes` in the file's text.
    pub fn new(bytes: Vec<u8>, offset: u64) -> Self {
        Self { bytes, offset, ..Self::default() }
    }

    pub fn rows(&self) -> usize {
        self.lines.len()
    }

    pub fn decoded_bytes(&self) -> usize {
        self.bytes.len() + self.overhead
    }

    pub fn has_long_line(&self) -> bool {
        self.bytes.len() > LONG_LINE && self.lines.iter().any(|line| line.bytes.len() > LONG_LINE)
    }

    pub fn numbers(&self) -> Vec<u64> {
        self.lines.iter().map(|line| line.number).collect()
    }

    /// Each line's number, and its bytes unless it is longer than the limit.
    pub fn lines(&self) -> impl Iterator<Item = (u64, Option<&[u8]>)> {
        let text = |line: &Line| without_mark(&self.bytes[line.bytes.clone()]);
        self.lines.iter().map(move |line| (line.number, (!line.bytes.is_empty()).then(|| text(line))))
    }

    /// The offset of each line in the file's text.
    pub fn line_offsets(&self) -> impl Iterator<Item = u64> {
        self.lines.iter().map(|line| self.offset + line.bytes.start as u64)
    }

    /// The decoded size that is still wanted, once the lines take the first `used` bytes.
    pub fn missing_bytes(&self, used: usize, target: usize) -> usize {
        target.saturating_sub(used + self.overhead)
    }

    pub fn is_full(&self, used: usize, target: usize) -> bool {
        !self.lines.is_empty() && self.missing_bytes(used, target) == 0
    }

    /// Frees the first `len` bytes of a block that has no lines yet, so that white space cannot fill the memory.
    /// Returns how many bytes were freed.
    pub fn drop_blank_start(&mut self, len: usize) -> usize {
        let len = if self.lines.is_empty() { len } else { 0 };
        self.offset += len as u64;
        self.bytes.drain(..len);
        len
    }

    /// Adds a line that is past the limit, and frees its bytes, which are those from `start` on.
    pub fn push_too_long(&mut self, number: u64, start: usize, overhead: LineOverhead) {
        self.lines.push(Line { number, bytes: start..start });
        self.overhead += overhead.fixed_bytes;
        self.bytes.truncate(start);
        self.bytes.shrink_to_fit();
    }

    pub fn push(&mut self, number: u64, range: Range<usize>, overhead: LineOverhead) {
        let text = without_mark(&self.bytes[range.clone()]);
        if !matches!(text.trim_ascii(), [] | [END_OF_FILE_MARK]) {
            self.overhead += overhead.of(text);
            let bytes = if text.len() <= ROW_BYTES { range } else { range.start..range.start };
            self.lines.push(Line { number, bytes });
        }
    }
}

/// Any line may start with a byte order mark, because joining files with `cat` leaves their marks in the middle.
pub(super) fn without_mark(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line)
}
