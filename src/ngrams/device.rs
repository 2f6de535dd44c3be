//! Cuts a batch's rows into words and hashes them, on a GPU: the launches of `hip/ngrams.hip`.

use std::sync::Arc;

use super::characters;
use crate::batch::DeviceColumn;
use crate::error::Result;
use crate::gpu::{DeviceBuffer, DeviceSlice, Gpu, Kernel, Slot, args, kernel_struct};

/// The bytes of a row that one thread reads: `SPAN_BYTES` in hip/ngrams.hip.
const SPAN_BYTES: usize = 32;

kernel_struct! {
    /// The hashes of a batch's words, row after row. A row that is null or dropped has none. Kernels take this as
    /// `Words`, from hip/ngrams.h.
    pub struct DeviceWords {
        pub hashes: DeviceSlice<u64>,
        /// The index of each row's first word, and then the number of words.
        pub offsets: DeviceSlice<u32>,
        pub rows: u32,
        pub count: u32,
    }
}

kernel_struct! {
    struct SpannedText {
        bytes: DeviceSlice<u8>,
        offsets: DeviceSlice<u32>,
        first_spans: DeviceSlice<u32>,
        characters: DeviceSlice<u32>,
        rows: u32,
        spans: u32,
    }
}

kernel_struct! {
    struct SpanSummaries {
        factors: DeviceSlice<u64>,
        sums: DeviceSlice<u64>,
        words_before: DeviceSlice<u32>,
        block_words: DeviceSlice<u32>,
    }
}

pub struct WordKernels {
    characters: DeviceBuffer<u32>,
    count_words: Kernel,
    sum_blocks: Kernel,
    hash_words: Kernel,
    offset_rows: Kernel,
}

impl WordKernels {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        Ok(Self {
            characters: gpu.constant(characters::table())?,
            count_words: gpu.kernel("ngrams", "count_words")?,
            sum_blocks: gpu.kernel("ngrams", "sum_blocks")?,
            hash_words: gpu.kernel("ngrams", "hash_words")?,
            offset_rows: gpu.kernel("ngrams", "offset_rows")?,
        })
    }

    /// Hashes the words of the rows that `keep` marks. It waits for the device once, to learn their number.
    pub fn hash(&self, column: &DeviceColumn, keep: &[bool], slot: &mut Slot) -> Result<DeviceWords> {
        let mut first_spans = Vec::with_capacity(keep.len() + 1);
        let mut spans = 0;
        for (row, &is_kept) in keep.iter().enumerate() {
            first_spans.push(spans as u32);
            let bytes = column.layout.range(row).len();
            // The position after the row's last byte is in a span too, since the last word ends there.
            spans += if is_kept && bytes > 0 { bytes / SPAN_BYTES + 1 } else { 0 };
        }
        first_spans.push(spans as u32);
        let text = SpannedText {
            bytes: column.bytes,
            offsets: slot.upload(column.layout.offsets())?,
            first_spans: slot.upload(&first_spans)?,
            characters: self.characters.slice(),
            rows: keep.len() as u32,
            spans: spans as u32,
        };

        // One more entry than there are spans gives the end of the last row its number of words.
        let blocks = self.count_words.blocks_for(spans + 1);
        let summaries = SpanSummaries {
            factors: slot.alloc(spans)?,
            sums: slot.alloc(spans)?,
            words_before: slot.alloc(spans + 1)?,
            block_words: slot.alloc(blocks + 1)?,
        };
        slot.launch(&self.count_words, blocks, &args![text, summaries])?;
        slot.launch(&self.sum_blocks, 1, &args![summaries.block_words, blocks as u32])?;
        let offsets = slot.alloc(first_spans.len())?;
        slot.launch(&self.offset_rows, self.offset_rows.blocks_for(offsets.len()), &args![text, summaries, offsets])?;

        let count = slot.download_vec(summaries.block_words.slice(blocks..blocks + 1))?[0];
        let hashes = slot.alloc(count as usize)?;
        slot.launch(&self.hash_words, self.hash_words.blocks_for(spans), &args![text, summaries, hashes])?;
        Ok(DeviceWords { hashes, offsets, rows: text.rows, count })
    }
}
