//! The metadata at a Parquet file's end, checked so that later arithmetic can trust it.

use std::ops::Range;

use arrow_schema::{DataType, Field, FieldRef, Fields};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};

use super::depth::{self, SchemaError};
use crate::batch::import;
use crate::error::Result;
use crate::source::columns;
use crate::source::file::InputFile;
use crate::source::format::PARQUET_MAGIC;
use crate::source::throttle::Permit;

/// The footer's length and the magic.
const TAIL_BYTES: usize = 8;

/// The size of the first read. Most footers fit in it, so they need no second one.
const FIRST_READ: u64 = 64 << 10;

/// About how many times its stored size a footer takes once it is parsed.
const PARSED_RATIO: usize = 8;

pub(super) struct Footer {
    pub metadata: ParquetMetaData,
    pub fields: Fields,
}

impl Footer {
    /// A large footer comes with a permit for its memory. Keep that until the footer is dropped or is part of a reader,
    /// which accounts for it from then on.
    pub fn read(input: &InputFile) -> Result<(Self, Option<Permit>)> {
        let damaged = |error| input.error_from(format!("its footer is damaged: {}", describe(&error)), error);
        let (bytes, permit) = footer_bytes(input)?;
        depth::check(&bytes).map_err(|error| match error {
            SchemaError::TooDeep => input.error(columns::too_deep()),
            SchemaError::Malformed => input.error("its footer is damaged: the schema cannot be parsed"),
        })?;
        let metadata = ParquetMetaDataReader::decode_metadata(&bytes).map_err(damaged)?;
        check_counts(&metadata, input.object.len()).map_err(|cause| damaged(ParquetError::General(cause)))?;
        let file = metadata.file_metadata();
        // The embedded Arrow schema only refines types, so a stale or foreign one is no reason to refuse the data.
        let schema = parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata())
            .or_else(|_| parquet_to_arrow_schema(file.schema_descr(), None))
            .map_err(|error| input.error_from(format!("its schema cannot be read: {}", describe(&error)), error))?;
        Ok((Self { fields: schema.fields, metadata }, permit))
    }

    /// The index of each field's first leaf.
    pub fn first_leaves(&self) -> impl Iterator<Item = usize> {
        self.fields.iter().scan(0, |next, field| Some(std::mem::replace(next, *next + import::leaf_count(field))))
    }

    /// The fields, with the null type for each column that the statistics show to have no value. Its own type then means
    /// little: pandas gives float64 to a column of strings that are all missing.
    pub fn fields_with_values(&self) -> Fields {
        let with_values = |(field, leaf): (&FieldRef, usize)| {
            let is_null = |group: &RowGroupMetaData| {
                let nulls = || group.columns().get(leaf)?.statistics()?.null_count_opt();
                group.num_rows() == 0 || (!field.data_type().is_nested() && nulls() == Some(group.num_rows() as u64))
            };
            match self.metadata.row_groups().iter().all(is_null) {
                true => Field::new(field.name(), DataType::Null, true).into(),
                false => field.clone(),
            }
        };
        self.fields.iter().zip(self.first_leaves()).map(with_values).collect()
    }
}

fn footer_bytes(input: &InputFile) -> Result<(bytes::Bytes, Option<Permit>)> {
    let len = input.object.len();
    let tail = input.object.read(len.saturating_sub(FIRST_READ)..len)?;
    let Some((before, [a, b, c, d, ..])) =
        tail.split_last_chunk::<TAIL_BYTES>().filter(|_| tail.ends_with(PARQUET_MAGIC))
    else {
        return Err(input.error("it is cut off or still being written: it starts as Parquet, but has no footer"));
    };
    let footer = u64::from(u32::from_le_bytes([*a, *b, *c, *d]));
    let end = len - TAIL_BYTES as u64;
    match before.len().checked_sub(footer as usize) {
        Some(start) => Ok((tail.slice(start..before.len()), None)),
        None if footer < end => {
            let permit = Permit::acquire(footer as usize * PARSED_RATIO);
            Ok((input.object.read(end - footer..end)?, Some(permit)))
        }
        None => Err(input.error(format!("it is damaged: it has {len} bytes, but claims a footer of {footer}"))),
    }
}

fn check_counts(metadata: &ParquetMetaData, file_bytes: u64) -> Result<(), String> {
    let mut rows = 0i64;
    for (index, group) in metadata.row_groups().iter().enumerate() {
        let total = rows.checked_add(group.num_rows()).filter(|_| group.num_rows() >= 0);
        rows = total.ok_or_else(|| format!("row group {index} claims {} rows", group.num_rows()))?;
        for column in group.columns() {
            let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
            let counts = [start, column.compressed_size(), column.uncompressed_size(), column.num_values()];
            if counts.iter().any(|&count| count < 0) || byte_range(column).end > file_bytes {
                let name = column.column_path().string();
                return Err(format!("column `{name}` of row group {index} lies outside the file's {file_bytes} bytes"));
            }
        }
    }
    match metadata.file_metadata().num_rows() {
        // Some writers leave the total at 0.
        stated if stated > rows => Err(format!("it claims {stated} rows, but its row groups have {rows}")),
        _ => Ok(()),
    }
}

/// Says why the pages of `column` cannot be read, if the footer already shows that.
pub(super) fn unsupported(column: &ColumnChunkMetaData) -> Option<&'static str> {
    if column.compression() == Compression::LZO {
        return Some("is compressed with LZO, which no Arrow library reads; write it again with Snappy or zstd");
    }
    column.file_path().filter(|path| !path.is_empty()).map(|_| "is kept in another file; name that file instead")
}

pub(super) fn byte_range(column: &ColumnChunkMetaData) -> Range<u64> {
    let (start, len) = column.byte_range();
    start..start + len
}

/// The uncompressed size of a column chunk. If the footer gives the size of its strings before dictionary encoding, and
/// that is larger, it is used instead.
pub(super) fn uncompressed_bytes(column: &ColumnChunkMetaData) -> u64 {
    column.uncompressed_size().max(column.unencoded_byte_array_data_bytes().unwrap_or(0)) as u64
}

/// The text of an error from the `parquet` crate, without the prefixes that each of its layers adds.
pub(super) fn describe(error: &impl ToString) -> String {
    const LAYERS: [&str; 5] = ["Parquet argument error: ", "Parquet error: ", "Arrow: ", "External: ", "EOF: "];
    LAYERS.iter().fold(error.to_string(), |text, layer| text.replace(layer, ""))
}
