//! Lays out text pages with hip/text_pages.hip, whose constants and struct are repeated here.

use bytemuck::{Pod, Zeroable};
use bytes::Bytes;

use super::{DeviceChunk, kept_layout, snappy};
use crate::batch::{DeviceColumn, HostColumn, Layout, OutputColumn};
use crate::engine::DeviceEncoder;
use crate::error::{Error, Result};
use crate::gpu::{DeviceSlice, Slot, args};
use crate::sink::row_group::Codec;
use crate::sink::row_group::chunk::Page;
use crate::sink::row_group::text::{LENGTH_BYTES, PageLayout, TextEncoder};

const VECTOR: usize = 16;
const IN_LEVELS: u32 = 1 << 31;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct PlacedString {
    at: u32,
    source: u32,
}

impl DeviceEncoder for TextEncoder {
    /// The codec is Snappy, or none.
    fn encode(&self, text: &DeviceColumn, keep: &[bool], slot: &mut Slot) -> Result<Option<Box<dyn OutputColumn>>> {
        let (layout, is_compressed) = (kept_layout(text, keep)?, self.0.codec == Codec::Snappy);
        let pages: Vec<PageLayout> = PageLayout::all(&layout).collect();
        let bodies = slot.scratch(|slot| {
            let (plain, sizes) = (lay_out(text, keep, &pages, slot)?, pages.iter().map(|page| page.size));
            if is_compressed {
                return snappy::compress(plain, sizes, slot);
            }
            let mut plain = Bytes::from(slot.download(plain)?);
            Ok(sizes.map(|size| vec![plain.split_to(size)]).collect())
        })?;
        let stored = pages.iter().zip(&bodies).map(|(page, body)| Page::new(page.kind(), page.size, body.clone()));
        let (chunk, rows) = (self.0.chunk(None, stored.collect::<Result<_>>()?)?, layout.rows());
        let body = move |page: usize| match bodies[page].concat() {
            stored if is_compressed => snap::raw::Decoder::new().decompress_vec(&stored).ok(),
            plain => Some(plain),
        };
        let read_back = Box::new(move |rows: &[usize]| read_rows(&layout, &pages, &body, rows));
        Ok(Some(Box::new(DeviceChunk { chunk, rows, read_back })))
    }
}

/// Writes the bodies of `pages` one after another. They hold the rows of `text` that are kept.
fn lay_out(text: &DeviceColumn, keep: &[bool], pages: &[PageLayout], slot: &mut Slot) -> Result<DeviceSlice<u8>> {
    let size: usize = pages.iter().map(|page| page.size).sum();
    if size > i32::MAX as usize {
        return Err(Error::TooLarge { bytes: size as u64 });
    }
    let (mut strings, mut levels, mut at) = (Vec::with_capacity(text.layout.rows() + pages.len() + 1), Vec::new(), 0);
    let mut place = |source: u32, len: usize| {
        strings.push(PlacedString { at: at as u32, source });
        at += LENGTH_BYTES + len;
    };
    let (offsets, nulls) = (text.layout.offsets(), text.layout.nulls());
    let mut kept = offsets.iter().zip(&offsets[1..]).zip(keep).enumerate().filter(|(_, (_, keep))| **keep);
    for page in pages {
        place(IN_LEVELS | levels.len() as u32, page.levels.len());
        levels.extend_from_slice(&page.levels);
        for (row, ((&start, &end), _)) in kept.by_ref().take(page.rows.len()) {
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                place(start, (end - start) as usize);
            }
        }
    }
    place(0, 0);

    let plain = slot.alloc::<u8>(size.next_multiple_of(VECTOR))?;
    let kernel = slot.gpu().kernel("text_pages", "lay_out_strings")?;
    let args = args![text.bytes, slot.upload(&levels)?, slot.upload(&strings)?, strings.len() as u32 - 1, plain];
    slot.launch(&kernel, kernel.blocks_for(size.div_ceil(VECTOR)), &args)?;
    Ok(plain)
}

/// Reads `rows` from their pages, each of which `body` decompresses. `None` if one is damaged.
fn read_rows(
    layout: &Layout,
    pages: &[PageLayout],
    body: impl Fn(usize) -> Option<Vec<u8>>,
    rows: &[usize],
) -> Option<HostColumn> {
    let (mut wanted, mut text) = (rows.iter().copied().peekable(), Vec::<u8>::new());
    for (index, page) in pages.iter().enumerate() {
        if !wanted.peek().is_some_and(|row| page.rows.contains(row)) {
            continue;
        }
        let mut rest = &body(index)?[..];
        (next_string(&mut rest)? == page.levels).then_some(())?;
        for row in page.rows.clone() {
            let string = if layout.is_valid(row) { next_string(&mut rest)? } else { &[] };
            (string.len() == layout.range(row).len()).then_some(())?;
            text.extend(wanted.next_if_eq(&row).map_or(&[][..], |_| string));
        }
        rest.is_empty().then_some(())?;
    }
    Some(HostColumn::from_vec(layout.select(rows.iter().copied().map(Some)).ok()?, text))
}

fn next_string<'a>(page: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (len, rest) = page.split_first_chunk::<LENGTH_BYTES>()?;
    let (string, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
    *page = rest;
    Some(string)
}
