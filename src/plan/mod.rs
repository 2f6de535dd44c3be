//! A checked pipeline ([`Plan`]), and the types with which a stage builds its share of one.
//!
//! A stage is built from its [`Table`] of the pipeline file, finds and defines columns through the [`Scope`], and then
//! executes as a [`Stage`] or a [`DeviceStage`]. Mistakes in the file go to the [`TomlDocument`], which reports them all at
//! once.

mod argument;
mod column;
mod document;
mod files;
mod for_input;
mod input_rules;
mod input_tables;
#[cfg_attr(not(feature = "python"), expect(dead_code))]
mod interpreter;
mod scope;
mod stage;
mod table;
mod tolerance;
mod verdicts;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_schema::FieldRef;

pub use argument::{Argument, Arguments};
pub use column::{ColumnInfo, ColumnKind, InputColumn};
pub use document::{
    EquivalentSettings, Located, Settings, TomlDocument, content_hash, expand_home, list_choices, suggestion,
    suggestion_clause,
};
pub use input_rules::{InputRules, Renames};
pub use input_tables::{InputTable, InputTables};
pub use interpreter::*;
pub use scope::{Pins, Scope, ScopeColumns, find_spelling};
pub use stage::{
    Build, DeviceStage, Disagreement, Edit, HostStep, IGNORED_LABEL, LabelledTokens, Placement, Sensitivity, Stage,
};
pub use table::{Item, Table};
pub use tolerance::{TOLERANCE, first_far_value};
pub use verdicts::Verdicts;

use crate::batch::{Batch, ColumnId, StageCounts};
use crate::error::Result;
use crate::gpu::SelfTestCase;
use crate::interned::Interned;

/// The columns to read, the stages to apply and the columns to write. Clones share the stages.
#[derive(Clone)]
pub struct Plan {
    /// Indexed by [`ColumnId`].
    pub columns: Vec<ColumnInfo>,
    /// The columns that readers load. A field may be listed twice: converted for a stage, and unchanged for the output.
    pub inputs: Vec<InputColumn>,
    /// The columns that come from the names of the inputs' folders.
    pub partitions: Vec<(ColumnId, FieldRef)>,
    pub input_rules: InputRules,
    pub input_tables: InputTables,
    /// In a plan from [`Plan::for_input`], the index of the `[[input]]` table that it reads.
    pub input_table: Option<usize>,
    pub stages: Vec<PlannedStage>,
    /// The columns that the sink reads.
    pub outputs: Vec<ColumnId>,
    /// The outputs that hold strings which no stage needs as an Arrow array. A reader loads such a column as text if a
    /// batch has much of it, whatever its kind.
    pub written_text: BTreeSet<ColumnId>,
    /// The inputs that are loaded only for `_rejected/`. A value there that cannot be read is null, and does not make its
    /// row bad, so that `rejected` does not change which rows are kept.
    pub only_rejected: BTreeSet<ColumnId>,
    pub settings: Settings,
    pub equivalent_settings: EquivalentSettings,
    pub pins: Pins,
    /// Makes the cases that the plan's kernels must pass on a device before they are used.
    pub self_test_cases: fn() -> Vec<SelfTestCase>,
}

impl Plan {
    /// A plan that reads these top-level columns as they are. Their indices are their ids in a batch.
    pub fn reading_fields(fields: &[FieldRef]) -> Self {
        let column =
            |field: &FieldRef| ColumnInfo { name: field.name().clone(), kind: ColumnKind::Arrow(field.clone()) };
        let input = |(index, field): (usize, &FieldRef)| InputColumn {
            id: ColumnId(index),
            path: vec![field.name().clone()],
            declared: Default::default(),
        };
        Self::reading(fields.iter().map(column).collect(), fields.iter().enumerate().map(input).collect())
    }

    /// A plan with no stages, which reads these columns and tolerates bad rows.
    pub fn reading(columns: Vec<ColumnInfo>, inputs: Vec<InputColumn>) -> Self {
        let mut input_rules = InputRules::default();
        input_rules.note_uses(&columns, &inputs, &[], &[]);
        Self {
            outputs: inputs.iter().map(|input| input.id).collect(),
            columns,
            inputs,
            partitions: Vec::new(),
            input_rules,
            input_tables: InputTables::unnamed(OnError::Skip),
            input_table: None,
            stages: Vec::new(),
            written_text: BTreeSet::new(),
            only_rejected: BTreeSet::new(),
            settings: Settings::new(),
            equivalent_settings: EquivalentSettings::new(),
            pins: Pins::new(),
            self_test_cases: Vec::new,
        }
    }

    /// The inputs that a stage computes on, or that the sink packs.
    pub fn computed_on(&self) -> impl Iterator<Item = &InputColumn> {
        self.inputs.iter().filter(|column| self.is_computed_on(column))
    }

    fn is_computed_on(&self, input: &InputColumn) -> bool {
        match self.column(input.id).kind {
            ColumnKind::Stored { is_optional } => !is_optional,
            _ => self.input_rules.use_of(&input.path).is_computed_on(),
        }
    }

    /// See [`Stage::start`].
    pub fn start_stages(&self, device: &str) -> Result<()> {
        self.stages.iter().try_for_each(|planned| planned.stage.start(device))
    }

    /// What the user is told when a run starts.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (index, planned) in self.stages.iter().enumerate() {
            warnings.extend(planned.stage.warnings());
            warnings.extend(self.end_token_warning(planned));
            for name in planned.writes.iter().map(|&id| &self.column(id).name) {
                let has_tokenized = |earlier: &PlannedStage| {
                    earlier.reads.iter().any(|&id| self.column(id).name == *name)
                        && earlier.writes.iter().any(|&id| matches!(self.column(id).kind, ColumnKind::Tokens { .. }))
                };
                warnings.extend(self.stages[..index].iter().position(has_tokenized).map(|earlier| {
                    let (edits, tokenizes) = (index + 1, earlier + 1);
                    format!("stage {edits} edits `{name}` after stage {tokenizes} has tokenized it, so the tokens lack the edit")
                }));
            }
        }
        warnings
    }

    /// Packing and Megatron put documents end to end, and only a token can tell the model where one stops.
    fn end_token_warning(&self, planned: &PlannedStage) -> Option<String> {
        let advice = planned.stage.missing_end_token()?;
        let name = &self.column(*planned.writes.first().filter(|ids| self.outputs.contains(ids))?).name;
        let how = match self.settings.get("output.pack.column") {
            Some(packed) if packed == name => "packed",
            None if self.writes_megatron() => "written for Megatron",
            _ => return None,
        };
        Some(format!(
            "`{name}` is {how}, but no token ends a document, so a model will not learn where one stops; {advice}"
        ))
    }

    pub fn writes_megatron(&self) -> bool {
        self.settings.get("output.format").is_some_and(|format| format == "\"megatron\"")
    }

    pub fn column(&self, id: ColumnId) -> &ColumnInfo {
        &self.columns[id.0]
    }

    pub fn column_names(&self, ids: &[ColumnId]) -> Vec<String> {
        ids.iter().map(|&id| self.column(id).name.clone()).collect()
    }

    /// The column that has the name of `old` after a stage: one that it writes in that place, or else `old`.
    pub fn replacement(&self, planned: &PlannedStage, old: ColumnId) -> ColumnId {
        planned.writes.iter().copied().find(|&new| self.column(new).name == self.column(old).name).unwrap_or(old)
    }

    /// The first column that a stage reads as text, or as conversations. The funnel counts its nulls.
    pub fn text_read_by(&self, planned: &PlannedStage) -> Option<ColumnId> {
        let is_text = |kind: &ColumnKind| matches!(kind, ColumnKind::Text | ColumnKind::Stored { is_optional: false });
        planned.reads.iter().copied().find(|&id| is_text(&self.column(id).kind))
    }
}

#[derive(Clone)]
pub struct PlannedStage {
    pub op: &'static str,
    pub stage: Arc<dyn Stage>,
    pub reads: Vec<ColumnId>,
    pub writes: Vec<ColumnId>,
}

impl PlannedStage {
    /// Runs all of it on the CPU.
    pub fn run(&self, batch: &mut Batch) -> Result<()> {
        self.stage.host_step().map_or(Ok(()), |step| step.run(batch))?;
        self.stage.run(batch)
    }

    /// The columns that [`Stage::run`] or a device reads, once any step on the host is done.
    pub fn operands(&self) -> Vec<ColumnId> {
        self.stage.host_step().map_or_else(|| self.reads.clone(), HostStep::writes)
    }

    /// Its counts for no rows, under its `name` key, or else its op.
    pub fn empty_counts(&self) -> StageCounts {
        StageCounts::new(Interned::new(self.stage.verdicts().map_or(self.op, Verdicts::name)))
    }
}

/// What a bad row or an unreadable file does to the run: `on_error` under `[input]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnError {
    #[default]
    Fail,
    Skip,
}
