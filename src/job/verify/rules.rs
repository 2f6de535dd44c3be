//! How much each column of a pipeline's output may differ between devices.

use std::collections::HashMap;

use super::user_code::made_by_user_code;
use crate::batch::ColumnId;
use crate::plan::{ColumnKind, Plan, Sensitivity, TOLERANCE, Verdicts};
use crate::sink::Sink;

/// A value that rounds to the neighbouring bf16 number changes by 2⁻⁸ of itself.
const HALF_PRECISION_TOLERANCE: f32 = 2e-2;

/// How a column may differ between devices, from the strictest to the loosest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AllowedDifference {
    None,
    /// Its floats may differ within the tolerance.
    Rounding,
    /// It was decided by comparing floats, so it may be entirely different in the few rows near a threshold or a tie.
    Borderline,
    /// User code made it, so it is not computed again.
    Any,
}

pub struct ComparisonRules {
    /// By column name. A column that is not listed must be equal.
    pub allowed: HashMap<String, AllowedDifference>,
    pub tolerance: f32,
    /// Whether a filter reads a column that may differ, so that the rows themselves may differ.
    pub filters_by_floats: bool,
    pub is_parquet: bool,
    /// Whether the output has one row for each kept input row, in the input's order.
    pub keeps_order: bool,
}

impl ComparisonRules {
    pub fn of(plan: &Plan, sink: &Sink) -> Self {
        let (mut allowed, filters_by_floats) = allowed_differences(plan, plan.stages.len());
        made_by_user_code(plan).for_each(|id| allowed[id.0] = AllowedDifference::Any);
        let has_setting = |wanted: fn(&str, &str) -> bool| plan.settings.iter().any(|(key, value)| wanted(key, value));
        let is_half = has_setting(|key, value| key.ends_with(".precision") && value.contains("f16"));
        Self {
            allowed: plan.outputs.iter().map(|&id| (plan.column(id).name.clone(), allowed[id.0])).collect(),
            tolerance: if is_half { HALF_PRECISION_TOLERANCE } else { TOLERANCE },
            filters_by_floats,
            is_parquet: sink.suffixes() == [".parquet"],
            keeps_order: sink.takes_any_column() && !has_setting(|key, _| key.starts_with("output.shuffle")),
        }
    }
}

/// Whether rounding can explain a difference at the stage at `index`, or at the output if that is past the last stage.
/// It can if a column read there depends on floats, or if `other_rows_reached` it and a filter before it depends on them.
pub fn may_differ_between_devices(plan: &Plan, index: usize, other_rows_reached: bool) -> bool {
    let (allowed, filters_by_floats) = allowed_differences(plan, index);
    (filters_by_floats && other_rows_reached)
        || plan
            .stages
            .get(index)
            .map_or(&plan.outputs, |stage| &stage.reads)
            .iter()
            .any(|id| allowed[id.0] != AllowedDifference::None)
}

/// Follows the floats through the first `stages`. Returns each column's allowed difference, and whether a filter reads a column
/// that may differ.
fn allowed_differences(plan: &Plan, stages: usize) -> (Vec<AllowedDifference>, bool) {
    let is_float = |id: &ColumnId| matches!(&plan.column(*id).kind, ColumnKind::Tensor(of) if of.dtype.is_float());
    // These metrics round to fp16 first, so a tiny difference in their input can cause a large one in their output.
    let is_discontinuous = plan
        .settings
        .iter()
        .any(|(key, value)| key.ends_with(".metric") && ["ulp", "padic"].contains(&value.trim_matches('"')));
    let mut allowed = vec![AllowedDifference::None; plan.columns.len()];
    let mut filters_by_floats = false;
    for stage in &plan.stages[..stages] {
        let read = stage.reads.iter().map(|id| allowed[id.0]).max().unwrap_or(AllowedDifference::None);
        filters_by_floats |=
            stage.stage.verdicts().is_some_and(Verdicts::drops_rows) && read != AllowedDifference::None;
        if read == AllowedDifference::None && !stage.writes.iter().any(is_float) {
            continue;
        }
        let is_smooth = match (stage.stage.sensitivity(), read) {
            (Sensitivity::Stepped, _) => false,
            (_, AllowedDifference::None) => true,
            (sensitivity, AllowedDifference::Rounding) => sensitivity == Sensitivity::Smooth && !is_discontinuous,
            (_, AllowedDifference::Borderline | AllowedDifference::Any) => false,
        };
        for id in &stage.writes {
            allowed[id.0] =
                if is_float(id) && is_smooth { AllowedDifference::Rounding } else { AllowedDifference::Borderline };
        }
    }
    (allowed, filters_by_floats)
}
