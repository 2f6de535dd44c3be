//! Writes one part's batches in order: through the shuffle if there is one, and then to the output format.

use std::io::Write;
use std::sync::Arc;

use super::context::{WriterContext, WrittenCounts};
use super::megatron::MegatronFiles;
use super::output_file::OutputFile;
use super::pack::{PackOptions, Packer};
use super::parquet_file::{self, ParquetFile, SMALL_GROUP_BYTES};
use super::row_group::{RowGroup, RowGroupEncoder, Threads};
use super::rows::{BufferBuilder, Rows};
use super::shuffle::{KeyedRows, Shuffle, Sorter};
use crate::batch::DType;
use crate::engine::OutputMemory;
use crate::error::{Error, Result};

pub(super) enum OutputFormat {
    Plain(Arc<RowGroupEncoder>),
    Packed { encoder: Arc<RowGroupEncoder>, pack: PackOptions, dtype: DType, provenance: bool },
    Megatron { dtype: DType },
}

/// A batch on which all the work that needs no order is done.
pub struct Encoded(pub(super) Prepared);

pub(super) enum Prepared {
    Group(RowGroup),
    Rows(Rows),
    KeyedRows(KeyedRows),
}

impl Encoded {
    /// Rows for a Parquet file that takes them as they are. If they are few, they wait for more to fill a row group.
    pub(super) fn plain(rows: Rows, encoder: &RowGroupEncoder, memory: &OutputMemory) -> Result<Self> {
        Ok(Self(match rows.has_device_chunk() || (rows.len() > 0 && rows.bytes() >= SMALL_GROUP_BYTES) {
            true => Prepared::Group(encoder.encode(&[rows], Threads::One, &memory.pool)?),
            false => Prepared::Rows(rows),
        }))
    }

    /// About the memory that it holds.
    pub fn bytes(&self) -> usize {
        match &self.0 {
            Prepared::Group(group) => group.chunks.iter().map(|chunk| chunk.metadata.compressed_size() as usize).sum(),
            Prepared::Rows(rows) => rows.bytes(),
            Prepared::KeyedRows(rows) => rows.bytes(),
        }
    }
}

pub struct PartWriter {
    shuffle: Option<(Arc<Shuffle>, Sorter)>,
    writer: FormatWriter,
    group_bytes: usize,
    memory: OutputMemory,
}

enum FormatWriter {
    Plain(ParquetFile),
    Packed(Box<Packer>),
    Megatron(MegatronFiles),
}

impl PartWriter {
    pub(super) fn new(
        format: &OutputFormat,
        shuffle: Option<&Arc<Shuffle>>,
        files: Vec<Box<dyn Write + Send>>,
        context: WriterContext,
    ) -> Result<Self> {
        let mut files = files.into_iter().map(OutputFile::new);
        let mut next = || files.next().ok_or_else(|| Error::internal("a part lacks one of its files"));
        let group_bytes = parquet_file::group_bytes(context.memory.part_bytes);
        let shuffle = shuffle.map(|shuffle| (shuffle.clone(), Sorter::new(&context)));
        let writer = match format {
            OutputFormat::Plain(encoder) => {
                FormatWriter::Plain(ParquetFile::new(encoder.clone(), next()?, &context.memory)?)
            }
            OutputFormat::Packed { encoder, pack, dtype, provenance } => {
                let file = ParquetFile::new(encoder.clone(), next()?, &context.memory)?;
                let source_file = provenance.then_some(context.source_file);
                FormatWriter::Packed(Box::new(Packer::new(
                    *pack,
                    *dtype,
                    file,
                    source_file,
                    BufferBuilder::new(&context.memory.pool, group_bytes),
                )))
            }
            OutputFormat::Megatron { dtype } => {
                FormatWriter::Megatron(MegatronFiles::new(next()?, next()?, *dtype, &context))
            }
        };
        Ok(Self { shuffle, writer, group_bytes, memory: context.memory })
    }

    /// The writer keeps none of the batch's buffers, so they return to their pool.
    pub fn write(&mut self, batch: Encoded) -> Result<()> {
        match (batch.0, &mut self.shuffle, &mut self.writer) {
            (Prepared::KeyedRows(rows), Some((_, sorter)), _) => rows.add_to(sorter),
            (Prepared::Group(group), None, FormatWriter::Plain(file)) => file.append(group),
            (Prepared::Rows(rows), None, writer) => writer.push(rows),
            _ => Err(Error::internal("a batch was encoded for another output")),
        }
    }

    /// The memory that [`PartWriter::finish`] needs for a shuffled row that is too large for the part's own buffers.
    pub fn finish_bytes(&self) -> usize {
        // The row is read back, copied into a column, and encoded.
        const COPIES: usize = 3;
        let largest = self.shuffle.as_ref().map_or(0, |(_, sorter)| sorter.largest_payload());
        if largest > self.group_bytes / 2 { COPIES * largest } else { 0 }
    }

    pub fn finish(mut self) -> Result<WrittenCounts> {
        if let Some((shuffle, sorter)) = self.shuffle {
            shuffle.drain(sorter, &self.memory.pool, self.group_bytes, |rows| self.writer.push(rows))?;
        }
        match self.writer {
            FormatWriter::Plain(file) => Ok(WrittenCounts { rows: file.finish()?, ..WrittenCounts::default() }),
            FormatWriter::Packed(packer) => packer.finish(),
            FormatWriter::Megatron(files) => files.finish(),
        }
    }
}

impl FormatWriter {
    fn push(&mut self, rows: Rows) -> Result<()> {
        match self {
            Self::Plain(file) => file.push(rows),
            Self::Packed(packer) => packer.push(rows),
            Self::Megatron(files) => files.push(rows),
        }
    }
}
