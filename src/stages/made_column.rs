//! The columns of stages that make Arrow arrays.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_schema::{ArrowError, DataType, Field};

use crate::batch::{Batch, ColumnId, DType, DeclaredTensor, HostColumn, Layout, TensorType, arrow_type, import};
use crate::error::{Error, Result};
use crate::plan::ColumnKind;

/// Text and plain numbers get the kinds that other stages read.
pub fn kind_of(field: &Field) -> ColumnKind {
    use DType::*;
    let scalars = [Bool, U8, I8, U16, I16, U32, I32, U64, I64, F32, F64];
    match scalars.into_iter().find(|&dtype| arrow_type(dtype).as_ref() == Some(field.data_type())) {
        Some(dtype) => ColumnKind::Tensor(TensorType::scalar(dtype)),
        None if import::is_plain_string(field) => ColumnKind::Text,
        None => {
            // Views of strings could keep a whole batch's text in memory.
            let plain = |inner| if inner == DataType::Utf8View { DataType::Utf8 } else { inner };
            ColumnKind::Arrow(Arc::new(import::map_types(field, &plain)))
        }
    }
}

/// Puts `values` in the form that `kind` has in a batch.
pub fn put_array(batch: &mut Batch, id: ColumnId, kind: &ColumnKind, name: &str, values: &ArrayRef) -> Result<()> {
    let cannot_store = |error| Error::internal("cannot store a computed column").caused_by(error);
    let column = match kind {
        ColumnKind::Arrow(field) => {
            batch.put_arrow(id, arrow_cast::cast(values, field.data_type()).map_err(cannot_store)?);
            return Ok(());
        }
        ColumnKind::Tensor(tensor) if tensor.rank() == 0 => {
            let layout = Layout::uniform(values.len(), &[], values.nulls())?;
            HostColumn::new(layout, tensor.dtype, valid_values(values, tensor.dtype).map_err(cannot_store)?)
        }
        ColumnKind::Tensor(tensor) => {
            let field = Field::new(name, values.data_type().clone(), true);
            import::tensor(&field, values, &DeclaredTensor::default(), tensor, name, batch)?
        }
        _ => {
            batch.check_size(import::string_bytes(values, 0..values.len()))?;
            import::text(values, name, batch)?
        }
    };
    batch.put_host(id, column);
    Ok(())
}

/// The values as a tensor column holds them: with none for a null row, and with a byte for a boolean.
fn valid_values(values: &ArrayRef, dtype: DType) -> Result<arrow_buffer::Buffer, ArrowError> {
    let mut values = if dtype == DType::Bool { arrow_cast::cast(values, &DataType::UInt8)? } else { values.clone() };
    if let Some(nulls) = values.nulls() {
        values = arrow_select::filter::filter(&values, &BooleanArray::from(nulls.inner().clone()))?;
    }
    let data = values.to_data();
    Ok(data.buffers()[0].slice_with_length(data.offset() * dtype.size(), data.len() * dtype.size()))
}
