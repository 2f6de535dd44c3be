//! Cuts a row group that is too large for one chunk into runs of rows.

use std::ops::Range;

use indicatif::HumanBytes;

use super::chunk::Piece;
use super::cursor::Cursor;
use super::projection::Projection;
use crate::batch::MAX_VALUES;
use crate::error::Result;
use crate::limits::{ROW_BYTES, TENSOR_VALUES};
use crate::plan::ColumnKind;
use crate::source::pages::header::Encoding;

/// A page of up to this many targets is a chunk by itself, so that it takes the fast paths. A larger one is
/// decompressed once and shared by several chunks.
pub(super) const PAGE_TARGETS: u64 = 8;

/// More than a page adds to the bytes of its one value.
const PAGE_OVERHEAD: usize = 64;

pub(super) struct Cutter {
    row_group: usize,
    /// The rows that are left.
    rows: Range<usize>,
    row_overhead: u64,
    /// One for each of the projection's leaves.
    cursors: Vec<Cursor>,
}

impl Cutter {
    pub fn new(projection: &Projection, row_group: usize) -> Self {
        let cursors = projection.leaves(row_group).map(Cursor::new).collect();
        let row_overhead = projection.row_overhead(row_group);
        Self { row_group, rows: 0..projection.rows(row_group), row_overhead, cursors }
    }

    pub fn is_done(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn next(&mut self, projection: &Projection, target: u64) -> Result<Piece> {
        let end = self.last_end_within(projection, target)?;
        let end = self.at_page_boundary(projection, end, target)?;
        let rows = self.rows.start..end;
        let refusal = (rows.len() == 1).then(|| self.refusal(projection, rows.clone())).flatten();
        let weight = if refusal.is_some() { 0 } else { self.weight(end) };
        let covers = self.cursors.iter_mut().map(|cursor| cursor.take(rows.clone())).collect();
        self.rows.start = end;
        Ok(Piece { row_group: self.row_group, rows: rows.len(), weight, covers, refusal })
    }

    /// The weight of the rows that are left before `end`.
    fn weight(&self, end: usize) -> u64 {
        let overhead = ((end - self.rows.start) as u64).saturating_mul(self.row_overhead);
        self.cursors.iter().map(|cursor| cursor.weight(self.rows.start..end)).fold(overhead, u64::saturating_add)
    }

    fn reach(&mut self, projection: &Projection, end: usize) -> Result<u64> {
        for (cursor, leaf) in self.cursors.iter_mut().zip(projection.leaves(self.row_group)) {
            cursor.reach(leaf, end)?;
        }
        Ok(self.weight(end))
    }

    /// Takes one row at least. Doubling keeps the walk close to the cut.
    fn last_end_within(&mut self, projection: &Projection, target: u64) -> Result<usize> {
        let (mut within, mut beyond) = (self.rows.start + 1, self.rows.start + 1);
        while self.reach(projection, beyond)? <= target {
            if beyond == self.rows.end {
                return Ok(beyond);
            }
            (within, beyond) = (beyond, self.rows.end.min(2 * beyond - self.rows.start));
        }
        while within + 1 < beyond {
            let middle = within.midpoint(beyond);
            *(if self.weight(middle) <= target { &mut within } else { &mut beyond }) = middle;
        }
        Ok(within)
    }

    /// Moves `end` to a page boundary of the heaviest leaf, if one is near.
    fn at_page_boundary(&mut self, projection: &Projection, end: usize, target: u64) -> Result<usize> {
        let start = self.rows.start;
        let heaviest = self.cursors.iter().max_by_key(|cursor| cursor.weight(start..end));
        let Some(page) = heaviest.and_then(|cursor| cursor.pages(end..end + 1).next()) else { return Ok(end) };
        let page = page.rows.clone();
        if page.start > start {
            return Ok(page.start);
        }
        let is_near = page.start == start && self.reach(projection, page.end)? <= target.saturating_mul(PAGE_TARGETS);
        Ok(if is_near { page.end } else { end })
    }

    /// Why one row is too large, if page headers show it. The row then costs no memory.
    fn refusal(&self, projection: &Projection, row: Range<usize>) -> Option<(usize, String)> {
        projection.plan.inputs.iter().enumerate().find_map(|(index, column)| {
            let cursors = &self.cursors[projection.positions(index)];
            let own = || cursors.iter().flat_map(|cursor| cursor.pages(row.clone())).filter(|page| page.rows == row);
            let values: usize = own().map(|page| page.header.values).sum();
            let bytes: usize =
                own().filter(|page| page.header.encoding == Encoding::Plain).map(|page| page.header.size).sum();
            let limit = match projection.plan.column(column.id).kind {
                ColumnKind::Text if bytes > ROW_BYTES + PAGE_OVERHEAD => HumanBytes(ROW_BYTES as u64).to_string(),
                ColumnKind::Tensor(_) if values > TENSOR_VALUES * cursors.len() => format!("{TENSOR_VALUES} values"),
                _ if values > MAX_VALUES => format!("{MAX_VALUES} values"),
                _ => return None,
            };
            Some((index, format!("is larger than the limit for a row, {limit}")))
        })
    }
}
