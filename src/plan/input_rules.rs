//! How readers match a file's columns to the plan.

use std::collections::{BTreeMap, BTreeSet};

use super::{ColumnInfo, ColumnKind, InputColumn, PlannedStage};
use crate::batch::ColumnId;
use crate::batch::import::{FieldUse, FieldUses};

/// `rename` under `[input]`: the new name for each old one.
#[derive(Clone, Default)]
pub struct Renames(pub BTreeMap<String, String>);

impl Renames {
    /// The name that the pipeline has for a file's column.
    pub fn apply<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.get(name).map_or(name, String::as_str)
    }
}

#[derive(Clone, Default)]
pub struct InputRules {
    pub renames: Renames,
    pub uses: FieldUses,
    /// Whether every column is written, because the output has no `columns` or has `rejected`. A column that the plan
    /// lacks would then be lost.
    pub takes_new_columns: bool,
    /// Whether readers report a value that a wider type would hold as drift. Otherwise its row is bad.
    pub reports_drift: bool,
    /// The fields for which no wider type was found. The empty path stands for new columns.
    pub fixed: BTreeSet<Vec<String>>,
    /// The names of the columns that stages or the output make, which no new column of an input can have.
    pub made: BTreeSet<String>,
    /// The names under which a new column is left out, because only `_rejected/` would take it and a stage makes one.
    pub ignored: BTreeSet<String>,
    /// The partitions that the pipeline names. A column of such a name in a footer or a sample takes the partition's
    /// place. One that turns up later is an error, because finished files have the partition's values.
    pub partitions: BTreeSet<String>,
}

impl InputRules {
    /// The rules for reading a file's types before there is a plan, which could then need any column.
    pub fn for_any_column(renames: Renames) -> Self {
        Self { renames, takes_new_columns: true, ..Self::default() }
    }

    pub fn note_uses(
        &mut self,
        columns: &[ColumnInfo],
        inputs: &[InputColumn],
        stages: &[PlannedStage],
        outputs: &[ColumnId],
    ) {
        for input in inputs {
            let (uses, is_arrow) =
                (self.uses.entry(&input.path), matches!(columns[input.id.0].kind, ColumnKind::Arrow(_)));
            if let ColumnKind::Stored { .. } = columns[input.id.0].kind {
                // The stage takes any type, so the field may be widened freely for an output that has it too.
                continue;
            }
            let is_written_text = columns[input.id.0].kind == ColumnKind::Text && outputs.contains(&input.id);
            uses.keeps_type |= is_arrow || is_written_text;
            uses.is_computed_on |= !is_arrow || stages.iter().any(|stage| stage.reads.contains(&input.id));
        }
    }

    pub fn use_of(&self, path: &[String]) -> FieldUse<'_> {
        self.uses.root().at(path)
    }

    /// Whether the top-level column of this name is read, or would be if the plan had it.
    pub fn needs(&self, name: &str) -> bool {
        self.may_add(name) || self.uses.root().child(name).is_named() || self.partitions.contains(name)
    }

    /// Whether a wider schema could have a new column of this name.
    pub fn may_add(&self, name: &str) -> bool {
        self.takes_if_new(name) && !self.made.contains(name) && !self.partitions.contains(name)
    }

    fn takes_if_new(&self, name: &str) -> bool {
        self.takes_new_columns && !self.ignored.contains(name)
    }

    pub fn can_widen(&self, path: &[String]) -> bool {
        self.reports_drift && !self.fixed.contains(path)
    }

    pub fn would_lose(&self, name: &str) -> bool {
        (self.takes_if_new(name) || self.partitions.contains(name) || self.made.contains(name))
            && !self.uses.root().child(name).is_named()
    }
}
