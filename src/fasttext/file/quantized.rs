//! The matrices of `.ftz` files, which are product-quantized.
//!
//! A row is cut into parts, and each part is stored as one byte that picks one of 256 centroids. If the rows were first
//! scaled to length 1, their norms are quantized in the same way, as a matrix of one column.

use rayon::prelude::*;

use super::header::MAX_COUNT;
use super::reader::Reader;
use crate::fasttext::matrix::Matrix;
use crate::memory::{MIB, allowed_bytes};

const CENTROIDS: usize = 256;

pub struct QuantizedMatrix<'a> {
    rows: usize,
    values: Codes<'a>,
    norms: Option<Codes<'a>>,
}

impl<'a> QuantizedMatrix<'a> {
    pub fn read(reader: &mut Reader<'a>, rows: usize, width: usize) -> Result<Self, String> {
        let has_norms = reader.flag("`qnorm`")?;
        super::expect_shape(reader, rows, width)?;
        let code_count = reader.number::<i32>("the number of codes", 0..=MAX_COUNT)?;
        let values = Codes::read(reader, code_count, rows, width)?;
        let norms = has_norms.then(|| Codes::read(reader, rows, rows, 1)).transpose()?;
        Ok(Self { rows, values, norms })
    }

    /// Row `i` of the result is the stored row `stored_row(i)`.
    pub fn decode(&self, stored_row: impl Fn(usize) -> usize + Sync) -> Result<Matrix, String> {
        let bytes = self.rows * self.values.width * size_of::<f32>();
        if allowed_bytes().is_some_and(|allowed| bytes as u64 > allowed) {
            let size = bytes / MIB;
            return Err(format!("its vectors take {size} MiB, more than there is memory; quantize it with a `cutoff`"));
        }
        let mut matrix = Matrix::zeros(self.rows, self.values.width);
        matrix.values_mut().par_chunks_mut(self.values.width).enumerate().for_each(|(row, values)| {
            let mut norm = [1.0];
            self.norms.iter().for_each(|norms| norms.decode(stored_row(row), &mut norm));
            self.values.decode(stored_row(row), values);
            values.iter_mut().for_each(|value| *value *= norm[0]);
        });
        Ok(matrix)
    }
}

/// The codes of all rows, and the centroids that they pick.
struct Codes<'a> {
    codes: &'a [u8],
    width: usize,
    /// The values in each part of a row. The last part may have fewer.
    part_width: usize,
    /// The 256 centroids of each part in turn.
    centroids: Vec<f32>,
}

impl<'a> Codes<'a> {
    fn read(reader: &mut Reader<'a>, count: usize, rows: usize, width: usize) -> Result<Self, String> {
        let codes = reader.items(count, 1)?;
        reader.expect::<i32>("the quantizer's width", width)?;
        let parts = reader.number::<i32>("the number of parts", 1..=width)?;
        let part_width = reader.number::<i32>("`dsub`", 1..=MAX_COUNT)?;
        if parts != width.div_ceil(part_width) || count != rows * parts {
            return Err(
                reader.damaged(format!("{count} codes do not fit {rows} rows in {parts} parts of {part_width}"))
            );
        }
        reader.expect::<i32>("the last part's width", width - (parts - 1) * part_width)?;
        let centroids = bytemuck::pod_collect_to_vec(reader.items(width * CENTROIDS, size_of::<f32>())?);
        Ok(Self { codes, width, part_width, centroids })
    }

    fn decode(&self, row: usize, values: &mut [f32]) {
        let codes = &self.codes[row * self.width.div_ceil(self.part_width)..];
        let parts = values.chunks_mut(self.part_width).zip(self.centroids.chunks(self.part_width * CENTROIDS));
        for ((part, centroids), &code) in parts.zip(codes) {
            part.copy_from_slice(&centroids[usize::from(code) * part.len()..][..part.len()]);
        }
    }
}
