//! A matrix of `f32` that can live in the buffer into which its file was read, so that a model is never held twice.

use std::ops::Range;

use rayon::prelude::*;

/// A cache line, so that a row of 16 values takes one and not two.
const ALIGNMENT: usize = 64;

/// Trained weights are many orders of magnitude below this. With none above it, no sum or product can overflow.
const MAX_WEIGHT: f32 = 1e9;

pub struct Matrix {
    buffer: Vec<u8>,
    /// Where the values are in `buffer`, row after row.
    place: Range<usize>,
    pub width: usize,
}

impl Matrix {
    pub fn zeros(rows: usize, width: usize) -> Self {
        let bytes = rows * width * size_of::<f32>();
        let buffer = vec![0; bytes + ALIGNMENT];
        let start = buffer.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        Self { buffer, place: start..start + bytes, width }
    }

    pub fn copied(values: &[u8], width: usize) -> Self {
        let mut matrix = Self::zeros(values.len() / size_of::<f32>() / width, width);
        matrix.buffer[matrix.place.clone()].copy_from_slice(values);
        matrix
    }

    /// Takes over a file whose values are at `place`. To align them, it moves them back over the end of what precedes
    /// them. A model's header alone is long enough for that.
    pub fn within(mut file: Vec<u8>, place: Range<usize>, width: usize) -> Self {
        let start = place.start - (file.as_ptr().addr() + place.start) % ALIGNMENT;
        file.copy_within(place.clone(), start);
        Self { buffer: file, place: start..start + place.len(), width }
    }

    pub fn rows(&self) -> usize {
        self.values().len() / self.width
    }

    pub fn values(&self) -> &[f32] {
        bytemuck::cast_slice(&self.buffer[self.place.clone()])
    }

    pub fn values_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.buffer[self.place.clone()])
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.values()[row * self.width..][..self.width]
    }

    /// A value that is NaN, infinite or absurdly large, if there is one.
    pub fn bad_weight(&self) -> Option<f32> {
        let is_good = |value: &f32| value.abs() <= MAX_WEIGHT;
        // Without an early exit, the compiler vectorises the loop.
        let has_bad = |block: &&[f32]| !block.iter().fold(true, |all, value| all & is_good(value));
        self.values().par_chunks(1 << 16).find_first(has_bad)?.iter().copied().find(|value| !is_good(value))
    }
}
