//! Presents a batch's column of any kind as an Arrow array of a SQL type.

use std::sync::Arc;

use arrow_schema::DataType;

use super::kernel::Computed;
use super::types::{self, TEXT};
use crate::batch::{Batch, ColumnId, arrow_type, import};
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
            _ => Ok(batch.host(self.id)?.to_array()?),
        }
    }
}
