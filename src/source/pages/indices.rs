//! Maps each row of a text column to the string that it holds.
//!
//! Dictionary pages and PLAIN data pages both hold strings, each stored as a length and then its bytes. The host's and
//! the device's decoder both number these strings in order, and find the byte range of each. [`StringIndices`] gives
//! each row the number of its string. It needs only the levels and dictionary indices, which are small and are read on
//! the host.

use std::ops::Range;

use arrow_buffer::NullBufferBuilder;
use parquet::schema::types::ColumnDescriptor;

use super::decline::{DecodeResult, OrDecline, require};
use super::header::PageKind;
use super::levels::PageLevels;
use super::rle::RleValues;
use super::stored::StoredPage;
use crate::batch::{Layout, MAX_VALUES};
use crate::limits::ROW_BYTES;

/// The bytes of the length before each string.
pub const LENGTH_BYTES: usize = 4;

const NULL: usize = usize::MAX;

/// If repeated dictionary entries add more bytes than this, the batch is left to the general decoder, which copies no
/// string until it must.
const MAX_REPEATED_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct StringIndices {
    /// How many of the first rows hold the string of their own number. Often all do, and then cost nothing here.
    leading: usize,
    /// For each later row, the number of its string, or `NULL`.
    rows: Vec<usize>,
    strings: usize,
    /// The numbers of the strings in the latest dictionary page.
    dictionary: Range<usize>,
}

/// Where the strings of one decompressed page start, and how many there are.
pub struct Strings {
    pub start: usize,
    pub count: usize,
}

impl StringIndices {
    /// Adds a dictionary or PLAIN page. `start` is the start of the decompressed page, including all its levels.
    pub fn add_strings(&mut self, page: &StoredPage, column: &ColumnDescriptor, start: &[u8]) -> DecodeResult<Strings> {
        let first = self.strings;
        let strings = if page.header.kind == PageKind::Dictionary {
            self.dictionary = first..first + page.header.values;
            Strings { start: 0, count: page.header.values }
        } else {
            let first_row = self.rows.len();
            let strings = self.add_rows(page, column, start)?;
            if first_row == 0 && self.leading == first && strings.count == page.header.values {
                self.leading += strings.count;
                self.rows.clear();
            }
            self.rows[first_row..].iter_mut().filter(|row| **row != NULL).zip(first..).for_each(|(row, n)| *row = n);
            strings
        };
        require(strings.start + strings.count * LENGTH_BYTES <= page.header.size)?;
        self.strings += strings.count;
        Ok(strings)
    }

    /// Adds a decompressed page of indices into the last dictionary.
    pub fn add_indices(&mut self, page: &StoredPage, column: &ColumnDescriptor, bytes: &[u8]) -> DecodeResult<()> {
        let first_row = self.rows.len();
        let Strings { start, count } = self.add_rows(page, column, bytes)?;
        if count == 0 {
            return Ok(());
        }
        let dictionary = self.dictionary.clone();
        let mut rows = self.rows[first_row..].iter_mut().filter(|row| **row != NULL);
        let resolved = RleValues::indices(&bytes[start..], count).or_decline()?.each_value(|index, repeats| {
            let string = dictionary.clone().nth(index as usize)?;
            rows.by_ref().take(repeats).for_each(|row| *row = string);
            Some(())
        });
        resolved.or_decline()
    }

    /// Adds a data page's rows. The caller then sets the string of each row that is not null.
    fn add_rows(&mut self, page: &StoredPage, column: &ColumnDescriptor, start: &[u8]) -> DecodeResult<Strings> {
        let PageLevels { definition, end, .. } = PageLevels::parse(&page.header, column, start).or_decline()?;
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

    /// The number of a row's string, or `None` if the row is null.
    pub fn of_row(&self, row: usize) -> Option<usize> {
        Some(row.checked_sub(self.leading).map_or(row, |later| self.rows[later])).filter(|&string| string != NULL)
    }

    /// The number of the string in each row that is not null.
    pub fn non_null(&self) -> impl Iterator<Item = usize> {
        (0..self.leading).chain(self.later_non_null())
    }

    fn later_non_null(&self) -> impl Iterator<Item = usize> {
        self.rows.iter().copied().filter(|&string| string != NULL)
    }

    /// Whether the rows hold each string once, in order.
    pub fn is_identity(&self) -> bool {
        self.later_non_null().eq(self.leading..self.strings)
    }

    /// Builds the layout of the rows from the byte range of each string.
    pub fn layout(&self, string_ranges: &[Range<u32>]) -> DecodeResult<Layout> {
        let mut offsets = Vec::with_capacity(self.leading + self.rows.len() + 1);
        let (mut total, mut longest) = (0, 0);
        let mut end_of = |string: &Range<u32>| {
            (total, longest) = (total + string.len(), longest.max(string.len()));
            total as u32
        };
        offsets.push(0);
        offsets.extend(string_ranges[..self.leading].iter().map(&mut end_of));
        offsets.extend(self.rows.iter().map(|&string| end_of(string_ranges.get(string).unwrap_or(&(0..0)))));
        let mut nulls = NullBufferBuilder::new(offsets.len());
        nulls.append_n_non_nulls(self.leading);
        self.rows.iter().for_each(|&string| nulls.append(string != NULL));
        require(longest <= ROW_BYTES)?;
        let distinct: usize = string_ranges.iter().map(Range::len).sum();
        require(total <= MAX_VALUES.min(distinct + MAX_REPEATED_BYTES))?;
        Ok(Layout::lists(offsets, nulls.finish()))
    }
}
