//! One Parquet file: row groups in order, then the footer.

use std::sync::Arc;

use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema};
use parquet::file::metadata::{FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData};

use super::context::WriterContext;
use super::output_file::OutputFile;
use super::row_group::{ColumnChunk, RowGroup, RowGroupEncoder, Threads, cannot_encode};
use super::rows::Rows;
use crate::error::Result;
use crate::gpu::HostPool;

const MAGIC: &[u8] = b"PAR1";
const FORMAT_VERSION: i32 = 1;
/// In the form that parquet-java parses.
const CREATED_BY: &str = concat!("rocpipe version ", env!("CARGO_PKG_VERSION"));

/// Rows with fewer bytes than this wait for more. Each row group repeats the dictionary, and costs a reader a request.
pub const SMALL_GROUP_BYTES: usize = 1 << 20;
/// The size of the groups that are put together from smaller batches, where memory allows.
const GROUP_BYTES: usize = 16 << 20;
/// What each column of a waiting batch costs besides its values.
const COLUMN_OVERHEAD: usize = 512;

/// The size to aim at for a row group, in a part that may use `memory`. A shuffled and packed part holds two at once.
pub fn group_bytes(memory: usize) -> usize {
    (memory / 6).clamp(2 * SMALL_GROUP_BYTES, GROUP_BYTES)
}

pub struct ParquetFile {
    encoder: Arc<RowGroupEncoder>,
    output: OutputFile,
    position: i64,
    groups: Vec<RowGroupMetaData>,
    waiting: Vec<Rows>,
    waiting_bytes: usize,
    group_bytes: usize,
    pool: HostPool,
}

impl ParquetFile {
    pub fn new(encoder: Arc<RowGroupEncoder>, mut output: OutputFile, context: &WriterContext) -> Result<Self> {
        output.write(MAGIC)?;
        let (position, group_bytes, pool) = (MAGIC.len() as i64, context.group_bytes, context.memory.pool.clone());
        Ok(Self {
            encoder,
            output,
            position,
            groups: Vec::new(),
            waiting: Vec::new(),
            waiting_bytes: 0,
            group_bytes,
            pool,
        })
    }

    /// Adds rows that are not yet encoded. Rows that must wait are copied, so that the batch's buffers can be reused.
    pub fn push(&mut self, rows: Rows) -> Result<()> {
        if rows.len() == 0 {
            return Ok(());
        }
        let bytes = rows.bytes();
        self.waiting_bytes += bytes + rows.columns.len() * COLUMN_OVERHEAD;
        if bytes < SMALL_GROUP_BYTES && self.waiting_bytes < self.group_bytes {
            self.waiting.push(rows.copy()?);
            return Ok(());
        }
        self.waiting.push(rows);
        self.flush()
    }

    pub fn append(&mut self, group: RowGroup) -> Result<()> {
        self.flush()?;
        self.write_group(group)
    }

    /// Returns the number of rows.
    pub fn finish(mut self) -> Result<u64> {
        self.flush()?;
        let rows = self.groups.iter().map(RowGroupMetaData::num_rows).sum();
        let schema = KeyValue::new(ARROW_SCHEMA_META_KEY.to_owned(), encode_arrow_schema(self.encoder.schema()));
        let descriptor = self.encoder.descriptor().clone();
        let file =
            FileMetaData::new(FORMAT_VERSION, rows, Some(CREATED_BY.into()), Some(vec![schema]), descriptor, None);
        let mut footer = Vec::new();
        let metadata = ParquetMetaData::new(file, self.groups);
        ParquetMetaDataWriter::new(&mut footer, &metadata).finish().map_err(cannot_encode)?;
        self.output.write(&footer)?;
        self.output.finish()?;
        Ok(rows as u64)
    }

    fn flush(&mut self) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        self.waiting_bytes = 0;
        let group = self.encoder.encode(&std::mem::take(&mut self.waiting), Threads::All, &self.pool)?;
        self.write_group(group)
    }

    fn write_group(&mut self, group: RowGroup) -> Result<()> {
        let mut builder = RowGroupMetaData::builder(self.encoder.descriptor().clone())
            .set_num_rows(group.rows as i64)
            .set_total_byte_size(group.chunks.iter().map(|chunk| chunk.metadata.uncompressed_size()).sum())
            .set_file_offset(self.position);
        for ColumnChunk { metadata, buffers } in group.chunks {
            buffers.iter().try_for_each(|buffer| self.output.write(buffer))?;
            let data = metadata.data_page_offset();
            let dictionary = metadata.dictionary_page_offset();
            let shift = self.position - dictionary.unwrap_or(data);
            self.position += metadata.compressed_size();
            let placed = metadata
                .into_builder()
                .set_data_page_offset(data + shift)
                .set_dictionary_page_offset(dictionary.map(|offset| offset + shift));
            builder = builder.add_column_metadata(placed.build().map_err(cannot_encode)?);
        }
        self.groups.push(builder.build().map_err(cannot_encode)?);
        Ok(())
    }
}
