//! `variables`: a TOML table as values for the template.

use minijinja::Value;

use crate::chat::{Variables, float};
use crate::plan::{Item, Table};

pub fn read(stage: &Table) -> Option<Variables> {
    let Some(item) = stage.item("variables") else { return Some(Variables::new()) };
    let table = item.table()?;
    if table.has("messages") {
        table.mistake("messages", "`messages` is not a variable to set", "they come from the column in `input`");
    }
    let variables = entries(&table)?;
    for (name, value) in &variables {
        table.record(name, format_args!("{value:?}"));
    }
    Some(variables)
}

/// In the order of the file, since a template prints a table in its order.
fn entries(table: &Table) -> Option<Variables> {
    let mut keys: Vec<&str> = table.keys().collect();
    keys.sort_by_key(|key| table.span(key).start);
    let values: Vec<_> = keys.into_iter().map(|key| Some((key.to_owned(), value(&table.item(key)?)?))).collect();
    values.into_iter().collect()
}

fn value(item: &Item) -> Option<Value> {
    Some(match item.unrecorded()? {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => float(number),
        toml::Value::Boolean(value) => value.into(),
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(_) => Value::from_object(item.list()?.iter().map(value).collect::<Option<Vec<_>>>()?),
        toml::Value::Table(_) => Value::from_pairs(entries(&item.table()?)?),
    })
}
