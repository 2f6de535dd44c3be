//! A walk over the page headers of one column chunk, which learns where its rows are and what they weigh.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{Compression, Type};
use parquet::column::page::Page;

use super::footer;
use super::projection::Leaf;
use super::stretch::{Cover, Run, check_claims};
use super::weigh::{self, Entries};
use crate::error::Result;
use crate::source::pages::header::{Encoding, Header, Kind};
use crate::source::pages::rows_begun;

/// Starts of a page in which to look for its repetition levels. The second holds a whole block of zstd.
const LEVEL_READS: [usize; 2] = [16 << 10, 160 << 10];

/// A dictionary up to this size is cheap to decode again for each chunk.
const SMALL_DICTIONARY: u64 = 2 << 20;

/// Rows are counted from the start of the row group. Only the pages from the last cut onward are kept.
pub(super) struct Cursor {
    /// The bytes of the file that are not yet walked.
    unread: Range<u64>,
    rows_begun: usize,
    dictionary: Option<Dictionary>,
    pages: VecDeque<DataPage>,
    /// Never empty, and ascending in both fields.
    marks: VecDeque<Mark>,
}

struct Dictionary {
    run: Arc<Run>,
    size: u64,
    /// Known once a page has needed them.
    entries: Option<Entries>,
}

pub(super) struct DataPage {
    run: Arc<Run>,
    pub header: Header,
    /// The rows that have a value here. Older writers let a list run on into the next page.
    pub rows: Range<usize>,
}

/// The rows before `row` weigh `bytes`.
#[derive(Clone, Copy)]
struct Mark {
    row: usize,
    bytes: u64,
}

impl Cursor {
    pub fn new(leaf: Leaf) -> Self {
        let marks = [Mark { row: 0, bytes: 0 }].into();
        Self { unread: footer::byte_range(leaf.column), rows_begun: 0, dictionary: None, pages: VecDeque::new(), marks }
    }

    /// Walks until every row before `end` is known to be complete.
    pub fn reach(&mut self, leaf: Leaf, end: usize) -> Result<()> {
        while self.rows_begun <= end && !self.unread.is_empty() {
            self.step(leaf)?;
        }
        if self.rows_begun > leaf.rows || (self.unread.is_empty() && self.rows_begun < leaf.rows) {
            return Err(leaf.damaged(format!("its pages do not hold the {} rows that the footer claims", leaf.rows)));
        }
        Ok(())
    }

    /// About the decoded bytes of rows that have been reached.
    pub fn weight(&self, rows: Range<usize>) -> u64 {
        self.weight_before(rows.end) - self.weight_before(rows.start)
    }

    /// The pages that have a value of any of `rows`.
    pub fn pages(&self, rows: Range<usize>) -> impl Iterator<Item = &DataPage> {
        let before_end = self.pages.iter().take_while(move |page| page.rows.start < rows.end);
        before_end.filter(move |page| page.rows.end > rows.start)
    }

    /// The pages of the next `rows`. Those that no later row needs are forgotten.
    pub fn take(&mut self, rows: Range<usize>) -> Cover {
        let pages: Vec<&DataPage> = self.pages(rows.clone()).collect();
        let held = pages.first().zip(pages.last()).map_or(0..0, |(first, last)| first.rows.start..last.rows.end);
        let is_used = pages.iter().any(|page| page.header.encoding == Encoding::Dictionary);
        let dictionary = self.dictionary.as_ref().filter(|_| is_used);
        let affordable = SMALL_DICTIONARY.max(self.weight(rows.clone()).saturating_mul(2));
        let cover = Cover {
            dictionary: dictionary.map(|dictionary| dictionary.run.clone()),
            runs: pages.iter().map(|page| page.run.clone()).collect(),
            skip: rows.start - held.start,
            stands_alone: held == rows && dictionary.is_none_or(|dictionary| dictionary.size <= affordable),
        };
        self.pages.drain(..self.pages.partition_point(|page| page.rows.end <= rows.end));
        self.marks.drain(..self.marks.partition_point(|mark| mark.row <= rows.end) - 1);
        cover
    }

    fn weight_before(&self, row: usize) -> u64 {
        let after = self.marks.partition_point(|mark| mark.row <= row);
        let from = self.marks[after - 1];
        let within = self
            .marks
            .get(after)
            .map_or(0, |to| u128::from(to.bytes - from.bytes) * (row - from.row) as u128 / (to.row - from.row) as u128);
        from.bytes + within as u64
    }

    fn step(&mut self, leaf: Leaf) -> Result<()> {
        let header = leaf.header_at(self.unread.start)?;
        let bytes = self.unread.start..self.unread.start + (header.len + header.stored) as u64;
        if bytes.end > self.unread.end {
            return Err(leaf.damaged("a page runs past the end of its column"));
        }
        check_claims(leaf, &header)?;
        self.unread.start = bytes.end;
        let run = Run::new(bytes);
        if header.kind == Kind::Dictionary {
            self.dictionary = Some(Dictionary { run, size: header.size as u64, entries: None });
        } else if header.values > 0 {
            let (begun, begins_a_row) = count_rows(leaf, &header, &run)?;
            let first = self.rows_begun.checked_sub(usize::from(!begins_a_row));
            self.rows_begun += begun;
            let rows = first.ok_or_else(|| leaf.damaged("its first value begins no row"))?..self.rows_begun;
            let page = DataPage { run, header, rows };
            self.mark(leaf, &page)?;
            self.pages.push_back(page);
        }
        Ok(())
    }

    /// Adds marks up to the end of `page`.
    fn mark(&mut self, leaf: Leaf, page: &DataPage) -> Result<()> {
        let Mark { row: floor, mut bytes } = self.marks[self.marks.len() - 1];
        let mut row = page.rows.start;
        for (rows, weight) in self.weigh(leaf, page)? {
            row = (row + rows).min(page.rows.end);
            bytes = bytes.saturating_add(weight);
            self.marks.push_back(Mark { row: row.max(floor), bytes });
        }
        if row < page.rows.end {
            self.marks.push_back(Mark { row: page.rows.end, bytes });
        }
        Ok(())
    }

    /// The rows of a page in one or more steps, each with its weight.
    fn weigh(&mut self, leaf: Leaf, page: &DataPage) -> Result<Vec<(usize, u64)>> {
        let (values, size) = (page.header.values as u64, page.header.size as u64);
        let at_once = |weight| Ok(vec![(page.rows.len(), weight)]);
        match (leaf.column.column_type(), page.header.encoding, &mut self.dictionary) {
            (Type::BYTE_ARRAY, Encoding::Dictionary, Some(dictionary)) => {
                // The clone keeps the decompressed page for the chunks that will need it.
                let mut pages = dictionary.run.clone().read(leaf)?;
                let entries =
                    *dictionary.entries.get_or_insert_with(|| pages.first().map(Entries::of).unwrap_or_default());
                if let Some(weight) = entries.weight(values) {
                    return at_once(weight);
                }
                pages.extend(page.run.read(leaf)?);
                weigh::measure(leaf, pages, Entries::step_rows(Some(entries)))
            }
            (Type::BYTE_ARRAY, Encoding::Other, _) if weigh::may_be_prefixes(leaf, values, size) => {
                weigh::measure(leaf, page.run.read(leaf)?, Entries::step_rows(None))
            }
            _ => at_once(weigh::as_stored(leaf.column.column_descr(), values, size)),
        }
    }
}

/// How many rows begin in a data page, and whether its first value begins one. Only a list's levels tell.
fn count_rows(leaf: Leaf, header: &Header, run: &Arc<Run>) -> Result<(usize, bool)> {
    if leaf.column.column_descr().max_rep_level() == 0 {
        return Ok((header.values, true));
    }
    let start = run.bytes.start + header.len as u64;
    for len in LEVEL_READS {
        let stored = leaf.input.object.read(start..start + len.min(header.stored) as u64)?;
        if let Some(counted) = rows_begun(header, &stored, leaf.column) {
            return Ok(counted);
        }
    }
    let plain = leaf.column.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build();
    let plain = plain.map_err(|error| leaf.damaged(error))?;
    let count = |page: &Page| rows_begun(&Header { stored: header.size, ..*header }, page.buffer(), &plain);
    run.read(leaf)?.first().and_then(count).ok_or_else(|| leaf.damaged("a page's repetition levels cannot be read"))
}
