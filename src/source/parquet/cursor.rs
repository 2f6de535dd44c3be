//! Reads the page headers of one column chunk in order, to learn which rows each page holds and how large they are once
//! decoded.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{Compression, Type};
use parquet::column::page::Page;

use super::estimate::{self, EntryLengths};
use super::footer;
use super::projection::Leaf;
use super::span::{LeafPages, PageSpan, check_no_values_skipped, check_sizes};
use crate::error::Result;
use crate::source::pages::header::{Encoding, PageHeader, PageKind};
use crate::source::pages::rows_started;
use crate::source::reader::RESERVED_PER_DECODED_BYTE;

/// How much of a page is read, in turn, to find its repetition levels. The second size holds a whole zstd block.
const LEVEL_READS: [usize; 2] = [16 << 10, 160 << 10];

/// A dictionary up to this size is cheap to decode again for each batch.
const SMALL_DICTIONARY: u64 = 2 << 20;

/// A dictionary of this size is decompressed again instead of being held twice.
const HUGE_DICTIONARY: u64 = 16 << 20;

/// Rows are counted from the start of the row group. Only the pages from the last cut onward are kept.
pub(super) struct PageCursor {
    /// The rest of the column chunk, whose headers are not yet read.
    unread: Range<u64>,
    /// The number of rows that start in the pages read so far.
    rows_started: usize,
    /// The number of values in the data pages read so far.
    values: u64,
    has_unknown_page: bool,
    dictionary: Option<Dictionary>,
    pages: VecDeque<DataPage>,
    /// The decoded size of the rows at known points, between which it is interpolated. This is never empty, and ascends
    /// in both fields.
    size_points: VecDeque<SizePoint>,
}

struct Dictionary {
    span: Arc<PageSpan>,
    size: u64,
    values: u64,
    /// Measured when the first page that uses the dictionary is read.
    entries: Option<EntryLengths>,
}

pub(super) struct DataPage {
    span: Arc<PageSpan>,
    pub header: PageHeader,
    /// The rows that have a value in this page. Older writers let a list continue on the next page, so ranges may
    /// overlap.
    pub rows: Range<usize>,
}

/// The rows before `row` decode to about `bytes` in all.
#[derive(Clone, Copy)]
struct SizePoint {
    row: usize,
    bytes: u64,
}

impl PageCursor {
    pub fn new(leaf: Leaf) -> Self {
        let size_points = [SizePoint { row: 0, bytes: 0 }].into();
        Self {
            unread: footer::byte_range(leaf.column),
            rows_started: 0,
            values: 0,
            has_unknown_page: false,
            dictionary: None,
            pages: VecDeque::new(),
            size_points,
        }
    }

    /// Reads headers until all pages of the rows before `end` are known.
    pub fn advance_to(&mut self, leaf: Leaf, end: usize) -> Result<()> {
        while self.rows_started <= end && !self.unread.is_empty() {
            self.read_page_header(leaf)?;
        }
        if self.has_unknown_page && self.unread.is_empty() {
            check_no_values_skipped(leaf, self.values)?;
        }
        if self.rows_started > leaf.rows || (self.unread.is_empty() && self.rows_started < leaf.rows) {
            return Err(leaf.damaged(format!("its pages do not hold the {} rows that the footer claims", leaf.rows)));
        }
        Ok(())
    }

    /// Estimates the decoded size of rows that the cursor has advanced past.
    pub fn decoded_bytes(&self, rows: Range<usize>) -> u64 {
        self.bytes_before(rows.end) - self.bytes_before(rows.start)
    }

    /// The pages that have a value of any of `rows`.
    pub fn pages(&self, rows: Range<usize>) -> impl Iterator<Item = &DataPage> {
        let before_end = self.pages.iter().take_while(move |page| page.rows.start < rows.end);
        before_end.filter(move |page| page.rows.end > rows.start)
    }

    /// Returns the pages of the next `rows`, and forgets those that no later row needs.
    pub fn take(&mut self, rows: Range<usize>) -> LeafPages {
        let pages: Vec<&DataPage> = self.pages(rows.clone()).collect();
        let covered = pages.first().zip(pages.last()).map_or(0..0, |(first, last)| first.rows.start..last.rows.end);
        let is_used = pages.iter().any(|page| page.header.encoding == Encoding::Dictionary);
        let dictionary = self.dictionary.as_ref().filter(|_| is_used);
        let own_bytes = self.decoded_bytes(rows.clone());
        let max_dictionary = SMALL_DICTIONARY.max(own_bytes.saturating_mul(2));
        let is_self_contained =
            covered == rows && dictionary.is_none_or(|dictionary| dictionary.size <= max_dictionary);

        // The direct decoders decompress their own copy of the dictionary, and the general one makes a view of each
        // entry.
        let dictionary_bytes = dictionary.map_or(0, |dictionary| match is_self_contained {
            true => dictionary.size,
            false => dictionary.values * estimate::VIEW_BYTES,
        });
        // The first slice of a shared page decompresses it, while earlier batches may still hold the page before it.
        let opened = pages.iter().filter(|page| page.rows.start >= rows.start && page.rows.end > rows.end);
        let opened_bytes: u64 = opened.map(|page| (page.header.stored + page.header.size) as u64).sum();
        let leaf_pages = LeafPages {
            dictionary: dictionary.map(|dictionary| match is_self_contained && dictionary.size >= HUGE_DICTIONARY {
                true => dictionary.span.uncached(),
                false => dictionary.span.clone(),
            }),
            spans: pages.iter().map(|page| page.span.clone()).collect(),
            skip: rows.start - covered.start,
            is_self_contained,
            extra_bytes: (dictionary_bytes + opened_bytes) / RESERVED_PER_DECODED_BYTE,
        };
        self.pages.drain(..self.pages.partition_point(|page| page.rows.end <= rows.end));
        self.size_points.drain(..self.size_points.partition_point(|point| point.row <= rows.end) - 1);
        // A writer that has given up on its dictionary does not return to it, so the cached one can be freed.
        if let Some((dictionary, next)) = self.dictionary.as_mut().zip(self.pages.front())
            && next.header.encoding != Encoding::Dictionary
        {
            dictionary.span = dictionary.span.uncached();
        }
        leaf_pages
    }

    fn bytes_before(&self, row: usize) -> u64 {
        let after = self.size_points.partition_point(|point| point.row <= row);
        let from = self.size_points[after - 1];
        let within = self
            .size_points
            .get(after)
            .map_or(0, |to| u128::from(to.bytes - from.bytes) * (row - from.row) as u128 / (to.row - from.row) as u128);
        from.bytes + within as u64
    }

    fn read_page_header(&mut self, leaf: Leaf) -> Result<()> {
        let header = leaf.header_at(self.unread.start)?;
        let bytes = self.unread.start..self.unread.start + (header.len + header.stored) as u64;
        if bytes.end > self.unread.end {
            return Err(leaf.damaged("a page runs past the end of its column"));
        }
        check_sizes(leaf, &header)?;
        self.unread.start = bytes.end;
        let span = PageSpan::new(bytes);
        if header.kind == PageKind::Dictionary {
            self.dictionary =
                Some(Dictionary { span, size: header.size as u64, values: header.values as u64, entries: None });
        } else if header.kind == PageKind::Unknown {
            self.has_unknown_page = true;
        } else if header.values > 0 {
            self.values += header.values as u64;
            let (started, starts_a_row) = count_rows(leaf, &header, &span)?;
            let first = self.rows_started.checked_sub(usize::from(!starts_a_row));
            self.rows_started += started;
            let rows = first.ok_or_else(|| leaf.damaged("its first value begins no row"))?..self.rows_started;
            let page = DataPage { span, header, rows };
            self.add_size_points(leaf, &page)?;
            self.pages.push_back(page);
        }
        Ok(())
    }

    /// Adds size points up to the end of `page`.
    fn add_size_points(&mut self, leaf: Leaf, page: &DataPage) -> Result<()> {
        let SizePoint { row: floor, mut bytes } = self.size_points[self.size_points.len() - 1];
        let mut row = page.rows.start;
        for (rows, step_bytes) in self.estimate_page(leaf, page)? {
            row = (row + rows).min(page.rows.end);
            bytes = bytes.saturating_add(step_bytes);
            self.size_points.push_back(SizePoint { row: row.max(floor), bytes });
        }
        if row < page.rows.end {
            self.size_points.push_back(SizePoint { row: page.rows.end, bytes });
        }
        Ok(())
    }

    /// Divides a page's rows into one or more steps, and returns the number of rows and the decoded size of each.
    fn estimate_page(&mut self, leaf: Leaf, page: &DataPage) -> Result<Vec<(usize, u64)>> {
        let (values, size) = (page.header.values as u64, page.header.size as u64);
        let one_step = |bytes| Ok(vec![(page.rows.len(), bytes)]);
        match (leaf.column.column_type(), page.header.encoding, &mut self.dictionary) {
            (Type::BYTE_ARRAY, Encoding::Dictionary, Some(dictionary)) => {
                // A span with two owners caches its pages, so the clone keeps the decompressed dictionary for the
                // batches that will need it.
                let mut pages = dictionary.span.clone().read(leaf)?;
                let entries =
                    *dictionary.entries.get_or_insert_with(|| pages.first().map(EntryLengths::of).unwrap_or_default());
                if let Some(bytes) = entries.decoded_bytes(values) {
                    return one_step(bytes);
                }
                pages.extend(page.span.read(leaf)?);
                estimate::measure(leaf, pages, EntryLengths::step_rows(Some(entries)))
            }
            (Type::BYTE_ARRAY, Encoding::Other, _) if estimate::may_share_prefixes(leaf, values, size) => {
                estimate::measure(leaf, page.span.read(leaf)?, EntryLengths::step_rows(None))
            }
            _ => one_step(estimate::plain_bytes(leaf.column.column_descr(), values, size)),
        }
    }
}

/// Returns how many rows start in a data page, and whether its first value starts one. For a list column this takes the
/// page's repetition levels.
fn count_rows(leaf: Leaf, header: &PageHeader, span: &Arc<PageSpan>) -> Result<(usize, bool)> {
    if leaf.column.column_descr().max_rep_level() == 0 {
        return Ok((header.values, true));
    }
    let start = span.bytes.start + header.len as u64;
    for len in LEVEL_READS {
        let stored = leaf.input.object.read(start..start + len.min(header.stored) as u64)?;
        if let Some(counted) = rows_started(header, &stored, leaf.column) {
            return Ok(counted);
        }
    }
    let plain = leaf.column.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build();
    let plain = plain.map_err(|error| leaf.damaged(error))?;
    let count = |page: &Page| rows_started(&PageHeader { stored: header.size, ..*header }, page.buffer(), &plain);
    span.read(leaf)?.first().and_then(count).ok_or_else(|| leaf.damaged("a page's repetition levels cannot be read"))
}
