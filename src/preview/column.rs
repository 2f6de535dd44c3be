//! Reads and copies a batch's column in whichever form the host has it.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, UInt64Array};

use crate::batch::{Batch, ColumnId, DType, HostColumn, import};
use crate::error::{Error, Result};
use crate::inspect::arrays::is_text;
use crate::plan::{ColumnKind, Plan};
use crate::render::Cell;
use crate::tensor::HostValues;

/// More values than fit in an excerpt.
const QUOTED_VALUES: usize = 100;

pub enum AnyColumn {
    Arrow(ArrayRef),
    Text(HostColumn),
    Numbers(HostColumn),
}

impl AnyColumn {
    pub fn of(batch: &Batch, plan: &Plan, id: ColumnId) -> Result<Self> {
        Ok(match plan.column(id).kind {
            ColumnKind::Stored { .. } => Self::Arrow(batch.arrow(id)?),
            ColumnKind::Arrow(_) if batch.is_arrow(id) => Self::Arrow(batch.arrow(id)?),
            ColumnKind::Arrow(_) | ColumnKind::Text => Self::Text(batch.host(id)?),
            ColumnKind::Tokens { .. } | ColumnKind::Tensor(_) => Self::Numbers(batch.host(id)?),
        })
    }

    /// The start of a row's value, for an excerpt.
    pub fn cell(&self, row: usize) -> Cell {
        match self {
            Self::Arrow(array) => Cell::value(array, row),
            Self::Text(column) | Self::Numbers(column) if !column.layout.is_valid(row) => Cell::text("null"),
            Self::Text(column) => Cell::text(String::from_utf8_lossy(column.row(row))),
            Self::Numbers(column) => {
                let values = HostValues::from(column);
                let show = |index| match values.get(index).to_f64() {
                    value if column.dtype == DType::Bool => (value != 0.0).to_string(),
                    // Not rounded, or a value just below a threshold would look equal to it.
                    value if column.dtype == DType::F32 => (value as f32).to_string(),
                    value => value.to_string(),
                };
                let shown = column.layout.range(row).take(QUOTED_VALUES).map(show).collect::<Vec<_>>().join(", ");
                if column.layout.rank() == 0 { Cell::text(shown) } else { Cell::text(format_args!("[{shown}]")) }
            }
        }
    }

    pub fn is_text(&self) -> bool {
        match self {
            Self::Arrow(array) => is_text(array),
            Self::Text(_) => true,
            Self::Numbers(_) => false,
        }
    }

    /// The length of a row of a column that [is text](Self::is_text).
    pub fn text_bytes(&self, row: usize) -> usize {
        match self {
            Self::Arrow(array) => import::byte_rows(&array.slice(row, 1))[0].map_or(0, <[u8]>::len),
            Self::Text(column) | Self::Numbers(column) => column.layout.range(row).len(),
        }
    }

    /// A copy of `rows`, which holds on to none of the engine's buffers.
    pub fn select(&self, rows: &[usize]) -> Result<Self> {
        Ok(match self {
            Self::Arrow(array) => {
                let rows = UInt64Array::from_iter_values(rows.iter().map(|&row| row as u64));
                let taken = arrow_select::take::take(array, &rows, None);
                Self::Arrow(taken.map_err(|error| Error::internal("cannot copy sampled rows").caused_by(error))?)
            }
            Self::Text(column) => Self::Text(column.select(rows.iter().copied().map(Some))?),
            Self::Numbers(column) => Self::Numbers(column.select(rows.iter().copied().map(Some))?),
        })
    }

    /// Makes `rows` of this column the column `id` of `batch`.
    pub fn put(&self, rows: Range<usize>, id: ColumnId, batch: &mut Batch) -> Result<()> {
        match self {
            Self::Arrow(array) => batch.put_arrow(id, array.slice(rows.start, rows.len())),
            Self::Text(column) | Self::Numbers(column) => batch.put_host(id, column.slice(rows)?),
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Arrow(array) => array.to_data().get_slice_memory_size().unwrap_or(array.get_buffer_memory_size()),
            Self::Text(column) | Self::Numbers(column) => column.bytes.len(),
        }
    }
}
