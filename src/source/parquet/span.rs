//! The pages that hold some rows of one leaf column, and their decompression.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use indicatif::HumanBytes;
use parquet::basic::Compression;
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::footer;
use super::projection::Leaf;
use crate::error::Result;
use crate::panics::catch_panic;
use crate::source::allocation::{self, can_allocate};
use crate::source::pages::PageRange;
use crate::source::pages::header::{PageHeader, PageKind};

/// The pages of one leaf that hold any value of a slice of rows.
pub(super) struct LeafPages {
    pub dictionary: Option<Arc<PageSpan>>,
    /// The data pages, in the file's order.
    pub spans: Vec<Arc<PageSpan>>,
    /// The number of rows in these pages before the slice starts. The first of them may have started on an earlier
    /// page.
    pub skip: usize,
    /// Whether the pages hold no other rows, and need no large dictionary that other batches need too.
    pub is_self_contained: bool,
    /// What decoding these pages takes beside the slice's own rows, as a share of its decoded size.
    pub extra_bytes: u64,
}

impl LeafPages {
    pub fn whole(column: &ColumnChunkMetaData) -> Self {
        Self {
            dictionary: None,
            spans: vec![PageSpan::new(footer::byte_range(column))],
            skip: 0,
            is_self_contained: true,
            extra_bytes: 0,
        }
    }

    /// The pages as the direct decoders take them, if they are self-contained.
    pub fn page_range<'a>(&self, leaf: Leaf<'a>, rows: usize) -> Option<PageRange<'a>> {
        let dictionary = self.dictionary.as_ref().map_or(0..0, |span| span.bytes.clone());
        let page_range = PageRange { column: leaf.column, dictionary, pages: self.bytes(), rows };
        self.is_self_contained.then_some(page_range)
    }

    /// Returns the dictionary page if it is needed, and then the data pages, all decompressed.
    pub fn decompress(&self, leaf: Leaf) -> Result<Vec<Page>> {
        let object = &leaf.input.object;
        let mut pages = self.dictionary.as_ref().map_or(Ok(Vec::new()), |span| span.read(leaf))?;
        // One request fetches all that is left of a remote file's pages.
        let mut fetched: Option<(u64, Bytes)> = None;
        for span in &self.spans {
            pages.extend(span.decompress(leaf, |range| {
                if !object.is_remote() {
                    return object.read(range);
                }
                let (start, bytes) = match &fetched {
                    Some(fetched) => fetched,
                    None => fetched.insert((range.start, object.read(range.start..self.bytes().end)?)),
                };
                Ok(bytes.slice((range.start - start) as usize..(range.end - start) as usize))
            })?);
        }
        Ok(pages)
    }

    fn bytes(&self) -> Range<u64> {
        self.spans.first().zip(self.spans.last()).map_or(0..0, |(first, last)| first.bytes.start..last.bytes.end)
    }
}

/// One or more consecutive pages. If several batches each need some of their rows, they share the span, and it is
/// decompressed only once.
pub(super) struct PageSpan {
    pub bytes: Range<u64>,
    /// The decompressed pages. They are cached only if the span has more than one owner.
    shared: OnceLock<Result<Vec<Page>>>,
}

impl PageSpan {
    pub fn new(bytes: Range<u64>) -> Arc<Self> {
        Arc::new(Self { bytes, shared: OnceLock::new() })
    }

    /// A span of the same pages that does not share this one's cache.
    pub fn uncached(&self) -> Arc<Self> {
        Self::new(self.bytes.clone())
    }

    pub fn read(self: &Arc<Self>, leaf: Leaf) -> Result<Vec<Page>> {
        self.decompress(leaf, |range| leaf.input.object.read(range))
    }

    fn decompress(self: &Arc<Self>, leaf: Leaf, fetch: impl FnOnce(Range<u64>) -> Result<Bytes>) -> Result<Vec<Page>> {
        let decompress = || decompress(leaf, fetch(self.bytes.clone())?);
        if Arc::strong_count(self) == 1 && self.shared.get().is_none() {
            return decompress();
        }
        self.shared.get_or_init(decompress).clone()
    }
}

fn decompress(leaf: Leaf, stored: Bytes) -> Result<Vec<Page>> {
    // The `parquet` crate refuses pages of unknown types, so it is given the pages between them.
    let (mut pages, mut start, mut at) = (Vec::new(), 0, 0);
    // A header that our parser refuses ends these checks. The `parquet` crate then either reads it or reports it.
    while let Ok(header) = PageHeader::parse(stored.get(at..).unwrap_or_default()) {
        check_sizes(leaf, &header)?;
        if !can_allocate(header.size) {
            return Err(
                leaf.error(format!("has a page of {}, more than fits in memory", HumanBytes(header.size as u64)))
            );
        }
        let end = at + header.len + header.stored;
        if header.kind == PageKind::Unknown && end <= stored.len() {
            pages.extend(decompress_known(leaf, stored.slice(start..at))?);
            start = end;
        }
        at = end;
    }
    pages.extend(decompress_known(leaf, stored.slice(start..))?);
    if start > 0 && stored.len() as i64 == leaf.column.compressed_size() {
        let data_pages = pages.iter().filter(|page| page.is_data_page());
        check_no_values_skipped(leaf, data_pages.map(|page| u64::from(page.num_values())).sum())?;
    }
    Ok(pages)
}

fn decompress_known(leaf: Leaf, stored: Bytes) -> Result<Vec<Page>> {
    let decode = || {
        let alone = ColumnChunkMetaData::builder(leaf.column.column_descr_ptr())
            .set_compression(leaf.column.compression())
            .set_total_compressed_size(stored.len() as i64);
        SerializedPageReader::new(Arc::new(stored.clone()), &alone.build()?, 0, None)?.collect::<Result<_, _>>()
    };
    catch_panic(decode).map_err(|panic| leaf.damaged(panic))?.map_err(|error| leaf.damaged(error))
}

/// Checks a column chunk that has pages of unknown types, given the number of `values` in its data pages. Counting rows
/// would not do, since a page may hold only the middle of a list.
pub(super) fn check_no_values_skipped(leaf: Leaf, values: u64) -> Result<()> {
    let claimed = leaf.column.num_values();
    if values as i64 == claimed {
        return Ok(());
    }
    Err(leaf.damaged(format!("it has a page of an unknown type, and the others hold {values} of its {claimed} values")))
}

/// Refuses a header that states more than its page can hold, because the `parquet` crate would allocate that much.
pub(super) fn check_sizes(leaf: Leaf, header: &PageHeader) -> Result<()> {
    let ratio = match leaf.column.compression() {
        Compression::UNCOMPRESSED => 1,
        Compression::SNAPPY => allocation::SNAPPY_MAX_RATIO,
        Compression::LZ4 | Compression::LZ4_RAW => allocation::LZ4_MAX_RATIO,
        Compression::GZIP(_) => allocation::GZIP_MAX_RATIO,
        Compression::ZSTD(_) => allocation::ZSTD_MAX_RATIO,
        Compression::BROTLI(_) | Compression::LZO => usize::MAX,
    };
    if header.size > header.stored.saturating_mul(ratio) {
        return Err(leaf.damaged(format!("a page of {} bytes claims to hold {}", header.stored, header.size)));
    }
    if header.kind == PageKind::Dictionary && header.values > header.size {
        return Err(leaf.damaged(format!("a dictionary of {} bytes claims {} entries", header.size, header.values)));
    }
    Ok(())
}
