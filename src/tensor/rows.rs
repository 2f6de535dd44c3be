//! Which rows of a batch a stage computes, and where their results go.

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use super::numbers::RowNumbers;
use super::op::InputColumn;
use crate::batch::{Batch, ColumnId, DeviceColumn, Element, HostColumn, Layout, LayoutBuilder, product};
use crate::error::Result;
use crate::gpu::{DeviceSlice, HostBuf, Slot};
use crate::limits::TENSOR_VALUES;

/// Why a stage cannot take a row, as `Batch::mark_bad` wants it. One made from a plain message is a `wrong_shape`.
pub struct BadRowCause {
    pub reason: &'static str,
    pub cause: String,
}

impl BadRowCause {
    pub fn too_large(cause: String) -> Self {
        Self { reason: "row_too_large", cause }
    }
}

impl From<String> for BadRowCause {
    fn from(cause: String) -> Self {
        Self { reason: "wrong_shape", cause }
    }
}

/// The rows that a stage computes: those that are not dropped, not null in any input, and of a shape that fits.
pub struct LiveRows {
    /// Their indices in the batch. If they are alike, these are listed only when they are asked for.
    indices: OnceLock<Vec<usize>>,
    /// Whether every row of the batch is live, and each input has one shape in all of them.
    pub are_alike: bool,
    /// The layout of the output, in which every other row is null.
    pub layout: Arc<Layout>,
}

impl LiveRows {
    /// `shape_of` checks a row and fills in the `rank` axes of its output. A row that it refuses is marked bad.
    pub fn plan(
        batch: &mut Batch,
        inputs: &[&Layout],
        rank: usize,
        mut shape_of: impl FnMut(usize, &mut [usize]) -> Result<(), BadRowCause>,
    ) -> Result<Self> {
        let mut live = Vec::with_capacity(batch.rows());
        let mut layout = LayoutBuilder::new(rank, batch.rows());
        let mut shape = vec![0; rank];
        for row in 0..batch.rows() {
            if !batch.keep()[row] || inputs.iter().any(|input| !input.is_valid(row)) {
                layout.push_null();
            } else if let Err(bad) = shape_of(row, &mut shape).and_then(|()| check_size(&shape)) {
                batch.mark_bad(row, bad.reason, bad.cause);
                layout.push_null();
            } else {
                layout.push(&shape);
                live.push(row);
            }
        }
        Ok(Self { indices: live.into(), are_alike: false, layout: Arc::new(layout.finish()?) })
    }

    /// As [`LiveRows::plan`], for a `shape_of` that looks only at a row's shapes. If all rows have one shape, it is
    /// called only for the first.
    pub fn plan_by_shape(
        batch: &mut Batch,
        inputs: &[&Layout],
        rank: usize,
        mut shape_of: impl FnMut(usize, &mut [usize]) -> Result<(), BadRowCause>,
    ) -> Result<Self> {
        let (rows, mut shape) = (batch.rows(), vec![0; rank]);
        let are_alike = batch.counts().dropped.is_empty() && inputs.iter().all(|input| input.is_uniform());
        if are_alike && shape_of(0, &mut shape).and_then(|()| check_size(&shape)).is_ok() {
            return Ok(Self {
                indices: OnceLock::new(),
                are_alike,
                layout: Arc::new(Layout::uniform(rows, &shape, None)?),
            });
        }
        Self::plan(batch, inputs, rank, shape_of)
    }

    /// For an output that has its input's shape.
    pub fn plan_same_shape(
        batch: &mut Batch,
        input: &Layout,
        check: impl Fn(usize) -> Result<(), String>,
    ) -> Result<Self> {
        Self::plan_by_shape(batch, &[input], input.rank(), |row, shape| {
            Self::copy_shape(input, row, shape);
            Ok(check(row)?)
        })
    }

    /// For an output in which each vector of `width` values along the last axis has become `len` values.
    pub fn plan_last_axis(
        batch: &mut Batch,
        input: &InputColumn,
        layout: &Layout,
        width: usize,
        len: usize,
    ) -> Result<Self> {
        let last = layout.rank() - 1;
        Self::plan_by_shape(batch, &[layout], layout.rank(), |row, shape| {
            Self::copy_shape(layout, row, shape);
            // An empty list does not show the width of its vectors, so it fits any.
            if !shape[..last].contains(&0) {
                input.check_length("width", width, shape[last])?;
            }
            shape[last] = len;
            Ok(())
        })
    }

    pub fn copy_shape(layout: &Layout, row: usize, shape: &mut [usize]) {
        shape.iter_mut().enumerate().for_each(|(axis, len)| *len = layout.axis(row, axis));
    }

    pub fn count(&self) -> usize {
        if self.are_alike { self.layout.rows() } else { self.indices().len() }
    }

    /// Their indices in the batch.
    pub fn indices(&self) -> &[usize] {
        self.indices.get_or_init(|| (0..self.layout.rows()).collect())
    }

    /// Some live rows that have all the shapes between them.
    pub fn of_each_shape(&self) -> &[usize] {
        if self.are_alike { &[0] } else { self.indices() }
    }

    /// The layout of a column of scalars, which has a value in each live row for whose shapes `present` is true.
    pub fn scalars(&self, present: impl Fn(usize) -> bool) -> Result<Arc<Layout>> {
        if self.count() == self.layout.rows() && self.of_each_shape().iter().all(|&row| present(row)) {
            return Layout::uniform(self.count(), &[], None).map(Arc::new);
        }
        let mut layout = LayoutBuilder::new(0, self.layout.rows());
        for row in 0..self.layout.rows() {
            if self.layout.is_valid(row) && present(row) { layout.push(&[]) } else { layout.push_null() }
        }
        layout.finish().map(Arc::new)
    }

    /// A number for each live row. It must fit in 32 bits, as a column's offsets and lengths do. It may depend only on
    /// the row's shapes, plus its start in an input or an output, so that two rows give it for all that are alike.
    pub fn per_row(&self, number: impl Fn(usize) -> usize) -> RowNumbers {
        if !self.are_alike {
            return RowNumbers::Listed(self.indices().iter().map(|&row| number(row) as u32).collect());
        }
        let (first, len) = (number(0), self.count());
        RowNumbers::Even { first: first as u32, step: (number(1.min(len - 1)) - first) as u32, len }
    }

    /// Where each live row starts in a column.
    pub fn starts(&self, layout: &Layout) -> RowNumbers {
        self.per_row(|row| layout.range(row).start)
    }

    /// The offsets of the live rows of a column, once they are gathered end to end.
    pub fn offsets(&self, layout: &Layout) -> RowNumbers {
        self.per_row(|row| layout.range(row).len()).prefix_sums()
    }

    /// The copy that puts the live rows of a column end to end.
    pub fn gather(&self, layout: &Layout) -> Gather {
        Gather { starts: self.starts(layout), offsets: self.offsets(layout) }
    }
}

fn check_size(shape: &[usize]) -> Result<(), BadRowCause> {
    if product(shape) <= TENSOR_VALUES {
        return Ok(());
    }
    Err(BadRowCause::too_large(format!(
        "its result would have shape {shape:?}, and a row holds {TENSOR_VALUES} values"
    )))
}

/// A copy that puts ranges of a column end to end: the range at `starts[i]` goes to `offsets[i]..offsets[i + 1]`.
pub struct Gather {
    pub starts: RowNumbers,
    pub offsets: RowNumbers,
}

impl Gather {
    pub fn values(&self) -> usize {
        self.offsets.get(self.starts.len()) as usize
    }

    /// Whether the ranges already lie where they would go, as they do in most batches.
    pub fn is_in_place(&self) -> bool {
        self.starts.is_prefix_of(&self.offsets)
    }
}

/// A host column while it is being filled. Its buffer is reused, so every value must be written.
pub struct OutputColumn<T> {
    layout: Arc<Layout>,
    buffer: HostBuf,
    element: PhantomData<T>,
}

impl<T: Element> OutputColumn<T> {
    pub fn new(batch: &Batch, layout: &Arc<Layout>) -> Result<Self> {
        let buffer = batch.buffer(layout.values() * size_of::<T>())?;
        Ok(Self { layout: layout.clone(), buffer, element: PhantomData })
    }

    pub fn values(&mut self) -> &mut [T] {
        if self.buffer.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(&mut self.buffer) }
    }

    pub fn row(&mut self, row: usize) -> &mut [T] {
        let range = self.layout.range(row);
        &mut self.values()[range]
    }

    pub fn put(self, batch: &mut Batch, id: ColumnId) {
        let bytes = self.buffer.len();
        batch.put_host(id, HostColumn::new(self.layout, T::DTYPE, self.buffer.freeze(bytes)));
    }
}

/// Puts a new device column in the batch, and returns its values for a kernel to write.
pub fn new_device_column<T: Element>(
    batch: &mut Batch,
    id: ColumnId,
    layout: &Arc<Layout>,
    slot: &mut Slot,
) -> Result<DeviceSlice<T>> {
    let values = slot.alloc(layout.values())?;
    batch.put_device(id, DeviceColumn::new(layout.clone(), values));
    Ok(values)
}
