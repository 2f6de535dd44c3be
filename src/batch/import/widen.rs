//! Finds a type that holds the values of two others.

use std::sync::Arc;

use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType, Field, FieldRef, Fields};

use super::conform::{conforms, decimal_digits};
use super::field_use::FieldUse;
use super::json_text::{is_json, json_field};
use super::types::{FieldIndex, entries, list_item, map_types, with_item, with_wide_keys, without_dictionary};

/// The union of two sets of fields: `first` in its order, and then the new ones of `second`.
pub fn merge_fields(first: &Fields, second: &Fields, uses: FieldUse) -> Fields {
    let (first_index, second_index) = (FieldIndex::new(first), FieldIndex::new(second));
    let nullable = |field: &FieldRef| Arc::new(field.as_ref().clone().with_nullable(true));
    let merged = first.iter().map(|field| match second_index.get(field.name()) {
        Some(other) => Arc::new(merge(field, other, uses.child(field.name()))),
        None => nullable(field),
    });
    merged.chain(second.iter().filter(|field| first_index.get(field.name()).is_none()).map(nullable)).collect()
}

/// `first` if it holds `second`, so that a schema changes only where it must. A field that cannot be widened as `uses`
/// allow stays as it is, and the values that do not fit are then bad rows.
pub fn merge(first: &Field, second: &Field, uses: FieldUse) -> Field {
    if uses.is_pinned() || conforms(second, first) {
        return first.clone();
    }
    let with_type = |data_type| Field::new(first.name(), data_type, first.is_nullable() || second.is_nullable());
    let types = (without_dictionary(first.data_type()), without_dictionary(second.data_type()));
    let merged = match (types, list_item(types.0).zip(list_item(types.1))) {
        ((DataType::Null, _), _) => Some(second.clone().with_name(first.name()).with_nullable(true)),
        ((DataType::Struct(a), DataType::Struct(b)), _) => Some(with_type(DataType::Struct(merge_fields(a, b, uses)))),
        (_, Some(((a, len), (b, other_len)))) => {
            let item = Arc::new(merge(a, b, uses));
            Some(match len.zip(other_len) {
                Some((len, other_len)) if len != other_len && uses.keeps_type() => with_type(DataType::List(item)),
                _ => first.clone().with_data_type(with_item(types.0, item)),
            })
        }
        // A stage converts any type of number or text by itself.
        _ if !uses.keeps_type() => None,
        ((DataType::Map(a, sorted), DataType::Map(b, _)), _) => {
            let pair = entries(a).iter().zip(entries(b)).map(|(a, b)| merge(a, b, uses)).collect::<Fields>();
            let has_plain_keys = pair.first().is_some_and(|key| !is_json(key));
            let entry = a.as_ref().clone().with_data_type(DataType::Struct(pair));
            has_plain_keys.then(|| with_type(DataType::Map(entry.into(), *sorted)))
        }
        _ if is_json(second) => None,
        _ if conforms(first, second) => Some(with_type(types.1.clone())),
        ((a, b), _) => common_number(a, b).map(with_type),
    };
    merged.or_else(|| uses.may_be_json().then(|| json_field(first.name()))).unwrap_or_else(|| first.clone())
}

fn common_number(first: &DataType, second: &DataType) -> Option<DataType> {
    use DataType::{Decimal128, Float32, Float64, Int16, Int32, Int64};
    if let Some((a, b)) = decimal_digits(first).zip(decimal_digits(second)) {
        let (digits, scale) = (a.0.max(b.0), a.1.max(b.1));
        let precision = u8::try_from(digits + scale).ok().filter(|&all| all <= DECIMAL128_MAX_PRECISION)?;
        return Some(Decimal128(precision, scale as i8));
    }
    let holds = |wider: &DataType, number: &DataType| {
        conforms(&Field::new("", number.clone(), true), &Field::new("", wider.clone(), true))
    };
    // Unsigned 64-bit integers are mostly hashes, which a float would not hold.
    let is_whole = first.is_integer() && second.is_integer();
    let candidates = if is_whole { &[Int16, Int32, Int64][..] } else { &[Float32, Float64] };
    candidates.iter().find(|wider| [first, second].iter().all(|n| n == wider || holds(wider, n))).cloned()
}

/// The next wider type for a field whose values did not fit, although the types of the files said that they would. It
/// first loses what constrains it, such as a ban on nulls, and then becomes JSON text.
pub fn loosen(field: &Field, uses: FieldUse) -> Field {
    let nullable = |field: &FieldRef| Arc::new(field.as_ref().clone().with_nullable(true));
    let unconstrained = |data_type| match data_type {
        DataType::List(item) | DataType::FixedSizeList(item, _) => DataType::List(nullable(&item)),
        DataType::LargeList(item) => DataType::LargeList(nullable(&item)),
        other => with_wide_keys(other),
    };
    let loosened = match map_types(field, &unconstrained).data_type() {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(nullable).collect()),
        other => other.clone(),
    };
    if loosened != *field.data_type() {
        Field::new(field.name(), loosened, true)
    } else if uses.may_be_json() {
        json_field(field.name())
    } else {
        field.clone()
    }
}
