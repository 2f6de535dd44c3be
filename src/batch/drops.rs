//! Which rows of a batch are dropped and why, and its other counts.

use super::{BadRow, Batch, BatchCounts, Layout};
use crate::error::Result;

/// A row that will not reach the output.
#[derive(Clone, Copy, Debug)]
pub struct DroppedRow {
    /// Its index in the batch.
    pub row: usize,
    /// The index of the stage that dropped it, or `None` if the reader did.
    pub stage: Option<usize>,
    pub reason: &'static str,
}

impl Batch {
    /// For each row, whether it is still on its way to the output.
    pub fn keep(&self) -> &[bool] {
        &self.keep
    }

    /// The number of a column's values that are in kept rows.
    pub fn kept_values(&self, layout: &Layout) -> usize {
        layout.values() - self.drops.iter().map(|dropped| layout.range(dropped.row).len()).sum::<usize>()
    }

    /// Notes which stage runs next, so that the rows it drops are attributed to it. Fails if the run is to stop.
    pub fn begin_stage(&mut self, index: usize) -> Result<()> {
        self.stage = Some(index);
        self.cancel().check()
    }

    /// In the order in which they were dropped. Bad rows are among them.
    pub fn drops(&self) -> &[DroppedRow] {
        &self.drops
    }

    /// For each row, why it was dropped.
    pub fn drop_reasons(&self) -> Vec<Option<&'static str>> {
        let mut reasons = vec![None; self.rows()];
        self.drops.iter().for_each(|dropped| reasons[dropped.row] = Some(dropped.reason));
        reasons
    }

    /// For each row, whether it was still kept when the stage at `index` began.
    pub fn reached(&self, index: usize) -> Vec<bool> {
        let mut reached = vec![true; self.rows()];
        self.drops.iter().for_each(|dropped| reached[dropped.row] = dropped.stage >= Some(index));
        reached
    }

    /// Drops a row on purpose. A row is counted once, under its first reason.
    pub fn drop_row(&mut self, row: usize, reason: &'static str) {
        if std::mem::replace(&mut self.keep[row], false) {
            self.drops.push(DroppedRow { row, stage: self.stage, reason });
            *self.counts.dropped.entry(reason).or_default() += 1;
        }
    }

    /// Marks a row as bad, unless it is already dropped. The caller goes on and gives it a null; the engine then
    /// fails the run or drops the row, as `on_error` says.
    pub fn mark_bad(&mut self, row: usize, reason: &'static str, cause: String) {
        if self.keep[row] {
            let place = self.origin.place(row);
            self.bad_rows.push(BadRow { row: self.origin.first_row + row as u64, place, reason, cause });
            self.drop_row(row, reason);
        }
    }

    pub fn bad_rows(&self) -> &[BadRow] {
        &self.bad_rows
    }

    /// Adds to a counter of the summary.
    pub fn count(&mut self, counter: &'static str, amount: u64) {
        if amount > 0 {
            *self.counts.counters.entry(counter).or_default() += amount;
        }
    }

    pub fn counts(&self) -> &BatchCounts {
        &self.counts
    }
}
