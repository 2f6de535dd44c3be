//! What a run did, as `--json` prints it.

use std::collections::BTreeMap;

use indicatif::HumanCount;
use serde::Serialize;

use super::passes::Pass;
use super::progress::{PassProgress, Progress};
use super::record::Counts;
use super::shard::Shard;
use super::training_set::TrainingSet;
use crate::engine::Timings;
use crate::error::Error;
use crate::pipeline::CheckedPipeline;

/// The counts cover only this run and this shard. The manifest has those of the whole dataset.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub device: String,
    pub shard: Option<Shard>,
    /// Parts that were committed. An input is one part, unless it is large enough to be split. Under a global
    /// shuffle these are data files.
    pub files_done: usize,
    /// Parts that were up to date.
    pub files_skipped: usize,
    pub files_pruned: usize,
    pub rows_in: u64,
    pub rows_out: u64,
    pub rows_dropped: BTreeMap<String, u64>,
    pub rows_flagged: BTreeMap<String, u64>,
    pub tokens: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub counters: BTreeMap<String, u64>,
    pub unreadable: Vec<Unreadable>,
    /// Outputs whose input is gone, or changed and unreadable.
    pub stale: Vec<String>,
    /// The data files that are in doubt after a failed audit, until `verify` has recomputed them.
    pub recheck: Vec<String>,
    /// Whether the whole dataset is complete, whichever shards made it.
    pub complete: bool,
    /// What this run did in each pass, if the job has several. The other counts are those of `scatter` and `write`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passes: Vec<PassReport>,
    /// The first pass before `write` that still has tasks to do, in any shard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
    #[serde(flatten)]
    pub training_set: TrainingSet,
    pub seconds: f64,
    /// The share of `seconds` spent listing, reading footers and records, and loading the stages' files.
    pub plan_seconds: f64,
    /// The share of `seconds` spent checking the records afterwards and writing the manifest.
    pub manifest_seconds: f64,
    /// Summed over threads.
    pub checksum_seconds: f64,
    /// Summed over threads: syncs, records and renames.
    pub commit_seconds: f64,
    #[serde(flatten)]
    pub timings: Timings,
}

#[derive(Clone, Debug, Serialize)]
pub struct PassReport {
    pub name: String,
    #[serde(flatten)]
    pub progress: PassProgress,
}

/// An input that could not be read.
#[derive(Clone, Debug, Serialize)]
pub struct Unreadable {
    pub file: String,
    pub cause: String,
    /// What `cause` was made from, for the library to return.
    #[serde(skip)]
    pub error: Error,
}

impl Report {
    /// The fields that `progress` cannot give are left zero or empty, for the caller to fill in.
    pub(super) fn new(checked: &CheckedPipeline, progress: &Progress) -> Self {
        let of_pass = |pass: Pass| progress.passes.get(&pass).cloned().unwrap_or_default();
        let (written, passes) = (of_pass(Pass::Write), Some(Pass::all(checked)).filter(|all| all.len() > 1));
        let passes = passes.into_iter().flatten().map(|it| PassReport { name: it.to_string(), progress: of_pass(it) });
        let Counts { rows_in, rows_out, rows_dropped, rows_flagged, tokens, counters, stages, .. } =
            progress.counts.clone();
        Self {
            device: progress.device.clone().unwrap_or_else(|| "none".to_owned()),
            shard: None,
            files_done: written.tasks_done,
            files_skipped: written.tasks_skipped,
            files_pruned: 0,
            rows_in,
            rows_out,
            rows_dropped,
            rows_flagged,
            tokens,
            bytes_read: of_pass(Pass::of_parts(checked)).bytes_read,
            bytes_written: written.bytes_written,
            counters,
            unreadable: Unreadable::all(&progress.unreadable),
            stale: Vec::new(),
            recheck: Vec::new(),
            complete: false,
            passes: passes.collect(),
            waiting_for: None,
            training_set: TrainingSet::default(),
            seconds: 0.0,
            plan_seconds: 0.0,
            manifest_seconds: 0.0,
            checksum_seconds: progress.hashing.as_secs_f64(),
            commit_seconds: progress.committing.as_secs_f64(),
            timings: Timings::sum(&checked.plan, &progress.timings).with_counts(stages),
        }
    }
}

impl Unreadable {
    /// `name` is the input's, for an error that names no file.
    pub(super) fn new(name: &str, error: &Error) -> Self {
        let (file, cause) = match error {
            Error::Input { file, cause } => (file.clone(), cause.to_string()),
            other => (name.to_owned(), other.to_string()),
        };
        Self { file, cause, error: error.clone() }
    }

    /// The `error` of a run that skipped these files.
    pub fn summary(all: &[Self]) -> Option<String> {
        let (first, files) = (all.first()?, if all.len() == 1 { "file" } else { "files" });
        let count = HumanCount(all.len() as u64);
        Some(format!("{count} {files} could not be read, starting with {}: {}", first.file, first.cause))
    }

    pub(super) fn all(errors: &BTreeMap<String, Error>) -> Vec<Self> {
        errors.iter().map(|(name, error)| Self::new(name, error)).collect()
    }
}
