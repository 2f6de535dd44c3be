//! One run from start to end. It makes a [`plan`], claims the folder, does its [`tasks`], and writes the manifest.

mod plan;
mod tasks;

use std::collections::BTreeMap;
use std::time::Instant;

use super::claim::Claim;
use super::data_file::DataFile;
use super::failed_audit::{AuditMark, AuditMarks};
use super::folder::OutputFolder;
use super::input_pool::InputPool;
use super::options::Options;
use super::passes::{self, Pass, plans};
use super::planning::Takeover;
use super::progress::Progress;
use super::report::Report;
use super::runner::Runner;
use super::shard::Shard;
use super::state::JobState;
use super::status::DatasetStatus;
use super::training_set::TrainingSet;
use super::widening::Widening;
use super::work_list::WorkList;
use super::{failed_audit, failpoint, gc, memory, shuffle, warnings};
use crate::batch::import::Drift;
use crate::cancel::Cancel;
use crate::engine::{Engine, Observer};
use crate::error::{Error, Result};
use crate::memory::Budget;
use crate::pipeline::PipelineFile;
use crate::source::Depth;

/// Why a run failed or stopped.
pub struct RunFailure {
    pub error: Error,
    /// What the run had committed by then. `None` if it ended before it could start on any part.
    pub report: Option<Box<Report>>,
}

impl From<Error> for RunFailure {
    fn from(error: Error) -> Self {
        Self { error, report: None }
    }
}

pub fn run(
    pipeline: &PipelineFile,
    options: &Options,
    observer: &dyn Observer,
    cancel: &Cancel,
) -> Result<Report, RunFailure> {
    let mut runner = Runner::new(options, observer);
    let folder = OutputFolder::new(pipeline.output()?, cancel);
    let claim = Claim::latest(&folder)?;
    // Opening a GPU takes about as long as planning, so the two overlap when there is sure to be work.
    if claim.is_none() || options.overwrite {
        runner.open_devices();
    }
    let mut takeover = options.takeover();
    let pool = InputPool::new(&options.resources, cancel);
    let mut state = JobState::load(pipeline, &folder, &pool, claim, takeover)?;
    let decompressors = &Budget::new(options.resources.memory_bytes() / 2);
    let mut widening = Widening::new(options, Depth::Whole { decompressors, cancel });
    loop {
        let mut run = Run::plan(state, options)?;
        let outcome = run.attempt(&mut runner);
        state = run.state;
        let fingerprint = state.planned.claim.fingerprint.clone();
        let reload = |state, takeover| {
            drop(state);
            JobState::load(pipeline, &folder, &pool, Claim::latest(&folder)?, takeover)
        };
        match outcome {
            Ok(Some(report)) => return Ok(report),
            Ok(None) => {
                takeover = takeover.after_losing_a_race();
                state = reload(state, takeover)?;
            }
            Err(failure) if matches!(failure.error, Error::Cancelled | Error::Mismatch(_)) => return Err(failure),
            Err(_) if state.planned.claim.is_continued(&folder).unwrap_or(false) => {
                observer
                    .warn("another process has changed the job's schema or pinned versions, so this one plans again");
                takeover = Takeover::Never;
                state = reload(state, takeover)?;
            }
            Err(RunFailure { error, report }) => {
                let Some(drift) = Drift::of(&error) else { return Err(RunFailure { error, report }) };
                observer.warn(&format!("{}; reading the remaining inputs to find types that fit", drift.with_file()));
                widening.widen(&mut state, drift).map_err(|error| RunFailure { error, report })?;
            }
        }
        if state.planned.claim.fingerprint != fingerprint {
            *runner.progress.get_mut() = Progress::default();
        }
    }
}

/// A run that is planned, and has changed nothing yet.
pub(super) struct Run<'a> {
    options: &'a Options,
    pub state: JobState<'a>,
    pub work_list: WorkList,
    to_prune: Vec<String>,
}

impl Run<'_> {
    /// Claims the folder and does the work. `None` if another process has claimed it first.
    fn attempt(&mut self, runner: &mut Runner) -> Result<Option<Report>, RunFailure> {
        let (folder, planned) = (self.state.folder, &self.state.planned);
        self.work_list.check_readable(&planned.checked, self.state.pool)?;
        let plan_seconds = runner.began.elapsed().as_secs_f64();

        // An engine starts before the claim is stored, so that a run which cannot start overwrites nothing.
        let engine = if self.lists_work_later() {
            let (plan, needs) = (&planned.checked.plan, memory::output_needs(&self.state, runner.resources()));
            let overwrites = planned.has_new_claim && !self.state.status.inventory.files.is_empty();
            if overwrites {
                runner.start_engine(&plans::for_checking(plan), &needs)?;
            }
            None
        } else {
            self.start_writing(runner)?
        };
        folder.cancel.check()?;
        if planned.has_new_claim && !planned.claim.try_store(folder)? {
            return Ok(None);
        }
        failpoint::reached("claimed")?;
        std::mem::take(&mut self.state.planned.warnings).iter().for_each(|warning| runner.observer.warn(warning));
        self.state.planned.checked.sink.warning.iter().for_each(|warning| runner.observer.warn(warning));
        let outcome = self.execute(engine, runner, plan_seconds);
        self.state.planned.has_new_claim = false;
        outcome.map(Some)
    }

    fn execute(
        &mut self,
        engine: Option<Engine>,
        runner: &mut Runner,
        plan_seconds: f64,
    ) -> Result<Report, RunFailure> {
        let removed_any = self.remove_unwanted_outputs(&runner.observer)?;
        runner.audit_marks = AuditMarks::list(self.state.folder)?;
        let outcome = self.do_passes(engine, runner);
        let worked = Instant::now();
        let does_all_passes = Pass::all(&self.state.planned.checked).into_iter().all(|pass| runner.wants(pass));
        let is_whole_job = runner.shard() == Shard::WHOLE && does_all_passes;
        let Runner { progress, audit_marks, observer, began, .. } = runner;
        let progress = progress.get_mut();
        // These are written only now, because a failure interrupts all work in the folder until every thread has stopped.
        for (part, cause) in std::mem::take(&mut progress.failed_audits) {
            let mark =
                AuditMark { part, compiler: progress.compiler.clone().unwrap_or_default(), cause: cause.to_string() };
            if let Err(error) = mark.write(self.state.folder) {
                observer.warn(&format!("the failed audit is not recorded, so `verify` will not know of it: {error}"));
            }
            audit_marks.push(mark);
        }
        let (shard, files_pruned, has_worked) = (self.options.shard, self.to_prune.len(), progress.device.is_some());
        let mut report =
            Report { shard, files_pruned, plan_seconds, ..Report::new(&self.state.planned.checked, progress) };
        let fail = |error, report| {
            let report = Report { seconds: began.elapsed().as_secs_f64(), ..report };
            Err(RunFailure { error, report: Some(Box::new(report)) })
        };
        if matches!(outcome, Err(Error::Cancelled)) {
            return fail(Error::Cancelled, report);
        }

        let mut update_report = |state: &JobState| {
            report.stale = permanently_stale(&state.status, &progress.unreadable);
            report.recheck = audit_marks.files_in_doubt(&state.status);
            report.complete = state.status.is_complete();
            let waiting_for = state.status.waiting_for().filter(|_| state.status.gone_inputs().is_empty());
            report.waiting_for = waiting_for.map(|pass| pass.to_string());
            report.training_set = TrainingSet::new(&state.status, &state.planned.checked.sink);
            report.manifest_seconds = worked.elapsed().as_secs_f64();
            report.seconds = began.elapsed().as_secs_f64();
            serde_json::to_value(&report).ok().filter(|_| has_worked)
        };
        // The manifest is written after a failure too, to say what was done. If that also fails, the first error wins.
        let concluded = (|| {
            // A failed attempt to read the folder leaves an empty status, which would pass for a complete dataset.
            if removed_any || has_worked || progress.has_changed_passes || outcome.is_err() {
                self.state.refresh()?;
            }
            // These come first, so that a slow run cannot commit anything outdated once the manifest says complete.
            passes::gc::remove_unwanted(&self.state)?;
            if shuffle::gc::remove_all_scattered(&self.state)? {
                self.state.refresh()?;
            }
            self.state.revoke_outdated_files()?;
            self.state.publish_manifest(observer, &mut update_report)?;
            gc::compact_metadata(self.state.folder, &self.state.status)
        })();
        let is_status_known = concluded.is_ok();
        if let Err(mut error) = outcome.and(concluded) {
            if let Error::Mismatch(_) = error {
                error = failed_audit::advise(error, is_status_known.then_some(&report.recheck));
            }
            return fail(error, report);
        }
        update_report(&self.state);
        warnings::after_run(&self.state, &report, progress, is_whole_job).iter().for_each(|it| observer.warn(it));
        Ok(report)
    }

    /// Removes the files that must be gone before this run's first commit. Returns whether there may have been any.
    fn remove_unwanted_outputs(&self, observer: &dyn Observer) -> Result<bool> {
        let JobState { folder, planned, status, .. } = &self.state;
        folder.temp.remove_abandoned()?;
        let superseded = gc::superseded(status);
        let has_others = status.inventory.records.intact.iter().any(|record| !status.is_this_pipeline(record));
        let overwrites = (self.options.overwrite || planned.claim.overwrite) && (has_others || planned.has_new_claim);
        let removes = overwrites || !superseded.is_empty() || !self.to_prune.is_empty();
        let is_reshuffled = status.shuffle.as_ref().is_some_and(|shuffle| !shuffle.is_written());
        if removes || !self.work_list.items.is_empty() || !status.passes.are_done() || is_reshuffled {
            self.state.mark_incomplete(observer)?;
        }
        if overwrites {
            gc::remove_other_pipelines(folder, &status.inventory, &planned.claim)?;
            shuffle::gc::remove_scattered(&self.state, |record| !status.is_this_pipeline(record))?;
        }
        gc::remove_superseded(folder, status, &superseded)?;
        if !self.to_prune.is_empty() {
            gc::prune(folder, status)?;
            shuffle::gc::prune(&self.state)?;
        }
        Ok(removes)
    }
}

/// The stale outputs that no shard will replace, because their input is gone or cannot be read.
pub(super) fn permanently_stale(status: &DatasetStatus, unreadable: &BTreeMap<String, Error>) -> Vec<String> {
    let stays = |file: &&DataFile| {
        let mut origins = file.origins().filter(|record| status.is_this_pipeline(record));
        origins.any(|record| match record.gathered {
            Some(_) => !status.gone_inputs().is_empty() || !unreadable.is_empty(),
            None => !status.has_input(record) || unreadable.contains_key(&record.input.name),
        })
    };
    status.stale().filter(stays).map(|file| file.name.clone()).collect()
}
