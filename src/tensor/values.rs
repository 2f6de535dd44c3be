//! Host values whose element type is known only at run time.

use std::ops::Range;

use arrow_buffer::{Buffer, ScalarBuffer};
use bytemuck::Pod;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::rows::{Gather, LiveRows};
use crate::batch::{Batch, DType, HostColumn};
use crate::error::Result;

/// Long rows are converted in blocks of this many values, which bounds the scratch memory and stays in the L1 cache.
pub const BLOCK_VALUES: usize = 4096;

/// Cuts `range` into blocks of at most [`BLOCK_VALUES`].
pub fn blocks(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(BLOCK_VALUES).map(move |start| start..range.end.min(start + BLOCK_VALUES))
}

/// One value of any element type, held without rounding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

/// A flat array in host memory. Clones share it.
#[derive(Clone)]
pub struct HostValues {
    pub dtype: DType,
    /// Aligned for `dtype`.
    pub bytes: Buffer,
}

/// Evaluates one of two expressions with `$slice` bound to the values as their own type.
macro_rules! typed {
    ($values:expr, $slice:ident => integers: $integers:expr, floats: $floats:expr) => {
        typed!(@ $values, $slice, [Bool u8, U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64] $integers,
            [F16 f16, Bf16 bf16, F32 f32, F64 f64] $floats)
    };
    (@ $values:expr, $slice:ident, $([$($dtype:ident $type:ty),*] $body:expr),*) => {
        match $values.dtype {
            $($(DType::$dtype => {
                let $slice = $values.typed::<$type>();
                $body
            })*)*
        }
    };
}

impl HostValues {
    /// The live rows of a column, end to end.
    pub fn live(column: &HostColumn, rows: &LiveRows, batch: &Batch) -> Result<Self> {
        Self::from(column).gather(&rows.gather(&column.layout), None, batch)
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    fn typed<T: Pod>(&self) -> &[T] {
        // An empty buffer's address need not be aligned.
        if self.bytes.is_empty() { &[] } else { bytemuck::cast_slice(&self.bytes) }
    }

    pub fn get(&self, index: usize) -> Number {
        typed!(self, values =>
            integers: Number::Integer(values[index].into()),
            floats: Number::Float(widen(values[index])))
    }

    /// Whether [`HostValues::as_f32`] loses nothing.
    pub fn fits_f32(&self) -> bool {
        self.dtype.size() <= 2 || self.dtype == DType::F32
    }

    /// A range of the values as `f32`, converted into `scratch` unless they are that already.
    pub fn as_f32<'a>(&'a self, range: Range<usize>, scratch: &'a mut Vec<f32>) -> &'a [f32] {
        if self.dtype == DType::F32 {
            return &self.typed()[range];
        }
        scratch.resize(range.len(), 0.0);
        self.convert(range.start, scratch);
        scratch
    }

    /// Fills `out` with the values from `start` on.
    pub fn convert(&self, start: usize, out: &mut [f32]) {
        let range = start..start + out.len();
        match self.dtype {
            DType::F32 => out.copy_from_slice(&self.typed()[range]),
            DType::F16 => self.typed::<f16>()[range].convert_to_f32_slice(out),
            _ => typed!(self, values =>
                integers: out.iter_mut().zip(&values[range]).for_each(|(out, &value)| *out = value as f32),
                floats: out.iter_mut().zip(&values[range]).for_each(|(out, &value)| *out = widen(value) as f32)),
        }
    }

    /// A range of the values as `f64`, converted into `scratch` unless they are that already.
    pub fn as_f64<'a>(&'a self, range: Range<usize>, scratch: &'a mut Vec<f64>) -> &'a [f64] {
        if self.dtype == DType::F64 {
            return &self.typed()[range];
        }
        scratch.clear();
        typed!(self, values =>
            integers: scratch.extend(values[range].iter().map(|&value| value as f64)),
            floats: scratch.extend(values[range].iter().copied().map(widen)));
        scratch
    }

    /// All values as `f32`, with no copy if they are that already.
    pub fn into_f32(self) -> ScalarBuffer<f32> {
        if self.dtype == DType::F32 && !self.bytes.is_empty() {
            return self.bytes.into();
        }
        let mut floats = vec![0.0; self.len()];
        self.convert(0, &mut floats);
        floats.into()
    }

    /// As [`HostValues::into_f32`], for the values of a batch. A copy must pass [`Batch::check_size`].
    pub fn into_f32_within(self, batch: &Batch) -> Result<ScalarBuffer<f32>> {
        if self.dtype == DType::F32 || self.bytes.is_empty() {
            return Ok(self.into_f32());
        }
        let converted = Self::new_f32(self.len(), batch, |floats| {
            self.convert(0, floats);
            Ok(())
        });
        converted.map(Self::into_f32)
    }

    /// `len` floats in a buffer of the batch, all of which `fill` must write.
    pub fn new_f32(len: usize, batch: &Batch, fill: impl FnOnce(&mut [f32]) -> Result<()>) -> Result<Self> {
        let bytes = len * size_of::<f32>();
        let mut buffer = batch.buffer(bytes)?;
        fill(if len == 0 { &mut [] } else { bytemuck::cast_slice_mut(&mut buffer) })?;
        Ok(Self { dtype: DType::F32, bytes: buffer.freeze(bytes) })
    }

    /// The ranges of `gather`, end to end. With `indices`, it takes the values at those offsets from each range's
    /// start.
    pub fn gather(&self, gather: &Gather, indices: Option<&[u32]>, batch: &Batch) -> Result<Self> {
        let size = self.dtype.size();
        let bytes = gather.values() * size;
        if indices.is_none() && gather.is_in_place() {
            return Ok(Self { dtype: self.dtype, bytes: self.bytes.slice_with_length(0, bytes) });
        }
        let mut buffer = batch.buffer(bytes)?;
        let (from, to, mut written) = (self.bytes.as_slice(), &mut buffer[..], 0);
        let mut copy = |start: u32, len: u32| {
            let len = len as usize * size;
            to[written..][..len].copy_from_slice(&from[start as usize * size..][..len]);
            written += len;
        };
        for (row, start) in gather.starts.iter().enumerate() {
            match indices {
                Some(indices) => indices.iter().for_each(|index| copy(start + index, 1)),
                None => copy(start, gather.offsets.get(row + 1) - gather.offsets.get(row)),
            }
        }
        Ok(Self { dtype: self.dtype, bytes: buffer.freeze(bytes) })
    }
}

fn widen(value: impl Into<f64>) -> f64 {
    value.into()
}

impl From<&HostColumn> for HostValues {
    fn from(column: &HostColumn) -> Self {
        Self { dtype: column.dtype, bytes: column.bytes.clone() }
    }
}
