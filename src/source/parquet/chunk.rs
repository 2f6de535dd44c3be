//! Rows of a Parquet file, ready to be loaded.

use std::sync::Arc;

use super::projection::Projection;
use super::stretch::Stretch;
use super::{footer, stock};
use crate::batch::{Batch, Origin, import};
use crate::error::Result;
use crate::plan::ColumnKind;
use crate::source::{Chunk, LoadOptions, columns, pages};

pub(super) struct ParquetChunk {
    pub projection: Arc<Projection>,
    pub pieces: Vec<Piece>,
    pub first_row: u64,
    pub stored_bytes: u64,
}

/// Rows of one row group.
pub(super) struct Piece {
    pub row_group: usize,
    pub rows: usize,
    /// About the bytes that they decode to.
    pub weight: u64,
}

impl Chunk for ParquetChunk {
    fn decoded_bytes(&self) -> usize {
        self.pieces.iter().map(|piece| piece.weight as usize).sum()
    }

    fn stored_bytes(&self) -> u64 {
        self.stored_bytes
    }

    fn load(&self, options: &LoadOptions) -> Result<Batch> {
        let Projection { input, footer, plan, .. } = self.projection.as_ref();
        let origin = Origin { file: input.name.clone(), first_row: self.first_row, lines: None };
        let mut batch = Batch::new(self.pieces.iter().map(|piece| piece.rows).sum(), origin, options.pool);
        let mut left = Vec::new();
        for index in 0..plan.inputs.len() {
            if !self.offer(index, options, &mut batch)? {
                left.push(index);
            }
        }
        if !left.is_empty() {
            let leaves: Vec<usize> = left.iter().flat_map(|&index| self.projection.columns[index].clone()).collect();
            let rows = stock::read(&self.projection, &self.pieces, &leaves)?;
            for index in left {
                input.guard(|| columns::put(&footer.fields, &rows, &plan.inputs[index], plan, &mut batch))?;
            }
        }
        Ok(batch)
    }
}

impl ParquetChunk {
    /// Lets `pages` put one of the plan's inputs in the batch. False if it is left for the stock decoder.
    fn offer(&self, index: usize, options: &LoadOptions, batch: &mut Batch) -> Result<bool> {
        let Some(stretches) = self.stretches(index) else { return Ok(false) };
        let Projection { input, plan, declines, .. } = self.projection.as_ref();
        let id = plan.inputs[index].id;
        pages::load(&input.object, &stretches, id, &plan.column(id).kind, options, batch, declines)
    }

    /// The pages of an input that is text, or lists of numbers that mean just what they say.
    fn stretches(&self, index: usize) -> Option<Vec<Stretch<'_>>> {
        let Projection { footer, plan, columns: leaves, .. } = self.projection.as_ref();
        let column = &plan.inputs[index];
        let field = columns::find(&footer.fields, &column.path)?;
        let is_plain = match &plan.column(column.id).kind {
            ColumnKind::Text => true,
            ColumnKind::Tensor(_) => import::is_plain_tensor(field, &column.declared),
            _ => false,
        };
        let stretch = |piece: &Piece| {
            let column = self.projection.column(piece.row_group, leaves[index].start);
            let pages = footer::byte_range(column);
            Stretch { row_group: piece.row_group, column, dictionary: 0..0, pages, rows: piece.rows }
        };
        is_plain.then(|| self.pieces.iter().map(stretch).collect())
    }
}
