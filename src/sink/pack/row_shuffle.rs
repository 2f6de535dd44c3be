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
use crate::sink::shuffle::{ALL_KEYS, Allowance, Order, Spill};

type KeyedRow = (u64, Box<[Sequence]>);

pub struct RowShuffle {
    context: WriterContext,
    order: Order,
    pushed: u64,
    /// Their sequences are slices of the buffers that the documents came in.
    rows: Vec<KeyedRow>,
    allowance: Allowance,
    /// A row here is its sequences, each serialized after its source and its size as little-endian `u64`s.
    spill: Option<Spill>,
}

impl RowShuffle {
    /// The rows stay in memory within `budget`.
    pub fn new(seed: u64, context: &WriterContext, budget: &Budget) -> Self {
        let (order, allowance) =
            (Order::of_packed_rows(seed, &context.name), Allowance::new(budget, context.memory.part_bytes / 4));
        Self { context: context.clone(), order, pushed: 0, rows: Vec::new(), allowance, spill: None }
    }

    pub fn push(&mut self, row: &[Sequence]) -> Result<()> {
        self.rows.push((self.order.key(self.pushed), row.into()));
        self.pushed += 1;
        let kept_alive: usize = row.iter().filter(|sequence| !sequence.is_held).map(Sequence::footprint).sum();
        let fits = self.allowance.take(2 * size_of::<KeyedRow>() + size_of_val(row) + kept_alive);
        if fits { Ok(()) } else { self.spill_rows() }
    }

    fn spill_rows(&mut self) -> Result<()> {
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(Spill::create(&self.context, &ALL_KEYS, self.context.spare_file.lock().take())?),
        };
        let header = |sequence: &Sequence| {
            [sequence.source.into(), (size_of::<u64>() + sequence.bytes()) as u64, sequence.source_row]
                .map(u64::to_le_bytes)
        };
        self.rows.sort_unstable_by_key(|&(key, _)| key);
        for (key, row) in std::mem::take(&mut self.rows) {
            let (headers, mut slices) = (Vec::from_iter(row.iter().map(header)), Vec::new());
            for (header, sequence) in headers.iter().zip(&row) {
                slices.push(header.as_flattened());
                slices.extend(sequence.columns.iter().map(Buffer::as_slice));
            }
            spill.push(key, 0, &slices)?;
        }
        self.allowance.release();
        Ok(())
    }

    /// Calls `each` with every row, by increasing key.
    pub fn drain(mut self, dtypes: &[DType], mut each: impl FnMut(&[Sequence]) -> Result<()>) -> Result<()> {
        if self.spill.is_some() {
            self.spill_rows()?;
        }
        let Some(spill) = self.spill else {
            self.rows.sort_unstable_by_key(|&(key, _)| key);
            return self.rows.iter().try_for_each(|(_, row)| self.context.cancel.check().and_then(|()| each(row)));
        };
        let mut row = Vec::new();
        let spare = spill.drain(&mut |spilled| {
            let mut rest = spilled.bytes;
            while let Some(&header) = rest.first_chunk::<16>() {
                let [source, bytes] = bytemuck::cast::<_, [[u8; 8]; 2]>(header).map(u64::from_le_bytes);
                let serialized = rest.slice_with_length(header.len(), bytes as usize);
                rest.advance(header.len() + serialized.len());
                row.push(Sequence::parse(source as u32, &serialized, dtypes, false));
            }
            each(&row).map(|()| row.clear())
        })?;
        *self.context.spare_file.lock() = Some(spare);
        Ok(())
    }
}
