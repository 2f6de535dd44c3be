//! Turns a range of row groups into raw batches. Small row groups are gathered, and a large one is split.

use std::ops::Range;
use std::sync::Arc;

use super::batch::ParquetBatch;
use super::cursor::PageCursor;
use super::estimate::{self, PageSizes};
use super::footer;
use super::projection::Projection;
use super::slice::RowGroupSlice;
use super::span::LeafPages;
use super::splitter::RowGroupSplitter;
use crate::error::Result;
use crate::source::reader::{Extent, OnLongRow, RawBatch, Reader};

/// A row group of up to this many times the target size is not worth splitting.
const MAX_GROUP_TARGETS: u64 = 2;

/// A page of up to this many times the target size becomes one batch, so that the direct decoders can take it. A larger
/// page is decompressed once and shared by several batches.
const MAX_PAGE_TARGETS: u64 = 8;

/// A batch decodes each column's dictionary, and becomes a row group with an entry for each in the footer. So a batch of
/// a wide table grows by the target size for each group of this many leaves. Otherwise those costs would grow with the
/// square of its width.
const LEAVES_PER_TARGET: usize = 256;

pub(super) struct ParquetReader {
    projection: Arc<Projection>,
    /// The row groups that are not yet begun.
    groups: Range<usize>,
    /// The decoded size of the first of them, once it has been estimated.
    next_group_bytes: Option<u64>,
    splitter: Option<RowGroupSplitter>,
    /// The rows of the file that are not yet in a batch.
    rows: Range<u64>,
    /// Those rows' share of the extent's stored bytes.
    stored_bytes: u64,
    max_batch_bytes: u64,
}

impl ParquetReader {
    pub fn new(projection: Arc<Projection>, extent: &Extent) -> Result<Self> {
        let all = projection.footer.metadata.num_row_groups();
        let groups = extent.row_groups.clone().unwrap_or(0..all);
        if groups.end > all {
            return Err(projection.input.error("it changed while it was read"));
        }
        let rows_before = |end: usize| (0..end).map(|group| projection.rows(group) as u64).sum::<u64>();
        let rows = rows_before(groups.start)..rows_before(groups.end);
        Ok(Self {
            projection,
            groups,
            next_group_bytes: None,
            splitter: None,
            rows,
            stored_bytes: extent.stored_bytes,
            max_batch_bytes: u64::MAX,
        })
    }

    fn slices(&mut self, target: u64) -> Result<Vec<RowGroupSlice>> {
        let (mut slices, mut total) = (Vec::new(), 0);
        let max_group = target.saturating_mul(MAX_GROUP_TARGETS);
        while self.splitter.is_none() && !self.groups.is_empty() {
            let (row_group, rows) = (self.groups.start, self.projection.rows(self.groups.start));
            let bytes = self.next_group_bytes.take().map_or_else(|| self.estimate_group(row_group, max_group), Ok)?;
            if !slices.is_empty() && bytes > target.saturating_sub(total) {
                self.next_group_bytes = Some(bytes);
                return Ok(slices);
            }
            self.groups.start += 1;
            if bytes > max_group {
                self.splitter = Some(RowGroupSplitter::new(&self.projection, row_group));
            } else if rows > 0 {
                total += bytes;
                let leaves = self.projection.leaves(row_group).map(|leaf| LeafPages::whole(leaf.column)).collect();
                slices.push(RowGroupSlice { row_group, rows, decoded_bytes: bytes, leaves, oversized: None });
            }
        }
        let max_page = self.max_page_bytes(target);
        if let Some(splitter) = &mut self.splitter {
            slices.push(splitter.next(&self.projection, target, max_page)?);
            self.splitter.take_if(|splitter| splitter.is_done());
        }
        Ok(slices)
    }

    fn for_width(&self, target_bytes: usize) -> u64 {
        let (target, times) = (target_bytes as u64, self.projection.leaf_indices.len() / LEAVES_PER_TARGET);
        target.saturating_mul(times as u64).min(self.max_batch_bytes / 2).max(target)
    }

    /// The size of the largest page that becomes one batch.
    fn max_page_bytes(&self, target: u64) -> u64 {
        target.saturating_mul(MAX_PAGE_TARGETS).min(self.max_batch_bytes)
    }

    /// Estimates the pages that are kept between batches while a row group is read.
    fn held_page_bytes(&self, row_group: usize, target: u64) -> u64 {
        let leaves = self.projection.leaves(row_group);
        if self.projection.min_decoded_bytes(row_group) <= target.saturating_mul(MAX_GROUP_TARGETS) {
            // The row group is split only if its strings turn out to be much longer than they are stored.
            let unknown = leaves.filter(|&leaf| !estimate::is_size_known(leaf));
            return unknown.map(|leaf| footer::uncompressed_bytes(leaf.column).min(estimate::SMALL_COLUMN_CHUNK)).sum();
        }
        let sizes: Vec<PageSizes> = leaves.map(PageSizes::of).collect();
        let pages: u64 = sizes.iter().map(|sizes| sizes.dictionary + sizes.largest_data_page).sum();
        // Dictionaries are decompressed one at a time, while the rows are measured.
        let stored = sizes.iter().map(|sizes| sizes.stored_dictionary).max().unwrap_or(0);
        // Batches end where the largest leaf's pages do, so none of those is kept unless it is too large for a batch.
        let largest = sizes.iter().map(|sizes| sizes.largest_data_page).max();
        pages + stored - largest.filter(|&page| page <= self.max_page_bytes(target)).unwrap_or(0)
    }

    /// Estimates the decoded size of a row group. Once that is known to be above `enough`, any figure above `enough` is
    /// returned.
    fn estimate_group(&self, row_group: usize, enough: u64) -> Result<u64> {
        let projection = &self.projection;
        let rows = projection.rows(row_group);
        if rows == 0 {
            return Ok(0);
        }
        let mut bytes = projection.row_overhead(row_group).saturating_mul(rows as u64);
        let at_least = self.projection.min_decoded_bytes(row_group);
        if at_least > enough {
            return Ok(at_least);
        }
        for leaf in projection.leaves(row_group) {
            let measure = || {
                let mut cursor = PageCursor::new(leaf);
                cursor.advance_to(leaf, rows).map(|()| cursor.decoded_bytes(0..rows))
            };
            bytes = bytes.saturating_add(estimate::column_chunk_bytes(leaf)?.map_or_else(measure, Ok)?);
        }
        Ok(bytes)
    }
}

impl Reader for ParquetReader {
    fn next_watching(&mut self, target_bytes: usize, _: OnLongRow) -> Result<Option<Box<dyn RawBatch>>> {
        let slices = self.slices(self.for_width(target_bytes))?;
        if slices.is_empty() {
            return Ok(None);
        }
        let rows: u64 = slices.iter().map(|slice| slice.rows as u64).sum();
        let share = u128::from(self.stored_bytes) * u128::from(rows) / u128::from(self.rows.end - self.rows.start);
        let (first_row, stored_bytes) = (self.rows.start, share as u64);
        self.rows.start += rows;
        self.stored_bytes -= stored_bytes;
        Ok(Some(Box::new(ParquetBatch { projection: self.projection.clone(), slices, first_row, stored_bytes })))
    }

    fn held_bytes(&self, target_bytes: usize) -> usize {
        // The largest row group stands for the others, whose page headers would take too long to read.
        let largest = self.groups.clone().max_by_key(|&group| self.projection.min_decoded_bytes(group));
        let pages = largest.map_or(0, |group| self.held_page_bytes(group, self.for_width(target_bytes)));
        self.projection.footer.metadata.memory_size() + pages as usize
    }

    fn set_max_batch_bytes(&mut self, decoded_bytes: usize) {
        self.max_batch_bytes = decoded_bytes as u64;
    }
}
