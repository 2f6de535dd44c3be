//! Launches hip/strings.hip, whose constants and structs are repeated here.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::indices::LENGTH_BYTES;
use crate::error::Result;
use crate::gpu::{DeviceSlice, Slot, args};

/// The kernels read and write this many bytes at a time.
pub const VECTOR: usize = 16;
/// The number of error flags that [`StringPages::find`] may set.
pub const FLAGS: usize = 2;

const SEGMENT: usize = 16 << 10;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct StringPage {
    begin: u32,
    end: u32,
    strings: u32,
    first_string: u32,
    first_segment: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct StringCopy {
    at: u32,
    len: u32,
    source: u32,
}

/// The ranges of one device buffer that hold PLAIN strings, one range for each page.
#[derive(Default)]
pub struct StringPages {
    table: Vec<StringPage>,
    strings: usize,
    segments: usize,
}

impl StringPages {
    pub fn push(&mut self, bytes: Range<usize>, strings: usize) {
        self.table.push(StringPage {
            begin: bytes.start as u32,
            end: bytes.end as u32,
            strings: strings as u32,
            first_string: self.strings as u32,
            first_segment: self.segments as u32,
        });
        self.strings += strings;
        self.segments += (bytes.start % VECTOR + bytes.len()) / SEGMENT + 1;
    }

    /// The total length of the strings, if the pages are valid.
    pub fn text_bytes(&self) -> usize {
        self.table.iter().map(|page| (page.end - page.begin) as usize).sum::<usize>() - self.strings * LENGTH_BYTES
    }

    /// Queues the search for each string's end. One of `flags` becomes nonzero unless each page holds exactly its
    /// strings, all valid UTF-8.
    pub fn find(
        &self,
        slot: &mut Slot,
        pages: DeviceSlice<u8>,
        flags: DeviceSlice<u32>,
        ends: DeviceSlice<u32>,
    ) -> Result<()> {
        let gpu = slot.gpu().clone();
        let kernel = |name| gpu.kernel("strings", name);
        let (broken, invalid, count) = (flags.slice(0..1), flags.slice(1..FLAGS), self.table.len());
        let table = slot.upload(&self.table)?;
        let segments = slot.alloc::<[u32; 4]>(self.segments)?;
        slot.launch(&kernel("guess_strings")?, self.segments, &args![pages, table, count as u32, segments])?;
        slot.launch(&kernel("link_segments")?, count, &args![pages, table, segments, broken])?;
        let list = kernel("list_strings")?;
        slot.launch(
            &list,
            list.blocks_for(self.segments),
            &args![pages, segments, self.segments as u32, broken, ends],
        )?;
        slot.launch(&kernel("check_utf8")?, self.segments, &args![pages, table, count as u32, invalid])
    }

    /// Returns the byte range of each string, from the `ends` that the device found.
    pub fn string_ranges(&self, ends: &[u32]) -> Vec<Range<u32>> {
        let mut string_ranges = Vec::with_capacity(self.strings);
        for page in &self.table {
            let (mut at, ends) = (page.begin, &ends[page.first_string as usize..][..page.strings as usize]);
            string_ranges.extend(ends.iter().map(|&end| std::mem::replace(&mut at, end) + LENGTH_BYTES as u32..end));
        }
        string_ranges
    }
}

/// Queues the copying of `strings`, one after another, to `text`. That must have room for whole vectors.
pub fn gather(
    slot: &mut Slot,
    pages: DeviceSlice<u8>,
    strings: impl Iterator<Item = Range<u32>>,
    text: DeviceSlice<u8>,
) -> Result<()> {
    let (mut copies, mut len) = (Vec::<StringCopy>::with_capacity(strings.size_hint().0), 0);
    strings.filter(|string| !string.is_empty()).for_each(|string| {
        copies.push(StringCopy { at: len, len: string.end - string.start, source: string.start });
        len += string.end - string.start;
    });
    let kernel = slot.gpu().kernel("strings", "gather_strings")?;
    let args = args![pages, slot.upload(&copies)?, copies.len() as u32, len, text];
    slot.launch(&kernel, kernel.blocks_for((len as usize).div_ceil(VECTOR)), &args)
}
