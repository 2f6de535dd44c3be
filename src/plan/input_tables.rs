//! A pipeline's `[[input]]` tables. A lone `[input]` counts as one, with no name.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{OnError, Renames};
use crate::batch::import::FieldUses;
use crate::batch::{ColumnId, DeclaredTensor};

#[derive(Clone, Default)]
pub struct InputTable {
    /// The names of its files start with this and a slash, unless it is empty.
    pub name: String,
    /// Its share of a mix, as written. It is finite, and not negative.
    pub weight: Option<f64>,
    /// Where a mistake about its weight is shown.
    pub weight_span: Range<usize>,
    pub on_error: OnError,
    pub renames: Renames,
    /// What its `types` pins.
    pub types: FieldUses,
    /// What its `tensors` declares, by the column's name.
    pub tensors: BTreeMap<String, DeclaredTensor>,
    /// The indices of the stages whose `only` does not list it.
    pub skipped_stages: BTreeSet<usize>,
    /// The columns that each of its files must have, and those that are not even read from them.
    pub(super) required: BTreeSet<ColumnId>,
    pub(super) unread: BTreeSet<ColumnId>,
}

impl InputTable {
    pub fn new(name: String, on_error: OnError, renames: Renames) -> Self {
        Self { name, on_error, renames, ..Self::default() }
    }

    /// What the names of its files start with.
    pub fn prefix(&self) -> String {
        if self.name.is_empty() { String::new() } else { format!("{}/", self.name) }
    }

    /// Names the table in advice, after "under".
    pub fn heading(&self) -> String {
        if self.name.is_empty() { "[input]".to_owned() } else { format!("its [[input]] (`{}`)", self.name) }
    }

    /// What the keys of a named table's settings start with, before a dot. A name may have dots, but no brackets.
    pub fn settings_key(name: &str) -> String {
        format!("input[{name}]")
    }

    /// The name of the table that a setting belongs to, and the rest of its key.
    pub fn of_setting(key: &str) -> Option<(&str, &str)> {
        key.strip_prefix("input[")?.split_once("].")
    }
}

/// In the order of the pipeline file. There is at least one.
#[derive(Clone)]
pub struct InputTables(Vec<InputTable>);

impl InputTables {
    pub fn new(tables: Vec<InputTable>) -> Self {
        assert!(!tables.is_empty(), "a pipeline has an input");
        Self(tables)
    }

    pub fn unnamed(on_error: OnError) -> Self {
        Self(vec![InputTable { on_error, ..InputTable::default() }])
    }

    /// Whether they are `[[input]]` tables, even if there is only one.
    pub fn are_named(&self) -> bool {
        !self.0[0].name.is_empty()
    }

    pub fn all(&self) -> &[InputTable] {
        &self.0
    }

    pub fn all_mut(&mut self) -> &mut [InputTable] {
        &mut self.0
    }

    /// The index of the table that the input file of this relative name belongs to.
    pub fn index_of(&self, file: &str) -> usize {
        let name = file.split_once('/').map_or("", |(name, _)| name);
        self.0.iter().position(|table| table.name == name).unwrap_or(0)
    }

    pub fn of(&self, file: &str) -> &InputTable {
        &self.0[self.index_of(file)]
    }

    /// The names of the tables that the stage at `index` judges, unless that is all of them.
    pub fn only(&self, index: usize) -> Option<Vec<String>> {
        let judged = self.0.iter().filter(|table| !table.skipped_stages.contains(&index));
        Some(Vec::from_iter(judged.map(|table| table.name.clone()))).filter(|names| names.len() < self.0.len())
    }

    /// Like [`InputTable::heading`], for advice about files of any table.
    pub fn heading(&self) -> &'static str {
        if self.are_named() { "their [[input]]" } else { "[input]" }
    }
}
