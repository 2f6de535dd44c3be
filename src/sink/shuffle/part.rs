//! The rows of one part, each waiting for its place in the order of its split.

use super::{ALL_KEYS, Order, SerializedRows, Shuffle, Sorter};
use crate::error::Result;
use crate::sink::context::WriterContext;
use crate::sink::mix::Draws;
use crate::sink::split::TRAIN;

pub struct PartShuffle {
    order: Order,
    is_global: bool,
    draws: Option<Draws>,
    /// One for each split.
    pub splits: Vec<(Sorter, SplitTotals)>,
    group_bytes: usize,
}

/// What a sorter has been given. A row that is repeated counts each time.
#[derive(Clone, Copy, Default)]
pub struct SplitTotals {
    pub rows: u64,
    pub repeats: u64,
    pub tokens: u64,
    pub bytes: u64,
}

impl PartShuffle {
    /// With `draws`, each training row is added as often as the mix takes it.
    pub(in crate::sink) fn new(shuffle: Shuffle, splits: usize, draws: Option<Draws>, context: &WriterContext) -> Self {
        let split = |split| (Sorter::new(&context.for_split(split), ALL_KEYS), SplitTotals::default());
        Self {
            order: Order::new(shuffle.seed, &context.name),
            is_global: shuffle.is_global,
            draws,
            splits: (0..splits).map(split).collect(),
            group_bytes: context.group_bytes,
        }
    }

    pub fn add(&mut self, batch: &SerializedRows) -> Result<()> {
        let Self { order, is_global, draws, .. } = self;
        let key = |row, copy| if *is_global { order.global_key(row, copy) } else { order.key(row) };
        for (split, (sorter, totals)) in self.splits.iter_mut().enumerate() {
            let draws = draws.as_ref().filter(|_| split == TRAIN);
            let places = batch.rows.iter().scan(0, |end, row| {
                *end += row.bytes;
                Some((row, *end - row.bytes..*end))
            });
            let rows = places.filter(|(row, _)| row.split == split).flat_map(|(row, bytes)| {
                // Every row here has a copy, since those that a mix does not take were dropped before the stages.
                let copies = draws.map_or(1, |draws| draws.copies(order.sampling_key(row.source_row)).max(1));
                totals.rows += copies;
                totals.repeats += copies - 1;
                totals.tokens += copies * u64::from(row.tokens);
                totals.bytes += copies * row.bytes as u64;
                (0..copies).map(move |copy| (key(row.source_row, copy), 0, bytes.clone()))
            });
            sorter.add(&batch.buffer, (split == TRAIN).then_some(batch.footprint), rows)?;
        }
        Ok(())
    }

    pub fn largest_row(&self) -> usize {
        self.splits.iter().map(|(sorter, _)| sorter.largest_row()).max().unwrap_or(0)
    }

    /// The memory that draining needs for a row that is too large for the part's own buffers.
    pub fn finish_bytes(&self) -> usize {
        // The row is read back, copied into a column, and encoded.
        const COPIES: usize = 3;
        let largest = self.largest_row();
        if largest > self.group_bytes / 2 { COPIES * largest } else { 0 }
    }
}
