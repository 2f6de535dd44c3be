//! Writes one Parquet file, or one pair for Megatron: from batches in order, or from the single rows of a shuffle.

use std::io::Write;
use std::sync::Arc;

use arrow_array::RecordBatch;

use super::context::{FileCounts, WriterContext, WrittenCounts};
use super::documents::{Documents, Sequence, TOKENS_WRITTEN};
use super::megatron::MegatronFiles;
use super::output_file::OutputFile;
use super::pack::{PackedFormat, Packer};
use super::parquet_file::SMALL_GROUP_BYTES;
use super::row_group::{RowGroup, RowGroupEncoder, Threads};
use super::row_writer::RowWriter;
use super::rows::Rows;
use super::shuffle::{ColumnFormat, RowsBuilder, SortedRow};
use crate::batch::DType;
use crate::engine::OutputMemory;
use crate::error::{Error, Result};
use crate::memory::Budget;

pub type Files<'a> = &'a mut dyn Iterator<Item = Box<dyn Write + Send>>;

#[derive(Clone)]
pub(super) enum OutputFormat {
    /// With a shuffle, it also has the format in which rows are serialized.
    Plain(Arc<RowGroupEncoder>, Option<Arc<ColumnFormat>>),
    Packed(Arc<PackedFormat>),
    Megatron(DType),
}

/// Consecutive rows on which all the work that needs no order is done.
pub(super) enum Prepared {
    Group(RowGroup),
    Rows(Rows),
    /// For a stream.
    Batch(RecordBatch),
    Documents(Documents),
}

impl Prepared {
    /// Rows for a Parquet file that takes them as they are. If they are few, they wait for more to fill a row group.
    pub fn plain(rows: Rows, encoder: &RowGroupEncoder, memory: &OutputMemory) -> Result<Self> {
        Ok(match rows.has_device_chunk() || (rows.len() > 0 && rows.bytes() >= SMALL_GROUP_BYTES) {
            true => Self::Group(encoder.encode(&[rows], Threads::One, &memory.pool)?),
            false => Self::Rows(rows),
        })
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Group(group) => group.chunks.iter().map(|chunk| chunk.metadata.compressed_size() as usize).sum(),
            Self::Rows(rows) => rows.bytes(),
            Self::Batch(batch) => batch.get_array_memory_size(),
            Self::Documents(documents) => documents.bytes(),
        }
    }
}

pub struct FileWriter {
    writer: FormatWriter,
    tokens: u64,
}

enum FormatWriter {
    Plain(RowWriter, Option<Box<RowsBuilder>>),
    Packed(Box<Packer>, Arc<PackedFormat>),
    Megatron(MegatronFiles, DType),
}

impl FileWriter {
    /// Takes as many `files` as the format has. Packed rows that wait for their shuffle may stay in memory within `budget`.
    pub(super) fn new(format: &OutputFormat, files: Files, context: &WriterContext, budget: &Budget) -> Result<Self> {
        let writer = match format {
            OutputFormat::Plain(encoder, serialized) => {
                let builder = |format| Box::new(RowsBuilder::new(format, &context.memory.pool, context.group_bytes));
                FormatWriter::Plain(RowWriter::new(encoder, files, context)?, serialized.as_ref().map(builder))
            }
            OutputFormat::Packed(format) => {
                FormatWriter::Packed(Box::new(Packer::new(format, files, context, budget)?), format.clone())
            }
            &OutputFormat::Megatron(dtype) => FormatWriter::Megatron(
                MegatronFiles::new(OutputFile::next(files)?, OutputFile::next(files)?, dtype, context),
                dtype,
            ),
        };
        Ok(Self { writer, tokens: 0 })
    }

    /// The writer keeps none of the batch's buffers, so they return to their pool.
    pub(super) fn push(&mut self, rows: Prepared, tokens: u64) -> Result<()> {
        self.tokens += tokens;
        match (rows, &mut self.writer) {
            (Prepared::Group(group), FormatWriter::Plain(RowWriter::File(file), _)) => file.append(group),
            (Prepared::Batch(batch), FormatWriter::Plain(RowWriter::Stream(stream), _)) => stream.append(batch),
            (Prepared::Rows(rows), FormatWriter::Plain(file, _)) => file.push(rows),
            (Prepared::Documents(documents), FormatWriter::Packed(packer, _)) => packer.push_batch(&documents),
            (Prepared::Documents(documents), FormatWriter::Megatron(files, _)) => {
                files.push(&documents.values(0..documents.tokens())[0], documents.lengths())
            }
            _ => Err(for_another_output()),
        }
    }

    /// If the row `is_held` by its sorter until the file is finished, the writer may keep it.
    pub fn push_sorted(&mut self, SortedRow { source, bytes, .. }: SortedRow, is_held: bool) -> Result<()> {
        let tokens = match &mut self.writer {
            FormatWriter::Plain(file, builder) => {
                let builder = builder.as_mut().ok_or_else(for_another_output)?;
                if builder.is_full_for(&bytes) {
                    file.push(builder.take()?)?;
                }
                builder.push(&bytes)?
            }
            FormatWriter::Packed(packer, format) => {
                let document = Sequence::parse(source, &bytes, &format.dtypes, is_held);
                let tokens = document.tokens;
                packer.push(document).map(|()| tokens)?
            }
            FormatWriter::Megatron(files, dtype) => {
                let Sequence { columns, tokens, .. } = Sequence::parse(source, &bytes, &[*dtype], is_held);
                files.push(&columns[0], [tokens].into_iter()).map(|()| tokens)?
            }
        };
        self.tokens += tokens as u64;
        Ok(())
    }

    pub fn finish(self) -> Result<WrittenCounts> {
        let mut written = WrittenCounts::default();
        let rows = match self.writer {
            FormatWriter::Plain(mut file, builder) => {
                builder.map_or(Ok(()), |mut builder| file.push(builder.take()?))?;
                file.finish()?
            }
            FormatWriter::Packed(packer, _) => packer.finish(&mut written)?,
            FormatWriter::Megatron(files, _) => {
                written.count(TOKENS_WRITTEN, self.tokens as usize);
                files.finish()?
            }
        };
        Ok(WrittenCounts { files: vec![FileCounts { rows, tokens: self.tokens }], ..written })
    }
}

pub(super) fn for_another_output() -> Error {
    Error::internal("a batch was encoded for another output")
}
