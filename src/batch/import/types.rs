//! Walking and rewriting nested Arrow types.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};
use foldhash::HashMap;

/// Finds fields by name at a constant cost. Arrow searches for each, which is quadratic over a wide table.
pub struct FieldIndex<'a> {
    fields: &'a [FieldRef],
    positions: HashMap<&'a str, usize>,
}

impl<'a> FieldIndex<'a> {
    pub fn new(fields: &'a [FieldRef]) -> Self {
        Self { fields, positions: fields.iter().map(|field| field.name().as_str()).zip(0..).collect() }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    pub fn get(&self, name: &str) -> Option<&'a FieldRef> {
        self.position(name).map(|position| &self.fields[position])
    }
}

/// The item of any kind of list, with the length if that is fixed.
pub fn list_item(data_type: &DataType) -> Option<(&Field, Option<usize>)> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) => Some((item, None)),
        DataType::ListView(item) | DataType::LargeListView(item) => Some((item, None)),
        DataType::FixedSizeList(item, len) => Some((item, usize::try_from(*len).ok())),
        _ => None,
    }
}

pub fn without_dictionary(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => values,
        other => other,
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

/// Whether `test` holds for `field`, or for a field at any depth within it.
pub fn any_field(field: &Field, test: &impl Fn(&Field) -> bool) -> bool {
    test(field) || children(field.data_type()).into_iter().any(|child| any_field(child, test))
}

/// The number of columns that Parquet stores a field as.
pub fn leaf_count(field: &Field) -> usize {
    children(field.data_type()).into_iter().map(leaf_count).sum::<usize>().max(1)
}

/// The key field and the value field of a map, from its one child.
pub(super) fn entries(entry: &Field) -> &[FieldRef] {
    match entry.data_type() {
        DataType::Struct(fields) => fields,
        _ => &[],
    }
}

/// The fields of a struct, which may lie within lists. A dotted name leads to these.
pub fn struct_fields(field: &Field) -> Option<&[FieldRef]> {
    match field.data_type() {
        DataType::Struct(fields) => Some(fields),
        other => struct_fields(list_item(other)?.0),
    }
}

/// Applies `change` to each of the [`struct_fields`].
pub fn map_children(field: &Field, change: &dyn Fn(&FieldRef) -> FieldRef) -> Field {
    field.clone().with_data_type(match (field.data_type(), list_item(field.data_type())) {
        (DataType::Struct(fields), _) => DataType::Struct(fields.iter().map(change).collect()),
        (list, Some((item, _))) => with_item(list, map_children(item, change).into()),
        (other, None) => other.clone(),
    })
}

/// The same kind of list or map as `list`, of another item.
pub fn with_item(list: &DataType, item: FieldRef) -> DataType {
    match *list {
        DataType::LargeList(_) => DataType::LargeList(item),
        DataType::ListView(_) => DataType::ListView(item),
        DataType::LargeListView(_) => DataType::LargeListView(item),
        DataType::FixedSizeList(_, len) => DataType::FixedSizeList(item, len),
        DataType::Map(_, sorted) => DataType::Map(item, sorted),
        _ => DataType::List(item),
    }
}

/// The same kind of type as `data_type`, with `change` applied to each of its [`children`].
pub(super) fn with_each_child(data_type: &DataType, change: impl Fn(&Field) -> Field) -> DataType {
    match (data_type, &children(data_type)[..]) {
        (DataType::Struct(_), fields) => DataType::Struct(fields.iter().copied().map(change).collect()),
        (_, [item]) => with_item(data_type, change(item).into()),
        _ => data_type.clone(),
    }
}

/// Applies `change` to every type within `field`, the innermost first, and then to its own.
pub fn map_types(field: &Field, change: &impl Fn(DataType) -> DataType) -> Field {
    field.clone().with_data_type(map_type(field.data_type(), change))
}

fn map_type(data_type: &DataType, change: &impl Fn(DataType) -> DataType) -> DataType {
    change(match data_type {
        DataType::Dictionary(keys, values) => DataType::Dictionary(keys.clone(), map_type(values, change).into()),
        _ => with_each_child(data_type, |field| map_types(field, change)),
    })
}

/// Gives a dictionary keys of at least 32 bits, and leaves any other type as it is.
pub fn with_wide_keys(data_type: DataType) -> DataType {
    match data_type {
        DataType::Dictionary(keys, values) if keys.primitive_width() < Some(4) => {
            DataType::Dictionary(DataType::Int32.into(), values)
        }
        other => other,
    }
}

/// The field as users get it. Views and fixed-size lists become plain types, which Parquet stores in the
/// same way and more readers accept: several fail on a fixed-size list with a null row. An extension type is left as it
/// is, because its storage type is part of its meaning.
pub fn portable(field: &Field) -> Field {
    let field = &super::without_marks(field);
    if any_field(field, &|field| field.extension_type_name().is_some()) {
        return field.clone();
    }
    let plain = |data_type| match data_type {
        DataType::FixedSizeList(item, _) | DataType::ListView(item) => DataType::List(item),
        DataType::LargeListView(item) => DataType::LargeList(item),
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        other => other,
    };
    map_types(field, &plain)
}
