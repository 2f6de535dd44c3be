//! What `verify` cannot recompute because it does not run users' code, which need not give the same values twice.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::batch::ColumnId;
use crate::pipeline::CheckedPipeline;
use crate::plan::Plan;

/// Why a part that a GPU made has to be made again after that GPU failed an audit.
pub const CANNOT_BE_CLEARED: &str =
    "kernels that failed an audit made it, and a `python` stage keeps it from being recomputed";

#[derive(Serialize)]
pub struct NotRecomputed {
    /// From 1.
    pub stage: usize,
    pub columns: Vec<String>,
    /// Whether rows or other columns depend on those, so that no part can be recomputed at all.
    pub affects_all: bool,
}

/// One for each stage that runs user code.
pub fn not_recomputed(CheckedPipeline { plan, sink, .. }: &CheckedPipeline) -> Vec<NotRecomputed> {
    let ours = plan.stages.iter().filter(|planned| !planned.stage.runs_user_code());
    let read: BTreeSet<ColumnId> =
        ours.flat_map(|planned| &planned.reads).copied().chain(sink.splits.column()).collect();
    // Packing depends on the lengths of its columns, and a global shuffle keeps only a digest of all of them.
    let is_merged = |id| plan.outputs.contains(id) && (!sink.takes_any_column() || sink.global_shuffle().is_some());
    let made = Vec::from_iter(made_by_user_code(plan));
    let affects_all = made.iter().any(|id| read.contains(id) || is_merged(id));
    let stages = (1..).zip(&plan.stages).filter(|(_, planned)| planned.stage.runs_user_code());
    stages
        .map(|(stage, planned)| NotRecomputed { stage, columns: plan.column_names(&planned.writes), affects_all })
        .collect()
}

pub fn made_by_user_code(plan: &Plan) -> impl Iterator<Item = ColumnId> {
    plan.stages.iter().filter(|planned| planned.stage.runs_user_code()).flat_map(|planned| planned.writes.clone())
}
