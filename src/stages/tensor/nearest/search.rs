//! What a `nearest` stage searches, and how it divides the references into tiles.

use arrow_buffer::ScalarBuffer;

use crate::batch::{Batch, ColumnId, Layout};
use crate::error::Result;
use crate::tensor::{InputColumn, LiveRows, simd};

/// This many candidates beyond `k` are scored again, in case the product's rounding put one of the best just behind.
const SPARE_CANDIDATES: usize = 4;

/// The discriminants are passed to kernels.
#[derive(Clone, Copy, PartialEq)]
pub enum NearestMetric {
    Cosine,
    Dot,
    L2,
}

pub struct References {
    pub count: usize,
    pub width: usize,
    pub values: ScalarBuffer<f32>,
    /// For each reference, the number that turns a dot product with it into a similarity that ranks as the metric does.
    /// It is multiplied for the cosine, and otherwise added.
    pub adjustments: Vec<f32>,
}

impl References {
    /// `values` holds one or more vectors of `width` values.
    pub fn new(values: ScalarBuffer<f32>, width: usize, metric: NearestMetric) -> Result<Self, String> {
        let count = values.len() / width;
        if i32::try_from(count).is_err() {
            return Err(format!("it has {count} references, more than a 32-bit index can count"));
        }
        let adjustments = values.chunks_exact(width).enumerate().map(|(row, vector)| {
            let squares = simd::dot(vector, vector);
            match metric {
                _ if !(squares as f32).is_finite() => Err(format!("row {row} holds NaN or a huge value; remove it")),
                NearestMetric::Cosine if squares > 0.0 => Ok(squares.sqrt().recip().min(f32::MAX.into()) as f32),
                NearestMetric::Cosine | NearestMetric::Dot => Ok(0.0),
                NearestMetric::L2 => Ok((-squares / 2.0) as f32),
            }
        });
        Ok(Self { count, width, adjustments: adjustments.collect::<Result<_, _>>()?, values })
    }

    /// Divides the references into tiles of at most `max_len`, and returns their length and the tiles. All have the
    /// same length, so that equal references in different tiles go through the same arithmetic.
    pub fn tiles(&self, max_len: usize) -> (usize, impl Iterator<Item = Tile> + use<>) {
        // BLAS libraries work in blocks of 128 or a fraction of that.
        let (count, even) = (self.count, self.count.div_ceil(self.count.div_ceil(max_len)));
        let len = even.next_multiple_of(128).min(count);
        let tile = move |start: usize| {
            let first = start.min(count - len);
            Tile { first, seen: start - first }
        };
        (len, (0..count).step_by(len).map(tile))
    }
}

/// The references from `first` on. To have the full length, the last tile repeats `seen` references of the one before.
#[derive(Clone, Copy)]
pub struct Tile {
    pub first: usize,
    pub seen: usize,
}

pub struct Nearest {
    pub input: InputColumn,
    pub indices: ColumnId,
    pub scores: ColumnId,
    pub references: References,
    pub metric: NearestMetric,
    pub k: usize,
}

impl Nearest {
    pub fn candidates(&self) -> usize {
        (self.k + SPARE_CANDIDATES).min(self.references.count)
    }

    pub fn reference(&self, index: usize) -> &[f32] {
        &self.references.values[index * self.references.width..][..self.references.width]
    }

    /// The exact score, or for `l2` its negative.
    pub fn similarity(&self, query: &[f32], index: usize) -> f64 {
        match self.metric {
            NearestMetric::Cosine => simd::cosine(query, self.reference(index)),
            NearestMetric::Dot => simd::dot(query, self.reference(index)),
            NearestMetric::L2 => -simd::euclidean(query, self.reference(index)),
        }
    }

    pub fn rows(&self, batch: &mut Batch, input: &Layout) -> Result<LiveRows> {
        LiveRows::plan_last_axis(batch, &self.input, input, self.references.width, self.k)
    }
}
