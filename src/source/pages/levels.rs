//! The repetition and definition levels at the start of a data page, which say where rows start and which values are
//! null.

use std::borrow::Cow;
use std::ops::Range;

use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescriptor;

use super::codec::PageCodec;
use super::header::{PageHeader, PageKind};
use super::rle::RleValues;

/// How much of a page is decompressed at first to find its levels. The levels of a thousand vectors take 6 KB.
const FIRST_TRY_BYTES: usize = 8 << 10;

pub struct PageLevels<'a> {
    pub repetition: RleValues<'a>,
    pub definition: RleValues<'a>,
    /// Where the values start in the decompressed page.
    pub end: usize,
}

impl<'a> PageLevels<'a> {
    /// `page` is the decompressed page, or enough of its start.
    pub fn parse(header: &PageHeader, column: &ColumnDescriptor, page: &'a [u8]) -> Option<Self> {
        let [repetition, definition] = locate(header, column, page)?;
        let end = definition.end;
        let rle = |range, max: i16| Some(RleValues::levels(page.get(range)?, max as u32, header.values));
        Some(Self {
            repetition: rle(repetition, column.max_rep_level())?,
            definition: rle(definition, column.max_def_level())?,
            end,
        })
    }
}

/// Returns the byte ranges of the repetition and the definition levels. If `page` is too short to hold them, the ranges
/// end beyond it.
fn locate(header: &PageHeader, column: &ColumnDescriptor, page: &[u8]) -> Option<[Range<usize>; 2]> {
    let after_length = |at: usize, max: i16, is_rle: bool| {
        let len = page.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |len| u32::from_le_bytes(*len));
        if max == 0 { Some(at..at) } else { is_rle.then_some(at + 4..at + 4 + len as usize) }
    };
    match header.kind {
        PageKind::Dictionary | PageKind::Unknown => None,
        PageKind::V1 { repetition_is_rle, definition_is_rle } => {
            let repetition = after_length(0, column.max_rep_level(), repetition_is_rle)?;
            let definition = after_length(repetition.end, column.max_def_level(), definition_is_rle)?;
            Some([repetition, definition])
        }
        PageKind::V2 { repetition_bytes, definition_bytes, .. } => {
            Some([0..repetition_bytes, repetition_bytes..repetition_bytes + definition_bytes])
        }
    }
}

/// Decompresses enough of a data page to hold its levels. `stored` may be just the start of the page.
pub fn page_start<'a>(
    header: &PageHeader,
    column: &ColumnDescriptor,
    codec: PageCodec,
    stored: &'a [u8],
) -> Option<Cow<'a, [u8]>> {
    if codec == PageCodec::Uncompressed || matches!(header.kind, PageKind::V2 { .. }) {
        return Some(stored.into());
    }
    let mut wanted = FIRST_TRY_BYTES.min(header.size);
    while wanted <= header.size {
        let start = codec.decompress_start(stored, wanted, header.size)?;
        let [_, definition] = locate(header, column, &start)?;
        if definition.end <= start.len() {
            return Some(start.into());
        }
        wanted = definition.end;
    }
    None
}

/// Returns how many rows start in a data page, and whether its first value starts one. `stored` is the start of the
/// bytes after the header. Returns `None` if it is too short or damaged, or if the codec is not supported.
pub fn rows_started(header: &PageHeader, stored: &[u8], chunk: &ColumnChunkMetaData) -> Option<(usize, bool)> {
    let column = chunk.column_descr();
    let start = page_start(header, column, PageCodec::of(chunk.compression())?, stored)?;
    let (mut rows, mut first) = (0, None);
    PageLevels::parse(header, column, &start)?.repetition.each_value(|level, count| {
        first.get_or_insert(level);
        rows += if level == 0 { count } else { 0 };
        Some(())
    })?;
    Some((rows, first.unwrap_or(0) == 0))
}
