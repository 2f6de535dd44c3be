//! Derives the plan of each pass that reads the inputs from the plan of the whole pipeline.
//!
//! All keep the pipeline's numbers for stages and columns, and all load the same input columns, so that a reader finds
//! the same bad rows in each. A stage that an earlier pass has run is [skipped](Skipped): its verdicts and its small
//! columns were stored. It runs again, on the rows that are left, only to remake a column that is as large as the text.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_schema::DataType;

use crate::batch::{Batch, ColumnId, DType, TensorType, product};
use crate::error::Result;
use crate::pipeline::CheckedPipeline;
use crate::plan::{ColumnInfo, ColumnKind, Placement, Plan, PlannedStage, Stage, Verdicts};
use crate::stages::Dedup;

/// A tensor of more values than this is computed again, instead of being stored.
const MAX_STORED_VALUES: usize = 16;

/// The plan of the pass that ends with the keys of the pipeline's nth `dedup` stage, and the column of those keys.
pub fn for_signing(whole: &Plan, nth: usize) -> (Arc<Plan>, ColumnId) {
    let dedups = Dedup::all(whole);
    let ((index, dedup), mut plan) = (dedups[nth], whole.clone());
    plan.stages.truncate(index + 1);
    if let Some(&(previous, _)) = dedups[..nth].last() {
        skip_through(&mut plan, previous, whole, stored_columns(whole, index));
    }
    let keys = put_signer(&mut plan, index, dedup);
    (Arc::new(plan), keys)
}

/// The plan of the first pass after all `dedup` stages.
pub fn after_dedup(whole: &Arc<Plan>) -> Arc<Plan> {
    Dedup::all(whole).last().map_or_else(|| whole.clone(), |&(last, _)| after(whole, last))
}

/// The plan of the pass that commits the parts. A mix has run every stage before it, to count the tokens.
pub fn for_writing(CheckedPipeline { plan, sink, .. }: &CheckedPipeline) -> Arc<Plan> {
    if sink.mix.is_some() { after(plan, plan.stages.len()) } else { after_dedup(plan) }
}

fn after(whole: &Plan, index: usize) -> Arc<Plan> {
    let mut plan = whole.clone();
    skip_through(&mut plan, index, whole, read_by_output(whole));
    Arc::new(plan)
}

/// The plan with which `verify` recomputes a part: it trusts only the verdicts of `dedup`, has nulls for what user
/// code made, and runs every other stage.
pub fn for_verifying(whole: &Plan) -> Arc<Plan> {
    let mut plan = whole.clone();
    for planned in plan.stages.iter_mut().filter(|planned| planned.stage.runs_user_code()) {
        planned.stage = Arc::new(NullsInPlaceOf(planned.stage.clone()));
    }
    for (index, _) in Dedup::all(whole) {
        plan.stages[index] = skipped(&whole.stages[index], whole.stages[index].writes.clone(), true);
    }
    Arc::new(plan)
}

/// A plan that has every stage that any pass runs. It is for starting an engine, to see where they would run.
pub fn for_checking(whole: &Plan) -> Arc<Plan> {
    let mut plan = whole.clone();
    Dedup::all(whole).into_iter().for_each(|(index, dedup)| _ = put_signer(&mut plan, index, dedup));
    Arc::new(plan)
}

/// The columns that a scan stores for later passes. `index` is that of its `dedup` stage, or else the number of stages.
pub fn stored_columns(whole: &Plan, index: usize) -> BTreeSet<ColumnId> {
    let mut needed = needed_after(whole, index, read_by_output(whole));
    let mut stored = BTreeSet::new();
    for planned in whole.stages[..index].iter().rev() {
        let wanted: Vec<ColumnId> = planned.writes.iter().copied().filter(|id| needed.contains(id)).collect();
        match wanted.iter().all(|&id| is_stored(whole, planned, id)) {
            true => stored.extend(wanted),
            false => needed.extend(&planned.reads),
        }
    }
    stored
}

fn is_stored(plan: &Plan, maker: &PlannedStage, id: ColumnId) -> bool {
    match &plan.column(id).kind {
        _ if maker.stage.runs_user_code() => true,
        ColumnKind::Arrow(field) => has_fixed_size(field.data_type()),
        ColumnKind::Text => maker.stage.writes_labels() || maker.stage.verdicts().and_then(Verdicts::flag) == Some(id),
        ColumnKind::Tokens { .. } | ColumnKind::Stored { .. } => false,
        ColumnKind::Tensor(tensor) => fixed_shape(tensor).is_some_and(|shape| product(&shape) <= MAX_STORED_VALUES),
    }
}

fn has_fixed_size(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.iter().all(|field| has_fixed_size(field.data_type())),
        other => other.is_primitive() || matches!(other, DataType::Boolean | DataType::Null),
    }
}

fn fixed_shape(tensor: &TensorType) -> Option<Vec<usize>> {
    tensor.shape.iter().copied().collect()
}

/// The report counts tokens even if they are not written.
fn read_by_output(whole: &Plan) -> BTreeSet<ColumnId> {
    let is_tokens = |id: &ColumnId| matches!(whole.column(*id).kind, ColumnKind::Tokens { .. });
    (0..whole.columns.len()).map(ColumnId).filter(is_tokens).chain(whole.outputs.iter().copied()).collect()
}

/// `needed`, with the columns that the stages after `index` read, and the edited inputs that their funnel measures.
fn needed_after(plan: &Plan, index: usize, mut needed: BTreeSet<ColumnId>) -> BTreeSet<ColumnId> {
    let (earlier, later) = plan.stages.split_at(plan.stages.len().min(index + 1));
    needed.extend(later.iter().flat_map(|planned| &planned.reads));
    let edited = |input: ColumnId| earlier.iter().fold(input, |old, planned| plan.replacement(planned, old));
    needed.extend(plan.inputs.iter().map(|input| edited(input.id)));
    needed
}

/// Skips the `dedup` stage at `index`, if any, and each stage before it that need not run again to give the later ones and
/// `outputs` their columns.
fn skip_through(plan: &mut Plan, index: usize, whole: &Plan, outputs: BTreeSet<ColumnId>) {
    let (mut needed, stored) = (needed_after(plan, index, outputs), stored_columns(whole, index));
    if let Some(dedup) = whole.stages.get(index) {
        plan.stages[index] = skipped(dedup, dedup.writes.clone(), true);
    }
    for planned in plan.stages[..index].iter_mut().rev() {
        let (recalled, others): (Vec<_>, Vec<_>) = planned.writes.iter().partition(|id| stored.contains(id));
        match others.iter().any(|id| needed.contains(id)) {
            true => {
                needed.extend(&planned.reads);
                if let Some(cheaper) = planned.stage.for_rows_that_passed() {
                    planned.stage = cheaper;
                }
            }
            false => *planned = skipped(planned, recalled, false),
        }
    }
}

/// Replaces the `dedup` stage at `index` by the stage that computes its keys. Returns their column.
fn put_signer(plan: &mut Plan, index: usize, dedup: &Dedup) -> ColumnId {
    let keys = ColumnId(plan.columns.len());
    let kind = ColumnKind::Tensor(TensorType::vector(DType::I32, None));
    plan.columns.push(ColumnInfo { name: "keys".to_owned(), kind });
    plan.stages[index] = dedup.signer(keys);
    keys
}

/// Stands for a stage whose results the reader has already put in the batch.
struct Skipped {
    /// `Some` if the funnel is to count the stage's flags.
    verdicts: Option<Verdicts>,
}

fn skipped(planned: &PlannedStage, writes: Vec<ColumnId>, is_counted: bool) -> PlannedStage {
    let verdicts = planned.stage.verdicts().filter(|_| is_counted).cloned();
    PlannedStage { op: "skipped", stage: Arc::new(Skipped { verdicts }), reads: Vec::new(), writes }
}

impl Stage for Skipped {
    fn run(&self, _batch: &mut Batch) -> Result<()> {
        Ok(())
    }

    fn verdicts(&self) -> Option<&Verdicts> {
        self.verdicts.as_ref()
    }

    fn placement(&self) -> Placement {
        Placement::Host(String::new())
    }
}

struct NullsInPlaceOf(Arc<dyn Stage>);

impl Stage for NullsInPlaceOf {
    fn run(&self, batch: &mut Batch) -> Result<()> {
        self.0.skip(batch)
    }

    fn runs_user_code(&self) -> bool {
        true
    }
}
