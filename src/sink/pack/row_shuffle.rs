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
use crate::sink::shuffle::{ALL_KEYS, Allowance, Order, RadixSorter};

type HeldRow = (u64, Box<[Sequence]>);

pub struct RowShuffle {
    order: Order,
    rows: u64,
    /// The rows whose tokens the shuffle of the documents still holds, so that they are not copied.
    held: Vec<HeldRow>,
    allowance: Allowance,
    /// A row here is its sequences, each serialized after its source and its size as little-endian `u64`s.
    others: RadixSorter,
}

impl RowShuffle {
    /// Rows that have to be copied may stay in memory within `copies`.
    pub fn new(seed: u64, context: &WriterContext, copies: &Budget) -> Self {
        Self {
            order: Order::of_packed_rows(seed, &context.name),
            rows: 0,
            held: Vec::new(),
            allowance: Allowance::new(&context.memory.shuffle_budget, context.memory.part_bytes / 8),
            others: RadixSorter::new(context, ALL_KEYS, copies),
        }
    }

    pub fn push(&mut self, row: &[Sequence]) -> Result<()> {
        let key = self.order.key(self.rows);
        self.rows += 1;
        if row.iter().all(|sequence| sequence.is_held)
            && self.allowance.take(2 * size_of::<HeldRow>() + size_of_val(row))
        {
            self.held.push((key, row.into()));
            return Ok(());
        }
        let header = |sequence: &Sequence| {
            let bytes = size_of::<u64>() + sequence.columns.iter().map(Buffer::len).sum::<usize>();
            [sequence.source.into(), bytes as u64, sequence.source_row].map(u64::to_le_bytes)
        };
        let (headers, mut slices) = (Vec::from_iter(row.iter().map(header)), Vec::new());
        for (header, sequence) in headers.iter().zip(row) {
            slices.push(header.as_flattened());
            slices.extend(sequence.columns.iter().map(Buffer::as_slice));
        }
        self.others.push(key, 0, &slices)
    }

    /// Calls `each` with every row, by increasing key.
    pub fn drain(mut self, dtypes: &[DType], mut each: impl FnMut(&[Sequence]) -> Result<()>) -> Result<()> {
        self.held.sort_unstable_by_key(|&(key, _)| key);
        let (mut held, mut row) = (self.held.into_iter().peekable(), Vec::new());
        self.others.drain(&mut |other| {
            while let Some((_, row)) = held.next_if(|&(key, _)| key < other.key) {
                each(&row)?;
            }
            let mut rest = other.bytes;
            while let Some(&header) = rest.first_chunk::<16>() {
                let [source, bytes] = bytemuck::cast::<_, [[u8; 8]; 2]>(header).map(u64::from_le_bytes);
                let serialized = rest.slice_with_length(header.len(), bytes as usize);
                rest.advance(header.len() + serialized.len());
                row.push(Sequence::parse(source as u32, &serialized, dtypes, false));
            }
            each(&row).map(|()| row.clear())
        })?;
        held.try_for_each(|(_, row)| each(&row))
    }
}
