//! Where each row of a column lies among its flat values.

use std::ops::Range;
use std::sync::OnceLock;

use arrow_buffer::{NullBuffer, NullBufferBuilder};

use crate::error::{Error, Result};

/// The most values a column of one batch holds, so that kernels and Arrow lists index it with 32 bits.
pub const MAX_VALUES: usize = i32::MAX as usize - (1 << 16);

/// The offsets, shapes and nulls of the rows of a column.
///
/// A layout always lives on the host, wherever the values are, so the same code checks shapes for every back end. Rows
/// are contiguous from offset 0, and a null row holds no values. If all rows have one shape, as those of tensors mostly
/// do, making and reading a layout takes no time for each row.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    offsets: Offsets,
    nulls: Option<NullBuffer>,
    rank: usize,
    /// The `rank` axes of each row in turn, or of just one if the layout is uniform. This is empty below rank 2, where
    /// the offsets give the shape.
    axes: Vec<u32>,
}

#[derive(Clone, Debug)]
enum Offsets {
    Listed(Vec<u32>),
    /// For every layout that [`Layout::is_uniform`]. They are listed when that is first asked for.
    Uniform {
        rows: usize,
        row_len: usize,
        listed: OnceLock<Vec<u32>>,
    },
}

impl PartialEq for Offsets {
    fn eq(&self, other: &Self) -> bool {
        self.list() == other.list()
    }
}

impl Offsets {
    fn list(&self) -> &[u32] {
        match self {
            Self::Listed(offsets) => offsets,
            Self::Uniform { rows, row_len, listed } => {
                listed.get_or_init(|| (0..*rows as u32 + 1).map(|row| row * *row_len as u32).collect())
            }
        }
    }
}

impl Layout {
    fn new(offsets: Vec<u32>, nulls: Option<NullBuffer>, rank: usize, mut axes: Vec<u32>) -> Self {
        let (rows, row_len) = (offsets.len() - 1, offsets.get(1).copied().unwrap_or(0));
        let is_uniform = rows > 0
            && nulls.is_none()
            && axes.starts_with(axes.get(rank..).unwrap_or_default())
            && offsets.windows(2).all(|ends| ends[1] - ends[0] == row_len);
        if !is_uniform {
            return Self { offsets: Offsets::Listed(offsets), nulls, rank, axes };
        }
        axes.truncate(rank);
        axes.shrink_to_fit();
        Self {
            offsets: Offsets::Uniform { rows, row_len: row_len as usize, listed: offsets.into() },
            nulls,
            rank,
            axes,
        }
    }

    /// Rows of one axis: text, tokens or vectors. `offsets` starts at 0, and null rows are empty.
    pub fn lists(offsets: Vec<u32>, nulls: Option<NullBuffer>) -> Self {
        debug_assert!(offsets[0] == 0 && offsets.is_sorted());
        let layout = Self::new(offsets, nulls.filter(|nulls| nulls.null_count() > 0), 1, Vec::new());
        debug_assert!((0..layout.rows()).all(|row| layout.is_valid(row) || layout.range(row).is_empty()));
        layout
    }

    /// Rows that all have `shape`, which is empty for scalars.
    pub fn uniform(rows: usize, shape: &[usize], nulls: Option<&NullBuffer>) -> Result<Self> {
        let Some(nulls) = nulls else { return Self::dense(rows, shape) };
        let mut builder = LayoutBuilder::new(shape.len(), rows);
        for is_valid in nulls {
            if is_valid { builder.push(shape) } else { builder.push_null() }
        }
        builder.finish()
    }

    fn dense(rows: usize, shape: &[usize]) -> Result<Self> {
        let row_len = product(shape);
        check_values(row_len.saturating_mul(rows))?;
        if rows == 0 {
            return LayoutBuilder::new(shape.len(), 0).finish();
        }
        let axes = shape.iter().filter(|_| shape.len() > 1).map(|&axis| axis as u32).collect();
        let offsets = Offsets::Uniform { rows, row_len, listed: OnceLock::new() };
        Ok(Self { offsets, nulls: None, rank: shape.len(), axes })
    }

    /// Whether there are rows, none is null, and all have one shape.
    pub fn is_uniform(&self) -> bool {
        matches!(self.offsets, Offsets::Uniform { .. })
    }

    pub fn rows(&self) -> usize {
        match &self.offsets {
            Offsets::Listed(offsets) => offsets.len() - 1,
            Offsets::Uniform { rows, .. } => *rows,
        }
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of values in all rows.
    pub fn values(&self) -> usize {
        self.rows().checked_sub(1).map_or(0, |last| self.range(last).end)
    }

    pub fn offsets(&self) -> &[u32] {
        self.offsets.list()
    }

    /// `None` when no row is null.
    pub fn nulls(&self) -> Option<&NullBuffer> {
        self.nulls.as_ref()
    }

    pub fn is_valid(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    pub fn range(&self, row: usize) -> Range<usize> {
        debug_assert!(row < self.rows());
        match &self.offsets {
            Offsets::Listed(offsets) => offsets[row] as usize..offsets[row + 1] as usize,
            Offsets::Uniform { row_len, .. } => row * row_len..(row + 1) * row_len,
        }
    }

    /// The length of one axis of a row; 0 for a null row.
    pub fn axis(&self, row: usize, axis: usize) -> usize {
        debug_assert!(axis < self.rank);
        let first = if self.is_uniform() { 0 } else { row * self.rank };
        if self.rank == 1 { self.range(row).len() } else { self.axes[first + axis] as usize }
    }

    pub fn shape(&self, row: usize) -> Vec<usize> {
        (0..self.rank).map(|axis| self.axis(row, axis)).collect()
    }

    /// The layout of the given rows in the given order. `None` adds a null row.
    pub fn select(&self, rows: impl Iterator<Item = Option<usize>>) -> Result<Self> {
        let mut builder = LayoutBuilder::new(self.rank, rows.size_hint().0);
        let mut shape = vec![0; self.rank];
        for row in rows {
            match row.filter(|&row| self.is_valid(row)) {
                Some(row) => {
                    shape.iter_mut().enumerate().for_each(|(axis, len)| *len = self.axis(row, axis));
                    builder.push(&shape);
                }
                None => builder.push_null(),
            }
        }
        builder.finish()
    }
}

/// Builds a [`Layout`] a row at a time.
pub struct LayoutBuilder {
    offsets: Vec<u32>,
    nulls: NullBufferBuilder,
    rank: usize,
    axes: Vec<u32>,
    values: usize,
}

impl LayoutBuilder {
    pub fn new(rank: usize, rows: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self { offsets, nulls: NullBufferBuilder::new(rows), rank, axes: Vec::new(), values: 0 }
    }

    pub fn push(&mut self, shape: &[usize]) {
        debug_assert_eq!(shape.len(), self.rank);
        self.values = self.values.saturating_add(product(shape));
        // A count that does not fit is refused by `finish`.
        self.offsets.push(self.values as u32);
        self.nulls.append_non_null();
        if self.rank > 1 {
            self.axes.extend(shape.iter().map(|&axis| axis as u32));
        }
    }

    pub fn push_null(&mut self) {
        self.offsets.push(self.values as u32);
        self.nulls.append_null();
        if self.rank > 1 {
            self.axes.resize(self.axes.len() + self.rank, 0);
        }
    }

    pub fn finish(mut self) -> Result<Layout> {
        check_values(self.values)?;
        Ok(Layout::new(self.offsets, self.nulls.finish(), self.rank, self.axes))
    }
}

/// The number of values in a shape. It saturates, so that a shape which is too large fails a limit.
pub fn product<'a>(axes: impl IntoIterator<Item = &'a usize>) -> usize {
    axes.into_iter().fold(1, |product, &axis| product.saturating_mul(axis))
}

fn check_values(values: usize) -> Result<()> {
    if values > MAX_VALUES { Err(Error::TooLarge { bytes: (values as u64).saturating_mul(4) }) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selecting_keeps_shapes_and_empties_null_rows() {
        let mut builder = LayoutBuilder::new(2, 3);
        builder.push(&[2, 3]);
        builder.push_null();
        builder.push(&[1, 5]);
        let picked = builder.finish().unwrap().select([Some(2), None, Some(1), Some(0)].into_iter()).unwrap();
        assert_eq!(picked.offsets(), [0, 5, 5, 5, 11]);
        assert_eq!((picked.shape(0), picked.shape(3)), (vec![1, 5], vec![2, 3]));
        assert_eq!((0..4).map(|row| picked.is_valid(row)).collect::<Vec<_>>(), [true, false, false, true]);
    }

    #[test]
    fn rows_are_uniform_only_if_every_axis_agrees() {
        let of = |shapes: &[&[usize]]| {
            let mut builder = LayoutBuilder::new(shapes[0].len(), 0);
            shapes.iter().for_each(|shape| builder.push(shape));
            builder.finish().unwrap()
        };
        assert_eq!(of(&[&[2, 3], &[2, 3]]), Layout::uniform(2, &[2, 3], None).unwrap());
        assert!(of(&[&[2, 3], &[2, 3]]).is_uniform() && of(&[&[4], &[4]]).is_uniform());
        assert!(!of(&[&[2, 3], &[3, 2]]).is_uniform() && !of(&[&[4], &[4], &[5]]).is_uniform());
        assert!(!Layout::uniform(2, &[0], Some(&NullBuffer::from(vec![true, false]))).unwrap().is_uniform());
    }

    #[test]
    fn a_uniform_layout_answers_for_every_row() {
        let layout = Layout::uniform(3, &[2, 5], None).unwrap();
        assert_eq!((layout.rows(), layout.values(), layout.range(2), layout.shape(2)), (3, 30, 20..30, vec![2, 5]));
        assert_eq!(layout.offsets(), [0, 10, 20, 30]);
        assert_eq!(layout.select([].into_iter()).unwrap(), Layout::uniform(0, &[2, 5], None).unwrap());
    }

    #[test]
    fn offsets_never_wrap() {
        assert!(matches!(Layout::uniform(3, &[1 << 30], None), Err(Error::TooLarge { .. })));
        assert!(matches!(Layout::uniform(1, &[usize::MAX, 2], None), Err(Error::TooLarge { .. })));
    }
}
