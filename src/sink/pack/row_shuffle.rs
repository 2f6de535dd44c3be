//! Shuffles the packed rows of one file.
//!
//! Packing undoes some of a shuffle of the documents: the pieces of a long one follow each other, and under `best_fit` they
//! overtake the short ones, which gather at the end. So each packed row gets a key of its own.

use arrow_buffer::Buffer;

use crate::batch::DType;
use crate::error::Result;
use crate::memory::Budget;
use crate::sink::context::WriterContext;
use crate::sink::documents::Sequence;
use crate::sink::shuffle::{ALL_KEYS, Allowance, Order, SortedRow, Spill};

type KeyedRow = (u64, Box<[Sequence]>);

/// The first rows stay in memory, as slices of the buffers that their documents came in. The others are spilled in runs.
pub struct RowShuffle {
    context: WriterContext,
    order: Order,
    pushed: u64,
    rows: Vec<KeyedRow>,
    allowance: Allowance,
    run: Vec<KeyedRow>,
    run_bytes: usize,
    /// A row here is its sequences, each serialized after its source and its size as little-endian `u64`s.
    spill: Option<Spill>,
}

impl RowShuffle {
    /// The rows stay in memory within `budget`.
    pub fn new(seed: u64, context: &WriterContext, budget: &Budget) -> Self {
        let (order, allowance) = (Order::of_packed_rows(seed, &context.name), Allowance::new(budget, 0));
        let (rows, run) = Default::default();
        Self { context: context.clone(), order, pushed: 0, rows, allowance, run, run_bytes: 0, spill: None }
    }

    pub fn push(&mut self, row: &[Sequence]) -> Result<()> {
        let keyed = (self.order.key(self.pushed), row.into());
        self.pushed += 1;
        let kept_alive: usize = row.iter().filter(|sequence| !sequence.is_held).map(Sequence::footprint).sum();
        let bytes = 2 * size_of::<KeyedRow>() + size_of_val(row) + kept_alive;
        // Once a row has not fitted, no later one stays in memory. It would keep a whole buffer alive by itself.
        if self.run.is_empty() && self.spill.is_none() && self.allowance.take(bytes) {
            self.rows.push(keyed);
            return Ok(());
        }
        self.run.push(keyed);
        self.run_bytes += bytes;
        if self.run_bytes > self.context.memory.part_bytes / 2 { self.spill_run() } else { Ok(()) }
    }

    fn spill_run(&mut self) -> Result<()> {
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(Spill::create(&self.context, &ALL_KEYS, self.context.spare_file.lock().take())?),
        };
        let header = |sequence: &Sequence| {
            [sequence.source.into(), (size_of::<u64>() + sequence.bytes()) as u64, sequence.source_row]
                .map(u64::to_le_bytes)
        };
        self.run.sort_unstable_by_key(|&(key, _)| key);
        for (key, row) in self.run.drain(..) {
            let (headers, mut slices) = (Vec::from_iter(row.iter().map(header)), Vec::new());
            for (header, sequence) in headers.iter().zip(&row) {
                slices.push(header.as_flattened());
                slices.extend(sequence.columns.iter().map(Buffer::as_slice));
            }
            spill.push(key, 0, &slices)?;
        }
        self.run_bytes = 0;
        Ok(())
    }

    /// Calls `each` with every row, by increasing key.
    pub fn drain(mut self, dtypes: &[DType], mut each: impl FnMut(&[Sequence]) -> Result<()>) -> Result<()> {
        self.rows.append(&mut self.run);
        self.rows.sort_unstable_by_key(|&(key, _)| key);
        let (mut in_memory, mut row) = (self.rows.into_iter().peekable(), Vec::new());
        let mut merge = |spilled: SortedRow| {
            while let Some((_, row)) = in_memory.next_if(|&(key, _)| key < spilled.key) {
                each(&row)?;
            }
            let mut rest = spilled.bytes;
            while let Some(&header) = rest.first_chunk::<16>() {
                let [source, bytes] = bytemuck::cast::<_, [[u8; 8]; 2]>(header).map(u64::from_le_bytes);
                let serialized = rest.slice_with_length(header.len(), bytes as usize);
                rest.advance(header.len() + serialized.len());
                row.push(Sequence::parse(source as u32, &serialized, dtypes, false));
            }
            each(&row).map(|()| row.clear())
        };
        if let Some(spill) = self.spill {
            *self.context.spare_file.lock() = Some(spill.drain(&mut merge)?);
        }
        in_memory.try_for_each(|(_, row)| self.context.cancel.check().and_then(|()| each(&row)))
    }
}
