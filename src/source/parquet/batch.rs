//! A raw batch of a Parquet file, and the choice of a decoder for each of its columns.

use std::ops::Range;
use std::sync::Arc;

use super::general;
use super::projection::Projection;
use super::slice::RowGroupSlice;
use crate::batch::import::{self, RowError};
use crate::batch::{Batch, Origin};
use crate::error::Result;
use crate::plan::ColumnKind;
use crate::source::columns;
use crate::source::pages::{self, MIN_DEVICE_BYTES, PageRange};
use crate::source::reader::{LoadOptions, RawBatch};

/// The general decoder holds a decoded dictionary for each column that it reads, so a wide table is read in groups.
const COLUMNS_AT_ONCE: usize = 256;

/// Several whole row groups, or one slice of a row group.
pub(super) struct ParquetBatch {
    pub projection: Arc<Projection>,
    pub slices: Vec<RowGroupSlice>,
    pub first_row: u64,
    pub stored_bytes: u64,
}

impl RawBatch for ParquetBatch {
    fn rows(&self) -> Range<u64> {
        self.first_row..self.first_row + self.slices.iter().map(|slice| slice.rows as u64).sum::<u64>()
    }

    fn decoded_bytes(&self) -> usize {
        self.slices.iter().map(|slice| slice.decoded_bytes as usize).sum()
    }

    fn stored_bytes(&self) -> u64 {
        self.stored_bytes
    }

    fn load(&self, options: &LoadOptions) -> Result<Batch> {
        let Projection { input, columns, plan, .. } = self.projection.as_ref();
        let origin = Origin { file: input.name.clone(), first_row: self.first_row, lines: None };
        let mut batch = options.new_batch(self.slices.iter().map(|slice| slice.rows).sum(), origin, plan);
        if let Some(row) = &self.slices[0].oversized {
            RowError::new("row_too_large", &row.detail).mark_bad(
                &mut batch,
                0,
                &plan.column(plan.inputs[row.input].id).name,
            );
            return columns::put_nulls(plan, &mut batch).map(|()| batch);
        }
        let mut declined = Vec::new();
        for index in 0..plan.inputs.len() {
            if columns.found[index].is_none() {
                columns::put_null(&plan.inputs[index], plan, &mut batch)?;
            } else if !self.load_directly(index, options, &mut batch)? {
                declined.push(index);
            }
        }
        for inputs in declined.chunks(COLUMNS_AT_ONCE) {
            let rows = general::read(&self.projection, &self.slices, inputs)?;
            input.catch_damage(|| columns.put(inputs, &rows, plan, &mut batch))?;
        }
        Ok(batch)
    }
}

impl ParquetBatch {
    /// Tries the direct decoders on one of the plan's inputs. Returns false if they decline it.
    fn load_directly(&self, index: usize, options: &LoadOptions, batch: &mut Batch) -> Result<bool> {
        let Projection { input, plan, declines, .. } = self.projection.as_ref();
        let Some(page_ranges) = self.page_ranges(index) else { return Ok(false) };
        let id = plan.inputs[index].id;
        let kind = match &plan.column(id).kind {
            ColumnKind::Arrow(_) if !holds_much_text(&page_ranges) => return Ok(false),
            ColumnKind::Arrow(_) => &ColumnKind::Text,
            kind => kind,
        };
        pages::load(&input.object, &page_ranges, id, kind, options, batch, declines)
    }

    /// The pages of an input, if the direct decoders could take them. It must be text, or lists of numbers that need no
    /// reshaping or reinterpreting, and its pages must be self-contained.
    fn page_ranges(&self, index: usize) -> Option<Vec<PageRange<'_>>> {
        let Projection { columns, plan, .. } = self.projection.as_ref();
        let column = &plan.inputs[index];
        let field = columns.found[index].as_ref()?.field.as_ref();
        let pinned = plan.input_rules.use_of(&column.path).pin(field);
        let is_plain = match &plan.column(column.id).kind {
            _ if import::type_name(&pinned) != import::type_name(field) => false,
            ColumnKind::Text => !field.data_type().is_null(),
            ColumnKind::Tensor(_) => import::is_plain_tensor(field, &column.declared),
            ColumnKind::Arrow(_) => plan.written_text.contains(&column.id) && import::is_plain_string(field),
            ColumnKind::Tokens { .. } | ColumnKind::Stored { .. } => false,
        };
        let position = is_plain.then(|| self.projection.positions(index).start)?;
        let page_range = |slice: &RowGroupSlice| {
            slice.leaves[position].page_range(self.projection.leaf(slice.row_group, position), slice.rows)
        };
        self.slices.iter().map(page_range).collect()
    }
}

/// Whether strings that are only written are worth loading as text. Few strings are not, and neither are categories,
/// which should keep their dictionary.
fn holds_much_text(ranges: &[PageRange]) -> bool {
    /// An index into a dictionary takes under four bytes, and a plain string takes four and its own.
    const MIN_BYTES_A_ROW: u128 = 8;
    let uncompressed = |PageRange { column, pages, .. }: &PageRange| {
        u128::from(pages.end - pages.start) * column.uncompressed_size() as u128
            / column.compressed_size().max(1) as u128
    };
    let rows: usize = ranges.iter().map(|range| range.rows).sum();
    ranges.iter().map(uncompressed).sum::<u128>() >= (MIN_BYTES_A_ROW * rows as u128).max(MIN_DEVICE_BYTES as u128)
}
