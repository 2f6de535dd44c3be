//! `keep = { max = … }` and `{ min = … }`: turns a column's values into byte strings, of which the least is the best.
//!
//! Ranks are stored, and a job compares those that different releases have made, so their encoding may not change.

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type};
use arrow_array::{Array, ArrayRef, LargeBinaryArray};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType};

use crate::batch::Batch;
use crate::error::{Error, Result};
use crate::plan::{Scope, Table};
use crate::sql::ScalarColumn;

/// A rank's first byte. A null or NaN loses to any value.
const VALUE: u8 = 0;
const NO_VALUE: u8 = 1;

const HINT: &str = r#"use "first", { max = "COLUMN" } or { min = "COLUMN" }; `compute` can make that column"#;

pub struct Ranking {
    pub column: ScalarColumn,
    prefers_max: bool,
}

impl Ranking {
    /// `Some(None)` keeps the first row. `None` only after a mistake was reported.
    pub fn read(table: &Table, scope: &mut Scope) -> Option<Option<Self>> {
        let Some(keep) = table.item("keep") else { return Some(None) };
        if keep.is_text() && keep.unrecorded::<String>()? == "first" {
            return Some(None);
        }
        if let Some(extreme) = keep.is_table().then(|| keep.table()).flatten()
            && let [key @ ("max" | "min")] = Vec::from_iter(extreme.keys())[..]
        {
            return Some(Some(Self { column: ScalarColumn::read(&extreme, key, scope)?, prefers_max: key == "max" }));
        }
        keep.mistake("`keep` has a wrong value", HINT);
        None
    }

    pub fn ranks(&self, batch: &Batch) -> Result<LargeBinaryArray> {
        encode(&self.column.values(batch)?, self.prefers_max)
            .map_err(|error| Error::internal("cannot rank the rows of a cluster").caused_by(error))
    }
}

fn encode(values: &ArrayRef, prefers_max: bool) -> Result<LargeBinaryArray, ArrowError> {
    let (mut ranks, mut rank) = (LargeBinaryBuilder::new(), Vec::new());
    let is_text = *values.data_type() == DataType::Utf8View;
    let mut push = |ascending: Option<&[u8]>| {
        rank.clear();
        rank.push(if ascending.is_some() { VALUE } else { NO_VALUE });
        match ascending.unwrap_or_default() {
            // No byte of UTF-8 is 0xFF, so it can end a string, which then comes after all that start with it.
            bytes if prefers_max && is_text => rank.extend(bytes.iter().map(|byte| 0xFE - byte).chain([0xFF])),
            bytes if prefers_max => rank.extend(bytes.iter().map(|byte| !byte)),
            bytes => rank.extend(bytes),
        }
        ranks.append_value(&rank);
    };
    if is_text {
        values.as_string_view().iter().for_each(|text| push(text.map(str::as_bytes)));
    } else if values.data_type().is_floating() {
        for value in cast(values, &DataType::Float64)?.as_primitive::<Float64Type>() {
            push(value.filter(|value| !value.is_nan()).map(ordered_float).as_ref().map(|bytes| &bytes[..]));
        }
    } else {
        for value in whole_numbers(values)?.as_primitive::<Decimal128Type>() {
            push(value.map(|value| (value ^ i128::MIN).to_be_bytes()).as_ref().map(|bytes| &bytes[..]));
        }
    }
    Ok(ranks.finish())
}

/// Adding zero makes −0 equal to 0.
fn ordered_float(value: f64) -> [u8; 8] {
    let bits = (value + 0.0).to_bits();
    (if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }).to_be_bytes()
}

/// Decimals as they are, since all have one scale. Booleans, dates and times as their integers.
fn whole_numbers(values: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    const WIDEST: DataType = DataType::Decimal128(38, 0);
    match values.data_type() {
        DataType::Decimal128(..) => Ok(values.clone()),
        integer if integer.is_integer() => cast(values, &WIDEST),
        _ => cast(&cast(values, &DataType::Int64)?, &WIDEST),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::*;

    use super::*;

    #[test]
    fn ranks_sort_as_their_values_do_with_nulls_last() {
        let ascending: [ArrayRef; 8] = [
            Arc::new(StringViewArray::from(vec!["", "\0", "a", "a\0", "ab", "é", "\u{10ffff}"])),
            Arc::new(Float32Array::from(vec![f32::NEG_INFINITY, -2.0, -1e-30, 0.0, 1e-30, 1.5, f32::INFINITY])),
            Arc::new(Int64Array::from(vec![i64::MIN, -1, 0, 255, 256, (1 << 53) + 1, (1 << 53) + 2])),
            Arc::new(UInt64Array::from(vec![0, 1 << 63, u64::MAX])),
            Arc::new(Decimal128Array::from(vec![-5, 4, i128::from(u64::MAX) + 1])),
            Arc::new(BooleanArray::from(vec![false, true])),
            Arc::new(Date32Array::from(vec![-1, 20_000])),
            Arc::new(TimestampMicrosecondArray::from(vec![-1, 1 << 50]).with_timezone("UTC")),
        ];
        for (values, prefers_max) in ascending.iter().flat_map(|values| [(values, false), (values, true)]) {
            let ranks = encode(values, prefers_max).unwrap();
            let null = encode(&new_null_array(values.data_type(), 1), prefers_max).unwrap();
            let mut ranks: Vec<&[u8]> = ranks.iter().flatten().collect();
            if prefers_max {
                ranks.reverse();
            }
            ranks.push(null.value(0));
            assert!(ranks.is_sorted_by(|a, b| a < b), "{values:?}, {prefers_max}");
        }
    }

    #[test]
    fn zeros_tie_and_nan_counts_as_null() {
        let values: ArrayRef = Arc::new(Float64Array::from(vec![Some(0.0), Some(-0.0), Some(f64::NAN), None]));
        let ranks = encode(&values, true).unwrap();
        assert_eq!((ranks.value(0), ranks.value(2)), (ranks.value(1), ranks.value(3)));
        assert_eq!(ranks.value(0), [0, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff]);
    }
}
