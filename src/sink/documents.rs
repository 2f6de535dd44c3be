//! Rows of tokens as documents, for the outputs that hold only tokens.

use std::ops::Range;

use arrow_array::Int64Array;
use arrow_array::cast::AsArray;
use arrow_buffer::Buffer;

use super::context::WrittenCounts;
use super::rows::{Column, Rows};
use crate::batch::{HostColumn, Layout};
use crate::error::{Error, Result};

pub const TOKENS_WRITTEN: &str = "tokens_written";

pub struct Documents {
    ids: HostColumn,
    source_rows: Int64Array,
}

/// A document that has tokens.
pub struct Document {
    /// Its range in the ids of all documents.
    pub tokens: Range<usize>,
    pub source_row: i64,
}

/// Every reason for which an output drops a row. The funnel tells them from the reader's by this list.
pub const DROP_REASONS: [&str; 2] = [EMPTY, NULL];
const EMPTY: &str = "empty";
const NULL: &str = "null";

/// The reason for which a row of ids is dropped from an output that holds only tokens, if it is.
pub fn why_not_a_document(ids: &Layout, row: usize) -> Option<&'static str> {
    ids.range(row).is_empty().then(|| if ids.is_valid(row) { EMPTY } else { NULL })
}

impl Documents {
    /// `rows` has a column of ids and one of source rows. Null and empty rows are counted as dropped.
    pub fn new(rows: Rows, written: &mut WrittenCounts) -> Result<Self> {
        let [Column::Flat(ids), Column::Arrow(source_rows)] = rows.columns.as_slice() else {
            return Err(Error::internal("these rows are not documents"));
        };
        for reason in (0..ids.layout.rows()).filter_map(|row| why_not_a_document(&ids.layout, row)) {
            *written.dropped.entry(reason).or_default() += 1;
        }
        Ok(Self { ids: ids.clone(), source_rows: source_rows.as_primitive().clone() })
    }

    pub fn tokens(&self) -> usize {
        self.ids.layout.values()
    }

    /// A slice of the ids, without a copy.
    pub fn ids(&self, tokens: Range<usize>) -> Buffer {
        let size = self.ids.dtype.size();
        self.ids.bytes.slice_with_length(tokens.start * size, tokens.len() * size)
    }

    pub fn iter(&self) -> impl Iterator<Item = Document> {
        let document = |(row, &source_row)| Document { tokens: self.ids.layout.range(row), source_row };
        self.source_rows.values().iter().enumerate().map(document).filter(|document| !document.tokens.is_empty())
    }
}
