//! Rows as a Parquet row group, encoded apart from any file so that many threads can do it at once.
//!
//! Tokens and float tensors go through [`pages`], which does no work for each value. Every other column goes through
//! [`arrow_writer`]. Both give [`ColumnChunk`]s.

mod arrow_writer;
mod bits;
mod chunk;
mod codec;
mod header;
mod levels;
mod pages;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow_schema::{FieldRef, Schema, SchemaRef};
use parquet::arrow::ArrowSchemaConverter;
use parquet::schema::types::SchemaDescPtr;

pub use chunk::{ColumnChunk, RowGroup, Threads, cannot_encode};
pub use codec::Codec;
use pages::PageEncoder;

use super::rows::{Column, Rows};
use super::schema::{self, OutputField, Representation};
use crate::batch::HostColumn;
use crate::error::{Error, Result};
use crate::gpu::HostPool;
use crate::panics::catch_panic;

pub struct RowGroupEncoder {
    schema: SchemaRef,
    descriptor: SchemaDescPtr,
    columns: Vec<ColumnEncoder>,
}

struct ColumnEncoder {
    field: FieldRef,
    codec: Codec,
    pages: Option<PageEncoder>,
}

impl RowGroupEncoder {
    /// With no `codec`, tokens and tensors are uncompressed and the rest is Snappy.
    pub fn new(fields: &[OutputField], codec: Option<Codec>) -> Result<Self> {
        let schema = Schema::new(fields.iter().map(|output| schema::portable(&output.field)).collect::<Vec<_>>());
        let converter = ArrowSchemaConverter::new().schema_root("schema");
        let descriptor = catch_panic(|| converter.convert(&schema)).map_err(cannot_encode)?.map_err(cannot_encode)?;
        let (mut columns, mut first_leaf) = (Vec::new(), 0);
        for (index, output) in fields.iter().enumerate() {
            let has_own_pages = output.representation != Representation::Arrow || schema::is_float_list(&output.field);
            let codec = codec.unwrap_or(if has_own_pages { Codec::None } else { Codec::Snappy });
            let vocabulary =
                if let Representation::Flat { vocabulary, .. } = output.representation { vocabulary } else { None };
            let leaf =
                (first_leaf..descriptor.num_columns()).find(|&leaf| descriptor.get_column_root_idx(leaf) == index);
            first_leaf = leaf.unwrap_or(first_leaf);
            let pages = leaf
                .filter(|_| has_own_pages)
                .map(|leaf| PageEncoder::new(&output.field, descriptor.column(leaf), vocabulary, codec));
            columns.push(ColumnEncoder { field: output.field.clone(), codec, pages });
        }
        Ok(Self { schema: Arc::new(schema), descriptor: Arc::new(descriptor), columns })
    }

    /// The schema as readers get it.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn descriptor(&self) -> &SchemaDescPtr {
        &self.descriptor
    }

    /// Encodes all of `batches` as one row group. They must hold at least one row.
    pub fn encode(&self, batches: &[Rows], threads: Threads, pool: &HostPool) -> Result<RowGroup> {
        let mut chunks = Vec::new();
        for (index, encoder) in self.columns.iter().enumerate() {
            let columns: Vec<&Column> = batches.iter().map(|rows| &rows.columns[index]).collect();
            chunks.extend(encoder.encode(&columns, threads, pool)?);
        }
        Ok(RowGroup { rows: batches.iter().map(Rows::len).sum(), chunks })
    }
}

impl ColumnEncoder {
    fn encode(&self, batches: &[&Column], threads: Threads, pool: &HostPool) -> Result<Vec<ColumnChunk>> {
        if let Some(pages) = &self.pages {
            let flat: Option<Vec<HostColumn>> = batches.iter().map(|column| column.flat()).collect();
            if let Some(flat) = flat {
                return Ok(vec![pages.encode(&flat, threads, pool)?]);
            }
        }
        let arrays = batches.iter().map(|column| column.arrow()).collect::<Result<Vec<_>>>()?;
        arrow_writer::encode(&self.field, &arrays, self.codec)
            .map_err(|error| Error::output(format!("cannot encode column `{}`", self.field.name())).caused_by(error))
    }
}
