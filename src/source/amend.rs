//! Adds to a reader's batches what is known of their rows from outside the file.

use std::ops::Range;

use super::{LoadOptions, RawBatch, Reader};
use crate::batch::Batch;
use crate::error::Result;

/// Changes one batch, each time that it is loaded.
pub type Amendment = Box<dyn Fn(&mut Batch) -> Result<()> + Send>;

/// `prepare` is given the rows of each raw batch, in order. `held_bytes` is the memory that it keeps between them.
pub fn amend(
    reader: Box<dyn Reader>,
    held_bytes: usize,
    prepare: impl FnMut(Range<u64>) -> Result<Amendment> + Send + 'static,
) -> Box<dyn Reader> {
    Box::new(AmendedReader { reader, held_bytes, prepare })
}

struct AmendedReader<F> {
    reader: Box<dyn Reader>,
    held_bytes: usize,
    prepare: F,
}

impl<F: FnMut(Range<u64>) -> Result<Amendment> + Send> Reader for AmendedReader<F> {
    fn next(&mut self, target_bytes: usize) -> Result<Option<Box<dyn RawBatch>>> {
        self.next_watching(target_bytes, &mut |_| ())
    }

    fn next_watching(
        &mut self,
        target_bytes: usize,
        on_long_row: &mut dyn FnMut(usize),
    ) -> Result<Option<Box<dyn RawBatch>>> {
        let Some(raw) = self.reader.next_watching(target_bytes, on_long_row)? else { return Ok(None) };
        Ok(Some(Box::new(AmendedBatch { amendment: (self.prepare)(raw.rows())?, raw })))
    }

    fn held_bytes(&self, target_bytes: usize) -> usize {
        self.reader.held_bytes(target_bytes) + self.held_bytes
    }

    fn set_max_batch_bytes(&mut self, decoded_bytes: usize) {
        self.reader.set_max_batch_bytes(decoded_bytes);
    }
}

pub struct AmendedBatch {
    pub raw: Box<dyn RawBatch>,
    pub amendment: Amendment,
}

impl RawBatch for AmendedBatch {
    fn rows(&self) -> Range<u64> {
        self.raw.rows()
    }

    fn decoded_bytes(&self) -> usize {
        self.raw.decoded_bytes()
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
