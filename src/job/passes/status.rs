//! How far the passes are that decide about rows: those of all `dedup` stages, and of a mix.

use std::collections::HashSet;

use super::scan::ScanStatus;
use super::verdicts::{PartVerdicts, VerdictSource};
use super::{DedupStep, Pass};
use crate::error::Result;
use crate::job::dedup::{DedupStatus, Duplicates, EarlierOutputs};
use crate::job::folder::OutputFolder;
use crate::job::inputs::InputFiles;
use crate::job::mix::MixStatus;
use crate::job::planning::PlannedJob;
use crate::job::record::Record;
use crate::stages::Dedup;

/// Stages after the first whose passes are unfinished are left out, since their keys depend on its verdicts.
#[derive(Default)]
pub struct PassStatus {
    pub dedups: Vec<DedupStatus>,
    pub mix: Option<MixStatus>,
}

impl PassStatus {
    pub fn read(
        folder: &OutputFolder,
        planned: &PlannedJob,
        inputs: &InputFiles,
        earlier: &EarlierOutputs,
    ) -> Result<Self> {
        let (plan, mut status) = (&planned.checked.plan, Self::default());
        let scan = |pass, index, status: &Self| {
            ScanStatus::read(pass, index, folder, planned, inputs, status.sources().last())
        };
        for (nth, (index, dedup)) in Dedup::all(plan).into_iter().enumerate() {
            let signed = scan(Pass::Dedup(nth, DedupStep::Sign), index, &status)?;
            status.dedups.push(DedupStatus::read(nth, dedup, signed, earlier.of(nth), folder)?);
            if !status.are_done() {
                return Ok(status);
            }
        }
        if let Some(mix) = &planned.checked.sink.mix {
            let counted = scan(Pass::Count, plan.stages.len(), &status)?;
            status.mix = Some(MixStatus::read(mix, counted, &planned.claim, folder)?);
        }
        Ok(status)
    }

    /// In the order of their passes.
    pub fn sources(&self) -> impl Iterator<Item = &dyn VerdictSource> {
        let dedups = self.dedups.iter().map(|dedup| dedup as &dyn VerdictSource);
        dedups.chain(self.mix.iter().map(|mix| mix as &dyn VerdictSource))
    }

    pub fn has_any(&self) -> bool {
        self.sources().next().is_some()
    }

    /// The first pass that has tasks to do.
    pub fn waiting_for(&self) -> Option<Pass> {
        self.dedups.iter().find_map(DedupStatus::waiting_for).or_else(|| self.mix.as_ref()?.waiting_for())
    }

    pub fn are_done(&self) -> bool {
        self.waiting_for().is_none()
    }

    /// The verdicts that the parts are committed with, once all passes are done.
    pub fn last_done(&self) -> Option<&dyn VerdictSource> {
        self.sources().last().filter(|_| self.are_done())
    }

    /// The verdicts that this scan starts from.
    pub fn before(&self, scan: &ScanStatus) -> Option<&dyn VerdictSource> {
        self.sources().take_while(|source| source.scan().pass < scan.pass).last()
    }

    /// What each source has decided about the record's part.
    pub fn verdicts_on<'a>(&'a self, record: &Record) -> impl Iterator<Item = PartVerdicts<'a>> {
        self.sources().filter_map(|source| source.verdicts(&record.input.name, &record.part))
    }

    /// Whether the record was made with its part's present verdicts. While those are not known, any record is accepted:
    /// most will prove right, and the dataset is incomplete meanwhile.
    pub fn accepts(&self, record: &Record) -> bool {
        self.last_done().is_none_or(|source| {
            let verdicts = source.verdicts(&record.input.name, &record.part);
            verdicts.is_some_and(|verdicts| Some(verdicts.digest()) == record.verdicts)
        })
    }

    pub fn duplicates(&self, planned: &PlannedJob) -> Vec<Duplicates> {
        self.dedups.iter().filter_map(|dedup| Duplicates::new(dedup, &planned.checked.plan)).collect()
    }

    /// The names of the records and scratch files that a rerun needs, once the passes are done.
    pub fn wanted_names(&self) -> HashSet<String> {
        let scanned = self.sources().flat_map(|source| &source.scan().parts).flat_map(|part| part.names());
        let clustered = self.dedups.iter().flat_map(|dedup| &dedup.clustered).flat_map(|done| done.names());
        scanned
            .chain(clustered)
            .chain(self.mix.iter().flat_map(|mix| &mix.mixed).flat_map(|done| done.names()))
            .collect()
    }
}
