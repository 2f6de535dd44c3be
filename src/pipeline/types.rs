//! `types` under `[input]`, which pins the types of columns and nested fields.
//!
//! The pins of a lone `[input]` are the plan's types. Those of an `[[input]]` convert its own files, and the plan's
//! schema is found afterwards, so it may be wider.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema};

use super::InputSchema;
use super::input_tables::Section;
use crate::batch::import::{FieldUses, TYPE_NAMES, conforms, parse_type, struct_fields, type_name};
use crate::plan::{InputTables, Table};

struct Pin {
    path: Vec<String>,
    field: FieldRef,
    span: Range<usize>,
}

/// Gives each of `tables` its pins, and `schema` those that hold for all inputs. Returns the plan's uses so far.
pub(super) fn pin(sections: &[Section], tables: &mut InputTables, schema: Option<&mut InputSchema>) -> FieldUses {
    let mut earlier: BTreeMap<Vec<String>, Vec<(FieldRef, &str)>> = BTreeMap::new();
    let (mut all_pins, mut names) = (FieldUses::default(), FieldUses::default());
    for (section, table) in sections.iter().zip(tables.all_mut()) {
        let pins = read_pins(&section.table.table_or_empty("types"), "", schema.as_deref());
        for pin in &pins {
            let others = earlier.entry(pin.path.clone()).or_default();
            check_agreement(section, pin, others, schema.as_deref());
            others.push((pin.field.clone(), &section.name));
        }
        table.types = as_uses(&pins);
        all_pins.add_pins(&table.types);
        names.add_names(&table.types);
    }
    if let Some(schema) = schema {
        schema.partitions = all_pins.root().pin_all(&schema.partitions);
        if !tables.are_named() {
            schema.columns = Arc::new(Schema::new(all_pins.root().pin_all(schema.columns.fields())));
        }
    }
    if tables.are_named() { names } else { all_pins }
}

/// The pins of one table.
pub(super) fn of_table(input: &Table, schema: &InputSchema) -> FieldUses {
    as_uses(&read_pins(&input.table_or_empty("types"), "", Some(schema)))
}

fn as_uses(pins: &[Pin]) -> FieldUses {
    let mut uses = FieldUses::default();
    pins.iter().for_each(|pin| set_pin(uses.entry(&pin.path), &pin.field));
    uses
}

/// Two tables may pin a column differently if one type holds the other. A partition has one type for all.
fn check_agreement(section: &Section, pin: &Pin, others: &[(FieldRef, &str)], schema: Option<&InputSchema>) {
    let is_partition = schema.is_some_and(|schema| schema.columns.fields().find(&pin.path[0]).is_none());
    let agrees = |other: &Field| match is_partition {
        true => type_name(other) == type_name(&pin.field),
        false => conforms(other, &pin.field) || conforms(&pin.field, other),
    };
    if let Some((other, input)) = others.iter().find(|(other, input)| *input != section.name && !agrees(other)) {
        let title = format!("the input `{input}` pins `{}` as {}", pin.path.join("."), type_name(other));
        let hint = "a column has one type, so pin the same in both, or `rename` it in one of them";
        section.table.document().mistake(pin.span.clone(), title, hint);
    }
}

/// TOML makes a table of a dotted key that is not in quotes, so both spellings name a nested field.
fn read_pins(table: &Table, prefix: &str, schema: Option<&InputSchema>) -> Vec<Pin> {
    let mut pins = Vec::new();
    for key in table.keys() {
        let name = format!("{prefix}{key}");
        if table.item(key).is_some_and(|item| item.is_table()) {
            pins.extend(read_pins(&table.table_or_empty(key), &format!("{name}."), schema));
        } else if let Some((path, field)) = read_pin(table, key, &name, schema) {
            pins.push(Pin { path, field, span: table.span(key) });
        }
    }
    pins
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
        (_, None) => table.mistake(key, format!("unknown type `{text}`"), format!("use json, {TYPE_NAMES}")),
        (None, _) => schema?.report_missing(table, key, name),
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
