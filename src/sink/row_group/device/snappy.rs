//! Launches the compressor of hip/text_pages.hip, whose constant and struct are repeated here.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use bytes::Bytes;

use crate::error::Result;
use crate::gpu::{DeviceSlice, Slot, args};
use crate::sink::row_group::header::put_varint;

const BLOCK: usize = 64 << 10;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Block {
    input: u32,
    len: u32,
    tags: u32,
}

/// Compresses consecutive ranges of `plain` with these `sizes`, and returns each one's Snappy stream.
pub fn compress(
    plain: DeviceSlice<u8>,
    sizes: impl Iterator<Item = usize>,
    slot: &mut Slot,
) -> Result<Vec<Vec<Bytes>>> {
    let (mut blocks, mut streams, mut input, mut room) = (Vec::new(), Vec::<(usize, Range<usize>)>::new(), 0, 0);
    for size in sizes {
        streams.push((size, blocks.len()..blocks.len() + size.div_ceil(BLOCK)));
        for len in (0..size).step_by(BLOCK).map(|start| BLOCK.min(size - start)) {
            blocks.push(Block { input: input as u32, len: len as u32, tags: room as u32 });
            input += len;
            // The worst case is literals of 61 bytes between copies of 4, whose tags add a byte to each 65.
            room += len + len / 64 + 4;
        }
    }
    let gpu = slot.gpu().clone();
    let (table, tags, sizes) = (slot.upload(&blocks)?, slot.alloc::<u8>(room)?, slot.alloc::<u32>(blocks.len())?);
    slot.launch(&gpu.kernel("text_pages", "compress_blocks")?, blocks.len(), &args![plain, table, tags, sizes])?;

    let mut starts = vec![0];
    for size in slot.download_vec(sizes)? {
        starts.push(starts[starts.len() - 1] + size);
    }
    let joined = slot.alloc::<u8>(starts[blocks.len()] as usize)?;
    let args = args![tags, table, slot.upload(&starts)?, joined];
    slot.launch(&gpu.kernel("text_pages", "join_blocks")?, blocks.len(), &args)?;
    let joined = Bytes::from(slot.download(joined)?);
    let stream = |(size, blocks): (usize, Range<usize>)| {
        let mut length = Vec::new();
        put_varint(&mut length, size as u64);
        vec![length.into(), joined.slice(starts[blocks.start] as usize..starts[blocks.end] as usize)]
    };
    Ok(streams.into_iter().map(stream).collect())
}
