//! Finds a pipeline's `[[input]]` tables, or its lone `[input]`, and reads the keys that only the former have.

use super::input;
use crate::plan::{InputTable, InputTables, Table, TomlDocument};

const KEYS: [&str; 5] = ["path", "on_error", "tensors", "types", "rename"];
const KEYS_OF_NAMED: [&str; 2] = ["name", "weight"];

/// Well below what file systems allow a folder's name.
const MAX_NAME_BYTES: usize = 100;

/// One table of the file. A lone `[input]` has an empty name.
pub(super) struct Section<'a> {
    pub name: String,
    pub table: Table<'a>,
    /// False if a mistake leaves it without a name that its files could have.
    pub is_usable: bool,
}

/// There is at least one, even in a file that has none.
pub(super) fn sections<'a>(document: &'a TomlDocument<'a>) -> Vec<Section<'a>> {
    let root = document.root();
    let Some(list) = root.item("input").filter(|item| item.is_list()) else {
        return vec![Section { name: String::new(), table: root.table_or_empty("input"), is_usable: true }];
    };
    let (items, mut sections) = (list.list().unwrap_or_default(), Vec::new());
    if items.is_empty() {
        list.mistake("there is no input", "add an [input] table, or [[input]] tables");
    }
    for item in items {
        let table = item.table();
        let name = table.as_ref().and_then(|table| name(table, &sections));
        let (is_usable, name) = (name.is_some(), name.unwrap_or_else(|| "?".to_owned()));
        // Settings go by the name, so that another table may be added anywhere.
        let table = table.unwrap_or_else(|| root.empty()).recording_under(InputTable::settings_key(&name));
        table.record("name", &name);
        sections.push(Section { name, table, is_usable });
    }
    if sections.is_empty() {
        sections.push(Section { name: String::new(), table: root.empty(), is_usable: false });
    }
    sections
}

fn name(table: &Table, earlier: &[Section]) -> Option<String> {
    if !table.has("name") {
        let hint = "add `name = \"web\"` or the like; the names of its outputs start with it";
        table.mistake("name", "this [[input]] has no `name`", hint);
        return None;
    }
    let name: String = table.unrecorded("name")?;
    // Some file systems ignore case, and would give two such inputs one folder.
    if let Some(other) = earlier.iter().find(|other| other.name.to_lowercase() == name.to_lowercase()) {
        let hint = "choose a name that differs in more than case, or give one table a list in `path`";
        table.mistake("name", format!("there is already an input `{}`", other.name), hint);
        return None;
    }
    let hint = match &name {
        name if name.is_empty() => "this one is empty".to_owned(),
        name if name.starts_with(['_', '.']) => "readers skip a folder whose name starts with `_` or `.`".to_owned(),
        name if name.contains('=') => "readers take a folder with `=` in its name for a Hive partition".to_owned(),
        name if name.len() > MAX_NAME_BYTES => format!("it names a folder, so use at most {MAX_NAME_BYTES} bytes"),
        name if name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) => return Some(name.clone()),
        _ => "it names a folder, so use only letters, digits, `-`, `_` and `.`".to_owned(),
    };
    table.mistake("name", "an input cannot have this name", hint);
    None
}

/// Reads what can be known of each table without a schema.
pub(super) fn read(sections: &[Section]) -> InputTables {
    let read = |Section { name, table, .. }: &Section| {
        let mut read = InputTable::new(name.clone(), input::on_error(table), input::renames(table));
        if name.is_empty() {
            table.allow_reported(&KEYS, &KEYS_OF_NAMED);
            for key in KEYS_OF_NAMED.into_iter().filter(|key| table.has(key)) {
                table.unknown_key(key, "it is for one of several inputs, which each start with [[input]]".to_owned());
            }
        } else {
            table.allow(&[&KEYS_OF_NAMED[..], &KEYS].concat());
            (read.weight, read.weight_span) = (weight(table), table.span("weight"));
        }
        read
    };
    InputTables::new(sections.iter().map(read).collect())
}

fn weight(table: &Table) -> Option<f64> {
    // Adding zero turns −0 into 0.
    let weight = table.unrecorded::<f64>("weight")? + 0.0;
    if !weight.is_finite() || weight < 0.0 {
        table.mistake("weight", format!("`weight` cannot be {weight}"), "use a finite number, 0 or more");
        return None;
    }
    table.record("weight", weight);
    Some(weight)
}
