//! What the report and the manifest say of a dataset's splits and its mix.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::inputs::InputFiles;
use super::mix::{MixStatus, MixedInput};
use super::status::DatasetStatus;
use crate::sink::{Sink, TRAIN};

/// The words by which `datasets.load_dataset` knows the folders of the training split, and those of the other two.
const TRAIN_WORDS: &[&str] = &["train", "training"];
const HELD_OUT_WORDS: &[&str] = &["validation", "valid", "dev", "val", "test", "testing", "eval", "evaluation"];

/// The counts are those of the whole dataset, whichever runs and shards made it.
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
        // A Megatron pair counts as one file.
        let files = status.committed().flat_map(|record| &record.files);
        let files = files.filter(|file| file.name.ends_with(sink.suffixes()[0]));
        for file in files.filter_map(|file| file.contents.as_ref()) {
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

    pub(super) fn warnings(&self, is_complete: bool) -> Vec<String> {
        let mut warnings = Vec::from_iter(MixedInput::warnings(&self.mix));
        let empty = self.splits.iter().filter(|(_, split)| is_complete && split.rows == 0);
        warnings.extend(empty.map(|(name, _)| {
            format!("the split `{name}` has no rows, which loaders refuse; check its fraction, and the values of any `split_by`")
        }));
        warnings
    }
}

/// Tells of a folder whose name makes `datasets.load_dataset` put the rows of one split into another.
pub(super) fn misleading_name_warning(inputs: &InputFiles, sink: &Sink) -> Option<String> {
    let held_out = sink.splits.names.get(TRAIN + 1..).filter(|_| sink.suffixes() == [".parquet"])?;
    let has = |name: &str, words: &[&str]| {
        name.split(|c: char| "/-._ ".contains(c) || c.is_ascii_digit()).any(|word| words.contains(&word))
    };
    if let Some(name) = held_out.iter().find(|name| has(name, TRAIN_WORDS)) {
        return Some(format!(
            "`datasets.load_dataset` will take the split `{name}` for a part of `train`; rename it, or load with `data_files`"
        ));
    }
    let names = inputs.files.keys().filter(|_| sink.global_shuffle().is_none());
    let mut folders = names.filter_map(|name| Some(name.rsplit_once('/')?.0));
    let folder = folders.find(|folder| has(folder, TRAIN_WORDS) || has(folder, HELD_OUT_WORDS))?;
    Some(format!(
        "every split gets a folder `{folder}`, whose name makes `datasets.load_dataset` mix training and held-out rows; \
         use a global shuffle, or load with `data_files`"
    ))
}
