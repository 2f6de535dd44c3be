//! Sorts serialized rows by key, without moving those that fit in memory.
//!
//! Buffers of rows are held as they are, and only an index is sorted. When there is no room for the next, all that is held
//! goes to a [`Spill`] as one run.

use std::ops::Range;

use arrow_buffer::Buffer;

use super::allowance::Allowance;
use super::spill::Spill;
use crate::error::Result;
use crate::sink::context::WriterContext;

/// The index can be half empty after it has grown.
const INDEX_BYTES_PER_ROW: usize = 2 * size_of::<HeldRow>();
/// Rows that are copied share buffers of up to this size. The allocator wastes more on larger ones.
const COPIED_BYTES: usize = 32 << 10;

/// A range of keys. Its type is wider than theirs, so that it can end after the last.
pub type Keys = Range<u128>;
pub const ALL_KEYS: Keys = 0..1 << 64;

/// Rows go by these fields in turn, so that their order is certain even if two keys are equal.
pub struct SortedRow {
    pub key: u64,
    /// The index of its input among those of the file that is being written.
    pub source: u32,
    pub bytes: Buffer,
}

struct HeldRow {
    key: u64,
    source: u32,
    buffer: u32,
    bytes: Range<usize>,
}

pub struct Sorter {
    context: WriterContext,
    keys: Keys,
    buffers: Vec<Buffer>,
    index: Vec<HeldRow>,
    allowance: Allowance,
    spill: Option<Spill>,
    largest_row: usize,
}

impl Sorter {
    /// All keys must be among `keys`.
    pub fn new(context: &WriterContext, keys: Keys) -> Self {
        let allowance = Allowance::new(&context.memory.shuffle_budget, context.memory.part_bytes / 4);
        let (buffers, index) = Default::default();
        Self { context: context.clone(), keys, buffers, index, allowance, spill: None, largest_row: 0 }
    }

    pub fn largest_row(&self) -> usize {
        self.largest_row
    }

    /// Adds `rows`, which are keys, sources and places in `buffer`. `footprint` is the memory that holding the buffer takes.
    /// It is `None` if the rows are to be copied instead, as when they are a small part of it.
    pub fn add(
        &mut self,
        buffer: &Buffer,
        footprint: Option<usize>,
        rows: impl Iterator<Item = (u64, u32, Range<usize>)>,
    ) -> Result<()> {
        let Some(footprint) = footprint else { return self.add_copies(buffer, rows) };
        // Once a part has spilled, waiting for memory would gain it little.
        let mut fits = match self.spill {
            None => self.allowance.take_soon(footprint, &self.context.cancel)?,
            Some(_) => self.allowance.take(footprint),
        };
        self.buffers.push(buffer.clone());
        for (key, source, bytes) in rows {
            self.largest_row = self.largest_row.max(bytes.len());
            self.index.push(HeldRow { key, source, buffer: self.buffers.len() as u32 - 1, bytes });
            if !self.allowance.take(INDEX_BYTES_PER_ROW) {
                // The index may go past the allowance, up to this size. Otherwise a buffer that used up the allowance
                // would be spilled in runs of one row.
                if size_of_val(&self.index[..]) > self.context.memory.part_bytes / 8 {
                    self.spill_held()?;
                    self.buffers.push(buffer.clone());
                }
                fits = false;
            }
        }
        if fits { Ok(()) } else { self.spill_held() }
    }

    fn add_copies(&mut self, buffer: &[u8], rows: impl Iterator<Item = (u64, u32, Range<usize>)>) -> Result<()> {
        let mut rows = rows.peekable();
        while let Some(first) = rows.next() {
            let (mut len, mut copied) = (first.2.len(), vec![first]);
            while let Some(row) = rows.next_if(|(_, _, bytes)| len + bytes.len() <= COPIED_BYTES) {
                len += row.2.len();
                copied.push(row);
            }
            let mut copy = Vec::with_capacity(len);
            for (_, _, bytes) in &mut copied {
                copy.extend_from_slice(&buffer[bytes.clone()]);
                *bytes = copy.len() - bytes.len()..copy.len();
            }
            // Many small buffers cost more than their bytes.
            let footprint = copy.len() + 2 * INDEX_BYTES_PER_ROW;
            self.add(&Buffer::from_vec(copy), Some(footprint), copied.into_iter())?;
        }
        Ok(())
    }

    fn spill_held(&mut self) -> Result<()> {
        self.sort_index();
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(Spill::create(&self.context, &self.keys, None)?),
        };
        for HeldRow { key, source, buffer, bytes } in std::mem::take(&mut self.index) {
            spill.push(key, source, &[&self.buffers[buffer as usize][bytes]])?;
        }
        self.buffers.clear();
        self.allowance.release();
        Ok(())
    }

    fn sort_index(&mut self) {
        let rest = |row: &HeldRow| (row.source, &self.buffers[row.buffer as usize][row.bytes.clone()]);
        self.index.sort_unstable_by(|a, b| a.key.cmp(&b.key).then_with(|| rest(a).cmp(&rest(b))));
    }

    /// Calls `each` with every row in order, and whether it is held in memory. Such a row may be kept at no cost, for as
    /// long as the result is.
    pub fn drain(mut self, each: &mut dyn FnMut(SortedRow, bool) -> Result<()>) -> Result<Allowance> {
        if self.spill.is_some() {
            self.spill_held()?;
        }
        self.sort_index();
        match self.spill {
            Some(spill) => _ = spill.drain(&mut |row| each(row, false))?,
            None => self.allowance.will_end_soon(),
        }
        for HeldRow { key, source, buffer, bytes } in self.index {
            self.context.cancel.check()?;
            let bytes = self.buffers[buffer as usize].slice_with_length(bytes.start, bytes.len());
            each(SortedRow { key, source, bytes }, true)?;
        }
        Ok(self.allowance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cancel::Cancel;
    use crate::engine::OutputMemory;
    use crate::error::Error;
    use crate::gpu::HostPool;
    use crate::memory::Budget;

    type Row = (u64, u32, Vec<u8>);

    fn filled(memory: usize, keys: Keys, rows: &[Row], cancel: &Cancel) -> (Sorter, Budget) {
        let budget = Budget::new(memory / 3);
        let memory = OutputMemory { part_bytes: memory, shuffle_budget: budget.clone(), pool: HostPool::new(0) };
        let context = WriterContext::new("", &memory, std::env::temp_dir(), cancel);
        let mut sorter = Sorter::new(&context, keys);
        for (key, source, bytes) in rows {
            let (buffer, footprint) = (Buffer::from_slice_ref(bytes), (key % 3 > 0).then_some(bytes.len()));
            sorter.add(&buffer, footprint, [(*key, *source, 0..bytes.len())].into_iter()).unwrap();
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
            for memory in [64 << 20, 256 << 10, 16 << 10] {
                let (sorter, budget) = filled(memory, keys.clone(), &rows, &Cancel::default());
                assert_eq!(sorter.spill.is_some(), memory < 1 << 20);
                let mut sorted = Vec::new();
                let mut keep = |row: SortedRow, _| {
                    sorted.push((row.key, row.source, row.bytes.to_vec()));
                    Ok(())
                };
                sorter.drain(&mut keep).unwrap();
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
            assert!(matches!(sorter.drain(&mut |_, _| Ok(())), Err(Error::Cancelled)));
        }
    }
}
