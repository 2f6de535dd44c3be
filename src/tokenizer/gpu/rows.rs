//! The steps that know about rows: marking their starts, counting their tokens, and packing those into a column.

use arrow_buffer::NullBuffer;

use super::host_rows::HostRows;
use super::resources::DeviceResources;
use super::text::{ROW_FIRST_TOKEN, ROW_FOR_HOST, Text, Tokens, empty_mask, id_size};
use crate::batch::{DType, DeviceColumn, Layout, MAX_VALUES};
use crate::error::{Error, Result};
use crate::gpu::{DeviceSlice, Kernel, Slot, args, kernel_struct};
use crate::tokenizer::post_processor::PostProcessor;

const FILE: &str = "tokenize_rows";
const TILE: usize = 2048;

/// One block of the `splice` kernel copies this many of the ids that the host made.
const SPLICE_IDS_PER_BLOCK: usize = 4096;

kernel_struct! {
    struct Packed {
        ids: DeviceSlice<u8>,
        offsets: DeviceSlice<u32>,
        special_ids: DeviceSlice<u8>,
        prefix_len: u32,
        suffix_len: u32,
        wide: u64,
    }
}

pub struct RowKernels {
    mark_rows: Kernel,
    prefix_sums: Kernel,
    count_tokens: Kernel,
    find_first_tokens: Kernel,
    pack: Kernel,
    frame_rows: Kernel,
    splice: Kernel,
    /// The fields that are the same for every batch.
    packed: Packed,
    max_text_tokens: usize,
}

/// The number of tokens in each row of a batch.
pub struct TokenCounts {
    /// These two are the two sections of [`Text::row_states`].
    states: Vec<u32>,
    pub tallies: Vec<u32>,
    /// `None` if no kernel ran.
    on_device: Option<TileCounts>,
}

struct TileCounts {
    row_states: DeviceSlice<u32>,
    tokens: Tokens,
    firsts: DeviceSlice<u32>,
    rows: DeviceSlice<u32>,
}

impl TokenCounts {
    /// Leaves every row that has text to the host.
    pub fn for_host(layout: &Layout) -> TokenCounts {
        let state = |row| if layout.range(row).is_empty() { 0 } else { ROW_FOR_HOST };
        TokenCounts { states: (0..layout.rows()).map(state).chain([0]).collect(), tallies: Vec::new(), on_device: None }
    }

    pub fn is_for_host(&self, row: usize) -> bool {
        self.states[row] & ROW_FOR_HOST != 0
    }

    fn tokens_in(&self, row: usize) -> usize {
        ((self.states[row + 1] & ROW_FIRST_TOKEN) - (self.states[row] & ROW_FIRST_TOKEN)) as usize
    }
}

impl RowKernels {
    pub fn new(resources: &DeviceResources, post_processor: &PostProcessor, wide: bool) -> Result<RowKernels> {
        let packed = Packed {
            special_ids: resources.constant(&[&post_processor.prefix[..], &post_processor.suffix].concat())?,
            prefix_len: post_processor.prefix.len() as u32,
            suffix_len: post_processor.suffix.len() as u32,
            wide: wide.into(),
            ids: DeviceSlice::null(),
            offsets: DeviceSlice::null(),
        };
        Ok(RowKernels {
            mark_rows: resources.kernel(FILE, "mark_rows")?,
            prefix_sums: resources.kernel(FILE, "prefix_sums")?,
            count_tokens: resources.kernel(FILE, "count_tokens")?,
            find_first_tokens: resources.kernel(FILE, "find_first_tokens")?,
            pack: resources.kernel(FILE, "pack")?,
            frame_rows: resources.kernel(FILE, "frame_rows")?,
            splice: resources.kernel(FILE, "splice")?,
            packed,
            max_text_tokens: post_processor.max_text_tokens.unwrap_or(usize::MAX),
        })
    }

    pub fn mark(
        &self,
        bytes: DeviceSlice<u8>,
        offsets: DeviceSlice<u32>,
        row_states: DeviceSlice<u32>,
        slot: &mut Slot,
    ) -> Result<Text> {
        let text = Text { bytes, offsets, row_starts: empty_mask(bytes.len(), slot)?, row_states };
        slot.launch(&self.mark_rows, self.mark_rows.blocks_for(offsets.len()), &args![&text])?;
        Ok(text)
    }

    /// Replaces each value by the sum of those before it. The last value is not read.
    pub fn prefix_sums(&self, values: DeviceSlice<u32>, slot: &mut Slot) -> Result<()> {
        slot.launch(&self.prefix_sums, 1, &args![values, values.len() as u32 - 1])
    }

    /// Counts the tokens of each row. It waits for the device.
    pub fn count(&self, text: &Text, tokens: Tokens, slot: &mut Slot) -> Result<TokenCounts> {
        let tiles = text.len() / TILE + 1;
        let (firsts, rows) = (slot.alloc::<u32>(tiles + 1)?, slot.alloc::<u32>(tiles + 1)?);
        let blocks = self.count_tokens.blocks_for(tiles + 1);
        slot.launch(&self.count_tokens, blocks, &args![text, tokens, tiles as u32, firsts, rows])?;
        self.prefix_sums(firsts, slot)?;
        let blocks = self.find_first_tokens.blocks_for(text.offsets.len());
        slot.launch(&self.find_first_tokens, blocks, &args![text, tokens, firsts])?;
        let on_device = Some(TileCounts { row_states: text.row_states, tokens, firsts, rows });
        let mut states = slot.download_vec(text.row_states)?;
        let tallies = states.split_off(text.offsets.len());
        Ok(TokenCounts { states, tallies, on_device })
    }

    /// Returns the ids of the `wanted` rows with their special tokens, and the number of rows that were truncated.
    pub fn pack(
        &self,
        wanted: &NullBuffer,
        counts: &TokenCounts,
        host: &HostRows,
        slot: &mut Slot,
    ) -> Result<(DeviceColumn, u64)> {
        let (offsets, truncated_rows) = self.lay_out(wanted, counts, host)?;
        let layout = Layout::lists(offsets, Some(wanted.clone()));
        let wide = self.packed.wide != 0;
        let bytes = slot.alloc::<u8>(layout.values() * id_size(wide))?;
        let packed = Packed { ids: bytes, offsets: slot.upload(layout.offsets())?, ..self.packed };

        if let Some(tiles) = &counts.on_device {
            let arguments = args![tiles.row_states, tiles.tokens, tiles.firsts, tiles.rows, packed];
            slot.launch(&self.pack, tiles.firsts.len() - 1, &arguments)?;
        }
        if self.special_tokens() > 0 {
            slot.launch(
                &self.frame_rows,
                self.frame_rows.blocks_for(wanted.len()),
                &args![packed, wanted.len() as u32],
            )?;
        }
        let ranges = self.splice_ranges(&layout, host);
        if !ranges.is_empty() {
            let arguments = args![slot.upload(&host.ids)?, slot.upload(&ranges)?, packed];
            slot.launch(&self.splice, ranges.len(), &arguments)?;
        }
        let dtype = if wide { DType::I32 } else { DType::U16 };
        Ok((DeviceColumn { layout: layout.into(), dtype, bytes }, truncated_rows))
    }

    fn special_tokens(&self) -> usize {
        (self.packed.prefix_len + self.packed.suffix_len) as usize
    }

    fn lay_out(&self, wanted: &NullBuffer, counts: &TokenCounts, host: &HostRows) -> Result<(Vec<u32>, u64)> {
        let mut from_host = host.rows.iter().peekable();
        let mut offsets = Vec::with_capacity(wanted.len() + 1);
        let (mut total, mut truncated_rows) = (0, 0);
        offsets.push(0);
        for (row, is_wanted) in wanted.iter().enumerate() {
            if is_wanted {
                let host_row = from_host.next_if(|host_row| host_row.row == row);
                let body = host_row.map_or_else(|| counts.tokens_in(row), |host_row| host_row.ids.len());
                truncated_rows += u64::from(body > self.max_text_tokens);
                total += body.min(self.max_text_tokens) + self.special_tokens();
            }
            offsets.push(total as u32);
        }
        if total > MAX_VALUES {
            return Err(Error::TooLarge { bytes: (total * size_of::<i32>()) as u64 });
        }
        Ok((offsets, truncated_rows))
    }

    /// The work of each block of the `splice` kernel: a source index, a target index and a length.
    fn splice_ranges(&self, layout: &Layout, host: &HostRows) -> Vec<[u32; 3]> {
        let mut ranges = Vec::new();
        for host_row in &host.rows {
            let to = layout.range(host_row.row).start + self.packed.prefix_len as usize;
            let len = host_row.ids.len().min(self.max_text_tokens);
            for done in (0..len).step_by(SPLICE_IDS_PER_BLOCK) {
                ranges.push(
                    [host_row.ids.start + done, to + done, SPLICE_IDS_PER_BLOCK.min(len - done)].map(|n| n as u32),
                );
            }
        }
        ranges
    }
}
