//! How far a job's passes before `write` are, over all of its `dedup` stages.

use std::collections::HashSet;

use super::earlier::EarlierOutputs;
use super::status::DedupStatus;
use super::summary::Duplicates;
use crate::error::Result;
use crate::job::folder::OutputFolder;
use crate::job::inputs::InputFiles;
use crate::job::passes::{DedupStep, Pass};
use crate::job::planning::PlannedJob;
use crate::job::record::Record;
use crate::stages::Dedup;

/// It has nothing for a pipeline with no `dedup` stage.
#[derive(Default)]
pub struct PassStatus {
    /// One for each `dedup` stage, up to the first whose passes are not all done.
    pub dedups: Vec<DedupStatus>,
}

impl PassStatus {
    pub fn read(
        folder: &OutputFolder,
        planned: &PlannedJob,
        inputs: &InputFiles,
        earlier: &EarlierOutputs,
    ) -> Result<Self> {
        let mut status = Self::default();
        for (nth, (index, dedup)) in Dedup::all(&planned.checked.plan).into_iter().enumerate() {
            let mut next = DedupStatus::new(nth, index, dedup, planned, earlier.of(nth));
            next.read_signed(folder, inputs, status.dedups.last(), planned.checked.plan.on_error)?;
            next.read_clusters(folder)?;
            status.dedups.push(next);
            if !status.are_done() {
                break;
            }
        }
        Ok(status)
    }

    pub fn has_any(&self) -> bool {
        !self.dedups.is_empty()
    }

    /// The first pass before `write` that has tasks to do.
    pub fn waiting_for(&self) -> Option<Pass> {
        let last = self.dedups.last()?;
        let step = match last.clustered {
            Some(_) => return None,
            None if !last.unsigned.is_empty() => DedupStep::Sign,
            None if last.matches.iter().any(|task| task.result.is_none()) => DedupStep::Match,
            None => DedupStep::Cluster,
        };
        Some(last.pass(step))
    }

    pub fn are_done(&self) -> bool {
        self.waiting_for().is_none()
    }

    /// The last `dedup` stage, once all are done. The `write` pass follows its verdicts.
    pub fn last_done(&self) -> Option<&DedupStatus> {
        self.dedups.last().filter(|_| self.are_done())
    }

    /// The `dedup` stage before this one.
    pub fn before(&self, dedup: &DedupStatus) -> Option<&DedupStatus> {
        self.dedups[..dedup.nth].last()
    }

    /// Whether the record was made with its part's present verdicts. While those are not known, any record is accepted:
    /// most will prove right, and the dataset is incomplete meanwhile.
    pub fn accepts(&self, record: &Record) -> bool {
        self.last_done().is_none_or(|dedup| {
            let verdicts = dedup.verdicts(&record.input.name, &record.part);
            verdicts.is_some_and(|verdicts| Some(verdicts.digest()) == record.verdicts.as_deref())
        })
    }

    pub fn duplicates(&self, planned: &PlannedJob) -> Vec<Duplicates> {
        self.dedups.iter().filter_map(|dedup| Duplicates::new(dedup, &planned.checked.plan)).collect()
    }

    /// The names of the records and scratch files that a rerun needs, once the passes are done.
    pub fn wanted_names(&self) -> HashSet<String> {
        let signed = self.dedups.iter().flat_map(|dedup| &dedup.parts).flat_map(|part| part.names());
        signed.chain(self.dedups.iter().flat_map(|dedup| &dedup.clustered).flat_map(|done| done.names())).collect()
    }
}
