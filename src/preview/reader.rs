//! Reads the sampled rows of a span.
//!
//! Batches without a sampled row are skipped before they are decoded. In the others, the remaining rows are dropped as
//! they are loaded, so the stages do no work on them and every row keeps its place in its file.

use std::sync::Arc;

use super::sample::SampledSpan;
use super::span::SMALL_BATCH_BYTES;
use crate::batch::Batch;
use crate::error::Result;
use crate::plan::Plan;
use crate::source::{self, AddedMemory, AmendedBatch, OnLongRow, RawBatch, Reader};
use crate::stages::Dedup;

pub fn open(sampled: &SampledSpan, plan: &Arc<Plan>) -> Result<Box<dyn Reader>> {
    let mut reader = sampled.span.open(&sampled.file, &plan.for_input(&sampled.name))?;
    if !Dedup::all(plan).is_empty() {
        reader = with_file_name(reader, sampled.name.as_str().into());
    }
    // Batch boundaries become row group boundaries, so a whole part must be cut as a run would cut it.
    Ok(if sampled.is_whole_part() {
        reader
    } else {
        Box::new(SampleReader { reader, rows: sampled.rows.clone(), next: 0 })
    })
}

/// `dedup` names a cluster by its input's name, where a reader gives the file's whole path.
fn with_file_name(reader: Box<dyn Reader>, name: Arc<str>) -> Box<dyn Reader> {
    source::amend(reader, AddedMemory::default(), move |_| {
        let name = name.clone();
        Ok(Box::new(move |batch| {
            batch.set_file_name(name.clone());
            Ok(())
        }))
    })
}

/// Drops the rows of `batch` that are not among the sampled `rows`.
fn drop_unsampled(batch: &mut Batch, rows: &[u64]) {
    for row in 0..batch.rows() {
        if rows.binary_search(&(batch.origin().first_row + row as u64)).is_err() {
            batch.drop_row(row, "not_sampled");
        }
    }
}

struct SampleReader {
    reader: Box<dyn Reader>,
    rows: Arc<[u64]>,
    /// The index in `rows` of the first one that has not been read.
    next: usize,
}

impl Reader for SampleReader {
    fn next_watching(&mut self, target_bytes: usize, on_long_row: OnLongRow) -> Result<Option<Box<dyn RawBatch>>> {
        while let Some(&wanted) = self.rows.get(self.next) {
            let Some(raw) = self.reader.next_watching(target_bytes.min(SMALL_BATCH_BYTES), on_long_row)? else { break };
            if wanted < raw.rows().end {
                self.next = self.rows.partition_point(|&row| row < raw.rows().end);
                let rows = self.rows.clone();
                let amendment = Box::new(move |batch: &mut Batch| {
                    drop_unsampled(batch, &rows);
                    Ok(())
                });
                return Ok(Some(Box::new(AmendedBatch { raw, amendment, added_bytes: 0 })));
            }
        }
        Ok(None)
    }

    fn held_bytes(&self, target_bytes: usize) -> usize {
        self.reader.held_bytes(target_bytes.min(SMALL_BATCH_BYTES))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct LongRow;

    impl Reader for LongRow {
        fn next_watching(&mut self, _: usize, on_long_row: OnLongRow) -> Result<Option<Box<dyn RawBatch>>> {
            on_long_row(7);
            Ok(None)
        }

        fn held_bytes(&self, _: usize) -> usize {
            0
        }
    }

    #[test]
    fn the_engine_hears_of_a_long_row_in_a_sample() {
        let (mut reader, mut heard) = (SampleReader { reader: Box::new(LongRow), rows: [0].into(), next: 0 }, 0);
        reader.next_watching(1, &mut |bytes| heard = bytes).unwrap();
        assert_eq!(heard, 7);
    }
}
