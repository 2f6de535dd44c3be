//! Finds the rows in which a device's column differs from the CPU's, and says how.

use std::collections::HashMap;

use arrow_array::ArrayRef;
use arrow_cast::display::array_value_to_string;
use bytemuck::pod_read_unaligned;

use crate::batch::{Batch, DType, HostColumn};
use crate::plan::{ColumnInfo, ColumnKind, TOLERANCE, first_far_value};

/// How many values a message shows, from the first that differs.
const VALUES_SHOWN: usize = 6;
const TEXT_BYTES_SHOWN: usize = 24;

pub struct Difference {
    /// Its index in the sample.
    pub row: usize,
    /// Whether the rows differ in shape, type or being null, and not just in their values.
    pub is_in_form: bool,
    pub description: String,
}

/// Floats differ only beyond the tolerance.
pub fn differences<'a>(
    info: &'a ColumnInfo,
    device: &'a HostColumn,
    cpu: &'a HostColumn,
) -> impl Iterator<Item = Difference> + 'a {
    (0..cpu.layout.rows()).filter_map(move |row| {
        let (found, expected) = (Row { column: device, row }, Row { column: cpu, row });
        // A text's length is part of its value: two labels that tie need not be equally long.
        let is_in_form = match info.kind {
            ColumnKind::Text => found.is_valid() != expected.is_valid(),
            _ => found.form() != expected.form(),
        };
        let (place, found, expected) = match found.first_difference(&expected) {
            Some(at) if found.is_valid() && expected.is_valid() => {
                (format!(" from index {at}"), found.values_from(at, info), expected.values_from(at, info))
            }
            _ if is_in_form => (String::new(), found.describe_form(), expected.describe_form()),
            _ => return None,
        };
        let description = format!("`{}`{place} is {found} on the device, and {expected} on the CPU", info.name);
        Some(Difference { row, is_in_form, description })
    })
}

/// The first of the sampled `rows` that the stage at `index` dropped on one device only, or for another reason.
pub fn verdicts(index: usize, rows: &[usize], device: &Batch, cpu: &Batch) -> Option<Difference> {
    let reasons = |batch: &Batch| -> HashMap<usize, &str> {
        let drops = batch.drops().iter().filter(|dropped| dropped.stage == Some(index));
        drops.map(|dropped| (dropped.row, dropped.reason)).collect()
    };
    let (found, expected) = (reasons(device), reasons(cpu));
    let describe = |reason: Option<&&str>| reason.map_or("kept".to_owned(), |reason| format!("dropped as {reason}"));
    let row = (0..rows.len()).find(|row| found.get(&rows[*row]) != expected.get(row))?;
    let (found, expected) = (describe(found.get(&rows[row])), describe(expected.get(&row)));
    let description = format!("the row is {found} on the device, and {expected} on the CPU");
    Some(Difference { row, is_in_form: true, description })
}

/// The first of the sampled `rows` in which the device's array, which has the whole batch, differs at all from the CPU's.
pub fn arrays(info: &ColumnInfo, rows: &[usize], device: &ArrayRef, cpu: &ArrayRef) -> Option<Difference> {
    let row = (0..rows.len()).find(|&row| device.slice(rows[row], 1) != cpu.slice(row, 1))?;
    let show = |array: &ArrayRef, row| array_value_to_string(array, row).unwrap_or_else(|error| error.to_string());
    let (found, expected) = (show(device, rows[row]), show(cpu, row));
    let description = format!("`{}` is {found} on the device, and {expected} on the CPU", info.name);
    Some(Difference { row, is_in_form: true, description })
}

struct Row<'a> {
    column: &'a HostColumn,
    row: usize,
}

impl Row<'_> {
    fn is_valid(&self) -> bool {
        self.column.layout.is_valid(self.row)
    }

    /// All that there is to the row besides its values. `None` if it is null.
    fn form(&self) -> Option<(DType, Vec<usize>)> {
        self.is_valid().then(|| (self.column.dtype, self.column.layout.shape(self.row)))
    }

    fn describe_form(&self) -> String {
        self.form().map_or("null".to_owned(), |(dtype, shape)| format!("{dtype} of shape {shape:?}"))
    }

    /// The bytes of each value.
    fn values(&self) -> std::slice::ChunksExact<'_, u8> {
        let (range, size) = (self.column.layout.range(self.row), self.column.dtype.size());
        self.column.bytes[range.start * size..range.end * size].chunks_exact(size)
    }

    /// The index of the first value that differs, or that only one of the two has.
    fn first_difference(&self, other: &Row) -> Option<usize> {
        let differs = match (self.column.dtype, other.column.dtype) {
            (DType::F32, DType::F32) => {
                first_far_value(self.column.row(self.row), other.column.row(other.row), TOLERANCE)
            }
            _ => self.values().zip(other.values()).position(|(a, b)| a != b),
        };
        let lengths = [self.values().len(), other.values().len()];
        differs.or((lengths[0] != lengths[1]).then(|| lengths[0].min(lengths[1])))
    }

    fn values_from(&self, start: usize, info: &ColumnInfo) -> String {
        let values = self.values().skip(start);
        if matches!(info.kind, ColumnKind::Text | ColumnKind::Arrow(_)) {
            // The device's bytes need not be UTF-8.
            let bytes: Vec<u8> = values.take(TEXT_BYTES_SHOWN).flatten().copied().collect();
            return format!("\"{}\"", bytes.escape_ascii());
        }
        let more = if values.len() > VALUES_SHOWN { ", …" } else { "" };
        let shown: Vec<String> = values.take(VALUES_SHOWN).map(|bytes| show(bytes, self.column.dtype)).collect();
        format!("[{}{more}]", shown.join(", "))
    }
}

fn show(bytes: &[u8], dtype: DType) -> String {
    match dtype {
        DType::Bool if bytes[0] <= 1 => (bytes[0] == 1).to_string(),
        DType::U16 => pod_read_unaligned::<u16>(bytes).to_string(),
        DType::I32 => pod_read_unaligned::<i32>(bytes).to_string(),
        DType::I64 => pod_read_unaligned::<i64>(bytes).to_string(),
        DType::F32 => format!("{:?}", pod_read_unaligned::<f32>(bytes)),
        // No stage writes other types.
        _ => format!("{dtype} bytes {bytes:02x?}"),
    }
}

#[cfg(test)]
mod tests {
    use arrow_buffer::NullBuffer;

    use super::*;
    use crate::batch::{Element, Layout, TensorType};

    fn describe<T: Element>(device: Option<&[T]>, cpu: &[T]) -> Option<String> {
        let column = |row: Option<&[T]>| {
            let values = row.unwrap_or_default().to_vec();
            let nulls = NullBuffer::from(vec![row.is_some()]);
            HostColumn::from_vec(Layout::lists(vec![0, values.len() as u32], Some(nulls)), values)
        };
        let tensor = ColumnKind::Tensor(TensorType::vector(T::DTYPE, None));
        let info = ColumnInfo { name: "y".into(), kind: if T::DTYPE == DType::U8 { ColumnKind::Text } else { tensor } };
        let (device, cpu) = (column(device), column(Some(cpu)));
        differences(&info, &device, &cpu).next().map(|difference| difference.description)
    }

    #[test]
    fn a_difference_shows_both_values() {
        assert_eq!(describe::<u16>(Some(&[1, 2]), &[1, 2]), None);
        assert_eq!(
            describe::<u16>(Some(&[1, 9, 3]), &[1, 2, 3, 4, 5, 6, 7, 8]).unwrap(),
            "`y` from index 1 is [9, 3] on the device, and [2, 3, 4, 5, 6, 7, …] on the CPU"
        );
        assert_eq!(
            describe::<i32>(Some(&[1]), &[1, 2]).unwrap(),
            "`y` from index 1 is [] on the device, and [2] on the CPU"
        );
        assert_eq!(describe::<u16>(None, &[]).unwrap(), "`y` is null on the device, and u16 of shape [0] on the CPU");
        assert_eq!(
            describe::<u8>(Some(b"a\xff\n"), b"abc").unwrap(),
            r#"`y` from index 1 is "\xff\n" on the device, and "bc" on the CPU"#
        );
    }

    #[test]
    fn floats_may_differ_by_rounding_but_not_by_nan() {
        let differs = |device: &[f32], cpu: &[f32]| describe(Some(device), cpu).is_some();
        assert!(!differs(&[1000.5, 0.5, f32::NAN], &[1000.0, 0.0, f32::NAN]));
        assert!(differs(&[1.01], &[1.0]) && differs(&[f32::NAN], &[1.0]) && differs(&[1.0], &[1.0, 1.0]));
    }
}
