//! Launches hip/text_pages.hip, whose constants and structs are repeated here.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use bytes::Bytes;

use super::{LENGTH_BYTES, PageLayout, TextEncoder};
use crate::batch::{DeviceColumn, HostColumn, Layout, LayoutBuilder, OutputColumn};
use crate::engine::DeviceEncoder;
use crate::error::{Error, Result};
use crate::gpu::{DeviceSlice, Slot, args};
use crate::sink::row_group::chunk::{ColumnChunk, Page};
use crate::sink::row_group::header::put_varint;

const FILE: &str = "text_pages";
const VECTOR: usize = 16;
const IN_LEVELS: u32 = 1 << 31;
const BLOCK: usize = 64 << 10;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct PlacedString {
    at: u32,
    source: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Block {
    input: u32,
    len: u32,
    tags: u32,
}

/// The kept rows of a batch's text, as a device has encoded them.
pub struct DeviceChunk {
    pub chunk: ColumnChunk,
    pub layout: Arc<Layout>,
    /// Each page, with its body as stored.
    pages: Vec<(PageLayout, Vec<Bytes>)>,
}

impl DeviceEncoder for TextEncoder {
    fn encode(&self, text: &DeviceColumn, keep: &[bool], slot: &mut Slot) -> Result<Box<dyn OutputColumn>> {
        let kept = || (0..keep.len()).filter(|&row| keep[row]);
        let layout = if keep.contains(&false) { text.layout.select(kept().map(Some))?.into() } else { text.layout.clone() };
        let pages: Vec<PageLayout> = PageLayout::all(&layout).collect();
        let bodies = slot.scratch(|slot| {
            let plain = lay_out(text, kept(), &pages, slot)?;
            compress(plain, pages.iter().map(|page| page.size), slot)
        })?;
        let stored = pages.iter().zip(&bodies).map(|(page, body)| Page::new(page.kind(), page.size, body.clone()));
        let chunk = self.0.chunk(None, stored.collect::<Result<_>>()?)?;
        Ok(Box::new(DeviceChunk { chunk, layout, pages: pages.into_iter().zip(bodies).collect() }))
    }
}

/// Writes the bodies of `pages` one after another. `kept` gives the row of `text` for each of their rows.
fn lay_out(
    text: &DeviceColumn,
    mut kept: impl Iterator<Item = usize>,
    pages: &[PageLayout],
    slot: &mut Slot,
) -> Result<DeviceSlice<u8>> {
    let size: usize = pages.iter().map(|page| page.size).sum();
    if size > i32::MAX as usize {
        return Err(Error::TooLarge { bytes: size as u64 });
    }
    let (mut strings, mut levels, mut at) = (Vec::with_capacity(text.layout.rows() + pages.len() + 1), Vec::new(), 0);
    let mut place = |source: u32, len: usize| {
        strings.push(PlacedString { at: at as u32, source });
        at += LENGTH_BYTES + len;
    };
    for page in pages {
        place(IN_LEVELS | levels.len() as u32, page.levels.len());
        levels.extend_from_slice(&page.levels);
        for row in kept.by_ref().take(page.rows.len()).filter(|&row| text.layout.is_valid(row)) {
            place(text.layout.offsets()[row], text.layout.range(row).len());
        }
    }
    place(0, 0);

    let plain = slot.alloc::<u8>(size.next_multiple_of(VECTOR))?;
    let kernel = slot.gpu().kernel(FILE, "lay_out_strings")?;
    let args = args![text.bytes, slot.upload(&levels)?, slot.upload(&strings)?, strings.len() as u32 - 1, plain];
    slot.launch(&kernel, kernel.blocks_for(size.div_ceil(VECTOR)), &args)?;
    Ok(plain)
}

/// Compresses consecutive ranges of `plain` with these `sizes`, and returns each one's Snappy stream.
pub(super) fn compress(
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
    slot.launch(&gpu.kernel(FILE, "compress_blocks")?, blocks.len(), &args![plain, table, tags, sizes])?;

    let mut starts = vec![0];
    for size in slot.download_vec(sizes)? {
        starts.push(starts[starts.len() - 1] + size);
    }
    let joined = slot.alloc::<u8>(starts[blocks.len()] as usize)?;
    let args = args![tags, table, slot.upload(&starts)?, joined];
    slot.launch(&gpu.kernel(FILE, "join_blocks")?, blocks.len(), &args)?;
    let joined = Bytes::from(slot.download(joined)?);
    let stream = |(size, blocks): (usize, Range<usize>)| {
        let mut length = Vec::new();
        put_varint(&mut length, size as u64);
        vec![length.into(), joined.slice(starts[blocks.start] as usize..starts[blocks.end] as usize)]
    };
    Ok(streams.into_iter().map(stream).collect())
}

impl OutputColumn for DeviceChunk {
    fn decode_on_host(&self, rows: &[usize]) -> Option<HostColumn> {
        let (mut layout, mut text) = (LayoutBuilder::new(1, rows.len()), Vec::new());
        let mut wanted = rows.iter().copied().peekable();
        for (page, stored) in &self.pages {
            if !wanted.peek().is_some_and(|row| page.rows.contains(row)) {
                continue;
            }
            let body = snap::raw::Decoder::new().decompress_vec(&stored.concat()).ok()?;
            let mut rest = &body[..];
            (next_string(&mut rest)? == page.levels).then_some(())?;
            for row in page.rows.clone() {
                let string = if self.layout.is_valid(row) { Some(next_string(&mut rest)?) } else { None };
                match (wanted.next_if_eq(&row), string) {
                    (None, _) => {}
                    (Some(_), None) => layout.push_null(),
                    (Some(_), Some(string)) => {
                        layout.push(&[string.len()]);
                        text.extend_from_slice(string);
                    }
                }
            }
            rest.is_empty().then_some(())?;
        }
        Some(HostColumn::from_vec(layout.finish().ok()?, text))
    }
}

fn next_string<'a>(page: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (len, rest) = page.split_first_chunk::<LENGTH_BYTES>()?;
    let (string, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
    *page = rest;
    Some(string)
}
