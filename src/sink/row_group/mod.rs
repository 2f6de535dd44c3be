//! Rows as a Parquet row group, encoded apart from any file so that many threads can do it at once.
//!
//! Tokens and float tensors go through [`pages`], which does no work for each value. Much text goes through [`text`],
//! and every other column through [`arrow_writer`]. All give [`ColumnChunk`]s, and so does a GPU in [`device`].

mod arrow_writer;
mod bits;
mod chunk;
mod codec;
mod device;
mod header;
mod levels;
mod pages;
#[cfg(test)]
mod tests;
mod text;

use std::sync::Arc;

use arrow_schema::{FieldRef, Schema, SchemaRef};
use parquet::arrow::ArrowSchemaConverter;
use parquet::schema::types::SchemaDescPtr;

use chunk::{ChunkBuilder, PAGE_BYTES};
pub use chunk::{ColumnChunk, RowGroup, Threads, cannot_encode};
pub use codec::Codec;
pub use device::{DeviceChunk, self_test_cases};
use pages::PageEncoder;
use text::TextEncoder;

use super::rows::{Column, Rows};
use super::schema::{self, OutputField, Representation};
use crate::batch::{HostColumn, MAX_VALUES, import};
use crate::engine::DeviceEncoder;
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
    own: Option<OwnEncoder>,
}

/// What encodes a column in place of the `parquet` crate, where its batches allow.
enum OwnEncoder {
    Lists(Arc<PageEncoder>),
    Text(Arc<TextEncoder>),
}

impl RowGroupEncoder {
    /// With no `codec`, tokens and tensors are uncompressed and the rest is Snappy.
    pub fn new(fields: &[OutputField], codec: Option<Codec>) -> Result<Self> {
        let schema = Schema::new(fields.iter().map(|output| import::portable(&output.field)).collect::<Vec<_>>());
        let converter = ArrowSchemaConverter::new().schema_root("schema");
        let descriptor = catch_panic(|| converter.convert(&schema)).map_err(cannot_encode)?.map_err(cannot_encode)?;
        let (mut columns, mut first_leaf) = (Vec::new(), 0);
        for (index, output) in fields.iter().enumerate() {
            let is_text = import::is_plain_string(&output.field);
            let is_lists =
                !is_text && (output.representation != Representation::Arrow || schema::is_float_list(&output.field));
            let codec = codec.unwrap_or(if is_lists { Codec::None } else { Codec::Snappy });
            let vocabulary =
                if let Representation::Flat { vocabulary, .. } = output.representation { vocabulary } else { None };
            let leaf =
                (first_leaf..descriptor.num_columns()).find(|&leaf| descriptor.get_column_root_idx(leaf) == index);
            first_leaf = leaf.unwrap_or(first_leaf);
            let own = match leaf.map(|leaf| ChunkBuilder { descriptor: descriptor.column(leaf), codec }) {
                Some(builder) if is_text => Some(OwnEncoder::Text(TextEncoder(builder).into())),
                Some(builder) if is_lists => {
                    Some(OwnEncoder::Lists(PageEncoder::new(&output.field, builder, vocabulary).into()))
                }
                _ => None,
            };
            columns.push(ColumnEncoder { field: output.field.clone(), codec, own });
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

    /// The device's encoder for a field, if a device has any work to take off the host.
    pub fn device_encoder(&self, field: usize) -> Option<Arc<dyn DeviceEncoder>> {
        match (self.columns[field].own.as_ref()?, self.columns[field].codec) {
            (OwnEncoder::Text(text), Codec::Snappy | Codec::None) => Some(text.clone()),
            (OwnEncoder::Lists(ids), Codec::None) if ids.packer(MAX_VALUES).is_some() => Some(ids.clone()),
            _ => None,
        }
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
        let flat = || batches.iter().map(|column| column.flat()).collect::<Option<Vec<HostColumn>>>();
        let is_large = |flat: &Vec<HostColumn>| flat.iter().map(|text| text.bytes.len()).sum::<usize>() >= PAGE_BYTES;
        let chunk = match (&self.own, batches) {
            (_, [Column::Encoded(encoded)]) => Some(Ok(encoded.chunk.clone())),
            (Some(OwnEncoder::Lists(lists)), _) => {
                let columns = batches.iter().map(|column| column.sliced()).collect::<Option<Vec<_>>>();
                columns.map(|columns| lists.encode(&columns, threads, pool))
            }
            (Some(OwnEncoder::Text(text)), _) => flat().filter(is_large).map(|flat| text.encode(&flat, threads, pool)),
            (None, _) => None,
        };
        if let Some(chunk) = chunk {
            return Ok(vec![chunk?]);
        }
        let arrays = batches.iter().map(|column| column.arrow(self.field.data_type())).collect::<Result<Vec<_>>>()?;
        arrow_writer::encode(&self.field, &arrays, self.codec)
            .map_err(|error| Error::output(format!("cannot encode column `{}`", self.field.name())).caused_by(error))
    }
}
