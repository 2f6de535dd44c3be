//! Output rows in memory: the kept rows of a batch, or some rows from the packer or the shuffle.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, StringArray, UInt32Array};
use arrow_buffer::Buffer;
use arrow_schema::DataType;

use super::row_group::{DeviceChunk, cannot_encode};
use super::sliced::SlicedColumn;
use crate::batch::import::open_list;
use crate::batch::{DType, HostColumn, LayoutBuilder, arrow_type};
use crate::error::{Error, Result};
use crate::gpu::{HostBuf, HostPool};

/// One column for each output field, of equal lengths.
pub struct Rows {
    pub columns: Vec<Column>,
}

pub enum Column {
    Arrow(ArrayRef),
    /// Lists of numbers, or text.
    Flat(HostColumn),
    Sliced(SlicedColumn),
    /// What a device has encoded. Its rows are a row group of their own.
    Encoded(Box<DeviceChunk>),
}

impl Rows {
    pub fn len(&self) -> usize {
        self.columns[0].len()
    }

    /// About the memory that these rows use, not counting the rest of any buffer that they are a slice of.
    pub fn bytes(&self) -> usize {
        let bytes = |column: &Column| match column {
            Column::Arrow(array) => array.to_data().get_slice_memory_size().unwrap_or(array.get_buffer_memory_size()),
            Column::Flat(column) => column.bytes.len() + size_of_val(column.layout.offsets()),
            Column::Sliced(column) => column.bytes() + size_of_val(column.layout.offsets()),
            Column::Encoded(encoded) => encoded.chunk.metadata.compressed_size() as usize,
        };
        self.columns.iter().map(bytes).sum()
    }

    pub fn has_device_chunk(&self) -> bool {
        self.columns.iter().any(|column| matches!(column, Column::Encoded(_)))
    }

    /// A copy that holds on to no pool buffer.
    pub fn copy(&self) -> Result<Self> {
        Ok(Self { columns: self.columns.iter().map(Column::copy).collect::<Result<_>>()? })
    }
}

impl Column {
    /// `text` in each of `rows` rows.
    pub fn repeated(text: &str, rows: usize) -> Self {
        Self::Arrow(Arc::new(StringArray::from_iter_values(std::iter::repeat_n(text, rows))))
    }

    /// A stage's column. Scalars become an Arrow array, so that they get statistics.
    pub fn from_stage(column: HostColumn) -> Result<Self> {
        if column.layout.rank() > 0 {
            return Ok(Self::Flat(column));
        }
        Ok(Self::Arrow(column.to_array().map_err(cannot_encode)?))
    }

    fn len(&self) -> usize {
        match self {
            Self::Arrow(array) => array.len(),
            Self::Flat(column) => column.layout.rows(),
            Self::Sliced(column) => column.layout.rows(),
            Self::Encoded(encoded) => encoded.rows,
        }
    }

    pub fn copy(&self) -> Result<Self> {
        self.select(&Vec::from_iter(0..self.len() as u32))
    }

    /// A copy of these rows.
    pub fn select(&self, rows: &[u32]) -> Result<Self> {
        match self {
            Self::Flat(column) => Ok(Self::Flat(column.select(rows.iter().map(|&row| Some(row as usize)))?)),
            Self::Sliced(column) => Self::Flat(column.to_flat()).select(rows),
            Self::Arrow(array) => {
                let rows = UInt32Array::from(rows.to_vec());
                Ok(Self::Arrow(arrow_select::take::take(array, &rows, None).map_err(cannot_encode)?))
            }
            Self::Encoded(_) => Err(already_encoded()),
        }
    }

    /// The column as an array. Of flat columns only text has that form, and it is given the string type `data_type`.
    pub fn arrow(&self, data_type: &DataType) -> Result<ArrayRef> {
        match self {
            Self::Arrow(array) => Ok(array.clone()),
            Self::Flat(text) if text.dtype == DType::U8 => {
                text.to_strings().and_then(|strings| arrow_cast::cast(&strings, data_type)).map_err(cannot_encode)
            }
            Self::Flat(_) | Self::Sliced(_) => Err(Error::internal("lists of numbers were taken for an Arrow array")),
            Self::Encoded(_) => Err(already_encoded()),
        }
    }

    /// The column as flat values. Of Arrow arrays, only lists of floats with no null item have that form.
    pub fn flat(&self) -> Option<HostColumn> {
        match self {
            Self::Flat(column) => Some(column.clone()),
            Self::Sliced(column) => Some(column.to_flat()),
            Self::Arrow(array) => flat_floats(array),
            Self::Encoded(_) => None,
        }
    }

    /// Like [`Self::flat`], but it joins nothing.
    pub fn sliced(&self) -> Option<SlicedColumn> {
        if let Self::Sliced(column) = self { Some(column.clone()) } else { self.flat().map(SlicedColumn::from) }
    }
}

pub fn already_encoded() -> Error {
    Error::internal("the rows of a column were needed after it was encoded")
}

/// A growing buffer that comes from a pool, so that its pages are already mapped.
pub struct BufferBuilder {
    pool: HostPool,
    expected: usize,
    buffer: Option<HostBuf>,
    len: usize,
}

impl BufferBuilder {
    pub fn new(pool: &HostPool, expected: usize) -> Self {
        Self { pool: pool.clone(), expected, buffer: None, len: 0 }
    }

    pub fn extend(&mut self, bytes: &[u8]) -> Result<()> {
        let end = self.len + bytes.len();
        let buffer = match &mut self.buffer {
            Some(buffer) if buffer.len() >= end => buffer,
            too_small => {
                let mut larger = self.pool.take(self.expected.max(end + self.len / 2))?;
                larger[..self.len].copy_from_slice(too_small.as_ref().map_or(&[], |old| &old[..self.len]));
                too_small.insert(larger)
            }
        };
        buffer[self.len..end].copy_from_slice(bytes);
        self.len = end;
        Ok(())
    }

    /// Returns the bytes so far, and starts again empty.
    pub fn take(&mut self) -> Buffer {
        let len = std::mem::take(&mut self.len);
        self.buffer.take().map(|buffer| buffer.freeze(len)).unwrap_or_default()
    }
}

fn flat_floats(array: &ArrayRef) -> Option<HostColumn> {
    let (offsets, items) = open_list(array)?;
    let floats = [DType::F16, DType::F32, DType::F64];
    let dtype = floats.into_iter().find(|&dtype| arrow_type(dtype).as_ref() == Some(items.data_type()))?;
    let items = items.slice(offsets.start(0), offsets.start(array.len()) - offsets.start(0)).to_data();
    let mut layout = LayoutBuilder::new(1, array.len());
    for row in 0..array.len() {
        if array.is_valid(row) { layout.push(&[offsets.range(row).len()]) } else { layout.push_null() }
    }
    let layout = layout.finish().ok()?;
    // Null rows that hold values would have to be cut out.
    if items.null_count() > 0 || layout.values() != items.len() {
        return None;
    }
    let bytes = items.buffers()[0].slice_with_length(items.offset() * dtype.size(), items.len() * dtype.size());
    Some(HostColumn::new(layout, dtype, bytes))
}
