//! The pages that hold some rows of one leaf column, still in the file.

use std::ops::Range;

use parquet::file::metadata::ColumnChunkMetaData;

/// Whole pages of one column chunk that hold exactly `rows` rows.
pub struct Stretch<'a> {
    pub row_group: usize,
    pub column: &'a ColumnChunkMetaData,
    /// The file's bytes of a dictionary page, header included, if it is apart from `pages`. Otherwise empty.
    pub dictionary: Range<u64>,
    /// For a whole row group this is the whole column chunk, which starts with its dictionary page.
    pub pages: Range<u64>,
    pub rows: usize,
}
