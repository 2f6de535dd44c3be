//! Converts columns of flat values to Arrow arrays.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, ListArray, StringArray, UInt32Array, make_array};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::ArrowError;

use super::{DType, HostColumn, Layout, arrow_type, item};
use crate::error::Result;
use crate::gpu::HostPool;

impl HostColumn {
    /// A text column as an array, which shares its bytes.
    pub fn to_strings(&self) -> Result<StringArray, ArrowError> {
        let offsets = OffsetBuffer::new(self.layout.offsets().iter().map(|&offset| offset as i32).collect());
        StringArray::try_new(offsets, self.bytes.clone(), self.layout.nulls().cloned())
    }

    /// A column of numbers as a scalar for each row, or as one level of lists for each axis.
    pub fn to_array(&self) -> Result<ArrayRef, ArrowError> {
        let Self { layout, dtype, bytes } = self;
        let values: ArrayRef = match arrow_type(*dtype) {
            _ if *dtype == DType::Bool => Arc::new(BooleanArray::new(bytes.iter().map(|&it| it != 0).collect(), None)),
            Some(element) => {
                let data = ArrayData::builder(element).len(layout.values()).add_buffer(bytes.clone());
                make_array(data.align_buffers(true).build()?)
            }
            None => return Err(ArrowError::CastError(format!("Arrow has no type for {dtype}"))),
        };
        if layout.rank() == 0 && layout.nulls().is_some() {
            // Our layout has no value for a null row, while Arrow has one, so the values must be spread out.
            let index = |row| layout.is_valid(row).then(|| layout.range(row).start as u32);
            return arrow_select::take::take(&values, &UInt32Array::from_iter((0..layout.rows()).map(index)), None);
        }
        (0..layout.rank()).rev().try_fold(values, |items, axis| lists(layout, axis, items))
    }

    /// A column of tokens as the `I32` that users get.
    pub fn to_ids(&self, pool: &HostPool) -> Result<Self> {
        if self.dtype != DType::U16 {
            return Ok(self.clone());
        }
        let bytes = self.layout.values() * size_of::<i32>();
        let mut wide = pool.take(bytes)?;
        super::simd::widen(self.values(), bytemuck::cast_slice_mut(&mut wide));
        Ok(Self::new(self.layout.clone(), DType::I32, wide.freeze(bytes)))
    }
}

fn lists(layout: &Layout, axis: usize, items: ArrayRef) -> Result<ArrayRef, ArrowError> {
    let lengths = (0..layout.rows()).flat_map(|row| {
        let lists_in_row = (0..axis).map(|outer| layout.axis(row, outer)).product();
        std::iter::repeat_n(layout.axis(row, axis), lists_in_row)
    });
    group_items(items, lengths, layout.nulls().filter(|_| axis == 0).cloned())
}

/// Makes lists of consecutive `items`.
pub fn group_items(
    items: ArrayRef,
    lengths: impl IntoIterator<Item = usize>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef, ArrowError> {
    let (field, offsets) = (item(items.data_type().clone()), OffsetBuffer::from_lengths(lengths));
    Ok(Arc::new(ListArray::try_new(field, offsets, items, nulls)?))
}
