//! One run from start to end.

use std::collections::BTreeMap;
use std::time::Instant;

use parking_lot::Mutex;

use super::claim::Claim;
use super::commit::Committer;
use super::data_file::DataFile;
use super::failed_audit::{AuditMark, AuditMarks};
use super::folder::OutputFolder;
use super::input_pool::InputPool;
use super::name_list::abbreviated;
use super::options::Options;
use super::planning::Takeover;
use super::record::Producer;
use super::report::Report;
use super::shard::Shard;
use super::state::JobState;
use super::status::DatasetStatus;
use super::widening::Widening;
use super::work::{Parts, Progress};
use super::work_list::WorkList;
use super::{failed_audit, failpoint, gc, memory, warnings};
use crate::batch::import::Drift;
use crate::cancel::Cancel;
use crate::engine::{Engine, Observer, Startup, Timings};
use crate::error::{Error, Result};
use crate::interned::Interned;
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
    let began = Instant::now();
    let folder = OutputFolder::new(pipeline.output(), cancel);
    let claim = Claim::latest(&folder)?;
    // Opening a GPU takes about as long as planning, so the two overlap when there is sure to be work.
    let mut startup = (claim.is_none() || options.overwrite).then(|| Startup::begin(&options.resources));
    let mut takeover = options.takeover();
    let pool = InputPool::new(&options.resources, cancel);
    let mut state = JobState::load(pipeline, &folder, &pool, claim, takeover)?;
    let decompressors = &Budget::new(options.resources.memory_bytes() / 2);
    let (mut widening, mut progress) =
        (Widening::new(options, Depth::Whole { decompressors, cancel }), Progress::default());
    loop {
        let mut run = Run::plan(state, options)?;
        let outcome = run.attempt(&mut startup, &mut progress, began, observer);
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
            progress = Progress::default();
        }
    }
}

struct Stopwatch {
    began: Instant,
    plan_seconds: f64,
}

/// A run that is planned, and has changed nothing yet.
pub(super) struct Run<'a> {
    options: &'a Options,
    pub state: JobState<'a>,
    pub work_list: WorkList,
    to_prune: Vec<String>,
}

impl<'a> Run<'a> {
    pub(super) fn plan(state: JobState<'a>, options: &'a Options) -> Result<Self> {
        let JobState { folder, planned, status, .. } = &state;
        status.inventory.check_readable()?;
        check_same_pipeline(&state, options)?;
        let to_prune = if options.prune { gc::prunable(status, options.force)? } else { Vec::new() };
        let work_list = WorkList::build(&state, options.shard.unwrap_or(Shard::WHOLE))?;
        work_list.check_replaceable(status, &planned.checked, folder)?;
        let (to_do, up_to_date) = (work_list.items.len(), work_list.up_to_date);
        tracing::info!(
            inputs = status.inputs.files.len(),
            to_do,
            up_to_date,
            to_prune = to_prune.len(),
            "planned the run"
        );
        Ok(Self { options, state, work_list, to_prune })
    }

    /// Claims the folder and does the work. `None` if another process has claimed it first. `progress` starts with what
    /// earlier attempts of this run have committed.
    fn attempt(
        &mut self,
        startup: &mut Option<Startup>,
        progress: &mut Progress,
        began: Instant,
        observer: &dyn Observer,
    ) -> Result<Option<Report>, RunFailure> {
        let (folder, planned, resources) = (self.state.folder, &self.state.planned, &self.options.resources);
        self.work_list.check_readable(&planned.checked, self.state.pool)?;
        let plan_seconds = began.elapsed().as_secs_f64();

        // The engine starts before the claim is stored, so that a run which cannot start overwrites nothing.
        let needs = memory::output_needs(&self.state, resources);
        let start = || {
            let startup = startup.take().unwrap_or_else(|| Startup::begin(resources));
            // Audits need the host's tables too. Building them now uses the time that a GPU takes to open.
            planned.checked.plan.stages.iter().for_each(|planned| planned.stage.prepare_host());
            Engine::new(startup, &planned.checked.plan, &needs)
        };
        let engine = (!self.work_list.items.is_empty()).then(start).transpose()?;
        folder.cancel.check()?;
        if planned.has_new_claim && !planned.claim.try_store(folder)? {
            return Ok(None);
        }
        failpoint::reached("claimed")?;
        std::mem::take(&mut self.state.planned.warnings).iter().for_each(|warning| observer.warn(warning));
        let outcome = self.execute(engine.as_ref(), progress, Stopwatch { began, plan_seconds }, observer);
        self.state.planned.has_new_claim = false;
        outcome.map(Some)
    }

    fn execute(
        &mut self,
        engine: Option<&Engine>,
        progress: &mut Progress,
        stopwatch: Stopwatch,
        observer: &dyn Observer,
    ) -> Result<Report, RunFailure> {
        let removed_any = self.remove_unwanted_outputs(observer)?;
        progress.unreadable = std::mem::take(&mut self.work_list.unreadable);
        self.work_list.up_to_date = self.work_list.up_to_date.saturating_sub(progress.parts);
        let (mut audit_marks, shared) = (AuditMarks::list(self.state.folder)?, Mutex::new(std::mem::take(progress)));
        let outcome = engine.map_or(Ok(()), |engine| self.work(engine, &audit_marks, &shared, observer));
        *progress = shared.into_inner();
        // These are written only now, because a failure interrupts all work in the folder until every thread has stopped.
        for (part, cause) in std::mem::take(&mut progress.failed_audits) {
            let compiler = engine.and_then(Engine::compiler).unwrap_or_default();
            let mark = AuditMark { part, compiler, cause: cause.to_string() };
            if let Err(error) = mark.write(self.state.folder) {
                observer.warn(&format!("the failed audit is not recorded, so `verify` will not know of it: {error}"));
            }
            audit_marks.push(mark);
        }
        self.work_list.items = Vec::new();
        let worked = Instant::now();
        let mut report = self.report(engine, progress, &stopwatch);
        let fail = |error, report| {
            let report = Report { seconds: stopwatch.began.elapsed().as_secs_f64(), ..report };
            Err(RunFailure { error, report: Some(Box::new(report)) })
        };
        if matches!(outcome, Err(Error::Cancelled)) {
            return fail(Error::Cancelled, report);
        }

        let mut update_report = |state: &JobState| {
            report.stale = permanently_stale(&state.status, &progress.unreadable);
            report.recheck = audit_marks.files_in_doubt(&state.status);
            report.complete = state.status.is_complete();
            report.manifest_seconds = worked.elapsed().as_secs_f64();
            report.seconds = stopwatch.began.elapsed().as_secs_f64();
            serde_json::to_value(&report).ok().filter(|_| engine.is_some())
        };
        // The manifest is written after a failure too, to say what was done. If that also fails, the first error wins.
        let concluded = (|| {
            if removed_any || engine.is_some() {
                self.state.refresh()?;
            }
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
        warnings::after_run(&self.state, &report, progress).iter().for_each(|warning| observer.warn(warning));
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
        if removes || !self.work_list.items.is_empty() {
            // The stored manifest may say complete, which must not stand while the dataset changes.
            self.state.manifest().save(folder, None, observer)?;
        }
        if overwrites {
            gc::remove_other_pipelines(folder, &status.inventory, &planned.claim)?;
        }
        gc::remove_superseded(folder, status, &superseded)?;
        gc::prune(folder, status, &self.to_prune)?;
        Ok(removes)
    }

    fn work(
        &self,
        engine: &Engine,
        audit_marks: &AuditMarks,
        progress: &Mutex<Progress>,
        observer: &dyn Observer,
    ) -> Result<()> {
        let JobState { folder, planned, status, .. } = &self.state;
        let cancel = &folder.cancel;
        let producer = Producer {
            rocpipe: Interned::new(env!("CARGO_PKG_VERSION")),
            device: Interned::new(&engine.device()),
            compiler: engine.compiler().as_deref().map(Interned::new),
        };
        let committer = Committer::new(folder, &planned.claim, status, producer);
        let items = &self.work_list.items;
        observer.start(&engine.device(), items.len(), self.work_list.stored_bytes());
        let upload_limit = memory::upload_limit(&self.state, &self.options.resources);
        let memory = engine.output_memory();
        let parts =
            Parts { items, checked: &planned.checked, memory, committer, upload_limit, audit_marks, cancel, progress };
        engine.run(&parts, &parts, observer, cancel)
    }

    fn report(&self, engine: Option<&Engine>, progress: &Progress, stopwatch: &Stopwatch) -> Report {
        let (device, timings) = match engine {
            Some(engine) => (engine.device(), engine.timings()),
            None => ("none".to_owned(), Timings::idle(&self.state.planned.checked.plan)),
        };
        Report {
            shard: self.options.shard,
            files_skipped: self.work_list.up_to_date,
            files_pruned: self.to_prune.len(),
            plan_seconds: stopwatch.plan_seconds,
            ..Report::new(device, timings, progress)
        }
    }
}

/// Refuses to mix the output of two pipelines.
fn check_same_pipeline(JobState { folder, planned, status, .. }: &JobState, options: &Options) -> Result<()> {
    let differences = match status.outputs_of_other_pipelines() {
        _ if !planned.conflicts.is_empty() => planned.conflicts.clone(),
        files if files.is_empty() || options.overwrite || planned.claim.overwrite => return Ok(()),
        files => vec![abbreviated(&files)],
    };
    let refusal = Error::usage(format!("{} holds the output of a different pipeline:", folder.root));
    let refusal = differences.iter().fold(refusal, |refusal, line| refusal.with_line(format!("  {line}")));
    Err(refusal.with_line("Choose another output, or pass --overwrite to replace it."))
}

/// The stale outputs that no shard will replace, because their input is gone or cannot be read.
pub(super) fn permanently_stale(status: &DatasetStatus, unreadable: &BTreeMap<String, Error>) -> Vec<String> {
    let stays = |file: &&DataFile| {
        let mut origins = file.origins().filter(|record| status.is_this_pipeline(record));
        origins.any(|record| !status.has_input(record) || unreadable.contains_key(&record.input.name))
    };
    status.stale().filter(stays).map(|file| file.name.clone()).collect()
}
