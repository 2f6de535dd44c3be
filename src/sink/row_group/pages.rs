//! Column chunks whose pages are a batch's own bytes.
//!
//! A tensor page is `PLAIN`: its levels, then a slice of the values. A token chunk starts with the dictionary
//! 0, 1, 2, …, so that an id is its own index, and a page of 16-bit indices is again a slice of the values.

use std::ops::Range;
use std::sync::OnceLock;

use arrow_schema::Field;
use bytes::Bytes;
use parquet::basic::Encoding;
use rayon::prelude::*;

use super::bits::{BitPacker, GROUP};
use super::chunk::{ChunkBuilder, ColumnChunk, Page, Threads, split_into_pages};
use super::codec::Codec;
use super::header::{PageKind, put_varint};
use super::levels::DefinitionLevels;
use crate::batch::{DType, HostColumn};
use crate::error::Result;
use crate::gpu::HostPool;

/// Encodes one list column of the output.
pub struct PageEncoder {
    builder: ChunkBuilder,
    levels: DefinitionLevels,
    /// Set for tokens.
    vocabulary: Option<usize>,
    dictionary: OnceLock<Result<Page>>,
}

/// How a chunk's values are stored.
#[derive(Clone, Copy)]
enum ValueEncoding {
    Plain,
    /// 16-bit ids written as plain 32-bit values, in a chunk that is too small for a dictionary to save space.
    Widened,
    /// 16-bit dictionary indices.
    ShortIds,
    /// Dictionary indices of 17 bits or more.
    PackedIds(BitPacker),
}

impl PageEncoder {
    pub fn new(field: &Field, builder: ChunkBuilder, vocabulary: Option<usize>) -> Self {
        let levels = DefinitionLevels::of(field);
        Self { builder, levels, vocabulary, dictionary: OnceLock::new() }
    }

    /// Encodes all the rows of `columns` as one chunk. They must have the same type.
    pub fn encode<'a>(&self, columns: &'a [HostColumn], threads: Threads, pool: &HostPool) -> Result<ColumnChunk> {
        let values = self.choose_encoding(columns);
        let split = |column: &'a HostColumn| split_into_pages(&column.layout, column.dtype.size()).map(move |rows| (column, rows));
        let page_rows: Vec<_> = columns.iter().flat_map(split).collect();
        let encode = |(column, rows)| self.data_page(column, rows, values, pool);
        let pages: Result<Vec<Page>> = match threads {
            Threads::All if self.builder.codec != Codec::None => page_rows.into_par_iter().map(encode).collect(),
            _ => page_rows.into_iter().map(encode).collect(),
        };
        let dictionary = match values {
            ValueEncoding::Plain | ValueEncoding::Widened => None,
            _ => Some(self.dictionary.get_or_init(|| self.dictionary_page()).clone()?),
        };
        self.builder.chunk(dictionary, pages?)
    }

    fn choose_encoding(&self, columns: &[HostColumn]) -> ValueEncoding {
        let Some(vocabulary) = self.vocabulary else { return ValueEncoding::Plain };
        let ids: usize = columns.iter().map(|column| column.layout.values()).sum();
        let saves_space = |width: usize| ids * (32 - width) > vocabulary * 32;
        if columns[0].dtype == DType::U16 {
            return if saves_space(16) { ValueEncoding::ShortIds } else { ValueEncoding::Widened };
        }
        let packer = BitPacker::new(vocabulary, self.builder.codec != Codec::None);
        packer.filter(|packer| saves_space(packer.width)).map_or(ValueEncoding::Plain, ValueEncoding::PackedIds)
    }

    fn dictionary_page(&self) -> Result<Page> {
        let entries = self.vocabulary.unwrap_or(0);
        let body: Vec<u8> = (0..entries as u32).flat_map(u32::to_le_bytes).collect();
        self.builder.page(PageKind::Dictionary { entries }, vec![body.into()])
    }

    fn data_page(
        &self,
        column: &HostColumn,
        rows: Range<usize>,
        values: ValueEncoding,
        pool: &HostPool,
    ) -> Result<Page> {
        let offsets = column.layout.offsets();
        let range = offsets[rows.start] as usize..offsets[rows.end] as usize;
        let size = column.dtype.size();
        let raw = || Bytes::from(column.bytes.slice_with_length(range.start * size, range.len() * size));
        let mut prefix = Vec::new();
        let levels = self.levels.encode(&column.layout, rows, &mut prefix);
        let (encoding, mut body) = match values {
            ValueEncoding::Plain => (Encoding::PLAIN, vec![raw()]),
            ValueEncoding::Widened => {
                let ids = column.values::<u16>()[range].iter();
                (Encoding::PLAIN, vec![ids.flat_map(|&id| u32::from(id).to_le_bytes()).collect()])
            }
            ValueEncoding::ShortIds => {
                start_indices(&mut prefix, 16, range.len());
                let missing = range.len().next_multiple_of(GROUP) - range.len();
                (Encoding::RLE_DICTIONARY, vec![raw(), Bytes::from_static(&[0; 2 * GROUP]).slice(..2 * missing)])
            }
            ValueEncoding::PackedIds(packer) => {
                start_indices(&mut prefix, packer.width, range.len());
                let len = packer.packed_len(range.len());
                let mut packed = pool.take(len)?;
                packer.pack(&column.values()[range], &mut packed);
                (Encoding::RLE_DICTIONARY, vec![packed.freeze(len).into()])
            }
        };
        body.insert(0, prefix.into());
        self.builder.page(PageKind::Data { levels, encoding }, body)
    }
}

/// The bit width, then the header of one bit-packed run that holds all of the page's indices.
fn start_indices(out: &mut Vec<u8>, width: usize, ids: usize) {
    out.push(width as u8);
    if ids > 0 {
        put_varint(out, (ids.div_ceil(GROUP) as u64) << 1 | 1);
    }
}
