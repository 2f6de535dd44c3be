//! Explains, from the records of earlier attempts, why a part or an input is not done.

use std::collections::HashMap;
use std::fmt::{self, Display};

use super::data_file::DataFile;
use super::record::{Part, Record};
use super::status::DatasetStatus;

/// Where several reasons apply, the first of these variants is the one to report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PendingReason {
    OutputDamaged,
    InputChanged,
    VerdictsChanged,
    ShuffledAgain,
    OutputMissing,
    OtherPipeline,
    New,
}

impl Display for PendingReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutputDamaged => "its output is marked as damaged",
            Self::InputChanged => "its input changed",
            Self::VerdictsChanged => "its duplicates changed",
            Self::ShuffledAgain => "the global shuffle needs its rows again",
            Self::OutputMissing => "its output is missing",
            Self::OtherPipeline => "made by a different pipeline",
            Self::New => "new",
        })
    }
}

/// The reasons that the records of pending inputs give.
#[derive(Default)]
pub struct PendingReasons<'a> {
    /// By input name: reasons that apply to all its parts.
    of_inputs: HashMap<&'a str, PendingReason>,
    /// By input name and part name: reasons that come from one part's output.
    of_parts: HashMap<(&'a str, &'a str), PendingReason>,
    /// By input name: the first reason among its parts that are not committed.
    of_any_part: HashMap<&'a str, PendingReason>,
}

impl<'a> PendingReasons<'a> {
    pub fn new(status: &'a DatasetStatus) -> Self {
        fn note<K: Eq + std::hash::Hash>(reasons: &mut HashMap<K, PendingReason>, key: K, reason: PendingReason) {
            reasons.entry(key).and_modify(|first| *first = reason.min(*first)).or_insert(reason);
        }
        let mut reasons = Self::default();
        for record in status.inventory.records.intact.iter().filter(|record| !status.is_done(&record.input.name)) {
            let input = record.input.name.as_str();
            if !status.is_this_pipeline(record) {
                note(&mut reasons.of_inputs, input, PendingReason::OtherPipeline);
            } else if !status.inputs.has_unchanged(&record.input) {
                note(&mut reasons.of_inputs, input, PendingReason::InputChanged);
            } else if !status.is_part_done(input, &record.part) {
                let reason = output_reason(status, record);
                note(&mut reasons.of_parts, (input, record.part.name.as_str()), reason);
                note(&mut reasons.of_any_part, input, reason);
            }
        }
        reasons
    }

    pub fn of_part(&self, input: &str, part: &Part) -> PendingReason {
        let reasons = [self.of_inputs.get(input), self.of_parts.get(&(input, part.name.as_str()))];
        reasons.into_iter().flatten().copied().min().unwrap_or(PendingReason::New)
    }

    /// For an input that the run should have finished. A record of its present version says the most then, because the
    /// records of its older versions are still there too.
    pub fn of_input_after_run(&self, input: &str) -> PendingReason {
        self.of_any_part.get(input).or(self.of_inputs.get(input)).copied().unwrap_or(PendingReason::New)
    }
}

fn output_reason(status: &DatasetStatus, record: &Record) -> PendingReason {
    let mut files = record.files.iter().filter_map(|file| status.inventory.files.get(&file.name));
    if files.any(DataFile::is_marked_damaged) {
        PendingReason::OutputDamaged
    } else if status.inventory.is_committed(record) && record.scattered.is_some() {
        PendingReason::ShuffledAgain
    } else if status.inventory.is_committed(record) && !status.passes.accepts(record) {
        PendingReason::VerdictsChanged
    } else {
        PendingReason::OutputMissing
    }
}
