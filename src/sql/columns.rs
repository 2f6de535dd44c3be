//! Presents a batch's column of any kind as an Arrow array of a SQL type.

use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array, make_array};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use super::kernel::{Computed, group_items};
use super::types::{self, TEXT};
use crate::batch::arrow_type;
use crate::batch::{Batch, ColumnId, DType, HostColumn, Layout, import};
use crate::error::Error;
use crate::plan::ColumnKind;

pub struct Column {
    pub id: ColumnId,
    pub data_type: DataType,
    /// Whether it is a list that is known to have exactly one value, as a score from `gemm` does.
    pub is_list_of_one: bool,
}

impl Column {
    pub fn new(id: ColumnId, kind: &ColumnKind) -> Self {
        let (stored, is_list_of_one) = match kind {
            ColumnKind::Arrow(field) => {
                (field.data_type().clone(), matches!(import::list_item(field.data_type()), Some((_, Some(1)))))
            }
            ColumnKind::Text | ColumnKind::Stored { .. } => (TEXT, false),
            ColumnKind::Tokens { .. } => (types::list_of(DataType::Int32), false),
            ColumnKind::Tensor(tensor) => {
                let element = arrow_type(tensor.dtype).unwrap_or(DataType::Float32);
                let lists = tensor.shape.iter().fold(element, |item, _| types::list_of(item));
                (lists, tensor.shape.iter().all(|axis| *axis == Some(1)))
            }
        };
        Self { id, data_type: types::of_stored(&stored), is_list_of_one }
    }

    /// Its values, before they are given their type in SQL.
    pub fn stored(&self, batch: &Batch) -> Computed {
        match self.data_type {
            _ if batch.is_arrow(self.id) => Ok(batch.arrow(self.id)?),
            TEXT => Ok(Arc::new(batch.host(self.id)?.to_strings()?)),
            _ => tensor(batch.host(self.id)?),
        }
    }
}

/// A scalar for each row, or one level of lists for each axis.
fn tensor(HostColumn { layout, dtype, bytes }: HostColumn) -> Computed {
    // A boolean is held as a byte, and becomes one again when the array gets its SQL type.
    let element = arrow_type(if dtype == DType::Bool { DType::U8 } else { dtype });
    let element = element.ok_or_else(|| Error::internal(format!("a stage made {dtype} values")))?;
    let values = ArrayData::builder(element).len(layout.values()).add_buffer(bytes).align_buffers(true);
    let values = make_array(values.build()?);
    if layout.rank() == 0 && layout.nulls().is_some() {
        let index = |row| layout.is_valid(row).then(|| layout.range(row).start as u32);
        return Ok(arrow_select::take::take(&values, &UInt32Array::from_iter((0..layout.rows()).map(index)), None)?);
    }
    (0..layout.rank()).rev().try_fold(values, |items, axis| lists(&layout, axis, items))
}

fn lists(layout: &Layout, axis: usize, items: ArrayRef) -> Computed {
    let lengths = (0..layout.rows()).flat_map(|row| {
        let lists_in_row = (0..axis).map(|outer| layout.axis(row, outer)).product();
        std::iter::repeat_n(layout.axis(row, axis), lists_in_row)
    });
    let nulls = layout.nulls().filter(|_| axis == 0).cloned();
    group_items(items, lengths, nulls)
}
