//! Which string each row of a text column holds.
//!
//! Dictionary pages and PLAIN data pages both hold strings, each a length and then its bytes. Both decoders number
//! these in order and find their extents. [`Picks`] reads the levels and indices, which are small, on the host.

use std::ops::Range;

use arrow_buffer::NullBufferBuilder;
use parquet::schema::types::ColumnDescriptor;

use super::header::Kind;
use super::levels::Levels;
use super::runs::Runs;
use super::stored::Page;
use super::{Attempt, OrDecline, require};
use crate::batch::{Layout, MAX_VALUES};
use crate::limits::ROW_BYTES;

/// The bytes of the length before each string.
pub const LENGTH_BYTES: usize = 4;

const NULL: usize = usize::MAX;

/// Text that a dictionary blows up past this is left to the stock reader, which copies no string until it must.
const MAX_REPEATED_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct Picks {
    /// A string's number, or `NULL`.
    rows: Vec<usize>,
    strings: usize,
    dictionary: Range<usize>,
}

/// The strings of one decompressed page.
pub struct Strings {
    pub start: usize,
    pub count: usize,
}

impl Picks {
    /// Adds a dictionary or PLAIN page. `start` is the decompressed page as far as its levels go.
    pub fn add_strings(&mut self, page: &Page, column: &ColumnDescriptor, start: &[u8]) -> Attempt<Strings> {
        let first = self.strings;
        let strings = if page.header.kind == Kind::Dictionary {
            self.dictionary = first..first + page.header.values;
            Strings { start: 0, count: page.header.values }
        } else {
            let first_row = self.rows.len();
            let strings = self.add_rows(page, column, start)?;
            self.rows[first_row..].iter_mut().filter(|row| **row != NULL).zip(first..).for_each(|(row, n)| *row = n);
            strings
        };
        require(strings.start + strings.count * LENGTH_BYTES <= page.header.size)?;
        self.strings += strings.count;
        Ok(strings)
    }

    /// Adds a decompressed page of indices into the last dictionary.
    pub fn add_indices(&mut self, page: &Page, column: &ColumnDescriptor, bytes: &[u8]) -> Attempt<()> {
        let first_row = self.rows.len();
        let Strings { start, count } = self.add_rows(page, column, bytes)?;
        if count == 0 {
            return Ok(());
        }
        let dictionary = self.dictionary.clone();
        let mut rows = self.rows[first_row..].iter_mut().filter(|row| **row != NULL);
        let picked = Runs::indices(&bytes[start..], count).or_decline()?.each_value(|index, repeats| {
            let string = dictionary.clone().nth(index as usize)?;
            rows.by_ref().take(repeats).for_each(|row| *row = string);
            Some(())
        });
        picked.or_decline()
    }

    /// Adds a data page's rows. The caller numbers those that are not null.
    fn add_rows(&mut self, page: &Page, column: &ColumnDescriptor, start: &[u8]) -> Attempt<Strings> {
        let Levels { definition, end, .. } = Levels::parse(&page.header, column, start).or_decline()?;
        let (max, mut count) = (column.max_def_level() as u32, 0);
        let added = definition.each_value(|level, repeats| {
            count += if level == max { repeats } else { 0 };
            self.rows.resize(self.rows.len() + repeats, if level == max { 0 } else { NULL });
            (level <= max).then_some(())
        });
        added.or_decline()?;
        page.check_present(count)?;
        Ok(Strings { start: end, count })
    }

    /// The number of strings in all pages.
    pub fn strings(&self) -> usize {
        self.strings
    }

    /// The string of each row that is not null.
    pub fn picked(&self) -> impl Iterator<Item = usize> {
        self.rows.iter().copied().filter(|&string| string != NULL)
    }

    /// Whether the rows hold each string once, in order.
    pub fn is_identity(&self) -> bool {
        self.picked().eq(0..self.strings)
    }

    /// The rows, given the extent of each string.
    pub fn layout(&self, extents: &[Range<u32>]) -> Attempt<Layout> {
        let mut offsets = Vec::with_capacity(self.rows.len() + 1);
        let mut nulls = NullBufferBuilder::new(self.rows.len());
        let mut total = 0;
        offsets.push(0);
        for &string in &self.rows {
            let len = extents.get(string).map_or(0, Range::len);
            require(len <= ROW_BYTES)?;
            total += len;
            offsets.push(total as u32);
            nulls.append(string != NULL);
        }
        let distinct: usize = extents.iter().map(Range::len).sum();
        require(total <= MAX_VALUES.min(distinct + MAX_REPEATED_BYTES))?;
        Ok(Layout::lists(offsets, nulls.finish()))
    }
}
