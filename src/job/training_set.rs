//! What the report and the manifest say of a dataset's splits and its mix.

use std::collections::BTreeMap;

use indicatif::HumanCount;
use serde::{Deserialize, Serialize};

use super::mix::{MixStatus, MixedInput};
use super::report::Report;
use super::status::DatasetStatus;
use crate::sink::{ROWS_WITHOUT_SPLIT_BY, Sink};

/// It is of the whole dataset, whichever runs and shards made it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrainingSet {
    /// By name, with the files that are finished. Empty without `split`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub splits: BTreeMap<String, SplitCounts>,
    /// Empty until a mix is drawn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mix: Vec<MixedInput>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SplitCounts {
    pub files: u64,
    pub rows: u64,
    pub tokens: u64,
}

impl TrainingSet {
    pub(super) fn new(status: &DatasetStatus, sink: &Sink) -> Self {
        let mut splits =
            BTreeMap::from_iter(sink.splits.names.iter().map(|name| (name.clone(), SplitCounts::default())));
        for file in status.committed().flat_map(|record| &record.files).filter_map(|file| file.contents.as_ref()) {
            if let Some(split) = file.split.as_ref().and_then(|name| splits.get_mut(name)) {
                *split = SplitCounts {
                    files: split.files + 1,
                    rows: split.rows + file.rows,
                    tokens: split.tokens + file.tokens,
                };
            }
        }
        Self { splits, mix: status.passes.mix.as_ref().map(MixStatus::summary).unwrap_or_default() }
    }

    pub(super) fn warnings(&self, report: &Report) -> Vec<String> {
        let mut warnings = Vec::from_iter(MixedInput::warnings(&self.mix));
        let empty = self.splits.iter().filter(|(_, split)| report.complete && split.rows == 0);
        warnings.extend(empty.map(|(name, _)| {
            format!("the split `{name}` has no rows, which loaders refuse; check its fraction, and the values of any `split_by`")
        }));
        warnings.extend(report.counters.get(ROWS_WITHOUT_SPLIT_BY).map(|&rows| {
            format!("`split_by` is null in {} rows, so each of those was put in a split by itself", HumanCount(rows))
        }));
        warnings
    }
}
