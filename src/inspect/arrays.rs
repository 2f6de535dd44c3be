//! Reads Arrow's many list and number types through one type of each kind.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, LargeListArray};
use arrow_schema::{DataType, Field};

use crate::batch::import;

/// The type of a list's items, or `None` if `data_type` is not a list.
pub fn list_item(data_type: &DataType) -> Option<&DataType> {
    import::list_item(data_type).map(|(item, _)| item.data_type())
}

/// Casts any kind of list to a large list. `None` if the array is not a list.
pub fn lists(array: &ArrayRef) -> Option<LargeListArray> {
    let (item, _) = import::list_item(array.data_type())?;
    Some(arrow_cast::cast(array, &DataType::LargeList(item.clone().into())).ok()?.as_list().clone())
}

/// Whether [`import::byte_rows`] can read the array.
pub fn is_text(array: &ArrayRef) -> bool {
    import::is_text(&Field::new("", array.data_type().clone(), true))
}

/// The values of a numeric or boolean array.
pub fn numbers(array: &ArrayRef) -> Vec<Option<f64>> {
    let floats = arrow_cast::cast(array, &DataType::Float64);
    floats.map(|floats| floats.as_primitive::<Float64Type>().iter().collect()).unwrap_or_default()
}

/// The values of an integer array, without its nulls.
pub fn integers(array: &ArrayRef) -> Vec<i64> {
    let integers = arrow_cast::cast(array, &DataType::Int64);
    integers.map(|integers| integers.as_primitive::<Int64Type>().iter().flatten().collect()).unwrap_or_default()
}

/// The fields of a struct, and those of the structs within it, by their dotted names. A field is null wherever a struct
/// around it is. Any other array has none.
pub fn leaf_fields(array: &ArrayRef) -> Vec<(String, ArrayRef)> {
    let Some(parent) = array.as_struct_opt() else { return Vec::new() };
    let is_null = parent.nulls().map(|nulls| BooleanArray::new(!nulls.inner(), None));
    let mut leaves = Vec::new();
    for (field, child) in parent.fields().iter().zip(parent.columns()) {
        let masked = is_null.as_ref().and_then(|is_null| arrow_select::nullif::nullif(child, is_null).ok());
        match masked.unwrap_or_else(|| child.clone()) {
            child if child.as_struct_opt().is_some() => leaves
                .extend(leaf_fields(&child).into_iter().map(|(name, leaf)| (format!("{}.{name}", field.name()), leaf))),
            child => leaves.push((field.name().clone(), child)),
        }
    }
    leaves
}

/// The [`leaf_fields`] that hold numbers.
pub fn numeric_fields(array: &ArrayRef) -> impl Iterator<Item = (String, ArrayRef)> {
    leaf_fields(array).into_iter().filter(|(_, field)| field.data_type().is_numeric())
}
