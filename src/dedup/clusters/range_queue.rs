//! A bucket queue of entries that wait for a range of rows.

use std::ops::Range;

use crate::error::Result;
use crate::memory::{Bucket, Buckets, Workspace};

#[derive(Clone, Copy)]
pub(super) enum Order {
    Ascending,
    Descending,
}

/// An entry is `N` numbers, of which the first is its row. Entries may be pushed between pops, but only to ranges that
/// are still to come.
///
/// If there are more ranges than memory has room for buckets, a bucket covers many ranges, and is split into a further
/// [`Level`] when its turn comes.
pub(super) struct RangeQueue<const N: usize> {
    /// The first covers all rows, and each further one covers a bucket of the one before.
    levels: Vec<Level>,
    order: Order,
    range_width: u64,
    fan_out: u64,
    level_workspace: Workspace,
}

struct Level {
    rows: Range<u64>,
    bucket_width: u64,
    buckets: Buckets,
    waiting: Range<usize>,
}

impl<const N: usize> RangeQueue<N> {
    pub fn new(rows: u64, range_width: u64, order: Order, workspace: &Workspace) -> Self {
        let ranges = rows.div_ceil(range_width);
        let fan_out = |depth: u32| Buckets::max_count(workspace.bytes / depth as usize) as u64;
        let mut depth = 1;
        while fan_out(depth).saturating_pow(depth) < ranges {
            depth += 1;
        }
        let (fan_out, level_workspace) = (fan_out(depth), workspace.with_bytes(workspace.bytes / depth as usize));
        let mut queue = Self { levels: Vec::new(), order, range_width, fan_out, level_workspace };
        queue.add_level(0..rows);
        queue
    }

    fn add_level(&mut self, rows: Range<u64>) {
        let span = rows.end - rows.start;
        let bucket_width = span.div_ceil(self.range_width).div_ceil(self.fan_out).max(1) * self.range_width;
        let count = span.div_ceil(bucket_width) as usize;
        let buckets = Buckets::new(count, &self.level_workspace);
        self.levels.push(Level { rows, bucket_width, buckets, waiting: 0..count });
    }

    #[inline]
    pub fn push(&mut self, entry: [u64; N]) -> Result<()> {
        let row = entry[0];
        let level = self.levels.iter_mut().rfind(|level| level.rows.contains(&row)).expect("the row is still to come");
        level.buckets.push(((row - level.rows.start) / level.bucket_width) as usize, bytemuck::cast_slice(&entry))
    }

    /// Returns the first row and the entries of the next range that has any.
    pub fn pop(&mut self) -> Result<Option<(u64, Bucket)>> {
        while let Some(level) = self.levels.last_mut() {
            let has_entries = |index: &usize| level.buckets.bytes(*index) > 0;
            let next = match self.order {
                Order::Ascending => level.waiting.find(has_entries),
                Order::Descending => level.waiting.rfind(has_entries),
            };
            let Some(index) = next else {
                self.levels.pop();
                continue;
            };
            let start = level.rows.start + index as u64 * level.bucket_width;
            let width = level.bucket_width.min(level.rows.end - start);
            let bucket = level.buckets.take(index);
            if width <= self.range_width {
                return Ok(Some((start, bucket)));
            }
            self.add_level(start..start + width);
            bucket.for_each(|entry| self.push(entry))?;
        }
        Ok(None)
    }
}
