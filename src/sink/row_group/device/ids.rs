//! Launches hip/id_pages.hip, whose struct is repeated here. Packed ids are also half as much to download.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use bytes::Bytes;

use super::{DeviceChunk, kept_layout};
use crate::batch::{DeviceColumn, HostColumn, Layout, OutputColumn};
use crate::engine::DeviceEncoder;
use crate::error::Result;
use crate::gpu::{Slot, args};
use crate::sink::row_group::chunk::split_into_pages;
use crate::sink::row_group::pages::PageEncoder;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct IdPage {
    first_id: u32,
    first_word: u32,
}

impl DeviceEncoder for PageEncoder {
    fn encode(&self, ids: &DeviceColumn, keep: &[bool], slot: &mut Slot) -> Result<Option<Box<dyn OutputColumn>>> {
        let layout = kept_layout(ids, keep)?;
        // Rows that were dropped after they were tokenized leave gaps, which the host closes.
        let Some(packer) = self.packer(layout.values()).filter(|_| layout.values() == ids.layout.values()) else {
            return Ok(None);
        };
        let (mut table, mut ranges, mut words) = (Vec::new(), Vec::new(), 0);
        for rows in split_into_pages(&layout, size_of::<i32>()) {
            let (first_id, end) = (layout.offsets()[rows.start], layout.offsets()[rows.end]);
            let len = packer.packed_len((end - first_id) as usize);
            table.push(IdPage { first_id, first_word: words as u32 });
            ranges.push((rows, 4 * words..4 * words + len));
            words += len.div_ceil(4);
        }
        table.push(IdPage { first_id: layout.values() as u32, first_word: words as u32 });

        let (kernel, packed) = (slot.gpu().kernel("id_pages", "pack_ids")?, slot.alloc::<u32>(words)?);
        let args =
            args![ids.bytes.cast::<u32>(), slot.upload(&table)?, ranges.len() as u32, packer.width as u32, packed];
        slot.launch(&kernel, kernel.blocks_for(words), &args)?;
        let packed = Bytes::from(slot.download(packed)?);

        let pages: Vec<_> = ranges.into_iter().map(|(rows, bytes)| (rows, packed.slice(bytes))).collect();
        let (chunk, rows) = (self.chunk_of_packed(&layout, &pages, packer)?, layout.rows());
        let read_back = Box::new(move |rows: &[usize]| unpack(&layout, &pages, packer.width, rows));
        Ok(Some(Box::new(DeviceChunk { chunk, rows, read_back })))
    }
}

fn unpack(layout: &Layout, pages: &[(Range<usize>, Bytes)], width: usize, rows: &[usize]) -> Option<HostColumn> {
    let mut ids = Vec::new();
    for &row in rows {
        let (page_rows, packed) = &pages[pages.partition_point(|(rows, _)| rows.end <= row)];
        for index in layout.range(row) {
            let bit = (index - layout.offsets()[page_rows.start] as usize) * width;
            let word = packed[bit / 8..].iter().take(4).rfold(0, |word, &byte| word << 8 | u32::from(byte));
            ids.push((word >> (bit % 8) & ((1 << width) - 1)) as i32);
        }
    }
    Some(HostColumn::from_vec(layout.select(rows.iter().copied().map(Some)).ok()?, ids))
}
