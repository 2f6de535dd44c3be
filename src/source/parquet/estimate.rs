//! Estimates the size of Parquet values once they are decoded.
//!
//! For most pages that is their uncompressed size. But a dictionary or a prefix encoding (`DELTA_BYTE_ARRAY`) can store
//! a long string in a few bits, so a megabyte of pages can hold a terabyte of text. Where no cheap bound rules that
//! out, the strings are decoded and measured.

use parquet::basic::{Encoding, Type};
use parquet::column::page::Page;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescriptor;

use super::footer;
use super::projection::Leaf;
use super::queue::PageQueue;
use crate::error::Result;
use crate::panics::catch_panic;
use crate::source::pages::header::PageKind;

/// The size of the Arrow view that each string takes beside its bytes.
pub(super) const VIEW_BYTES: u64 = 16;

/// The most by which an estimate may fall short, for one column chunk or page.
const MAX_UNDERESTIMATE: u64 = 32 << 20;

/// The most page headers of a column chunk that are read to estimate memory. Each read of a remote file is a round
/// trip.
const MAX_LOCAL_HEADERS: usize = 1024;
const MAX_REMOTE_HEADERS: usize = 1;

/// A column chunk up to this size is assumed to be in memory whole, and its headers are not read for an estimate. Most
/// writers aim at 1 MiB for a dictionary and 1 MiB for a page.
pub(super) const SMALL_COLUMN_CHUNK: u64 = 2 << 20;

/// Prefix-encoded strings that take fewer stored bytes than this, on average, may be mostly prefix.
const SHORT_SUFFIX: u64 = 256;

/// A page is measured in steps of rows, and its size is known at the end of each. A step of a dictionary-encoded page
/// has at most about this many bytes, and one of a prefix-encoded page has this many rows.
const STEP_BYTES: u64 = 64 << 10;
const PREFIX_STEP_ROWS: usize = 16;

/// The decoded size of `values` that take `size` bytes uncompressed, if every string is stored in full.
pub(super) fn plain_bytes(column: &ColumnDescriptor, values: u64, size: u64) -> u64 {
    let width = match column.physical_type() {
        Type::BYTE_ARRAY => return size.saturating_add(values.saturating_mul(VIEW_BYTES)),
        Type::BOOLEAN => 1,
        Type::INT32 | Type::FLOAT => 4,
        Type::INT64 | Type::DOUBLE | Type::INT96 => 8,
        Type::FIXED_LEN_BYTE_ARRAY => column.type_length().max(1) as u64,
    };
    size.max(values.saturating_mul(width))
}

/// Estimates the decoded size of a whole column chunk, from the footer and at most one page header. Returns `None` if
/// it must be measured.
pub(super) fn column_chunk_bytes(leaf: Leaf) -> Result<Option<u64>> {
    let column = leaf.column;
    let (values, size) = (column.num_values() as u64, footer::uncompressed_bytes(column));
    let stored = plain_bytes(column.column_descr(), values, size);
    if is_size_known(leaf) {
        return Ok(Some(stored));
    }
    // No string is longer than the whole column chunk.
    let is_small = values.saturating_mul(size) <= MAX_UNDERESTIMATE;
    if may_share_prefixes(leaf, values, size) {
        return Ok(is_small.then_some(stored));
    }
    let has_dictionary =
        column.encodings().any(|encoding| matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY));
    if !has_dictionary || (is_small && leaf.input.object.is_remote()) {
        return Ok(Some(stored));
    }
    let first = match leaf.header_at(footer::byte_range(column).start) {
        // The general decoder may still be able to read it.
        Err(_) if is_small => return Ok(Some(stored)),
        first => first?,
    };
    match first.kind {
        PageKind::Dictionary => {}
        // The dictionary may come after it, and only a cursor reads that far.
        PageKind::Unknown => return Ok(None),
        _ => return Ok(Some(stored)),
    }
    // Each entry is used at least once, and no further use is longer than the whole dictionary.
    let nulls = column.statistics().and_then(|statistics| statistics.null_count_opt()).unwrap_or(0);
    let repeats = values.saturating_sub(nulls).saturating_sub(first.values as u64);
    let at_most = repeats.saturating_mul(first.size as u64);
    Ok((at_most <= MAX_UNDERESTIMATE).then(|| stored.saturating_add(at_most / first.values.max(1) as u64)))
}

/// Whether the footer alone gives the decoded size of a column chunk.
pub(super) fn is_size_known(leaf: Leaf) -> bool {
    leaf.column.column_type() != Type::BYTE_ARRAY || leaf.column.unencoded_byte_array_data_bytes().is_some()
}

/// The sizes of the pages of one column chunk that are in memory at a time, while its row group is split.
#[derive(Clone, Copy, Default)]
pub(super) struct PageSizes {
    pub dictionary: u64,
    pub stored_dictionary: u64,
    pub largest_data_page: u64,
}

impl PageSizes {
    /// Reads page headers, and stops at damage, which the batch that holds it will report.
    pub fn of(leaf: Leaf) -> Self {
        let mut unseen = leaf.column.uncompressed_size() as u64;
        if unseen <= SMALL_COLUMN_CHUNK {
            return Self { largest_data_page: unseen, ..Self::default() };
        }
        let (mut sizes, mut unread) = (Self::default(), footer::byte_range(leaf.column));
        for _ in 0..if leaf.input.object.is_remote() { MAX_REMOTE_HEADERS } else { MAX_LOCAL_HEADERS } {
            let Some(header) = (!unread.is_empty()).then(|| leaf.header_at(unread.start).ok()).flatten() else { break };
            let size = (header.size as u64).min(unseen);
            if header.kind == PageKind::Dictionary {
                (sizes.dictionary, sizes.stored_dictionary) = (size, (header.stored as u64).min(size));
            } else {
                sizes.largest_data_page = sizes.largest_data_page.max(size);
            }
            unread.start += (header.len + header.stored) as u64;
            unseen -= size;
        }
        if sizes.largest_data_page == 0 {
            // Writers end a dictionary and a data page at about the same size.
            sizes.largest_data_page = sizes.dictionary.min(unseen);
        }
        sizes
    }
}

pub(super) fn may_share_prefixes(leaf: Leaf, values: u64, size: u64) -> bool {
    leaf.column.encodings().any(|encoding| encoding == Encoding::DELTA_BYTE_ARRAY)
        && size / values.max(1) < SHORT_SUFFIX
}

/// The lengths of the strings in a dictionary.
#[derive(Clone, Copy, Default)]
pub(super) struct EntryLengths {
    mean: u64,
    longest: u64,
}

impl EntryLengths {
    pub fn of(dictionary: &Page) -> Self {
        let mut rest = &dictionary.buffer()[..];
        let mut longest = 0;
        while let Some((len, after)) = rest.split_first_chunk() {
            let len = (u32::from_le_bytes(*len) as usize).min(after.len());
            longest = longest.max(len as u64);
            rest = &after[len..];
        }
        Self { mean: dictionary.buffer().len() as u64 / u64::from(dictionary.num_values().max(1)), longest }
    }

    /// Estimates the decoded size of `values` references to these entries. Returns `None` if it must be measured.
    pub fn decoded_bytes(self, values: u64) -> Option<u64> {
        let is_even = self.longest <= self.mean * 4 || values * self.longest <= MAX_UNDERESTIMATE / 8;
        is_even.then(|| values * (self.mean + VIEW_BYTES))
    }

    pub fn step_rows(entries: Option<Self>) -> usize {
        entries.map_or(PREFIX_STEP_ROWS, |entries| (STEP_BYTES / entries.longest.max(1)).max(1) as usize)
    }
}

/// Decodes one data page of strings, which follows its dictionary in `pages` if it has one. Returns the number of rows
/// and the decoded size of each step.
pub(super) fn measure(leaf: Leaf, pages: Vec<Page>, step_rows: usize) -> Result<Vec<(usize, u64)>> {
    let measure = || -> Result<_, ParquetError> {
        let queue = Box::new(PageQueue::new(pages, 0));
        let mut reader = ColumnReaderImpl::<ByteArrayType>::new(leaf.column.column_descr_ptr(), queue);
        let (mut definition, mut repetition, mut values) = (Vec::new(), Vec::new(), Vec::<ByteArray>::new());
        let mut steps = Vec::new();
        loop {
            let (rows, _, levels) =
                reader.read_records(step_rows, Some(&mut definition), Some(&mut repetition), &mut values)?;
            if levels == 0 {
                return Ok(steps);
            }
            let bytes: u64 = values.drain(..).map(|value| value.len() as u64).sum();
            steps.push((rows, bytes + levels as u64 * VIEW_BYTES));
            definition.clear();
            repetition.clear();
        }
    };
    catch_panic(measure).map_err(|panic| leaf.damaged(panic))?.map_err(|error| leaf.damaged(error))
}
