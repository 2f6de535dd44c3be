//! Splits nested lists of numbers into their offsets and their flat values, so that a row's shape and bytes can be
//! found without recursion.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType};

use super::error::RowError;
use super::lists::{ListOffsets, open_list};
use crate::batch::DType;

pub(super) struct NestedLists {
    /// The levels of lists, outermost first.
    levels: Vec<ListLevel>,
    /// The flat values: the items of the innermost lists.
    pub bytes: Buffer,
    item_nulls: Option<NullBuffer>,
    item_size: usize,
    dtype: DType,
}

struct ListLevel {
    bounds: ListOffsets,
    nulls: Option<NullBuffer>,
}

impl NestedLists {
    /// The innermost items of `array` are values of `dtype`, or the raw bytes of such values.
    pub fn new(array: &ArrayRef, dtype: DType) -> Result<Self, ArrowError> {
        let mut levels = Vec::new();
        let mut array = normalize(array)?;
        while let Some((bounds, items)) = open_list(&array) {
            levels.push(ListLevel { bounds, nulls: array.logical_nulls() });
            array = normalize(items)?;
        }
        let in_list = !levels.is_empty();
        let mut item_nulls = array.logical_nulls();
        let mut bytes_level = |bounds, bytes: &Buffer| {
            levels.push(ListLevel { bounds, nulls: item_nulls.take() });
            (bytes.clone(), 1)
        };
        let (bytes, item_size) = if let Some(binary) = array.as_binary_opt::<i64>() {
            bytes_level(ListOffsets::Large(binary.offsets().clone()), binary.values())
        } else if let Some(binary) = array.as_fixed_size_binary_opt() {
            match binary.value_length() as usize {
                size if size == dtype.size() && in_list => (binary.values().clone(), size),
                size => bytes_level(ListOffsets::Fixed(size), binary.values()),
            }
        } else {
            let (data, size) = (array.to_data(), array.data_type().primitive_width().unwrap_or(1));
            (data.buffers()[0].slice(data.offset() * size), size)
        };
        Ok(Self { levels, bytes, item_nulls, item_size, dtype })
    }

    /// Returns the range of `bytes` that holds a non-null row, and writes the row's axes to `shape`.
    pub fn row(&self, row: usize, shape: &mut Vec<usize>) -> Result<Range<usize>, RowError> {
        shape.clear();
        let mut items = row..row + 1;
        for ListLevel { bounds, nulls } in &self.levels {
            check_nulls(nulls.as_ref(), &items)?;
            let len = match bounds {
                ListOffsets::Fixed(len) => *len,
                _ => items.clone().next().map_or(0, |first| bounds.range(first).len()),
            };
            if let Some(other) = items.clone().map(|list| bounds.range(list).len()).find(|&other| other != len) {
                return Err(RowError::new(
                    "ragged_tensor",
                    format!("is ragged: it has lists of {len} and {other} items"),
                ));
            }
            shape.push(len);
            items = bounds.start(items.start)..bounds.start(items.end);
        }
        check_nulls(self.item_nulls.as_ref(), &items)?;
        if let Some(last) = shape.last_mut() {
            let bytes = *last * self.item_size;
            if !bytes.is_multiple_of(self.dtype.size()) {
                let detail = format!("has {bytes} bytes, which is not a whole number of {} values", self.dtype);
                return Err(RowError::new("wrong_shape", detail));
            }
            *last = bytes / self.dtype.size();
        }
        Ok(items.start * self.item_size..items.end * self.item_size)
    }
}

fn check_nulls(nulls: Option<&NullBuffer>, items: &Range<usize>) -> Result<(), RowError> {
    let first_null = nulls.filter(|nulls| nulls.null_count() > 0).and_then(|nulls| {
        let own = nulls.slice(items.start, items.len());
        (own.null_count() > 0).then(|| own.iter().take_while(|&valid| valid).count())
    });
    first_null.map_or(Ok(()), |at| Err(RowError::new("null_in_tensor", format!("has a null inside it, at item {at}"))))
}

/// Casts `array` to one of the few Arrow types that [`NestedLists`] handles.
fn normalize(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.data_type() {
        DataType::Dictionary(_, values) => normalize(&cast(array, values)?),
        DataType::ListView(item) | DataType::LargeListView(item) => cast(array, &DataType::LargeList(item.clone())),
        DataType::Binary | DataType::BinaryView => cast(array, &DataType::LargeBinary),
        DataType::Boolean => cast(array, &DataType::UInt8),
        DataType::Null => Ok(new_null_array(&DataType::UInt8, array.len())),
        number if number.is_numeric() && !number.is_integer() && !number.is_floating() => {
            cast(array, &DataType::Float64)
        }
        _ => Ok(array.clone()),
    }
}
