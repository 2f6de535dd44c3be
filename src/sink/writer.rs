//! Takes one part's batches in order, and writes a file for each split: through the shuffle, if there is one.

use super::context::{WriterContext, WrittenCounts};
use super::file_writer::{FileWriter, Files, OutputFormat, Prepared, for_another_output};
use super::shuffle::{PartShuffle, SerializedRows, Sorter};
use crate::error::Result;

/// A batch on which all the work that needs no order is done.
pub struct Encoded {
    pub(super) rows: EncodedRows,
    /// What was counted on the way.
    pub(super) counts: WrittenCounts,
}

pub(super) enum EncodedRows {
    /// For each split, its rows and their tokens.
    InOrder(Vec<(Prepared, u64)>),
    ForShuffle(SerializedRows),
}

impl Encoded {
    /// About the memory that it holds.
    pub fn bytes(&self) -> usize {
        match &self.rows {
            EncodedRows::InOrder(splits) => splits.iter().map(|(rows, _)| rows.bytes()).sum(),
            EncodedRows::ForShuffle(rows) => rows.bytes(),
        }
    }
}

pub struct PartWriter {
    shuffle: Option<PartShuffle>,
    /// One for each split, or none if the rows are only sorted.
    files: Vec<FileWriter>,
    counts: WrittenCounts,
}

impl PartWriter {
    /// Writes a file for each of the first `splits` splits.
    pub(super) fn new(
        format: &OutputFormat,
        shuffle: Option<PartShuffle>,
        splits: usize,
        files: Files,
        context: &WriterContext,
    ) -> Result<Self> {
        let writer = |split| FileWriter::new(format, files, &context.for_split(split), &context.memory.shuffle_budget);
        Ok(Self { shuffle, files: (0..splits).map(writer).collect::<Result<_>>()?, counts: WrittenCounts::default() })
    }

    pub fn write(&mut self, batch: Encoded) -> Result<()> {
        self.counts.add(batch.counts);
        match (batch.rows, &mut self.shuffle) {
            (EncodedRows::ForShuffle(rows), Some(shuffle)) => shuffle.add(&rows),
            (EncodedRows::InOrder(splits), None) => {
                self.files.iter_mut().zip(splits).try_for_each(|(file, (rows, tokens))| file.push(rows, tokens))
            }
            _ => Err(for_another_output()),
        }
    }

    /// The memory that finishing needs beyond the part's own.
    pub fn finish_bytes(&self) -> usize {
        self.shuffle.as_ref().map_or(0, PartShuffle::finish_bytes)
    }

    pub fn finish(mut self) -> Result<WrittenCounts> {
        let mut sorters = self.shuffle.into_iter().flat_map(|shuffle| shuffle.splits);
        for mut file in self.files {
            let drain = |(sorter, _): (Sorter, _)| sorter.drain(&mut |row, is_held| file.push_sorted(row, is_held));
            let _held = sorters.next().map(drain).transpose()?;
            self.counts.add(file.finish()?);
        }
        Ok(self.counts)
    }

    /// Ends a writer that [only sorts](super::Sink::sorting_writer).
    pub fn into_shuffle(self) -> Result<(PartShuffle, WrittenCounts)> {
        Ok((self.shuffle.ok_or_else(for_another_output)?, self.counts))
    }
}
