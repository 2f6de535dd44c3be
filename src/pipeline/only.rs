//! The stage key `only`, which lists the inputs that a stage judges.

use crate::plan::{InputTable, InputTables, Item, Table, list_choices};

/// Adds the stage at `index` to the skipped stages of each table that its `only` leaves out.
///
/// The settings name those tables and not the list, so that a job can gain an input, listed or not, and keep its files.
pub(super) fn read(stage: &Table, index: usize, tables: &mut InputTables) {
    let Some(listed) = stage.item("only").and_then(|only| names(only, tables)) else { return };
    for table in tables.all_mut().iter_mut().filter(|table| !listed.contains(&table.name)) {
        table.skipped_stages.insert(index);
        let settings = stage.empty().recording_under(InputTable::settings_key(&table.name));
        settings.record(&format!("stage.{}.only", index + 1), "not listed");
    }
}

fn names(only: Item, tables: &InputTables) -> Option<Vec<String>> {
    if !tables.are_named() {
        only.mistake(
            "`only` needs named inputs",
            "give each input an [[input]] table with a `name`, or remove this key",
        );
        return None;
    }
    let known = Vec::from_iter(tables.all().iter().map(|table| table.name.as_str()));
    let items = if only.is_list() { only.list()? } else { vec![only.clone()] };
    if items.is_empty() {
        let hint = format!("list the inputs to judge, or remove this key for all; the inputs are {}", known.join(", "));
        only.mistake("`only` is empty", hint);
    }
    let name = |item: &Item| {
        let name: String = item.unrecorded()?;
        if !known.contains(&name.as_str()) {
            item.mistake(
                format!("no input is named `{name}`"),
                format!("the inputs are {}", list_choices(&name, &known)),
            );
        }
        Some(name)
    };
    Some(items.iter().filter_map(name).collect())
}
