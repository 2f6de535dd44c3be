//! Where finished rows go: to a Parquet file, or to a stream.

use std::sync::Arc;

use super::context::WriterContext;
use super::file_writer::Files;
use super::output_file::OutputFile;
use super::parquet_file::ParquetFile;
use super::row_group::RowGroupEncoder;
use super::rows::Rows;
use super::stream::BatchWriter;
use crate::error::Result;

pub enum RowWriter {
    File(ParquetFile),
    Stream(BatchWriter),
}

impl RowWriter {
    /// A stream takes none of the `files`.
    pub fn new(encoder: &Arc<RowGroupEncoder>, files: Files, context: &WriterContext) -> Result<Self> {
        Ok(match &context.stream {
            Some(stream) => Self::Stream(stream.clone()),
            None => Self::File(ParquetFile::new(encoder.clone(), OutputFile::next(files)?, context)?),
        })
    }

    pub fn push(&mut self, rows: Rows) -> Result<()> {
        match self {
            Self::File(file) => file.push(rows),
            Self::Stream(stream) => stream.push(rows),
        }
    }

    /// Returns the number of rows.
    pub fn finish(self) -> Result<u64> {
        match self {
            Self::File(file) => file.finish(),
            Self::Stream(stream) => Ok(stream.rows),
        }
    }
}
