//! A column's flat values, on the host or on a device.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{Buffer, MutableBuffer};

use super::{DType, Element, Layout, LayoutBuilder};
use crate::error::{Error, Result};
use crate::gpu::{DeviceSlice, Slot};

/// Values in host memory. Clones share them. Text is valid UTF-8, held as `U8`.
#[derive(Clone, Debug)]
pub struct HostColumn {
    pub layout: Arc<Layout>,
    pub dtype: DType,
    /// Exactly `layout.values()` elements, aligned for `dtype`.
    pub bytes: Buffer,
}

impl HostColumn {
    pub fn new(layout: impl Into<Arc<Layout>>, dtype: DType, bytes: Buffer) -> Self {
        let layout = layout.into();
        debug_assert_eq!(bytes.len(), layout.values() * dtype.size());
        Self { layout, dtype, bytes }
    }

    pub fn from_vec<T: Element>(layout: impl Into<Arc<Layout>>, values: Vec<T>) -> Self {
        Self::new(layout, T::DTYPE, bytes::Bytes::from_owner(OwnedValues(values)).into())
    }

    /// A text column.
    pub fn from_strings(rows: impl IntoIterator<Item = Option<impl AsRef<str>>>) -> Result<Self> {
        let rows = rows.into_iter();
        let (mut layout, mut bytes) = (LayoutBuilder::new(1, rows.size_hint().0), Vec::new());
        for row in rows {
            let Some(text) = row else {
                layout.push_null();
                continue;
            };
            layout.push(&[text.as_ref().len()]);
            bytes.extend_from_slice(text.as_ref().as_bytes());
        }
        Ok(Self::from_vec(layout.finish()?, bytes))
    }

    /// One row of a text column; empty for a null row.
    pub fn text(&self, row: usize) -> Result<&str> {
        simdutf8::basic::from_utf8(self.row(row))
            .map_err(|error| Error::internal("a text column is not UTF-8").caused_by(error))
    }

    /// All values. `T` must be the column's type (`u8` for `Bool`).
    pub fn values<T: Element>(&self) -> &[T] {
        debug_assert!(T::DTYPE == self.dtype || (T::DTYPE, self.dtype) == (DType::U8, DType::Bool));
        // An empty buffer's address need not be aligned.
        if self.bytes.is_empty() { &[] } else { bytemuck::cast_slice(&self.bytes) }
    }

    pub fn row_bytes(&self, row: usize) -> &[u8] {
        let (range, size) = (self.layout.range(row), self.dtype.size());
        &self.bytes[range.start * size..range.end * size]
    }

    /// One row's values; empty for a null row.
    pub fn row<T: Element>(&self, row: usize) -> &[T] {
        &self.values()[self.layout.range(row)]
    }

    /// Returns a range of the rows, without copying the values.
    pub fn slice(&self, rows: Range<usize>) -> Result<Self> {
        let size = self.dtype.size();
        let start = self.layout.offsets()[rows.start] as usize;
        let layout = self.layout.select(rows.map(Some))?;
        let bytes = self.bytes.slice_with_length(start * size, layout.values() * size);
        Ok(Self::new(layout, self.dtype, bytes))
    }

    /// Copies the given rows in the given order. `None` adds a null row.
    pub fn select(&self, rows: impl Iterator<Item = Option<usize>> + Clone) -> Result<Self> {
        let size = self.dtype.size();
        let layout = self.layout.select(rows.clone())?;
        let mut bytes = MutableBuffer::with_capacity(layout.values() * size);
        for range in rows.flatten().map(|row| self.layout.range(row)) {
            bytes.extend_from_slice(&self.bytes[range.start * size..range.end * size]);
        }
        Ok(Self::new(layout, self.dtype, bytes.into()))
    }
}

/// Lets a `Vec` of any element type back a buffer without a copy.
struct OwnedValues<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for OwnedValues<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

/// Values in a slot's device memory. They are valid until the slot is released.
#[derive(Clone)]
pub struct DeviceColumn {
    pub layout: Arc<Layout>,
    pub dtype: DType,
    /// Exactly `layout.values()` elements, starting on a 16-byte boundary.
    pub bytes: DeviceSlice<u8>,
}

impl DeviceColumn {
    pub fn new<T: Element>(layout: impl Into<Arc<Layout>>, values: DeviceSlice<T>) -> Self {
        let layout = layout.into();
        debug_assert_eq!(values.len(), layout.values());
        Self { layout, dtype: T::DTYPE, bytes: values.cast() }
    }

    pub fn upload(column: &HostColumn, slot: &mut Slot) -> Result<Self> {
        Ok(Self { layout: column.layout.clone(), dtype: column.dtype, bytes: slot.upload_buffer(&column.bytes)? })
    }

    pub fn download(&self, slot: &mut Slot) -> Result<HostColumn> {
        Ok(HostColumn::new(self.layout.clone(), self.dtype, slot.download(self.bytes)?))
    }

    /// Downloads only the given ranges of rows, one after another.
    pub fn download_rows(&self, ranges: &[Range<usize>], slot: &mut Slot) -> Result<HostColumn> {
        let byte_offset = |row: usize| self.layout.offsets()[row] as usize * self.dtype.size();
        let slices: Vec<_> =
            ranges.iter().map(|rows| self.bytes.slice(byte_offset(rows.start)..byte_offset(rows.end))).collect();
        let mut bytes = MutableBuffer::new(0);
        slot.download_all(&slices)?.iter().for_each(|part| bytes.extend_from_slice(part));
        Ok(HostColumn::new(self.layout.select(ranges.iter().cloned().flatten().map(Some))?, self.dtype, bytes.into()))
    }
}

/// A column still in its file's encoding, for a device to decode.
pub trait EncodedColumn: Send {
    /// Returns `None` if the device's decoder declines the data, as it does for damaged data. The engine then loads the
    /// batch again with the host's decoders, which either read it or report the error.
    fn decode(&self, slot: &mut Slot) -> Result<Option<DeviceColumn>>;

    /// Decodes some rows with no kernel, to audit the device. Returns `None` if the data that holds them is damaged.
    fn decode_on_host(&self, rows: &[usize]) -> Option<HostColumn>;
}

/// The kept rows of a column, which a device has already encoded for the output.
pub trait OutputColumn: Any + Send {
    /// Decodes some rows again, to audit the device. They are in order, and are numbered among the kept rows. Returns
    /// `None` if the data that holds them is damaged.
    fn decode_on_host(&self, rows: &[usize]) -> Option<HostColumn>;
}
