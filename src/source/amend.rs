//! Adds to a reader's batches what is known of their rows from outside the file.

use std::ops::Range;

use super::reader::ROW_OVERHEAD;
use super::{LoadOptions, OnLongRow, RawBatch, Reader};
use crate::batch::Batch;
use crate::error::Result;

/// Changes one batch, each time that it is loaded.
pub type Amendment = Box<dyn Fn(&mut Batch) -> Result<()> + Send>;

#[derive(Clone, Copy, Default)]
pub struct AddedMemory {
    /// What is kept between batches.
    pub held_bytes: usize,
    /// What is added to a batch. Batches of short rows are cut smaller to make room for it.
    pub bytes_per_row: usize,
}

/// `prepare` is given the rows of each raw batch, in order.
pub fn amend(
    reader: Box<dyn Reader>,
    memory: AddedMemory,
    prepare: impl FnMut(Range<u64>) -> Result<Amendment> + Send + 'static,
) -> Box<dyn Reader> {
    Box::new(AmendedReader { reader, memory, row_bytes: ROW_OVERHEAD as usize, prepare })
}

struct AmendedReader<F> {
    reader: Box<dyn Reader>,
    memory: AddedMemory,
    /// The mean size of the last batch's rows as they were read. Until there is one, the least that a row can have.
    row_bytes: usize,
    prepare: F,
}

impl<F: FnMut(Range<u64>) -> Result<Amendment> + Send> Reader for AmendedReader<F> {
    fn next_watching(&mut self, target_bytes: usize, on_long_row: OnLongRow) -> Result<Option<Box<dyn RawBatch>>> {
        let own_share = self.row_bytes as f64 / (self.row_bytes + self.memory.bytes_per_row) as f64;
        let target_bytes = (target_bytes as f64 * own_share).ceil() as usize;
        let Some(raw) = self.reader.next_watching(target_bytes, on_long_row)? else { return Ok(None) };
        let rows = (raw.rows().end - raw.rows().start) as usize;
        self.row_bytes = (raw.decoded_bytes() / rows.max(1)).max(1);
        let (amendment, added_bytes) = ((self.prepare)(raw.rows())?, rows * self.memory.bytes_per_row);
        Ok(Some(Box::new(AmendedBatch { raw, amendment, added_bytes })))
    }

    fn held_bytes(&self, target_bytes: usize) -> usize {
        self.reader.held_bytes(target_bytes) + self.memory.held_bytes
    }

    fn set_max_batch_bytes(&mut self, decoded_bytes: usize) {
        self.reader.set_max_batch_bytes(decoded_bytes);
    }
}

pub struct AmendedBatch {
    pub raw: Box<dyn RawBatch>,
    pub amendment: Amendment,
    pub added_bytes: usize,
}

impl RawBatch for AmendedBatch {
    fn rows(&self) -> Range<u64> {
        self.raw.rows()
    }

    fn decoded_bytes(&self) -> usize {
        self.raw.decoded_bytes() + self.added_bytes
    }

    fn stored_bytes(&self) -> u64 {
        self.raw.stored_bytes()
    }

    fn load(&self, options: &LoadOptions) -> Result<Batch> {
        let mut batch = self.raw.load(options)?;
        (self.amendment)(&mut batch)?;
        Ok(batch)
    }
}
