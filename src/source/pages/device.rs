//! Text pages that go to a device as they are stored.

use std::ops::Range;

use arrow_buffer::Buffer;
use parquet::schema::types::ColumnDescriptor;

use super::codec::{Codec, snappy_tags};
use super::header::{Encoding, Kind};
use super::levels::page_start;
use super::picks::Picks;
use super::snappy::{self, ALIGNMENT, MAX_BYTES, Streams};
use super::stored::{Page, Pages, all_pages};
use super::strings::{self, StringPages, VECTOR};
use super::{Attempt, Declines, OrDecline, require, settle};
use crate::batch::{DeviceColumn, EncodedColumn};
use crate::error::Result;
use crate::gpu::{DeviceSlice, HostPool, Slot};

const FLAGS: usize = snappy::FLAGS + strings::FLAGS;

pub struct EncodedText {
    /// The pages that hold strings, in a buffer of the pool.
    stored: Buffer,
    contents: Contents,
    declines: Declines,
}

/// What the device's array holds: the stored pages, and then what they decompress to.
#[derive(Default)]
struct Contents {
    len: usize,
    streams: Streams,
    strings: StringPages,
    picks: Picks,
}

impl EncodedText {
    /// Reads the pages, and decodes their levels and dictionary indices.
    pub fn read(stretches: &[Pages], pool: &HostPool, declines: &Declines) -> Attempt<Self> {
        let of_strings = || all_pages(stretches).filter(|page| page.header.encoding == Encoding::Plain);
        require(of_strings().all(|page| matches!(page.codec, Codec::Snappy | Codec::Uncompressed)))?;
        let stored_len: usize = of_strings().map(|page| page.header.stored).sum();
        let expanded: usize = all_pages(stretches).map(|page| page.header.size + ALIGNMENT).sum();
        require(stored_len + ALIGNMENT + expanded <= MAX_BYTES)?;

        let mut stored = pool.take(stored_len)?;
        let mut contents = Contents { len: stored_len.next_multiple_of(ALIGNMENT), ..Contents::default() };
        let mut at = 0;
        for stretch in stretches {
            for page in &stretch.pages {
                if page.header.encoding == Encoding::Plain {
                    let bytes = &mut stored[at..at + page.header.stored];
                    page.read(bytes)?;
                    contents.add_strings(page, stretch.column, bytes, at)?;
                    at += bytes.len();
                } else {
                    let (mut scratch, mut indices) = (vec![0; page.header.stored], vec![0; page.header.size]);
                    contents.picks.add_indices(page, stretch.column, page.decompress(&mut scratch, &mut indices)?)?;
                }
            }
        }
        Ok(Self { stored: stored.freeze(stored_len), contents, declines: declines.clone() })
    }

    /// Decodes into `text`, or into an array that is allocated once its size is known.
    fn decode_into(&self, slot: &mut Slot, text: Option<DeviceSlice<u8>>) -> Attempt<DeviceColumn> {
        let Contents { len, streams, strings, picks } = &self.contents;
        let pages = slot.alloc(*len)?;
        slot.upload_buffer_to(pages, &self.stored)?;
        // Flags and then each string's end, so that one download brings both.
        let found = slot.zeroed::<u32>(FLAGS + picks.strings())?;
        streams.expand(slot, pages, found.slice(0..snappy::FLAGS))?;
        strings.find(slot, pages, found.slice(snappy::FLAGS..FLAGS), found.slice(FLAGS..found.len()))?;

        let found = slot.download(found)?;
        let (flags, ends) = found.typed_data::<u32>().split_at(FLAGS);
        require(flags == [0; FLAGS])?;
        let extents = strings.extents(ends);
        let layout = picks.layout(&extents)?;
        let text = text.map_or_else(|| slot.alloc(layout.values().next_multiple_of(VECTOR)), Ok)?;
        strings::gather(slot, pages, picks.picked().map(|string| extents[string].clone()), text)?;
        let text = text.slice(0..layout.values());
        Ok(DeviceColumn::new(layout, text))
    }
}

impl EncodedColumn for EncodedText {
    fn decode(&self, slot: &mut Slot) -> Result<Option<DeviceColumn>> {
        let column = if self.contents.picks.is_identity() {
            // The text's size is known, so it can be allocated first and the stages can reuse the pages' memory.
            let text = slot.alloc(self.contents.strings.text_bytes().next_multiple_of(VECTOR))?;
            slot.scratch(|slot| settle(self.decode_into(slot, Some(text))))?
        } else {
            settle(self.decode_into(slot, None))?
        };
        self.declines.record(column.is_none());
        Ok(column)
    }
}

impl Contents {
    /// Adds a dictionary or PLAIN page whose `stored` bytes are at `at`.
    fn add_strings(&mut self, page: &Page, column: &ColumnDescriptor, stored: &[u8], at: usize) -> Attempt<()> {
        let start = match page.header.kind {
            Kind::Dictionary => Default::default(),
            _ => page_start(&page.header, column, page.codec, stored).or_decline()?,
        };
        let strings = self.picks.add_strings(page, column, &start)?;
        let len = page.header.size - strings.start;
        if len > 0 {
            let end = match page.codec {
                Codec::Snappy => self.add_stream(page, stored, at)?.end,
                _ => at + stored.len(),
            };
            self.strings.push(end - len..end, strings.count);
        }
        Ok(())
    }

    /// Returns the place for the stream's output.
    fn add_stream(&mut self, page: &Page, stored: &[u8], at: usize) -> Attempt<Range<usize>> {
        let output = self.len..self.len + page.header.size - page.raw_bytes;
        let tags = snappy_tags(&stored[page.raw_bytes..], output.len()).filter(|tags| !tags.is_empty()).or_decline()?;
        let end = at + stored.len();
        self.streams.push(end - tags.len()..end, output.clone());
        self.len = output.end.next_multiple_of(ALIGNMENT);
        Ok(output)
    }
}
