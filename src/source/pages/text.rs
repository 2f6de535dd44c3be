//! Decodes text pages on the host.

use std::ops::Range;

use super::decline::{DecodeResult, OrDecline, require};
use super::header::Encoding;
use super::indices::{LENGTH_BYTES, StringIndices, Strings};
use super::stored::{StoredPages, all_pages, scratch_bytes};
use crate::batch::{DType, HostColumn, MAX_VALUES};
use crate::gpu::HostPool;

/// Moving this many bytes is a few instructions, where a string's own length would need a call.
const SHORT: usize = 64;

/// Each page is decompressed straight into the output, after the text so far. Its strings are then moved together in
/// place, over their lengths.
pub fn decode(ranges: &[StoredPages], pool: &HostPool) -> DecodeResult<HostColumn> {
    let size = all_pages(ranges).map(|page| page.header.size).sum();
    require(size <= MAX_VALUES)?;
    let (mut text, mut scratch) = (pool.take(size)?, pool.take(scratch_bytes(ranges))?);
    let (mut indices, mut string_ranges, mut used) = (StringIndices::default(), Vec::new(), 0);
    for range in ranges {
        for page in &range.pages {
            let bytes = page.decompress(&mut scratch, &mut text[used..])?;
            if page.header.encoding == Encoding::Dictionary {
                indices.add_indices(page, range.column, bytes)?;
            } else {
                let strings = indices.add_strings(page, range.column, bytes)?;
                used += compact(bytes, &strings, used, &mut string_ranges).or_decline()?;
            }
        }
    }

    let layout = indices.layout(&string_ranges)?;
    if indices.is_identity() {
        return Ok(HostColumn::new(layout, DType::U8, text.freeze(used)));
    }
    let (mut rows, mut len) = (pool.take(layout.values())?, 0);
    for Range { start, end } in indices.non_null().map(|string| string_ranges[string].clone()) {
        let string = &text[start as usize..end as usize];
        rows[len..len + string.len()].copy_from_slice(string);
        len += string.len();
    }
    Ok(HostColumn::new(layout, DType::U8, rows.freeze(len)))
}

/// Validates a page's strings, moves them to its start, and returns their total length. The page is at `offset` in the
/// output.
fn compact(page: &mut [u8], strings: &Strings, offset: usize, string_ranges: &mut Vec<Range<u32>>) -> Option<usize> {
    let (mut from, mut to) = (strings.start, 0);
    for _ in 0..strings.count {
        let (len, rest) = page[from..].split_first_chunk::<LENGTH_BYTES>()?;
        let len = u32::from_le_bytes(*len) as usize;
        // If no string starts inside a character, they are all valid UTF-8 when their concatenation is.
        let starts_well = rest.get(..len)?.first().is_none_or(|byte| !(0x80..0xc0).contains(byte));
        starts_well.then_some(())?;
        from += LENGTH_BYTES;
        match len <= SHORT && to + SHORT <= from && from + SHORT <= page.len() {
            true => page.copy_within(from..from + SHORT, to),
            false => page.copy_within(from..from + len, to),
        }
        string_ranges.push((offset + to) as u32..(offset + to + len) as u32);
        from += len;
        to += len;
    }
    (from == page.len() && simdutf8::basic::from_utf8(&page[..to]).is_ok()).then_some(to)
}
