//! A column whose values lie in many buffers, as those of packed rows do.
//!
//! Joining them would take the tokens through memory once more, which costs half as much as writing them.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{Buffer, MutableBuffer};

use crate::batch::{DType, HostColumn, Layout};

#[derive(Clone)]
pub struct SlicedColumn {
    pub layout: Arc<Layout>,
    pub dtype: DType,
    /// Each after the index of its first value.
    slices: Arc<[(usize, Buffer)]>,
}

impl SlicedColumn {
    pub fn new(layout: Arc<Layout>, dtype: DType, slices: Vec<Buffer>) -> Self {
        let mut end = 0;
        let place = |slice: Buffer| {
            let start = end;
            end += slice.len() / dtype.size();
            (start, slice)
        };
        Self { layout, dtype, slices: slices.into_iter().map(place).collect() }
    }

    pub fn bytes(&self) -> usize {
        self.layout.values() * self.dtype.size()
    }

    /// The bytes of these values, without a copy.
    pub fn slices(&self, values: Range<usize>) -> impl Iterator<Item = Buffer> {
        let (first, size) =
            (self.slices.partition_point(|(start, _)| *start <= values.start).saturating_sub(1), self.dtype.size());
        self.slices[first..].iter().take_while(move |(start, _)| *start < values.end).map(move |(start, slice)| {
            let (from, to) = (values.start.saturating_sub(*start) * size, slice.len().min((values.end - start) * size));
            slice.slice_with_length(from, to - from)
        })
    }

    /// These values in one buffer, which is aligned for their type.
    pub fn joined(&self, values: Range<usize>) -> Buffer {
        let slices: Vec<Buffer> = self.slices(values.clone()).collect();
        if let [only] = &slices[..]
            && only.as_ptr().addr().is_multiple_of(self.dtype.size())
        {
            return only.clone();
        }
        let mut joined = MutableBuffer::with_capacity(values.len() * self.dtype.size());
        slices.iter().for_each(|slice| joined.extend_from_slice(slice));
        joined.into()
    }

    pub fn to_flat(&self) -> HostColumn {
        HostColumn::new(self.layout.clone(), self.dtype, self.joined(0..self.layout.values()))
    }
}

impl From<HostColumn> for SlicedColumn {
    fn from(HostColumn { layout, dtype, bytes }: HostColumn) -> Self {
        Self::new(layout, dtype, vec![bytes])
    }
}
