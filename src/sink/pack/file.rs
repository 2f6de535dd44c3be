//! Writes packed rows, with the lengths and origins of the documents in them.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, Int64Array, ListArray, StringArray};
use arrow_buffer::{Buffer, OffsetBuffer};

use super::options::Remainder;
use super::{PackedFormat, Provenance};
use crate::batch::{Layout, item};
use crate::error::Result;
use crate::sink::context::{WriterContext, WrittenCounts};
use crate::sink::documents::{Sequence, TOKENS_WRITTEN};
use crate::sink::row_writer::RowWriter;
use crate::sink::rows::{Column, Rows};
use crate::sink::sliced::SlicedColumn;

pub const TOKENS_PADDING: &str = "tokens_padding";
pub const TOKENS_DROPPED: &str = "tokens_dropped";

/// About what a sequence costs in a row group, for each column. For very short documents that outweighs their tokens.
const SEQUENCE_BYTES: usize = 150;

/// Describes some packed rows. A sequence is the tokens of one document that lie in one row.
#[derive(Default)]
struct SequenceIndex {
    lengths: Vec<i32>,
    sources: Vec<u32>,
    source_rows: Vec<i64>,
    /// For each row, how many sequences it has.
    sequences: Vec<usize>,
    /// Where each row ends in the values of all these rows.
    ends: Vec<u32>,
}

pub struct PackedFile {
    format: Arc<PackedFormat>,
    file: RowWriter,
    source_files: Arc<[String]>,
    /// These two have the rows of the next row group.
    index: SequenceIndex,
    values: Vec<Vec<Buffer>>,
    /// For each column, how many of its slices are copies already.
    detached: Vec<usize>,
    group_tokens: usize,
    group_sequences: usize,
    pub written: WrittenCounts,
}

impl PackedFile {
    pub fn new(format: &Arc<PackedFormat>, file: RowWriter, context: &WriterContext) -> Self {
        let group_bytes = context.group_bytes;
        let group_tokens = group_bytes / format.token_bytes();
        let name_bytes = match format.provenance {
            Provenance::OfEachSequence => context.source_files.iter().map(String::len).max().unwrap_or(0),
            _ => 0,
        };
        Self {
            format: format.clone(),
            file,
            source_files: context.source_files.clone(),
            index: SequenceIndex::default(),
            values: vec![Vec::new(); format.dtypes.len()],
            detached: vec![0; format.dtypes.len()],
            group_tokens,
            group_sequences: group_bytes / (format.dtypes.len() * SEQUENCE_BYTES + name_bytes),
            written: WrittenCounts::default(),
        }
    }

    /// Adds a row to the next row group.
    pub fn push(&mut self, row: &[Sequence]) -> Result<()> {
        let padding = self.describe(row);
        for (column, values) in self.values.iter_mut().enumerate() {
            values.extend(row.iter().map(|sequence| sequence.columns[column].clone()));
            values.extend((padding > 0).then(|| Buffer::from_vec(self.format.padding[column].repeat(padding))));
        }
        let tokens = self.index.ends.last().map_or(0, |&end| end as usize);
        let is_full = tokens + self.format.pack.length > self.group_tokens;
        if is_full || self.index.lengths.len() >= self.group_sequences { self.flush() } else { Ok(()) }
    }

    /// Adds a row to the next row group, but not its values. Returns how much padding it needs.
    pub fn describe(&mut self, row: &[Sequence]) -> usize {
        let (index, tokens) = (&mut self.index, row.iter().map(|sequence| sequence.tokens).sum::<usize>());
        index.lengths.extend(row.iter().map(|sequence| sequence.tokens as i32));
        index.sources.extend(row.iter().map(|sequence| sequence.source));
        index.source_rows.extend(row.iter().map(|sequence| sequence.source_row as i64));
        index.sequences.push(row.len());
        let is_padded = matches!(self.format.pack.remainder, Remainder::Pad(_));
        let padding = if is_padded { self.format.pack.length - tokens } else { 0 };
        index.ends.push(index.ends.last().unwrap_or(&0) + (tokens + padding) as u32);
        self.written.count(TOKENS_PADDING, padding);
        padding
    }

    /// Copies the values that wait for their row group, so that the batch which they came in can be reused.
    pub fn detach(&mut self) {
        for (values, detached) in self.values.iter_mut().zip(&mut self.detached) {
            let joined = Vec::from_iter(values[*detached..].iter().map(Buffer::as_slice)).concat();
            values.truncate(*detached);
            values.extend((!joined.is_empty()).then(|| Buffer::from_vec(joined)));
            *detached = values.len();
        }
    }

    /// Writes the rows that were [pushed](Self::push).
    pub fn flush(&mut self) -> Result<()> {
        let values: Vec<_> = self.values.iter_mut().map(std::mem::take).collect();
        self.detached.fill(0);
        self.write(values)
    }

    /// Writes the rows that were [described](Self::describe), which have these slices of values in each column.
    pub fn write(&mut self, values: impl IntoIterator<Item = Vec<Buffer>>) -> Result<()> {
        let SequenceIndex { lengths, sources, source_rows, sequences, ends } = std::mem::take(&mut self.index);
        self.written.count(TOKENS_WRITTEN, lengths.iter().map(|&length| length as usize).sum());
        let offsets = OffsetBuffer::from_lengths(sequences);
        let lists = |items: ArrayRef| {
            let item = item(items.data_type().clone());
            Column::Arrow(Arc::new(ListArray::new(item, offsets.clone(), items, None)))
        };
        let rows = ends.len();
        let layout = Arc::new(Layout::lists([0].into_iter().chain(ends).collect(), None));
        let flat = |(slices, &dtype)| Column::Sliced(SlicedColumn::new(layout.clone(), dtype, slices));
        let mut columns: Vec<Column> = values.into_iter().zip(&self.format.dtypes).map(flat).collect();
        columns.push(lists(Arc::new(Int32Array::from(lengths))));
        let names = sources.iter().map(|&source| &self.source_files[source as usize]);
        let source_files = match self.format.provenance {
            Provenance::None => None,
            Provenance::OfEachRow => Some(Column::repeated(&self.source_files[0], rows)),
            Provenance::OfEachSequence => Some(lists(Arc::new(StringArray::from_iter_values(names)))),
        };
        if let Some(source_files) = source_files {
            columns.extend([source_files, lists(Arc::new(Int64Array::from(source_rows)))]);
        }
        self.file.push(Rows { columns })
    }

    /// Adds its counters to `counts`, and returns the number of rows.
    pub fn finish(mut self, counts: &mut WrittenCounts) -> Result<u64> {
        self.flush()?;
        counts.add(self.written);
        self.file.finish()
    }
}
