//! Cuts a run of row groups into chunks.

use std::ops::Range;
use std::sync::Arc;

use super::chunk::{ParquetChunk, Piece};
use super::footer;
use super::projection::Projection;
use crate::error::Result;
use crate::source::{Chunk, Extent, ROW_OVERHEAD, Reader};

pub(super) struct ParquetReader {
    projection: Arc<Projection>,
    /// The row groups that are not yet begun.
    groups: Range<usize>,
    /// The rows of the file that are not yet in a chunk.
    rows: Range<u64>,
    /// What those rows count for in the progress.
    stored_bytes: u64,
}

impl ParquetReader {
    pub fn new(projection: Projection, extent: &Extent) -> Result<Self> {
        let all = projection.footer.metadata.num_row_groups();
        let groups = extent.row_groups.clone().unwrap_or(0..all);
        if groups.end > all {
            return Err(projection.input.error("it changed while it was read"));
        }
        let rows_before = |end: usize| (0..end).map(|group| projection.rows(group) as u64).sum::<u64>();
        let rows = rows_before(groups.start)..rows_before(groups.end);
        Ok(Self { projection: Arc::new(projection), groups, rows, stored_bytes: extent.stored_bytes })
    }

    fn gather(&mut self, target: u64) -> Vec<Piece> {
        let projection = &self.projection;
        let (mut pieces, mut total) = (Vec::new(), 0u64);
        for group in self.groups.clone() {
            let sizes =
                projection.leaves.iter().map(|&leaf| footer::uncompressed_bytes(projection.column(group, leaf)));
            let weight = sizes.sum::<u64>() + projection.rows(group) as u64 * ROW_OVERHEAD;
            if !pieces.is_empty() && total + weight > target {
                break;
            }
            self.groups.start += 1;
            if projection.rows(group) > 0 {
                total += weight;
                pieces.push(Piece { row_group: group, rows: projection.rows(group), weight });
            }
        }
        pieces
    }
}

impl Reader for ParquetReader {
    fn next(&mut self, target_bytes: usize) -> Result<Option<Box<dyn Chunk>>> {
        let pieces = self.gather(target_bytes as u64);
        if pieces.is_empty() {
            return Ok(None);
        }
        let rows: u64 = pieces.iter().map(|piece| piece.rows as u64).sum();
        let share = u128::from(self.stored_bytes) * u128::from(rows) / u128::from(self.rows.end - self.rows.start);
        let (first_row, stored_bytes) = (self.rows.start, share as u64);
        self.rows.start += rows;
        self.stored_bytes -= stored_bytes;
        Ok(Some(Box::new(ParquetChunk { projection: self.projection.clone(), pieces, first_row, stored_bytes })))
    }
}
