//! Finds the pages of a [`PageRange`], and reads and decompresses them.

use std::ops::Range;

use bytes::Bytes;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::ColumnDescriptor;

use super::codec::PageCodec;
use super::decline::{DecodeError, DecodeResult, OrDecline, require};
use super::header::{Encoding, PageHeader, PageKind};
use crate::error::{Error, Result};
use crate::source::thrift::ThriftError;
use crate::store::Object;

/// The size of the first read of a header. It is enough unless there are statistics, which for text hold two whole
/// strings.
const HEADER_BYTES: usize = 1 << 10;
const MAX_HEADER_BYTES: usize = 16 << 20;

/// Whole pages of one column chunk that hold exactly `rows` rows. This is what the direct decoders are given.
pub struct PageRange<'a> {
    pub column: &'a ColumnChunkMetaData,
    /// Where the dictionary page is in the file, header included, if it is needed and is outside `pages`. Else empty.
    pub dictionary: Range<u64>,
    /// Where the pages are in the file. For a whole row group this is the column chunk, with its dictionary page.
    pub pages: Range<u64>,
    pub rows: usize,
}

/// What pages are read from: an input file, or bytes in memory.
pub trait ReadAt {
    fn read_into(&self, offset: u64, into: &mut [u8]) -> Result<()>;

    /// Reads all of `range` at once if many small reads would be slow. Otherwise returns `None`.
    fn fetch(&self, range: Range<u64>) -> Result<Option<Bytes>>;
}

impl ReadAt for Object {
    fn read_into(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        Object::read_into(self, offset, into)
    }

    fn fetch(&self, range: Range<u64>) -> Result<Option<Bytes>> {
        self.is_remote().then(|| self.read(range)).transpose()
    }
}

impl ReadAt for Bytes {
    fn read_into(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        let bytes = self.get(offset as usize..).and_then(|rest| rest.get(..into.len()));
        into.copy_from_slice(bytes.ok_or_else(|| Error::internal("a page lies outside its column"))?);
        Ok(())
    }

    fn fetch(&self, range: Range<u64>) -> Result<Option<Bytes>> {
        Ok(Some(self.slice(range.start as usize..range.end as usize)))
    }
}

/// An offset in a file, with the bytes from there on if they have been fetched.
#[derive(Clone)]
struct FilePosition<'a> {
    file: &'a dyn ReadAt,
    offset: u64,
    fetched: Option<Bytes>,
}

impl FilePosition<'_> {
    fn read(&self, into: &mut [u8]) -> Result<()> {
        match &self.fetched {
            Some(bytes) => bytes.read_into(0, into),
            None => self.file.read_into(self.offset, into),
        }
    }

    fn advance(&mut self, bytes: usize) {
        self.offset += bytes as u64;
        self.fetched = self.fetched.as_ref().map(|fetched| fetched.slice(bytes..));
    }

    /// Reads the header at this position. The page must end within `remaining` bytes.
    fn header(&self, remaining: usize) -> DecodeResult<PageHeader> {
        let mut len = HEADER_BYTES;
        loop {
            let mut bytes = vec![0; len.min(remaining)];
            self.read(&mut bytes)?;
            match PageHeader::parse(&bytes) {
                Ok(header) if header.len + header.stored <= remaining => return Ok(header),
                Err(ThriftError::Truncated) if len < remaining.min(MAX_HEADER_BYTES) => len *= 8,
                _ => return Err(DecodeError::Declined),
            }
        }
    }
}

/// A page whose header has been read.
pub struct StoredPage<'a> {
    pub header: PageHeader,
    /// The codec of all but the first `raw_bytes`.
    pub codec: PageCodec,
    /// The length of a V2 page's levels, which are never compressed. It is 0 for other pages.
    pub raw_bytes: usize,
    position: FilePosition<'a>,
}

impl<'a> StoredPage<'a> {
    fn new(header: PageHeader, codec: PageCodec, position: FilePosition<'a>) -> DecodeResult<Self> {
        let (raw_bytes, codec) = match header.kind {
            PageKind::V2 { repetition_bytes, definition_bytes, compressed, .. } => {
                (repetition_bytes + definition_bytes, if compressed { codec } else { PageCodec::Uncompressed })
            }
            _ => (0, codec),
        };
        require(raw_bytes <= header.stored.min(header.size))?;
        require(codec != PageCodec::Uncompressed || header.stored == header.size)?;
        require(header.encoding != Encoding::Other)?;
        Ok(Self { header, codec, raw_bytes, position })
    }

    /// Fills `stored`, which has `header.stored` bytes, and verifies the checksum if the page has one.
    pub fn read(&self, stored: &mut [u8]) -> DecodeResult<()> {
        self.position.read(stored)?;
        require(self.header.crc.is_none_or(|crc| crc == crc32fast::hash(stored)))
    }

    /// Reads the page into `scratch`, and decompresses it to the start of `output`.
    pub fn decompress<'o>(&self, scratch: &mut [u8], output: &'o mut [u8]) -> DecodeResult<&'o mut [u8]> {
        let output = output.get_mut(..self.header.size).or_decline()?;
        if self.codec == PageCodec::Uncompressed {
            self.read(output)?;
        } else {
            let stored = &mut scratch[..self.header.stored];
            self.read(stored)?;
            let (raw, compressed) = stored.split_at(self.raw_bytes);
            output[..raw.len()].copy_from_slice(raw);
            self.codec.decompress(compressed, &mut output[raw.len()..]).or_decline()?;
        }
        Ok(output)
    }

    /// Checks a V2 header's count of nulls against `present`, the number of values that the levels show.
    pub fn check_present(&self, present: usize) -> DecodeResult<()> {
        match self.header.kind {
            PageKind::V2 { nulls, .. } => require(nulls + present <= self.header.values),
            _ => Ok(()),
        }
    }
}

/// The pages of one range, in order. The first is a dictionary page if and only if a data page refers to one.
pub struct StoredPages<'a> {
    pub column: &'a ColumnDescriptor,
    pub pages: Vec<StoredPage<'a>>,
    pub rows: usize,
}

impl<'a> StoredPages<'a> {
    /// Reads only the headers from a local file, and the whole range from a remote one.
    fn find(file: &'a dyn ReadAt, range: &PageRange<'a>) -> DecodeResult<Self> {
        let codec = PageCodec::of(range.column.compression()).or_decline()?;
        let is_dictionary = |page: &StoredPage| page.header.kind == PageKind::Dictionary;
        let mut pages = read_headers(file, range.pages.clone(), codec)?;
        let known_bytes: usize = pages.iter().map(|page| page.header.len + page.header.stored).sum();
        let mut dictionary = pages.first().is_some_and(is_dictionary).then(|| pages.remove(0));
        require(!pages.iter().any(is_dictionary))?;
        let values: usize = pages.iter().map(|page| page.header.values).sum();
        // A page that was skipped must not have held any of the chunk's values.
        let range_bytes = range.pages.end - range.pages.start;
        if known_bytes as u64 != range_bytes && range_bytes as i64 == range.column.compressed_size() {
            require(values as i64 == range.column.num_values())?;
        }

        if pages.iter().any(|page| page.header.encoding == Encoding::Dictionary) {
            if dictionary.is_none() {
                dictionary = read_headers(file, range.dictionary.clone(), codec)?.pop().filter(is_dictionary);
            }
            pages.insert(0, dictionary.filter(|page| page.header.encoding == Encoding::Plain).or_decline()?);
        }
        // Buffers are sized from the headers, so the headers must not exceed the footer's totals.
        let size: usize = pages.iter().map(|page| page.header.size).sum();
        require(size as i64 <= range.column.uncompressed_size() && values as i64 <= range.column.num_values())?;
        let column = range.column.column_descr();
        require(column.max_rep_level() > 0 || values == range.rows)?;
        Ok(Self { column, pages, rows: range.rows })
    }
}

pub fn find_pages<'a>(file: &'a dyn ReadAt, ranges: &[PageRange<'a>]) -> DecodeResult<Vec<StoredPages<'a>>> {
    ranges.iter().map(|range| StoredPages::find(file, range)).collect()
}

fn read_headers(file: &dyn ReadAt, range: Range<u64>, codec: PageCodec) -> DecodeResult<Vec<StoredPage<'_>>> {
    let mut pages = Vec::new();
    if range.is_empty() {
        return Ok(pages);
    }
    let mut position = FilePosition { file, offset: range.start, fetched: file.fetch(range.clone())? };
    while position.offset < range.end {
        let header = position.header((range.end - position.offset) as usize)?;
        position.advance(header.len);
        if header.kind != PageKind::Unknown {
            pages.push(StoredPage::new(header, codec, position.clone())?);
        }
        position.advance(header.stored);
    }
    Ok(pages)
}

pub fn all_pages<'p, 'a>(ranges: &'p [StoredPages<'a>]) -> impl Iterator<Item = &'p StoredPage<'a>> {
    ranges.iter().flat_map(|range| &range.pages)
}

/// The size of a `scratch` buffer that is large enough to decompress any of these pages.
pub fn scratch_bytes(ranges: &[StoredPages]) -> usize {
    let compressed = all_pages(ranges).filter(|page| page.codec != PageCodec::Uncompressed);
    compressed.map(|page| page.header.stored).max().unwrap_or(0)
}
