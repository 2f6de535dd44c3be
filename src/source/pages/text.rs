//! Text pages, decoded on the host.

use std::ops::Range;

use super::header::Encoding;
use super::picks::{LENGTH_BYTES, Picks, Strings};
use super::stored::{Pages, all_pages, scratch_bytes};
use super::{Attempt, OrDecline, require};
use crate::batch::{DType, HostColumn, MAX_VALUES};
use crate::gpu::HostPool;

/// Each page is decompressed to the end of the text so far, and its strings are then moved together in place.
pub fn decode(stretches: &[Pages], pool: &HostPool) -> Attempt<HostColumn> {
    let size = all_pages(stretches).map(|page| page.header.size).sum();
    require(size <= MAX_VALUES)?;
    let (mut text, mut scratch) = (pool.take(size)?, pool.take(scratch_bytes(stretches))?);
    let (mut picks, mut extents, mut used) = (Picks::default(), Vec::new(), 0);
    for stretch in stretches {
        for page in &stretch.pages {
            let bytes = page.decompress(&mut scratch, &mut text[used..])?;
            if page.header.encoding == Encoding::Dictionary {
                picks.add_indices(page, stretch.column, bytes)?;
            } else {
                let strings = picks.add_strings(page, stretch.column, bytes)?;
                used += close_up(bytes, &strings, used, &mut extents).or_decline()?;
            }
        }
    }

    let layout = picks.layout(&extents)?;
    if picks.is_identity() {
        return Ok(HostColumn::new(layout, DType::U8, text.freeze(used)));
    }
    let (mut rows, mut len) = (pool.take(layout.values())?, 0);
    for Range { start, end } in picks.picked().map(|string| extents[string].clone()) {
        let string = &text[start as usize..end as usize];
        rows[len..len + string.len()].copy_from_slice(string);
        len += string.len();
    }
    Ok(HostColumn::new(layout, DType::U8, rows.freeze(len)))
}

/// Moves a page's strings to its start, checks them, and returns their bytes. The page lies at `offset` in the text.
fn close_up(page: &mut [u8], strings: &Strings, offset: usize, extents: &mut Vec<Range<u32>>) -> Option<usize> {
    let (mut from, mut to) = (strings.start, 0);
    for _ in 0..strings.count {
        let (len, rest) = page[from..].split_first_chunk::<LENGTH_BYTES>()?;
        let len = u32::from_le_bytes(*len) as usize;
        simdutf8::basic::from_utf8(rest.get(..len)?).ok()?;
        from += LENGTH_BYTES;
        page.copy_within(from..from + len, to);
        extents.push((offset + to) as u32..(offset + to + len) as u32);
        from += len;
        to += len;
    }
    (from == page.len()).then_some(to)
}
