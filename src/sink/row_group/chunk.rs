//! Encoded row groups and column chunks, and what their encoders share.

use std::ops::Range;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescPtr;

use super::codec::Codec;
use super::header::{PageKind, header};
use crate::batch::Layout;
use crate::error::{BoxedError, Error, Result};

/// Parquet's usual page size. A page and its packed or compressed copy stay in a core's own cache.
pub const PAGE_BYTES: usize = 1 << 20;

pub struct RowGroup {
    pub rows: usize,
    pub chunks: Vec<ColumnChunk>,
}

#[derive(Clone)]
pub struct ColumnChunk {
    /// Its offsets are only right relative to each other. The file shifts them to the chunk's position.
    pub metadata: ColumnChunkMetaData,
    /// The bytes to write, one buffer after another.
    pub buffers: Vec<Bytes>,
}

/// Who compresses a group's pages.
#[derive(Clone, Copy)]
pub enum Threads {
    /// The caller alone, because other threads have groups of their own.
    One,
    /// The shared pool, because the rest of the part waits for this group.
    All,
}

#[derive(Clone)]
pub struct Page {
    /// The header, then the body as stored.
    buffers: Vec<Bytes>,
    uncompressed: usize,
    levels: usize,
}

impl Page {
    /// A page whose body has `size` bytes, and is `stored` after any compression.
    pub fn new(kind: PageKind, size: usize, mut stored: Vec<Bytes>) -> Result<Self> {
        stored.insert(0, header(kind, size, total_len(&stored))?.into());
        let levels = if let PageKind::Data { levels, .. } = kind { levels } else { 0 };
        Ok(Self { uncompressed: stored[0].len() + size, buffers: stored, levels })
    }
}

/// Makes the pages and chunks of one leaf column.
pub struct ChunkBuilder {
    pub descriptor: ColumnDescPtr,
    pub codec: Codec,
}

impl ChunkBuilder {
    pub fn page(&self, kind: PageKind, body: Vec<Bytes>) -> Result<Page> {
        Page::new(kind, total_len(&body), self.codec.compress(body)?)
    }

    pub fn chunk(&self, dictionary: Option<Page>, data: Vec<Page>) -> Result<ColumnChunk> {
        let mut encodings = vec![Encoding::PLAIN, Encoding::RLE];
        encodings.extend(dictionary.as_ref().map(|_| Encoding::RLE_DICTIONARY));
        let metadata = ColumnChunkMetaData::builder(self.descriptor.clone())
            .set_compression(self.codec.parquet())
            .set_encodings(encodings)
            .set_dictionary_page_offset(dictionary.as_ref().map(|_| 0))
            .set_data_page_offset(dictionary.as_ref().map_or(0, |page| total_len(&page.buffers)) as i64);
        let pages: Vec<Page> = dictionary.into_iter().chain(data).collect();
        let sum = |count: fn(&Page) -> usize| pages.iter().map(count).sum::<usize>() as i64;
        let metadata = metadata
            .set_num_values(sum(|page| page.levels))
            .set_total_uncompressed_size(sum(|page| page.uncompressed))
            .set_total_compressed_size(sum(|page| total_len(&page.buffers)))
            .build()
            .map_err(cannot_encode)?;
        Ok(ColumnChunk { metadata, buffers: pages.into_iter().flat_map(|page| page.buffers).collect() })
    }
}

/// Ranges of whole rows with at most [`PAGE_BYTES`] of values, or one larger row.
pub fn split_into_pages(layout: &Layout, value_bytes: usize) -> impl Iterator<Item = Range<usize>> {
    let offsets = layout.offsets();
    let page_values = PAGE_BYTES / value_bytes;
    let mut next = 0;
    std::iter::from_fn(move || {
        let start = next;
        let ends = offsets.get(start + 1..).filter(|ends| !ends.is_empty())?;
        next += ends.partition_point(|&end| (end - offsets[start]) as usize <= page_values).max(1);
        Some(start..next)
    })
}

fn total_len(buffers: &[Bytes]) -> usize {
    buffers.iter().map(Bytes::len).sum()
}

pub fn cannot_encode(cause: impl Into<BoxedError>) -> Error {
    Error::output("cannot encode the output").caused_by(cause)
}
