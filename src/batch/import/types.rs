//! Walking and rewriting nested Arrow types.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};

/// The item of any kind of list, with the length if that is fixed.
pub fn list_item(data_type: &DataType) -> Option<(&Field, Option<usize>)> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) => Some((item, None)),
        DataType::ListView(item) | DataType::LargeListView(item) => Some((item, None)),
        DataType::FixedSizeList(item, len) => Some((item, usize::try_from(*len).ok())),
        _ => None,
    }
}

/// The fields directly within a struct, a list or a map.
pub fn children(data_type: &DataType) -> Vec<&Field> {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(Arc::as_ref).collect(),
        DataType::Map(entries, _) => vec![entries],
        other => list_item(other).map(|(item, _)| item).into_iter().collect(),
    }
}

/// The same kind of list or map as `list`, of another item.
pub(super) fn with_item(list: &DataType, item: FieldRef) -> DataType {
    match *list {
        DataType::LargeList(_) => DataType::LargeList(item),
        DataType::ListView(_) => DataType::ListView(item),
        DataType::LargeListView(_) => DataType::LargeListView(item),
        DataType::FixedSizeList(_, len) => DataType::FixedSizeList(item, len),
        DataType::Map(_, sorted) => DataType::Map(item, sorted),
        _ => DataType::List(item),
    }
}

/// Applies `change` to every type within `data_type`, the innermost first, and then to the whole.
pub fn map_types(data_type: &DataType, change: &impl Fn(DataType) -> DataType) -> DataType {
    let map_field = |field: &Field| Arc::new(field.clone().with_data_type(map_types(field.data_type(), change)));
    change(match (data_type, &children(data_type)[..]) {
        (DataType::Struct(_), fields) => DataType::Struct(fields.iter().copied().map(map_field).collect()),
        (DataType::Dictionary(keys, values), _) => DataType::Dictionary(keys.clone(), map_types(values, change).into()),
        (_, [item]) => with_item(data_type, map_field(item)),
        _ => data_type.clone(),
    })
}
