//! Converts string and binary arrays to text columns, and validates their UTF-8.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_buffer::{Buffer, NullBufferBuilder};
use arrow_schema::{DataType, Field};
use indicatif::HumanBytes;

use super::error::{RowError, column_error};
use super::types::without_dictionary;
use crate::batch::{Batch, DType, HostColumn, Layout, MAX_VALUES};
use crate::error::Result;
use crate::limits::ROW_BYTES;

/// A row of this size is not copied if that can be avoided. Smaller rows are, because a GPU uploads faster from the
/// pool, and a copy frees the rest of the page or record batch that they came from.
const HUGE_ROW: usize = 4 << 20;

/// Whether a field can be read as text. Binary can, because older writers do not annotate strings. So can a column of
/// the null type.
pub fn is_text(field: &Field) -> bool {
    let values = without_dictionary(field.data_type());
    values.is_null() || is_string(values) || is_binary(values)
}

/// Whether a field is nullable strings with no further meaning, so that a column of text says all about its values.
pub fn is_plain_string(field: &Field) -> bool {
    is_string(field.data_type()) && field.is_nullable() && field.extension_type_name().is_none()
}

pub(super) fn is_string(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
}

pub(super) fn is_binary(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
}

/// Converts an array that [`is_text`] to a column whose rows are in one buffer.
pub fn text(array: &dyn Array, name: &str, batch: &mut Batch) -> Result<HostColumn> {
    let mut rows = byte_rows(array);
    for (index, row) in rows.iter_mut().enumerate() {
        if let Some(Err(error)) = row.map(check) {
            error.mark_bad(batch, index, name);
            *row = None;
        }
    }
    let total: usize = rows.iter().flatten().map(|row| row.len()).sum();
    if total > MAX_VALUES {
        let cause = format!("{} rows that are stored together hold {}", rows.len(), HumanBytes(total as u64));
        return Err(column_error(batch, name, cause + "; write the file again with smaller pages"));
    }

    let mut offsets = Vec::with_capacity(rows.len() + 1);
    let mut nulls = NullBufferBuilder::new(rows.len());
    let (mut end, mut longest) = (0, 0);
    offsets.push(0);
    for row in &rows {
        let len = row.map_or(0, <[u8]>::len);
        (end, longest) = (end + len, longest.max(len));
        offsets.push(end as u32);
        nulls.append(row.is_some());
    }
    let shared = (longest >= HUGE_ROW).then(|| share(array, &rows)).flatten();
    let bytes = shared.map_or_else(|| concatenate(&rows, total, batch), Ok)?;
    Ok(HostColumn::new(Layout::lists(offsets, nulls.finish()), DType::U8, bytes))
}

fn concatenate(rows: &[Option<&[u8]>], total: usize, batch: &Batch) -> Result<Buffer> {
    let (mut bytes, mut end) = (batch.pool().take(total)?, 0);
    for text in rows.iter().flatten() {
        bytes[end..end + text.len()].copy_from_slice(text);
        end += text.len();
    }
    Ok(bytes.freeze(total))
}

/// Returns `rows` as a slice of one of `array`'s buffers, if they are adjacent in it.
fn share(array: &dyn Array, rows: &[Option<&[u8]>]) -> Option<Buffer> {
    let mut rows = rows.iter().flatten().filter(|row| !row.is_empty()).map(|row| row.as_ptr_range());
    let first = rows.next()?;
    let end = rows.try_fold(first.end, |end, row| (row.start == end).then_some(row.end))?;
    let (start, len) = (first.start.addr(), end.addr() - first.start.addr());
    // A dictionary keeps its strings in its child.
    let data = array.to_data();
    data.child_data().first().unwrap_or(&data).buffers().iter().find_map(|buffer| {
        let offset = start.checked_sub(buffer.as_ptr().addr())?;
        (offset + len <= buffer.len()).then(|| buffer.slice_with_length(offset, len))
    })
}

fn check(row: &[u8]) -> Result<(), RowError> {
    if row.len() > ROW_BYTES {
        let (found, limit) = (HumanBytes(row.len() as u64), HumanBytes(ROW_BYTES as u64));
        return Err(RowError::new("row_too_large", format!("has {found} of text, and the limit for a row is {limit}")));
    }
    match simdutf8::compat::from_utf8(row) {
        Ok(_) => Ok(()),
        Err(error) => {
            let at = error.valid_up_to();
            Err(RowError::new("invalid_utf8", format!("is not valid UTF-8: byte {at} is {:#04x}", row[at])))
        }
    }
}

/// The rows of an array that [`is_text`]. Those of any other array are all `None`.
pub fn byte_rows(array: &dyn Array) -> Vec<Option<&[u8]>> {
    fn bytes(row: Option<&str>) -> Option<&[u8]> {
        row.map(str::as_bytes)
    }
    match array.data_type() {
        DataType::Utf8 => array.as_string::<i32>().iter().map(bytes).collect(),
        DataType::LargeUtf8 => array.as_string::<i64>().iter().map(bytes).collect(),
        DataType::Utf8View => array.as_string_view().iter().map(bytes).collect(),
        DataType::Binary => array.as_binary::<i32>().iter().collect(),
        DataType::LargeBinary => array.as_binary::<i64>().iter().collect(),
        DataType::BinaryView => array.as_binary_view().iter().collect(),
        DataType::Dictionary(..) if array.null_count() < array.len() => {
            let dictionary = array.as_any_dictionary();
            let values = byte_rows(dictionary.values());
            let keys = dictionary.normalized_keys().into_iter().enumerate();
            keys.map(|(row, key)| values[key].filter(|_| array.is_valid(row))).collect()
        }
        _ => vec![None; array.len()],
    }
}

/// The bytes in some rows of an array of strings.
pub fn string_bytes(array: &dyn Array, rows: impl Iterator<Item = usize>) -> usize {
    let nulls = array.nulls();
    let rows = rows.filter(|&row| nulls.is_none_or(|nulls| nulls.is_valid(row)));
    if let Some(strings) = array.as_string_opt::<i32>() {
        rows.map(|row| strings.value_length(row) as usize).sum()
    } else if let Some(strings) = array.as_string_opt::<i64>() {
        rows.map(|row| strings.value_length(row) as usize).sum()
    } else {
        array.as_string_view_opt().map_or(0, |strings| rows.map(|row| strings.value(row).len()).sum())
    }
}
