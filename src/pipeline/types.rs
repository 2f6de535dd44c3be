//! `types` under `[input]`, which pins the types of columns and nested fields.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, Schema};

use super::InputSchema;
use crate::batch::import::{FieldUses, parse_type, struct_fields, type_name};
use crate::plan::{Table, suggestion};

const TYPES_HINT: &str = "use string, json, bool, int8 to int64, uint8 to uint64, float16 to float64, binary, date, \
                          timestamp, list<TYPE> or struct<NAME: TYPE, …>";

/// Gives `schema` the pinned types, and returns them for the readers.
pub(super) fn pin(input: &Table, schema: Option<&mut InputSchema>) -> FieldUses {
    let mut uses = FieldUses::default();
    read_pins(&input.table_or_empty("types"), "", schema.as_deref(), &mut uses);
    if let Some(schema) = schema {
        let pinned =
            |fields: &Fields| Fields::from_iter(fields.iter().map(|field| uses.root().child(field.name()).pin(field)));
        schema.columns = Arc::new(Schema::new(pinned(schema.columns.fields())));
        schema.partitions = pinned(&schema.partitions);
    }
    uses
}

/// TOML makes a table of a dotted key that is not in quotes, so both spellings name a nested field.
fn read_pins(table: &Table, prefix: &str, schema: Option<&InputSchema>, uses: &mut FieldUses) {
    for key in table.keys() {
        let name = format!("{prefix}{key}");
        if table.item(key).is_some_and(|item| item.is_table()) {
            read_pins(&table.table_or_empty(key), &format!("{name}."), schema, uses);
        } else if let Some((path, field)) = read_pin(table, key, &name, schema) {
            set_pin(uses.entry(&path), &field);
        }
    }
}

fn read_pin(table: &Table, key: &str, name: &str, schema: Option<&InputSchema>) -> Option<(Vec<String>, FieldRef)> {
    let text: String = table.unrecorded(key)?;
    let found =
        schema.and_then(|schema| find(schema.columns.fields(), name).or_else(|| find(&schema.partitions, name)));
    let parsed = parse_type(found.as_ref().map_or(name, |(_, field)| field.name()), &text);
    let canonical = parsed.as_ref().map_or(text.clone(), type_name);
    table.record(key, serde_json::Value::from(canonical.as_str()));
    match (found, parsed) {
        // Pinning the type that a column has anyway changes no finished file.
        (Some((path, field)), _) if type_name(&field) == canonical => {
            table.record_equivalent_to_absent(key);
            return Some((path, field));
        }
        (Some((path, _)), Some(parsed)) => return Some((path, parsed.into())),
        (_, None) => table.mistake(key, format!("unknown type `{text}`"), TYPES_HINT),
        (None, _) => {
            let names: Vec<&str> = schema?.columns.fields().iter().map(|field| field.name().as_str()).collect();
            let hint =
                suggestion(name, names.iter().copied()).unwrap_or(format!("the columns are {}", names.join(", ")));
            table.mistake(key, format!("no column `{name}` in {}", schema?.file), hint);
        }
    }
    None
}

/// A pipeline may name a field within a pinned struct, so those are pinned too.
fn set_pin(uses: &mut FieldUses, field: &FieldRef) {
    uses.pinned = Some(field.clone());
    if let DataType::Struct(children) = field.data_type() {
        children.iter().for_each(|child| set_pin(uses.entry(std::slice::from_ref(child.name())), child));
    }
}

/// Unlike the name of a column that is read, this one may lead through lists.
fn find(fields: &[FieldRef], name: &str) -> Option<(Vec<String>, FieldRef)> {
    let own = fields.iter().find(|field| field.name() == name).map(|field| (vec![name.to_owned()], field.clone()));
    let within = |parent: &Field| {
        let (path, field) =
            find(struct_fields(parent)?, name.strip_prefix(parent.name().as_str())?.strip_prefix('.')?)?;
        Some(([vec![parent.name().clone()], path].concat(), field))
    };
    own.or_else(|| fields.iter().find_map(|parent| within(parent)))
}
