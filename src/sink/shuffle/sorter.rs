//! Sorts serialized rows by key, without moving those that fit in memory.
//!
//! A buffer of rows is held as it is while the shuffle's budget lasts, and only an index of its rows is sorted. All other
//! rows are copied to a [`RadixSorter`], and the two are merged at the end.

use std::ops::Range;

use arrow_buffer::Buffer;

use super::allowance::Allowance;
use super::radix::{Keys, RadixSorter, SortedRow};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::Budget;
use crate::sink::context::WriterContext;

/// The index can be half empty after it has grown.
const INDEX_BYTES_PER_ROW: usize = 2 * size_of::<HeldRow>();

struct HeldRow {
    key: u64,
    buffer: usize,
    bytes: Range<usize>,
}

pub struct Sorter {
    /// Each after its [source](SortedRow::source).
    buffers: Vec<(u32, Buffer)>,
    index: Vec<HeldRow>,
    allowance: Allowance,
    others: RadixSorter,
    largest_row: usize,
    cancel: Cancel,
}

impl Sorter {
    /// All keys must be among `keys`. Rows that are not held may stay in memory within `copies`.
    pub fn new(context: &WriterContext, keys: Keys, copies: &Budget) -> Self {
        Self {
            buffers: Vec::new(),
            index: Vec::new(),
            allowance: Allowance::new(&context.memory.shuffle_budget, 0),
            others: RadixSorter::new(context, keys, copies),
            largest_row: 0,
            cancel: context.cancel.clone(),
        }
    }

    pub fn largest_row(&self) -> usize {
        self.largest_row
    }

    /// Adds `rows`, which are keys and places in `buffer`. `footprint` is the memory that holding the buffer would take,
    /// or `None` if too little of it is wanted.
    pub fn add(
        &mut self,
        source: u32,
        buffer: &Buffer,
        footprint: Option<usize>,
        rows: impl Iterator<Item = (u64, Range<usize>)>,
    ) -> Result<()> {
        let mut is_held = footprint.is_some_and(|bytes| self.allowance.take(bytes));
        self.buffers.extend(is_held.then(|| (source, buffer.clone())));
        for (key, bytes) in rows {
            self.largest_row = self.largest_row.max(bytes.len());
            is_held = is_held && self.allowance.take(INDEX_BYTES_PER_ROW);
            match is_held {
                true => self.index.push(HeldRow { key, buffer: self.buffers.len() - 1, bytes }),
                false => self.others.push(key, source, &[&buffer[bytes]])?,
            }
        }
        Ok(())
    }

    /// Calls `each` with every row in order, and whether it was held. A row that was held may be kept for as long as the
    /// result is.
    pub fn drain(self, mut each: impl FnMut(SortedRow, bool) -> Result<()>) -> Result<Allowance> {
        let Self { buffers, mut index, allowance, others, cancel, .. } = self;
        let place = |row: &HeldRow| (row.key, buffers[row.buffer].0, &buffers[row.buffer].1[row.bytes.clone()]);
        index.sort_unstable_by(|a, b| a.key.cmp(&b.key).then_with(|| place(a).cmp(&place(b))));
        let sorted = |HeldRow { key, buffer, bytes }: HeldRow| {
            let (source, buffer) = &buffers[buffer];
            cancel.check().map(|()| SortedRow {
                key,
                source: *source,
                bytes: buffer.slice_with_length(bytes.start, bytes.len()),
            })
        };
        let mut held = index.into_iter().peekable();
        others.drain(&mut |other| {
            while let Some(row) = held.next_if(|row| place(row) <= (other.key, other.source, &other.bytes[..])) {
                each(sorted(row)?, true)?;
            }
            each(other, false)
        })?;
        held.try_for_each(|row| each(sorted(row)?, true))?;
        Ok(allowance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::OutputMemory;
    use crate::error::Error;
    use crate::gpu::HostPool;
    use crate::sink::shuffle::ALL_KEYS;

    type Row = (u64, u32, Vec<u8>);

    fn filled(memory: usize, keys: Keys, rows: &[Row], cancel: &Cancel) -> (Sorter, Budget) {
        let budget = Budget::new(memory / 3);
        let memory = OutputMemory { part_bytes: memory, shuffle_budget: budget.clone(), pool: HostPool::new(0) };
        let context = WriterContext::new("", &memory, std::env::temp_dir(), cancel);
        let mut sorter = Sorter::new(&context, keys, &budget);
        for (key, source, bytes) in rows {
            let (buffer, footprint) = (Buffer::from_slice_ref(bytes), (key % 3 > 0).then_some(bytes.len()));
            sorter.add(*source, &buffer, footprint, [(*key, 0..bytes.len())].into_iter()).unwrap();
        }
        (sorter, budget)
    }

    fn random_rows(keys: &Keys) -> Vec<Row> {
        let mut random = fastrand::Rng::with_seed(7);
        let row = |index: u64| {
            let len = if index.is_multiple_of(100) { random.usize(..40_000) } else { random.usize(..300) };
            // Some keys are equal or next to each other, which takes every depth to tell apart.
            let key = if index < 40 { keys.end - 1 - u128::from(index % 4) } else { random.u128(keys.clone()) };
            (key as u64, random.u32(..3), index.to_le_bytes().into_iter().cycle().take(len).collect())
        };
        (0..3000).map(row).collect()
    }

    #[test]
    fn the_order_is_the_same_in_memory_spilled_and_partitioned_again() {
        for keys in [ALL_KEYS, 1 << 40..(1 << 40) + 1_000_003] {
            let rows = random_rows(&keys);
            let mut expected = rows.clone();
            expected.sort();
            for memory in [64 << 20, 256 << 10, 0] {
                let (sorter, budget) = filled(memory, keys.clone(), &rows, &Cancel::default());
                let mut sorted = Vec::new();
                let keep = |row: SortedRow, _| {
                    sorted.push((row.key, row.source, row.bytes.to_vec()));
                    Ok(())
                };
                sorter.drain(keep).unwrap();
                assert!(sorted == expected, "with {memory} bytes");
                assert_eq!(budget.reserved(), 0);
            }
        }
    }

    #[test]
    fn draining_stops_when_the_run_is_cancelled() {
        for memory in [64 << 20, 256 << 10] {
            let cancel = Cancel::default();
            let (sorter, _) = filled(memory, ALL_KEYS, &random_rows(&ALL_KEYS), &cancel);
            cancel.request();
            assert!(matches!(sorter.drain(|_, _| Ok(())), Err(Error::Cancelled)));
        }
    }
}
