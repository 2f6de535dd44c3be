//! Estimates the output's size by writing sampled rows through the real sink, to no file.
//!
//! A span that is a whole part is written as a run would write it. The few rows of any other span would mislead: their
//! file would be mostly footer and padding, compress badly, and be too small to earn its tokens a dictionary. So spans
//! from files of similar size are pooled, and each group is written as a file of realistic size.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use parquet::basic::Compression;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaDataReader};

use super::column::AnyColumn;
use super::sample::SampledSpan;
use crate::batch::{Batch, Origin};
use crate::cancel::Cancel;
use crate::engine::OutputMemory;
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::pipeline::CheckedPipeline;
use crate::sink::{PartWriter, WriterContext, WrittenCounts};

/// About the values in one row group of a run. A larger file costs the same for each byte, so no group is larger.
const ROW_GROUP_BYTES: f64 = (8 * MIB) as f64;
/// Bounds the time that repeating a group of tiny batches takes.
const MAX_BATCHES: f64 = 20_000.0;
/// The files of one group differ in the size of their output by at most this factor.
const SIMILAR_SIZE: f64 = 2.0;

/// What the sink wrote, or is estimated to write.
#[derive(Default)]
pub struct OutputSize {
    pub rows: f64,
    pub bytes: f64,
    /// The sink's counters, such as that of padding.
    pub counters: BTreeMap<&'static str, f64>,
}

/// A copy of the output columns of one batch's kept rows.
pub struct SampledRows {
    columns: Vec<AnyColumn>,
    len: usize,
    /// How many rows were sampled, before any were dropped.
    pub rows_in: u64,
}

/// What is known of one span's output.
#[derive(Default)]
pub struct SpanOutput {
    /// Of the span written as a file by itself.
    pub written: OutputSize,
    /// The sum of [`SampledRows::size`] over all its batches.
    pub size: f64,
    /// Some of those batches, or all of them if memory allows.
    pub batches: Vec<SampledRows>,
}

/// The pipeline's sink, with nowhere to write to.
pub struct DrySink<'a> {
    pub checked: &'a CheckedPipeline,
    pub memory: &'a OutputMemory,
    pub cancel: &'a Cancel,
}

/// Stands in for a part's files. Clones share their contents.
#[derive(Clone, Default)]
pub struct CountingWriter(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    len: u64,
    /// `None` if the bytes are only counted.
    bytes: Option<Vec<u8>>,
}

impl OutputSize {
    pub fn new(written: WrittenCounts, file: &CountingWriter) -> Self {
        let counters = written.counters.iter().map(|(&name, &count)| (name, count as f64)).collect();
        Self { rows: written.rows() as f64, bytes: file.0.lock().len as f64, counters }
    }

    fn add(&mut self, more: &Self, times: f64) {
        self.rows += more.rows * times;
        self.bytes += more.bytes * times;
        more.counters.iter().for_each(|(name, count)| *self.counters.entry(name).or_default() += count * times);
    }
}

impl SampledRows {
    pub fn copy(batch: &Batch, checked: &CheckedPipeline, rows_in: u64) -> Result<Self> {
        let rows: Vec<usize> = (0..batch.rows()).filter(|&row| batch.keep()[row]).collect();
        let columns = checked.plan.outputs.iter().map(|&id| AnyColumn::of(batch, &checked.plan, id)?.select(&rows));
        Ok(Self { columns: columns.collect::<Result<_>>()?, len: rows.len(), rows_in })
    }

    /// What the output's bytes are taken to be proportional to: the values' bytes, plus one for each input row so that
    /// a file whose rows are all dropped still counts.
    pub fn size(&self) -> f64 {
        self.columns.iter().map(AnyColumn::bytes).sum::<usize>() as f64 + self.rows_in as f64
    }
}

impl DrySink<'_> {
    pub fn writer(&self, source_file: &str, file: &CountingWriter) -> Result<PartWriter> {
        let context = WriterContext::new(source_file, self.memory, std::env::temp_dir(), self.cancel);
        self.checked.sink.writer(&mut std::iter::repeat_with(|| Box::new(file.clone()) as _), &context)
    }

    /// The whole job's output.
    pub fn estimate(&self, spans: &[(&SampledSpan, SpanOutput)]) -> Result<OutputSize> {
        let mut total = OutputSize::default();
        let (whole, mut partial): (Vec<_>, Vec<_>) = spans.iter().partition(|(span, _)| span.is_whole_part());
        for (span, output) in whole {
            total.add(&output.written, if span.rows.is_empty() { span.file_weight } else { span.mean_weight() });
        }
        partial.retain(|(_, output)| !output.batches.is_empty());
        partial.sort_by(|a, b| file_size(a.0, &a.1).total_cmp(&file_size(b.0, &b.1)));

        let mut rest = partial.into_iter().peekable();
        while let Some(&(first, first_output)) = rest.peek() {
            let largest = SIMILAR_SIZE * file_size(first, first_output);
            // `files` is how much of one real file the group's rows make up, and `represented` the job's size for them.
            let (mut group, mut files, mut size, mut represented) = (Vec::new(), 0.0, 0.0, 0.0);
            while let Some((span, output)) = rest.next_if(|(span, output)| {
                let fits = files + share_of_file(span, output) <= 1.0 && size < ROW_GROUP_BYTES;
                group.is_empty() || (fits && file_size(span, output) <= largest)
            }) {
                group.extend(&output.batches);
                files += share_of_file(span, output);
                size += output.batches.iter().map(SampledRows::size).sum::<f64>();
                represented += output.size * span.mean_weight();
            }
            let copies = (1.0 / files).min(ROW_GROUP_BYTES / size).min(MAX_BATCHES / group.len() as f64).max(1.0);
            total.add(&self.measure_group(&group, copies, &first.name)?, represented / size);
        }
        Ok(total)
    }

    /// What the rows of `group` cost in a file that has `copies` times as many.
    ///
    /// Repeating the rows gives the right share of the footer, of padding and of the tokens' dictionary. But a compressed
    /// or dictionary-encoded column would store the repeats for free, so those columns are measured without repeats.
    fn measure_group(&self, group: &[&SampledRows], copies: f64, source_file: &str) -> Result<OutputSize> {
        let (_, deduplicated_once, _) = self.write(group, 1.0, source_file)?;
        let (mut repeated, deduplicated, copies) = self.write(group, copies, source_file)?;
        repeated.bytes -= deduplicated;
        let mut once = OutputSize { bytes: deduplicated_once, ..OutputSize::default() };
        once.add(&repeated, 1.0 / copies);
        Ok(once)
    }

    /// Writes about `copies` times the rows of `group` as one file. Returns its size, the bytes of it that are in columns
    /// which exploit repeats, and how many copies it really has.
    fn write(&self, group: &[&SampledRows], copies: f64, source_file: &str) -> Result<(OutputSize, f64, f64)> {
        let CheckedPipeline { plan, sink, .. } = self.checked;
        let file = CountingWriter(Arc::new(Mutex::new(Contents { len: 0, bytes: Some(Vec::new()) })));
        let mut writer = self.writer(source_file, &file)?;
        let (mut first_row, mut size) = (0, 0.0);
        for copy in 0..copies.ceil() as usize {
            self.cancel.check()?;
            // The last copy takes only a fraction of each batch.
            let fraction = (copies - copy as f64).min(1.0);
            for kept in group {
                let rows = (kept.len as f64 * fraction).round() as usize;
                let origin = Origin { file: source_file.into(), first_row, lines: None };
                let mut batch = Batch::new(rows, origin, &self.memory.pool);
                plan.outputs
                    .iter()
                    .zip(&kept.columns)
                    .try_for_each(|(&id, column)| column.put(0..rows, id, &mut batch))?;
                writer.write(sink.encode(batch, source_file, self.memory)?)?;
                first_row += rows as u64;
                size += kept.size() * if kept.len == 0 { fraction } else { rows as f64 / kept.len as f64 };
            }
        }
        let written = OutputSize::new(writer.finish()?, &file);
        let bytes = file.0.lock().bytes.take().unwrap_or_default();
        let deduplicated = if sink.suffixes() == [".parquet"] { self.deduplicated_bytes(bytes)? } else { 0.0 };
        Ok((written, deduplicated, size / group.iter().map(|kept| kept.size()).sum::<f64>()))
    }

    /// The bytes of all column chunks of a Parquet file but those of uncompressed tokens.
    fn deduplicated_bytes(&self, file: Vec<u8>) -> Result<f64> {
        let CheckedPipeline { plan, sink, .. } = self.checked;
        let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(file));
        let footer = footer.map_err(|error| Error::internal("cannot read the sample's output").caused_by(error))?;
        let token_columns = sink.needs(plan).token_columns;
        let is_plain_tokens = |chunk: &&ColumnChunkMetaData| {
            let is_tokens = token_columns.iter().any(|&id| plan.column(id).name == chunk.column_path().parts()[0]);
            is_tokens && chunk.compression() == Compression::UNCOMPRESSED
        };
        let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
        Ok(chunks.filter(|chunk| !is_plain_tokens(chunk)).map(|chunk| chunk.compressed_size() as f64).sum())
    }
}

/// The [`SampledRows::size`] of a span's whole file, if the rest of it is like the span.
fn file_size(span: &SampledSpan, output: &SpanOutput) -> f64 {
    output.size * span.file_rows / span.rows.len() as f64
}

/// The share of its file's rows that a span's copied batches came from.
fn share_of_file(span: &SampledSpan, output: &SpanOutput) -> f64 {
    output.batches.iter().map(|kept| kept.rows_in).sum::<u64>() as f64 / span.file_rows
}

impl Write for CountingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut contents = self.0.lock();
        contents.len += bytes.len() as u64;
        contents.bytes.iter_mut().for_each(|kept| kept.extend_from_slice(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
