//! A map from the rows of one range to values.

use std::mem;

use bytemuck::Pod;
use foldhash::HashMap;

use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::Workspace;

/// The map becomes an array when it holds one row in this many.
const DENSE_FROM: usize = 32;

/// Keeps the steps that cannot be cancelled short: growing the hash table, and sorting its rows.
const MAX_WIDTH: usize = 1 << 27;

const ROWS_PER_CHECK: usize = 1 << 14;

/// It starts each range as a hash table, so that time and memory depend on the rows that are set, not on the width of
/// the range. A row that is not set has the value zero.
pub(super) struct RowMap<V> {
    start: u64,
    width: usize,
    is_dense: bool,
    sparse: HashMap<u64, V>,
    /// Is allocated when it is first needed, and all zero unless `is_dense`.
    dense: Vec<V>,
    cancel: Cancel,
}

impl<V: Pod + PartialEq> RowMap<V> {
    /// The map covers as many of `rows` as fit the workspace, from row 0.
    pub fn new(rows: u64, workspace: &Workspace) -> Self {
        // A quarter is left for the hash table.
        let fit = (workspace.bytes / 4 * 3 / size_of::<V>()).min(MAX_WIDTH);
        let (width, cancel) = (rows.min(fit as u64).max(1) as usize, workspace.cancel.clone());
        Self { start: 0, width, is_dense: false, sparse: HashMap::default(), dense: Vec::new(), cancel }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn width(&self) -> u64 {
        self.width as u64
    }

    /// Empties the map, and moves it to the range that begins at `start`.
    pub fn reset(&mut self, start: u64) -> Result<()> {
        if mem::take(&mut self.is_dense) {
            for values in self.dense.chunks_mut(ROWS_PER_CHECK) {
                self.cancel.check()?;
                bytemuck::fill_zeroes(values);
            }
        }
        self.sparse = HashMap::default();
        self.start = start;
        Ok(())
    }

    #[inline]
    pub fn get(&self, row: u64) -> V {
        match self.is_dense {
            true => self.dense[(row - self.start) as usize],
            false => self.sparse.get(&row).copied().unwrap_or(V::zeroed()),
        }
    }

    /// Loads the values of `rows` into the cache, in a loop so short that many misses overlap. A row may lie outside
    /// the range.
    pub fn prefetch(&self, rows: &[u64]) {
        if let (true, Some(last)) = (self.is_dense, self.dense.len().checked_sub(1)) {
            for row in rows {
                std::hint::black_box(self.dense[(row.wrapping_sub(self.start) as usize).min(last)]);
            }
        }
    }

    #[inline]
    pub fn set(&mut self, row: u64, value: V) -> Result<()> {
        if !self.is_dense {
            return self.set_sparse(row, value);
        }
        self.dense[(row - self.start) as usize] = value;
        Ok(())
    }

    fn set_sparse(&mut self, row: u64, value: V) -> Result<()> {
        if self.sparse.insert(row, value).is_none() && self.sparse.len() > self.width / DENSE_FROM {
            if self.dense.is_empty() {
                self.dense = bytemuck::zeroed_vec(self.width);
            }
            self.is_dense = true;
            for (row, value) in mem::take(&mut self.sparse) {
                self.cancel.check()?;
                self.dense[(row - self.start) as usize] = value;
            }
        }
        Ok(())
    }

    /// Gives the rows that are set, in ascending order. `each` may change their values, but may set no other row.
    pub fn visit(&mut self, mut each: impl FnMut(&mut Self, u64) -> Result<()>) -> Result<()> {
        if !self.is_dense {
            let mut rows: Vec<u64> = self.sparse.keys().copied().collect();
            rows.sort_unstable();
            return rows.into_iter().try_for_each(|row| self.cancel.check().and_then(|()| each(self, row)));
        }
        for first in (0..self.width).step_by(ROWS_PER_CHECK) {
            self.cancel.check()?;
            for index in first..self.width.min(first + ROWS_PER_CHECK) {
                if self.dense[index] != V::zeroed() {
                    each(self, self.start + index as u64)?;
                }
            }
        }
        Ok(())
    }
}
