//! Spark ML's vector: a struct whose rows are dense (`values`) or sparse (`size`, `indices` and `values`).

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int8Type, Int32Type};
use arrow_array::{Array, ArrayRef, Float64Array, LargeListArray, StructArray};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_schema::{DataType, Field, Fields};

use super::error::{RowError, check_value_count, column_error};
use super::lists::open_list;
use super::types::list_item;
use crate::batch::{Batch, MAX_VALUES};
use crate::error::Result;

// The positions of the struct's fields.
const KIND: usize = 0;
const SIZE: usize = 1;
const INDICES: usize = 2;
const VALUES: usize = 3;

/// The value of `type` in a sparse row.
const SPARSE: i8 = 0;

pub(super) fn is_vector(fields: &Fields) -> bool {
    let items = |field: &Field| list_item(field.data_type()).map(|(item, _)| item.data_type().clone());
    let [kind, size, indices, values] = &fields[..] else { return false };
    [kind, size, indices, values].map(|field| field.name().as_str()) == ["type", "size", "indices", "values"]
        && (kind.data_type(), size.data_type()) == (&DataType::Int8, &DataType::Int32)
        && (items(indices), items(values)) == (Some(DataType::Int32), Some(DataType::Float64))
}

/// The index of `size` among the fields of a Spark vector, or `None` for any other type.
pub fn spark_size_field(field: &Field) -> Option<usize> {
    matches!(field.data_type(), DataType::Struct(fields) if is_vector(fields)).then_some(SIZE)
}

/// Converts every row, dense or sparse, to a list of all its values.
pub(super) fn densify(vectors: &StructArray, name: &str, batch: &mut Batch) -> Result<ArrayRef> {
    let mut dense = Vec::new();
    let mut lengths = Vec::with_capacity(vectors.len());
    let mut nulls = NullBufferBuilder::new(vectors.len());
    for row in 0..vectors.len() {
        let start = dense.len();
        let appended = vectors.is_valid(row).then(|| append(vectors, row, &mut dense));
        nulls.append(matches!(appended, Some(Ok(()))));
        if let Some(Err(error)) = appended {
            error.mark_bad(batch, row, name);
            dense.truncate(start);
        }
        if dense.len() > MAX_VALUES {
            return Err(column_error(batch, name, "its sparse vectors are too wide to be made dense"));
        }
        lengths.push(dense.len() - start);
    }
    let item = Arc::new(Field::new_list_field(DataType::Float64, false));
    let (offsets, values) = (OffsetBuffer::from_lengths(lengths), Arc::new(Float64Array::from(dense)));
    Ok(Arc::new(LargeListArray::new(item, offsets, values, nulls.finish())))
}

fn append(vectors: &StructArray, row: usize, dense: &mut Vec<f64>) -> Result<(), RowError> {
    let values = list_at(vectors.column(VALUES), row)?;
    let values = values.as_primitive::<Float64Type>().values();
    if vectors.column(KIND).as_primitive::<Int8Type>().value(row) != SPARSE {
        dense.extend_from_slice(values);
        return Ok(());
    }
    let malformed = || RowError::new("wrong_shape", "is a sparse vector whose size, indices and values disagree");
    let indices = list_at(vectors.column(INDICES), row)?;
    let sizes = vectors.column(SIZE).as_primitive::<Int32Type>();
    let size = usize::try_from(sizes.value(row)).ok().filter(|_| sizes.is_valid(row) && indices.len() == values.len());
    let size = size.ok_or_else(malformed)?;
    check_value_count(size)?;
    let start = dense.len();
    dense.resize(start + size, 0.0);
    for (&index, &value) in indices.as_primitive::<Int32Type>().values().iter().zip(values) {
        *dense[start..].get_mut(index as usize).ok_or_else(malformed)? = value;
    }
    Ok(())
}

/// One row of a column of lists, if neither it nor any of its items is null.
pub(super) fn list_at(lists: &ArrayRef, row: usize) -> Result<ArrayRef, RowError> {
    let items = open_list(lists).map(|(offsets, items)| items.slice(offsets.start(row), offsets.range(row).len()));
    let whole = items.filter(|items| lists.is_valid(row) && items.null_count() == 0);
    whole.ok_or_else(|| RowError::new("null_in_tensor", "has a null inside it"))
}
