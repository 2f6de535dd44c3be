//! Chooses the types that hold the JSON values that were observed.
//!
//! A type that is planned already is kept wherever the values fit it. Values of several kinds become JSON text, unless
//! the pipeline needs them as they are. The field then takes one kind, and a line with another is a bad row.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields};

use super::observed::{Keys, Kind, Observed, ObservedRows};
use crate::batch::import::{self, FieldIndex, FieldUse, is_json, json_field, list_item, without_dictionary};

/// A struct stores a value for each of its leaves in every row. So an object is kept as JSON text if it would have more
/// leaves than this, and is sparse: the average object has less than a sixteenth of all the keys.
const MAX_SPARSE_LEAVES: usize = 512;
const SPARSE_KEYS_PER_MEMBER: u64 = 16;

impl ObservedRows {
    pub fn fields(&self, planned: Option<&Fields>, uses: FieldUse) -> Fields {
        struct_fields(&self.row.keys, planned, uses)
    }
}

/// A key that is always null is a string, or is left out if the planned fields lack it.
fn struct_fields(keys: &Keys, planned: Option<&Fields>, uses: FieldUse) -> Fields {
    let known = planned.map_or(&[][..], |fields| fields);
    let widened = known.iter().map(|known| match keys.get(known.name()) {
        Some(values) => Arc::new(field(values, known.name(), Some(known), uses.child(known.name()))),
        None => known.clone(),
    });
    let index = FieldIndex::new(known);
    let new =
        keys.seen.iter().filter(|(key, values)| index.get(key).is_none() && (planned.is_none() || !values.is_empty()));
    widened.chain(new.map(|(key, values)| FieldRef::new(field(values, key, None, uses.child(key))))).collect()
}

fn field(values: &Observed, name: &str, planned: Option<&Field>, uses: FieldUse) -> Field {
    if let Some(planned) = planned.filter(|planned| values.is_empty() || is_json(planned) || uses.is_pinned()) {
        return planned.clone();
    }
    let planned_kind = planned.and_then(kind_of);
    let nan_is_null =
        values.count(Kind::String) > 0 || (planned_kind == Some(Kind::String) && values.count(Kind::Number) == 0);
    let count = |kind| values.count(kind) + if kind == Kind::Number && !nan_is_null { values.nans } else { 0 };
    let most_common = Kind::ALL.into_iter().rev().max_by_key(|&kind| count(kind)).unwrap_or(Kind::String);
    let kind = match Kind::ALL.into_iter().filter(|&kind| count(kind) > 0).count() {
        _ if !uses.may_be_json() => planned_kind.unwrap_or(most_common),
        0 | 1 => most_common,
        _ => return json_field(name),
    };
    let planned = planned.filter(|_| planned_kind == Some(kind));
    let planned_type = planned.map(|planned| without_dictionary(planned.data_type()));
    let data_type = match kind {
        Kind::String => Some(planned_type.cloned().unwrap_or(DataType::Utf8)),
        Kind::Bool => Some(DataType::Boolean),
        Kind::Number => number_type(values, planned_type, uses),
        Kind::Array => Some(list_type(values, planned_type, uses)),
        Kind::Object => struct_type(values, planned_type, uses),
    };
    match (data_type, planned) {
        (None, _) => json_field(name),
        (Some(data_type), Some(planned)) if Some(&data_type) == planned_type => planned.clone(),
        (Some(data_type), _) => Field::new(name, data_type, true),
    }
}

/// The kind of value that a type is read from. Those that JSON lacks, such as dates, are read from strings.
fn kind_of(field: &Field) -> Option<Kind> {
    match without_dictionary(field.data_type()) {
        DataType::Null | DataType::Map(..) => None,
        DataType::Boolean => Some(Kind::Bool),
        DataType::Struct(_) => Some(Kind::Object),
        number if number.is_integer() || number.is_floating() => Some(Kind::Number),
        list if list_item(list).is_some() => Some(Kind::Array),
        _ => Some(Kind::String),
    }
}

/// `None` if no type of number holds them all.
fn number_type(values: &Observed, planned: Option<&DataType>, uses: FieldUse) -> Option<DataType> {
    let numbers = &values.numbers;
    let holds = |data_type: &&DataType| {
        let bits = 8 * data_type.primitive_width().unwrap_or(0) as u32;
        let range = if data_type.is_signed_integer() { -(1 << (bits - 1))..1 << (bits - 1) } else { 0..1i128 << bits };
        match data_type.is_floating() {
            true => !numbers.has_inexact,
            false => {
                !numbers.has_other && values.nans == 0 && range.contains(&numbers.min) && range.contains(&numbers.max)
            }
        }
    };
    let (integers, float) = ([&DataType::Int64, &DataType::UInt64], &DataType::Float64);
    // No type holds them all. A field that cannot become JSON text keeps its type, and the other numbers are bad rows.
    let last_resort = (!uses.may_be_json()).then(|| planned.unwrap_or(float));
    let mut candidates = planned.into_iter().chain(numbers.has_float.then_some(float)).chain(integers).chain([float]);
    candidates.find(holds).or(last_resort).cloned()
}

fn list_type(values: &Observed, planned: Option<&DataType>, uses: FieldUse) -> DataType {
    let (none, planned_item) = (Observed::default(), planned.and_then(list_item).map(|(item, _)| item));
    let name = planned_item.map_or("element", |item| item.name());
    let item = Arc::new(field(values.items.as_deref().unwrap_or(&none), name, planned_item, uses));
    planned.map_or_else(|| DataType::List(item.clone()), |list| import::with_item(list, item.clone()))
}

/// `None` for objects that a struct does not suit: they are always empty, or their keys are data.
fn struct_type(values: &Observed, planned: Option<&DataType>, uses: FieldUse) -> Option<DataType> {
    let planned = planned.and_then(|planned| if let DataType::Struct(fields) = planned { Some(fields) } else { None });
    let keys = &values.keys;
    if keys.has_more {
        let known = |key: &FieldRef| planned.is_some_and(|planned| planned.find(key.name()).is_some());
        let fields = planned.filter(|_| !uses.may_be_json()).map(|_| struct_fields(keys, planned, uses))?;
        return Some(DataType::Struct(fields.iter().filter(|key| known(key)).cloned().collect()));
    }
    let fields = struct_fields(keys, planned, uses);
    let is_sparse = keys.members * SPARSE_KEYS_PER_MEMBER < values.count(Kind::Object) * keys.seen.len() as u64;
    let leaves: usize = fields.iter().map(|field| import::leaf_count(field)).sum();
    let leaves_before = planned.into_iter().flatten().map(|field| import::leaf_count(field)).sum();
    let has_data_for_keys = is_sparse && leaves > leaves_before && leaves > MAX_SPARSE_LEAVES && uses.may_be_json();
    (!fields.is_empty() && !has_data_for_keys).then_some(DataType::Struct(fields))
}
