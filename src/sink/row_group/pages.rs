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
use crate::batch::{DType, Layout};
use crate::error::Result;
use crate::gpu::HostPool;
use crate::sink::schema::id_type;
use crate::sink::sliced::SlicedColumn;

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
    pub fn encode<'a>(&self, columns: &'a [SlicedColumn], threads: Threads, pool: &HostPool) -> Result<ColumnChunk> {
        let values = self.choose_encoding(columns);
        let split = |column: &'a SlicedColumn| {
            split_into_pages(&column.layout, column.dtype.size()).map(move |rows| (column, rows))
        };
        let page_rows: Vec<_> = columns.iter().flat_map(split).collect();
        let encode = |(column, rows)| self.data_page(column, rows, values, pool);
        let pages: Result<Vec<Page>> = match threads {
            Threads::All if self.builder.codec != Codec::None => page_rows.into_par_iter().map(encode).collect(),
            _ => page_rows.into_iter().map(encode).collect(),
        };
        match values {
            ValueEncoding::Plain | ValueEncoding::Widened => self.builder.chunk(None, pages?),
            ValueEncoding::ShortIds | ValueEncoding::PackedIds(_) => self.chunk_of_indices(pages?),
        }
    }

    /// A chunk of ids that are already packed, with the rows of `layout` that each page has.
    pub fn chunk_of_packed(
        &self,
        layout: &Layout,
        pages: &[(Range<usize>, Bytes)],
        packer: BitPacker,
    ) -> Result<ColumnChunk> {
        let page = |(rows, packed): &(Range<usize>, Bytes)| {
            self.page(layout, rows.clone(), Some(packer.width), vec![packed.clone()])
        };
        self.chunk_of_indices(pages.iter().map(page).collect::<Result<_>>()?)
    }

    /// How a chunk of this many ids is packed, if they need more than 16 bits and packing them saves space.
    pub fn packer(&self, ids: usize) -> Option<BitPacker> {
        let vocabulary = self.vocabulary.filter(|&vocabulary| id_type(Some(vocabulary)) == DType::I32)?;
        BitPacker::new(vocabulary, self.builder.codec != Codec::None)
            .filter(|packer| self.saves_space(ids, packer.width))
    }

    /// Whether indices of `width` bits save more than the dictionary costs.
    fn saves_space(&self, ids: usize, width: usize) -> bool {
        self.vocabulary.is_some_and(|vocabulary| ids * (32 - width) > vocabulary * 32)
    }

    fn choose_encoding(&self, columns: &[SlicedColumn]) -> ValueEncoding {
        let ids: usize = columns.iter().map(|column| column.layout.values()).sum();
        match columns[0].dtype {
            DType::U16 if self.saves_space(ids, 16) => ValueEncoding::ShortIds,
            DType::U16 => ValueEncoding::Widened,
            _ => self.packer(ids).map_or(ValueEncoding::Plain, ValueEncoding::PackedIds),
        }
    }

    fn chunk_of_indices(&self, pages: Vec<Page>) -> Result<ColumnChunk> {
        self.builder.chunk(Some(self.dictionary.get_or_init(|| self.dictionary_page()).clone()?), pages)
    }

    fn dictionary_page(&self) -> Result<Page> {
        let entries = self.vocabulary.unwrap_or(0);
        let body: Vec<u8> = (0..entries as u32).flat_map(u32::to_le_bytes).collect();
        self.builder.page(PageKind::Dictionary { entries }, vec![body.into()])
    }

    fn data_page(
        &self,
        column: &SlicedColumn,
        rows: Range<usize>,
        values: ValueEncoding,
        pool: &HostPool,
    ) -> Result<Page> {
        let offsets = column.layout.offsets();
        let range = offsets[rows.start] as usize..offsets[rows.end] as usize;
        let raw = || column.slices(range.clone()).map(Bytes::from);
        let (index_width, body) = match values {
            ValueEncoding::Plain => (None, raw().collect()),
            ValueEncoding::Widened => {
                let ids = column.joined(range);
                (None, vec![ids.as_chunks().0.iter().flat_map(|&[low, high]| [low, high, 0, 0]).collect()])
            }
            ValueEncoding::ShortIds => {
                let missing = range.len().next_multiple_of(GROUP) - range.len();
                (Some(16), raw().chain([Bytes::from_static(&[0; 2 * GROUP]).slice(..2 * missing)]).collect())
            }
            ValueEncoding::PackedIds(packer) => {
                let len = packer.packed_len(range.len());
                let mut packed = pool.take(len)?;
                packer.pack(column.joined(range).typed_data(), &mut packed);
                (Some(packer.width), vec![packed.freeze(len).into()])
            }
        };
        self.page(&column.layout, rows, index_width, body)
    }

    /// Puts the levels of `rows` before their values, which are plain unless they are indices of `index_width` bits.
    fn page(
        &self,
        layout: &Layout,
        rows: Range<usize>,
        index_width: Option<usize>,
        mut body: Vec<Bytes>,
    ) -> Result<Page> {
        let (mut prefix, values) = (Vec::new(), layout.offsets()[rows.end] - layout.offsets()[rows.start]);
        let levels = self.levels.encode(layout, rows, &mut prefix);
        let encoding = index_width.map_or(Encoding::PLAIN, |width| {
            start_indices(&mut prefix, width, values as usize);
            Encoding::RLE_DICTIONARY
        });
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
