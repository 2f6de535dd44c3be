//! What every input format implements.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::batch::{Batch, ColumnId, Origin};
use crate::error::Result;
use crate::gpu::HostPool;
use crate::plan::Plan;

/// The bytes that a row takes beside its values, for offsets, masks and its line number. Counting them also bounds the
/// number of empty rows in a batch.
pub(super) const ROW_OVERHEAD: u64 = 32;

/// The engine reserves at least this many bytes for each of [`RawBatch::decoded_bytes`]. Memory that a batch needs only
/// once, and not again in the stages and the output, is divided by it.
pub(super) const RESERVED_PER_DECODED_BYTE: u64 = 3;

/// The rows of a file that one part covers.
#[derive(Clone, Debug, Serialize, Deserialize, PartialEq)]
pub struct Extent {
    /// `None` is the whole file.
    pub row_groups: Option<Range<usize>>,
    pub stored_bytes: u64,
}

/// A format that must read a row to learn its size calls this whenever it reads on in a long one. The argument is
/// the row's bytes so far.
pub type OnLongRow<'a> = &'a mut dyn FnMut(usize);

/// Cuts one extent into raw batches, in order.
pub trait Reader: Send {
    /// Returns the next rows: at least one, and about `target_bytes` once decoded. The same targets give the same cuts.
    fn next(&mut self, target_bytes: usize) -> Result<Option<Box<dyn RawBatch>>> {
        self.next_watching(target_bytes, &mut |_| ())
    }

    /// As [`Reader::next`], but lets the caller wait for memory before a long row is read to its end.
    fn next_watching(&mut self, target_bytes: usize, on_long_row: OnLongRow) -> Result<Option<Box<dyn RawBatch>>>;

    /// Estimates the memory that the reader needs beside its raw batches, if it is asked for batches of `target_bytes`.
    /// This covers its buffers and metadata, and the pages or record batches that several raw batches share. It may
    /// read headers from the file, so call it once.
    fn held_bytes(&self, target_bytes: usize) -> usize;

    /// A Parquet page of several times the target size is returned as one batch, which is faster than sharing it among
    /// several but takes more memory. This limits such a batch to `decoded_bytes`. Call it before the other methods.
    fn set_max_batch_bytes(&mut self, _decoded_bytes: usize) {}
}

/// Rows that are located, but not yet decoded.
pub trait RawBatch: Send {
    /// The rows' numbers within their file.
    fn rows(&self) -> Range<u64>;

    /// Estimates the size of the decoded rows, for the memory budget. What else the batch keeps in memory, or needs
    /// while it loads, is counted in.
    fn decoded_bytes(&self) -> usize;

    /// The batch's share of the file, for the progress bar. The shares of a part add up to [`Extent::stored_bytes`].
    fn stored_bytes(&self) -> u64;

    /// Decodes every input column of the plan. Bad rows are marked and hold nulls. This may be called more than once.
    fn load(&self, options: &LoadOptions) -> Result<Batch>;
}

pub struct LoadOptions<'a> {
    pub pool: &'a HostPool,
    /// Text columns that may be left as pages, for a device to decode.
    pub on_device: &'a [ColumnId],
}

impl LoadOptions<'_> {
    /// A batch with no columns yet, of the input table that `plan` reads.
    pub(super) fn new_batch(&self, rows: usize, origin: Origin, plan: &Plan) -> Batch {
        let mut batch = Batch::new(rows, origin, self.pool);
        batch.set_input_table(plan.input_table.unwrap_or(0));
        batch
    }
}
