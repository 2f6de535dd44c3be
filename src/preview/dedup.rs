//! Which of a preview's figures depend on a `dedup` stage.
//!
//! A sample holds few of any row's duplicates, so in a preview that stage takes each row for a cluster of one. What it
//! drops, its columns, and all that later stages make of those, then say nothing about the job.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::batch::{ColumnId, StageCounts};
use crate::plan::Plan;
use crate::render::NotEstimated;
use crate::stages::Dedup;

/// How the figures of the output relate to the job's.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Accuracy {
    Estimate,
    /// The job drops duplicates too.
    UpperBound,
    /// A stage reads what `dedup` found, so the job may keep fewer rows or more.
    WithoutDuplicates,
}

pub struct DedupEffects<'a> {
    plan: &'a Plan,
    /// The indices of the `dedup` stages.
    dedups: Vec<usize>,
    /// The indices of the stages that read one of `columns`.
    dependents: Vec<usize>,
    /// Those that `dedups` and `dependents` write.
    columns: BTreeSet<ColumnId>,
}

impl<'a> DedupEffects<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let dedups: Vec<usize> = Dedup::all(plan).into_iter().map(|(index, _)| index).collect();
        let (mut dependents, mut columns) = (Vec::new(), BTreeSet::new());
        for (index, planned) in plan.stages.iter().enumerate() {
            let is_dependent = planned.reads.iter().any(|id| columns.contains(id));
            dependents.extend(is_dependent.then_some(index));
            if is_dependent || dedups.contains(&index) {
                columns.extend(planned.writes.iter().copied());
            }
        }
        Self { plan, dedups, dependents, columns }
    }

    /// Whether the column's values depend on the clusters.
    pub fn decides(&self, column: ColumnId) -> bool {
        self.columns.contains(&column)
    }

    pub fn accuracy(&self) -> Accuracy {
        let drops_rows = |&index: &usize| self.plan.stages[index].stage.verdicts().is_some_and(|it| it.drops_rows());
        if !self.dependents.is_empty() {
            Accuracy::WithoutDuplicates
        } else if self.dedups.iter().any(drops_rows) {
            Accuracy::UpperBound
        } else {
            Accuracy::Estimate
        }
    }

    /// The stages whose verdicts depend on the clusters, in order.
    pub fn not_estimated(&self) -> Vec<NotEstimated> {
        let stage = |&index: &usize| {
            let only_flags = !self.plan.stages[index].stage.verdicts()?.drops_rows();
            let starts_upper_bounds = !only_flags && self.accuracy() == Accuracy::UpperBound;
            Some(NotEstimated { stage: index + 1, only_flags, starts_upper_bounds })
        };
        BTreeSet::from_iter(self.dedups.iter().chain(&self.dependents)).into_iter().filter_map(stage).collect()
    }

    /// The funnel with no rows for the stages that read what `dedup` found, so that they get no warnings. A filter that
    /// keeps the duplicates would otherwise be said to drop every row.
    pub fn without_dependents(&self, stages: &[StageCounts]) -> Vec<StageCounts> {
        let mut stages = stages.to_vec();
        self.dependents.iter().for_each(|&index| stages[index] = self.plan.stages[index].empty_counts());
        stages
    }

    /// Empty if there is no `dedup` stage.
    pub fn notes(&self) -> Vec<String> {
        if self.dedups.is_empty() {
            return Vec::new();
        }
        let consequence = match self.accuracy() {
            Accuracy::Estimate => "It only flags rows, so the other figures hold.".to_owned(),
            Accuracy::UpperBound => "The rows, tokens and bytes after it are upper bounds.".to_owned(),
            Accuracy::WithoutDuplicates => {
                format!(
                    "What it finds is read by {}, so the figures may be too high or too low.",
                    numbered(&self.dependents)
                )
            }
        };
        vec![
            format!(
                "A sample cannot estimate `dedup` ({}), as it holds few of any row's duplicates.",
                numbered(&self.dedups)
            ),
            format!("{consequence} Run the job, and `rocpipe inspect` shows the duplicates."),
        ]
    }
}

/// "stage 2", or "stages 2 and 4".
fn numbered(indices: &[usize]) -> String {
    let numbers: Vec<String> = indices.iter().map(|index| (index + 1).to_string()).collect();
    format!("stage{} {}", if numbers.len() == 1 { "" } else { "s" }, numbers.join(" and "))
}
