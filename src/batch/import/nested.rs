//! Lists of lists of numbers, taken apart so that a row's shape and values can be found without recursion.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType};

use super::Fault;
use crate::batch::DType;

pub(super) struct Nested {
    /// Outermost first.
    levels: Vec<Level>,
    /// The bytes of the items of the last level.
    pub bytes: Buffer,
    item_nulls: Option<NullBuffer>,
    item_size: usize,
    dtype: DType,
}

struct Level {
    extents: Extents,
    nulls: Option<NullBuffer>,
}

enum Extents {
    Small(OffsetBuffer<i32>),
    Large(OffsetBuffer<i64>),
    Fixed(usize),
}

impl Extents {
    fn start(&self, list: usize) -> usize {
        match self {
            Self::Small(offsets) => offsets[list] as usize,
            Self::Large(offsets) => offsets[list] as usize,
            Self::Fixed(len) => list * len,
        }
    }

    fn len(&self, list: usize) -> usize {
        self.start(list + 1) - self.start(list)
    }
}

impl Nested {
    /// `array` holds values of `dtype`, or bytes that spell them.
    pub fn new(array: &ArrayRef, dtype: DType) -> Result<Self, ArrowError> {
        let mut levels = Vec::new();
        let mut array = plain(array)?;
        while let Some((extents, items)) = open_list(&array) {
            levels.push(Level { extents, nulls: array.logical_nulls() });
            array = plain(&items)?;
        }
        let in_list = !levels.is_empty();
        let mut item_nulls = array.logical_nulls();
        let mut bytes_level = |extents, bytes: &Buffer| {
            levels.push(Level { extents, nulls: item_nulls.take() });
            (bytes.clone(), 1)
        };
        let (bytes, item_size) = if let Some(binary) = array.as_binary_opt::<i64>() {
            bytes_level(Extents::Large(binary.offsets().clone()), binary.values())
        } else if let Some(binary) = array.as_fixed_size_binary_opt() {
            match binary.value_length() as usize {
                size if size == dtype.size() && in_list => (binary.values().clone(), size),
                size => bytes_level(Extents::Fixed(size), binary.values()),
            }
        } else {
            let (data, size) = (array.to_data(), array.data_type().primitive_width().unwrap_or(1));
            (data.buffers()[0].slice(data.offset() * size), size)
        };
        Ok(Self { levels, bytes, item_nulls, item_size, dtype })
    }

    /// Where the bytes of a row that is not null are. Its axes go to `shape`.
    pub fn row(&self, row: usize, shape: &mut Vec<usize>) -> Result<Range<usize>, Fault> {
        shape.clear();
        let mut items = row..row + 1;
        for Level { extents, nulls } in &self.levels {
            check_nulls(nulls.as_ref(), &items)?;
            let len = match extents {
                Extents::Fixed(len) => *len,
                _ => items.clone().next().map_or(0, |first| extents.len(first)),
            };
            if let Some(other) = items.clone().map(|list| extents.len(list)).find(|&other| other != len) {
                return Err(Fault::new("ragged_tensor", format!("is ragged: it has lists of {len} and {other} items")));
            }
            shape.push(len);
            items = extents.start(items.start)..extents.start(items.end);
        }
        check_nulls(self.item_nulls.as_ref(), &items)?;
        if let Some(last) = shape.last_mut() {
            let bytes = *last * self.item_size;
            if !bytes.is_multiple_of(self.dtype.size()) {
                let detail = format!("has {bytes} bytes, which is not a whole number of {} values", self.dtype);
                return Err(Fault::new("wrong_shape", detail));
            }
            *last = bytes / self.dtype.size();
        }
        Ok(items.start * self.item_size..items.end * self.item_size)
    }
}

fn check_nulls(nulls: Option<&NullBuffer>, items: &Range<usize>) -> Result<(), Fault> {
    let first_null = nulls.filter(|nulls| nulls.null_count() > 0).and_then(|nulls| {
        let own = nulls.slice(items.start, items.len());
        (own.null_count() > 0).then(|| own.iter().take_while(|&valid| valid).count())
    });
    first_null.map_or(Ok(()), |at| Err(Fault::new("null_in_tensor", format!("has a null inside it, at item {at}"))))
}

/// `array` in one of the few layouts that [`Nested`] walks.
fn plain(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.data_type() {
        DataType::Dictionary(_, values) => plain(&cast(array, values)?),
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

fn open_list(array: &ArrayRef) -> Option<(Extents, ArrayRef)> {
    if let Some(list) = array.as_list_opt::<i32>() {
        return Some((Extents::Small(list.offsets().clone()), list.values().clone()));
    }
    if let Some(list) = array.as_list_opt::<i64>() {
        return Some((Extents::Large(list.offsets().clone()), list.values().clone()));
    }
    let list = array.as_fixed_size_list_opt()?;
    Some((Extents::Fixed(list.value_length() as usize), list.values().clone()))
}
