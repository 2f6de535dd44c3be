//! Lays rows end to end, and marks their whitespace, lines and words.

use std::ops::Range;

use super::Measurer;
use super::bitmaps::{Bitmap, Bitmaps, Span};
use super::kernels::Kernels;
use crate::error::Result;
use crate::gpu::{DeviceBuffer, DeviceSlice, Slot, args, kernel_struct};

kernel_struct! {
    pub struct CharTable {
        classes: DeviceSlice<u16>,
        len: u32,
    }
}

impl CharTable {
    pub fn new(classes: &DeviceBuffer<u16>) -> Self {
        Self { classes: classes.slice(), len: classes.slice().len() as u32 }
    }
}

kernel_struct! {
    /// hip/quality.h describes the fields.
    pub struct Text {
        pub bytes: DeviceSlice<u8>,
        len: u32,
        chars: CharTable,
        pub rows: DeviceSlice<Span>,
        pub solid: Bitmap,
        char_starts: Bitmap,
        row_ends: Bitmap,
        pub breaks: Bitmap,
        pub newlines: Bitmap,
        pub paragraph_ends: Bitmap,
        chunk_starts: Bitmap,
        unplain: Bitmap,
        word_starts: Bitmap,
    }
}

/// A text, and the number of set bits in some of its bitmaps.
pub struct MarkedText {
    pub text: Text,
    pub solid_bytes: usize,
    pub breaks: usize,
    pub newlines: usize,
    pub paragraph_ends: usize,
    pub words: usize,
}

/// A row's bytes in one of the three arrays that rows are copied from.
#[derive(Clone)]
pub enum RowSource {
    Input(Range<usize>),
    Edited(Range<usize>),
    EditedOnHost(Range<usize>),
}

impl Kernels {
    /// Returns the rows end to end, and their offsets. With `ends_rows` a byte that is not UTF-8 follows each.
    pub fn copy_rows(
        &self,
        [input, edited, edited_on_host]: [DeviceSlice<u8>; 3],
        rows: impl Iterator<Item = RowSource>,
        ends_rows: bool,
        slot: &mut Slot,
    ) -> Result<(DeviceSlice<u8>, Vec<u32>)> {
        let (mut sources, mut offsets, mut len) = (Vec::new(), vec![0], 0);
        for row in rows {
            let (array, range) = match row {
                RowSource::Input(range) => (0, range),
                RowSource::Edited(range) => (1, range),
                RowSource::EditedOnHost(range) => (2, range),
            };
            len += range.len() + usize::from(ends_rows);
            sources.push([array, range.start as u32]);
            offsets.push(len as u32);
        }
        let (out, rows, ends_rows) = (slot.alloc(len)?, sources.len() as u32, u32::from(ends_rows));
        let args =
            args![input, edited, edited_on_host, slot.upload(&sources)?, slot.upload(&offsets)?, rows, ends_rows, out];
        self.launch("copy_rows", len.div_ceil(16), &args, slot)?;
        Ok((out, offsets))
    }
}

impl Measurer<'_> {
    /// `bytes` are the rows, each followed by the byte that ends a row.
    pub(super) fn mark_text(&self, bytes: DeviceSlice<u8>, slot: &mut Slot) -> Result<MarkedText> {
        const WORD_STARTS: usize = 8;
        let bitmaps = Bitmaps::new(bytes.len(), slot)?;
        let [solid, char_starts, row_ends, breaks, newlines, paragraph_ends, chunk_starts, unplain, word_starts] =
            bitmaps.each();
        let text = Text {
            bytes,
            len: bytes.len() as u32,
            chars: self.chars,
            rows: slot.alloc(self.rows)?,
            solid,
            char_starts,
            row_ends,
            breaks,
            newlines,
            paragraph_ends,
            chunk_starts,
            unplain,
            word_starts,
        };
        self.kernels.launch("mark_bytes", solid.windows(), &args![text], slot)?;
        bitmaps.rank(0..WORD_STARTS, self.kernels, slot)?;
        self.kernels.list_spans(row_ends, text.rows, slot)?;
        self.kernels.launch("split_chunks", solid.windows(), &args![text, self.results], slot)?;
        bitmaps.rank(WORD_STARTS..WORD_STARTS + 1, self.kernels, slot)?;
        let [solid_bytes, _, _, breaks, newlines, paragraph_ends, _, _, words] = bitmaps.totals(slot)?;
        Ok(MarkedText { text, solid_bytes, breaks, newlines, paragraph_ends, words })
    }
}
