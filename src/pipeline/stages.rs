//! Builds each `[[stage]]` table with its op.

use super::only;
use crate::plan::{InputTables, Item, PlannedStage, Scope, Table, TomlDocument};
use crate::stages::OPS;

/// `None` stands for a stage whose mistakes were reported.
pub fn build_all<'a>(
    document: &'a TomlDocument<'a>,
    scope: &mut Scope,
    inputs: &mut InputTables,
) -> Vec<Option<PlannedStage>> {
    let tables = stage_tables(document);
    let build = |(index, table)| {
        scope.set_upcoming(tables[index + 1..].iter().flat_map(output_names).collect());
        let built = build_stage(table, scope);
        // An op that judges no rows has reported `only` as an unknown key.
        if built.as_ref().is_none_or(|built| built.stage.verdicts().is_some()) {
            only::read(table, index, inputs);
        }
        built
    };
    tables.iter().enumerate().map(build).collect()
}

/// Reads only the `only` of each stage, which needs no schema.
pub fn note_skipped<'a>(document: &'a TomlDocument<'a>, inputs: &mut InputTables) {
    stage_tables(document).iter().enumerate().for_each(|(index, table)| only::read(table, index, inputs));
}

fn stage_tables<'a>(document: &'a TomlDocument<'a>) -> Vec<Table<'a>> {
    let Some(stages) = document.root().item("stage") else { return Vec::new() };
    if stages.is_table() {
        stages.mistake("a stage starts with `[[stage]]`", "use two brackets, or in Python a list of dicts");
        return Vec::new();
    }
    stages.list().unwrap_or_default().iter().filter_map(|item| item.table()).collect()
}

fn build_stage(table: &Table, scope: &mut Scope) -> Option<PlannedStage> {
    let ops: Vec<_> = OPS.iter().map(|&(op, build)| (op, (op, build))).collect();
    let op = table.required::<String>("op").and_then(|op| table.pick("op", &op, &ops));
    let built = op.and_then(|(op, build)| Some((op, build(table, scope)?)));
    let (reads, writes) = scope.take_uses();
    if built.is_none() {
        output_names(table).for_each(|name| scope.mark_unbuilt(name));
    }
    built.map(|(op, stage)| PlannedStage { op, stage: stage.into(), reads, writes })
}

fn output_names<'a>(table: &'a Table) -> impl Iterator<Item = String> + 'a {
    let items =
        ["output", "flag", "signals", "cluster", "labels", "text"].into_iter().filter_map(|key| table.item(key));
    let typed = table.item("outputs").filter(Item::is_table).and_then(|item| item.table());
    let typed = typed.into_iter().flat_map(|outputs| outputs.keys().map(str::to_owned));
    items.filter(Item::is_text).filter_map(|item| item.unrecorded()).chain(typed)
}
