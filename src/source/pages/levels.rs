//! The levels at the start of a data page, which tell nulls and where rows begin.

use std::borrow::Cow;
use std::ops::Range;

use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescriptor;

use super::codec::Codec;
use super::header::{Header, Kind};
use super::runs::Runs;

/// A first try at the bytes that hold a page's levels. A thousand vectors take 6 KB.
const LIKELY_BYTES: usize = 8 << 10;

pub struct Levels<'a> {
    pub repetition: Runs<'a>,
    pub definition: Runs<'a>,
    /// Where the values start in the decompressed page.
    pub end: usize,
}

impl<'a> Levels<'a> {
    /// `page` is the decompressed page, or enough of its start.
    pub fn parse(header: &Header, column: &ColumnDescriptor, page: &'a [u8]) -> Option<Self> {
        let [repetition, definition] = locate(header, column, page)?;
        let end = definition.end;
        let runs = |range, max: i16| Some(Runs::levels(page.get(range)?, max as u32, header.values));
        Some(Self {
            repetition: runs(repetition, column.max_rep_level())?,
            definition: runs(definition, column.max_def_level())?,
            end,
        })
    }
}

/// Where repetition and definition levels lie. If `page` is too short to tell, they end past it.
fn locate(header: &Header, column: &ColumnDescriptor, page: &[u8]) -> Option<[Range<usize>; 2]> {
    let after_length = |at: usize, max: i16, is_runs: bool| {
        let len = page.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |len| u32::from_le_bytes(*len));
        if max == 0 { Some(at..at) } else { is_runs.then_some(at + 4..at + 4 + len as usize) }
    };
    match header.kind {
        Kind::Dictionary => None,
        Kind::V1 { repetition_runs, definition_runs } => {
            let repetition = after_length(0, column.max_rep_level(), repetition_runs)?;
            let definition = after_length(repetition.end, column.max_def_level(), definition_runs)?;
            Some([repetition, definition])
        }
        Kind::V2 { repetition_bytes, definition_bytes, .. } => {
            Some([0..repetition_bytes, repetition_bytes..repetition_bytes + definition_bytes])
        }
    }
}

/// Enough of a decompressed data page to hold its levels, from enough of its stored bytes.
pub fn page_start<'a>(
    header: &Header,
    column: &ColumnDescriptor,
    codec: Codec,
    stored: &'a [u8],
) -> Option<Cow<'a, [u8]>> {
    if codec == Codec::Uncompressed || matches!(header.kind, Kind::V2 { .. }) {
        return Some(stored.into());
    }
    let mut wanted = LIKELY_BYTES.min(header.size);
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

/// How many rows begin in a data page, and whether its first value begins one. `stored` is the start of what follows
/// the header. `None` if that is too little, or damaged, or in another codec.
pub fn rows_begun(header: &Header, stored: &[u8], chunk: &ColumnChunkMetaData) -> Option<(usize, bool)> {
    let column = chunk.column_descr();
    let start = page_start(header, column, Codec::of(chunk.compression())?, stored)?;
    let (mut rows, mut first) = (0, None);
    Levels::parse(header, column, &start)?.repetition.each_value(|level, count| {
        first.get_or_insert(level);
        rows += if level == 0 { count } else { 0 };
        Some(())
    })?;
    Some((rows, first.unwrap_or(0) == 0))
}
