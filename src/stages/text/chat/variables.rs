//! `variables`: a TOML table as values for the template.

use minijinja::Value;

use crate::chat::{Variables, float};
use crate::plan::{Argument, Arguments, Table};

pub fn read(stage: &Table) -> Option<Variables> {
    let Some(item) = stage.item("variables") else { return Some(Variables::new()) };
    let table = item.table()?;
    if table.has("messages") {
        table.mistake("messages", "`messages` is not a variable to set", "they come from the column in `input`");
    }
    let variables = entries(Argument::read_all(&table)?);
    for (name, value) in &variables {
        table.record(name, format_args!("{value:?}"));
    }
    Some(variables)
}

fn entries(arguments: Arguments) -> Variables {
    arguments.into_iter().map(|(key, argument)| (key, value(argument))).collect()
}

fn value(argument: Argument) -> Value {
    match argument {
        Argument::Plain(toml::Value::String(text)) => text.into(),
        Argument::Plain(toml::Value::Integer(number)) => number.into(),
        Argument::Plain(toml::Value::Float(number)) => float(number),
        Argument::Plain(toml::Value::Boolean(value)) => value.into(),
        Argument::Plain(date) => date.to_string().into(),
        Argument::List(items) => Value::from_object(Vec::from_iter(items.into_iter().map(value))),
        Argument::Table(table) => Value::from_pairs(entries(table)),
    }
}
