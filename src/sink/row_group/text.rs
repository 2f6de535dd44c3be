//! Column chunks of strings in `PLAIN` pages, with no dictionary and no minimum or maximum. Those help a reader with
//! categories and keys, but for a corpus's text they only cost time.

use std::ops::Range;

use bytes::Bytes;
use parquet::basic::Encoding;
use rayon::prelude::*;

use super::chunk::{ChunkBuilder, ColumnChunk, Page, Threads, split_into_pages};
use super::header::PageKind;
use super::levels::encode_nulls;
use crate::batch::{HostColumn, Layout};
use crate::error::Result;
use crate::gpu::HostPool;

/// The bytes of the length before each string, and before a page's levels.
pub const LENGTH_BYTES: usize = 4;

/// Encodes one nullable string column of the output.
pub struct TextEncoder(pub ChunkBuilder);

/// The rows of one page, and what is known of it before their text is copied.
pub struct PageLayout {
    pub rows: Range<usize>,
    /// The definition levels, without their length.
    pub levels: Vec<u8>,
    /// Of the whole body, before it is compressed.
    pub size: usize,
}

impl PageLayout {
    pub fn all(layout: &Layout) -> impl Iterator<Item = Self> {
        split_into_pages(layout, 1).map(|rows| {
            let nulls = layout.nulls().map(|nulls| nulls.slice(rows.start, rows.len()));
            let strings = rows.len() - nulls.as_ref().map_or(0, |nulls| nulls.null_count());
            let levels = encode_nulls(rows.len(), nulls.as_ref());
            let text = (layout.offsets()[rows.end] - layout.offsets()[rows.start]) as usize;
            Self { size: (1 + strings) * LENGTH_BYTES + levels.len() + text, rows, levels }
        })
    }

    pub fn kind(&self) -> PageKind {
        PageKind::Data { levels: self.rows.len(), encoding: Encoding::PLAIN }
    }

    /// Fills `body`, which has the page's size.
    fn write(&self, text: &HostColumn, mut body: &mut [u8]) {
        let rows = self.rows.clone().filter(|&row| text.layout.is_valid(row));
        for string in [&self.levels[..]].into_iter().chain(rows.map(|row| &text.bytes[text.layout.range(row)])) {
            let (own, rest) = body.split_at_mut(LENGTH_BYTES + string.len());
            own[..LENGTH_BYTES].copy_from_slice(&(string.len() as u32).to_le_bytes());
            own[LENGTH_BYTES..].copy_from_slice(string);
            body = rest;
        }
    }
}

impl TextEncoder {
    /// Encodes all the rows of `columns` as one chunk.
    pub fn encode(&self, columns: &[HostColumn], threads: Threads, pool: &HostPool) -> Result<ColumnChunk> {
        let layouts: Vec<_> =
            columns.iter().flat_map(|text| PageLayout::all(&text.layout).map(move |page| (text, page))).collect();
        let encode = |(text, layout): (&HostColumn, PageLayout)| {
            let mut body = pool.take(layout.size)?;
            layout.write(text, &mut body);
            self.0.page(layout.kind(), vec![Bytes::from(body.freeze(layout.size))])
        };
        let pages: Result<Vec<Page>> = match threads {
            Threads::All => layouts.into_par_iter().map(encode).collect(),
            Threads::One => layouts.into_iter().map(encode).collect(),
        };
        self.0.chunk(None, pages?)
    }
}
