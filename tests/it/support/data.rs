//! Arrow arrays from plain values, and back.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int32Type};
use arrow_array::{ArrayRef, ArrowPrimitiveType, Int64Array, ListArray, RecordBatch, StringArray};

pub fn table(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, array)| (name, array, true))).unwrap()
}

/// 0, 1, 2, …
pub fn row_numbers(rows: usize) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(0..rows as i64))
}

pub fn strings<S: AsRef<str>>(rows: impl IntoIterator<Item = Option<S>>) -> ArrayRef {
    Arc::new(rows.into_iter().collect::<StringArray>())
}

pub fn lists<T: ArrowPrimitiveType>(rows: &[Option<Vec<T::Native>>]) -> ArrayRef {
    let rows = rows.iter().map(|row| row.as_ref().map(|values| values.iter().copied().map(Some)));
    Arc::new(ListArray::from_iter_primitive::<T, _, _>(rows))
}

#[track_caller]
pub fn column<'a>(table: &'a RecordBatch, name: &str) -> &'a ArrayRef {
    table.column_by_name(name).unwrap_or_else(|| panic!("no column {name} in {:?}", table.schema()))
}

#[track_caller]
pub fn scalar_rows<T: ArrowPrimitiveType>(table: &RecordBatch, name: &str) -> Vec<Option<T::Native>> {
    column(table, name).as_primitive::<T>().iter().collect()
}

#[track_caller]
pub fn list_rows<T: ArrowPrimitiveType>(table: &RecordBatch, name: &str) -> Vec<Option<Vec<T::Native>>> {
    let rows = column(table, name).as_list::<i32>().iter();
    rows.map(|row| row.map(|values| values.as_primitive::<T>().values().to_vec())).collect()
}

#[track_caller]
pub fn token_rows(table: &RecordBatch, name: &str) -> Vec<Option<Vec<i32>>> {
    list_rows::<Int32Type>(table, name)
}

#[track_caller]
pub fn float_rows(table: &RecordBatch, name: &str) -> Vec<Option<Vec<f32>>> {
    list_rows::<Float32Type>(table, name)
}

#[track_caller]
pub fn string_rows(table: &RecordBatch, name: &str) -> Vec<Option<String>> {
    column(table, name).as_string::<i32>().iter().map(|row| row.map(str::to_owned)).collect()
}
