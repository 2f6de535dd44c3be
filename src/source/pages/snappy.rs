//! Launches hip/snappy.hip, whose constants and structs are repeated here.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::error::Result;
use crate::gpu::{DeviceSlice, Slot, args};

/// The most that the inputs and outputs of one call may hold together.
pub const MAX_BYTES: usize = 1 << 30;
/// Each output starts at a multiple of this, and is padded to one.
pub const ALIGNMENT: usize = 16;
/// The flags that [`Streams::expand`] may set.
pub const FLAGS: usize = 2;

const TILE_CHUNKS: usize = 1024;
const TILE: usize = 33 * TILE_CHUNKS;
const BLOCK: usize = 64 << 10;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Stream {
    input: u32,
    input_end: u32,
    output: u32,
    output_len: u32,
    first_tile: u32,
    first_block: u32,
}

/// Snappy streams and the places for their outputs, all in one array and the outputs last.
#[derive(Default)]
pub struct Streams {
    table: Vec<Stream>,
    tiles: usize,
    blocks: usize,
}

impl Streams {
    /// `tags` is the stream without the length that starts it. Neither range is empty.
    pub fn push(&mut self, tags: Range<usize>, output: Range<usize>) {
        self.table.push(Stream {
            input: tags.start as u32,
            input_end: tags.end as u32,
            output: output.start as u32,
            output_len: output.len() as u32,
            first_tile: self.tiles as u32,
            first_block: self.blocks as u32,
        });
        self.tiles += tags.len().div_ceil(TILE);
        self.blocks += output.len().div_ceil(BLOCK);
    }

    /// Queues the decompression. If a stream is damaged or copies across a block, one of `flags` becomes nonzero and
    /// the outputs hold anything.
    pub fn expand(&self, slot: &mut Slot, pages: DeviceSlice<u8>, flags: DeviceSlice<u32>) -> Result<()> {
        if self.table.is_empty() {
            return Ok(());
        }
        let gpu = slot.gpu().clone();
        let kernel = |name| gpu.kernel("snappy", name);
        let (broken, declined, count) = (flags.slice(0..1), flags.slice(1..FLAGS), self.table.len());
        slot.scratch(|slot| {
            let streams = slot.upload(&self.table)?;
            let tiles = slot.alloc::<[u32; 3]>(self.tiles)?;
            let tile_outputs = slot.alloc::<u32>(self.tiles)?;
            let chunks = slot.alloc::<[u32; 2]>(self.tiles * TILE_CHUNKS)?;
            slot.launch(&kernel("scan_tags")?, self.tiles, &args![pages, streams, count as u32, tiles, chunks])?;
            slot.launch(&kernel("link_tiles")?, count, &args![pages, streams, tiles, chunks, tile_outputs, broken])?;
            let args = args![pages, streams, count as u32, chunks, tile_outputs, broken, declined];
            slot.launch(&kernel("expand_tags")?, self.blocks, &args)
        })
    }
}
