//! The columns that get a histogram: those that a stage judges rows by, and the scores and labels that stages make.

use serde::Serialize;

use super::values::Values;
use crate::batch::ColumnId;
use crate::inspect::{LABEL_BYTES, TEXT_COLUMN_NAMES};
use crate::plan::{ColumnKind, Plan, PlannedStage};
use crate::render::{Distribution, Labels, StructFields};

/// The keys of a `filter` that are shown below its histograms.
const CONDITION_KEYS: [&str; 4] = ["min", "max", "equals", "where"];

/// A column that gets a histogram.
pub struct Score {
    pub column: ColumnId,
    /// The index of the stage that judges rows by the column, or else of the one that makes it.
    pub stage: usize,
    pub is_judged: bool,
    /// Whether the score is a row's number of tokens, instead of its value.
    pub is_tokens: bool,
}

/// Its counts are estimates for the whole job.
#[derive(Serialize)]
pub struct ScoreHistogram {
    pub column: String,
    pub stage: usize,
    pub measure: Measure,
    /// Whether `stage` judges rows by the column, and does not make it.
    pub filtered: bool,
    /// Whether it is of all rows that reach `stage`, with those that are dropped there.
    #[serde(skip)]
    pub has_dropped_rows: bool,
    /// The filter's condition, as text because a float would round a large integer.
    #[serde(skip)]
    pub condition: Vec<(&'static str, String)>,
    pub nulls: u64,
    #[serde(flatten)]
    pub numbers: Distribution,
    #[serde(flatten)]
    pub labels: Labels,
    pub fields: StructFields,
}

/// What is counted of each row.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Value,
    Tokens,
    Bytes,
    Items,
}

impl Score {
    /// In the order of the stages.
    pub fn all(plan: &Plan) -> Vec<Self> {
        let judged = |planned: &PlannedStage| planned.stage.verdicts().map_or(Vec::new(), |_| planned.reads.clone());
        let all_judged: Vec<ColumnId> = plan.stages.iter().flat_map(judged).collect();
        let mut scores = Vec::new();
        for (stage, planned) in plan.stages.iter().enumerate() {
            let verdicts = planned.stage.verdicts();
            let is_shown = |&column: &ColumnId| {
                let is_score = match &plan.column(column).kind {
                    ColumnKind::Tensor(tensor) => tensor.shape.iter().all(|&axis| axis == Some(1)),
                    _ => true,
                };
                match verdicts {
                    // The funnel counts a flag's values.
                    Some(verdicts) => is_score && verdicts.flag() != Some(column),
                    None => is_score && !all_judged.contains(&column),
                }
            };
            let score = |column, is_judged| {
                let is_tokens = matches!(plan.column(column).kind, ColumnKind::Tokens { .. });
                Self { column, stage, is_judged, is_tokens }
            };
            scores.extend(judged(planned).into_iter().map(|column| score(column, true)));
            scores.extend(planned.writes.iter().copied().filter(is_shown).map(|column| score(column, false)));
        }
        scores
    }
}

impl ScoreHistogram {
    pub fn all<'a>(plan: &Plan, measured: impl Iterator<Item = (&'a Score, Values)>) -> Vec<Self> {
        let mut histograms: Vec<Self> = Vec::new();
        for (score, values) in measured {
            let new = Self::new(plan, score, values.without_lists_of_one());
            // A condition may be on the lengths of any text. Otherwise only a document's matter, and only once.
            let is_shown = |old: &Self| old.column == new.column && old.measure == Measure::Bytes;
            let is_new_document = new.numbers.quantile(0.5).is_some_and(|median| is_document(&new.column, median))
                && !histograms.iter().any(is_shown);
            if new.measure != Measure::Bytes || !new.condition.is_empty() || is_new_document {
                histograms.push(new);
            }
        }
        histograms
    }

    fn new(plan: &Plan, score: &Score, values: Values) -> Self {
        let (column, stage) = (plan.column(score.column).name.clone(), score.stage + 1);
        let Values { nulls, numbers, labels, bytes, items, fields, .. } = values;
        let (measure, numbers, labels) = if score.is_tokens {
            (Measure::Tokens, items, labels)
        } else if items.count > 0 {
            (Measure::Items, items, labels)
        } else if bytes.quantile(0.5).is_some_and(|median| is_document(&column, median) || labels.are_scattered()) {
            (Measure::Bytes, bytes, Labels::default())
        } else {
            (Measure::Value, numbers, labels)
        };
        let setting = |key| Some((key, plan.settings.get(&format!("stage.{stage}.{key}"))?.clone()));
        let condition = CONDITION_KEYS.into_iter().filter(|_| score.is_judged).filter_map(setting).collect();
        let has_dropped_rows = plan.stages[score.stage].stage.verdicts().is_some();
        let filtered = score.is_judged;
        Self { column, stage, measure, filtered, has_dropped_rows, condition, nulls, numbers, labels, fields }
    }
}

fn is_document(column: &str, median_bytes: f64) -> bool {
    median_bytes > LABEL_BYTES || TEXT_COLUMN_NAMES.contains(&column)
}
