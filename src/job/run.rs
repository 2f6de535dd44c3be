//! One run from start to end.

use std::collections::BTreeMap;
use std::time::Instant;

use super::claim::Claim;
use super::data_file::DataFile;
use super::failed_audit::{AuditMark, AuditMarks};
use super::folder::OutputFolder;
use super::input_pool::InputPool;
use super::name_list::abbreviated;
use super::options::Options;
use super::passes::{self, Pass, plans};
use super::planning::Takeover;
use super::progress::Progress;
use super::record::Record;
use super::report::Report;
use super::runner::Runner;
use super::shard::Shard;
use super::state::JobState;
use super::status::DatasetStatus;
use super::training_set::TrainingSet;
use super::widening::Widening;
use super::work_list::WorkList;
use super::{failed_audit, failpoint, gc, memory, shuffle, warnings, work};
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
    let folder = OutputFolder::new(pipeline.output(), cancel);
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

impl<'a> Run<'a> {
    pub(super) fn plan(state: JobState<'a>, options: &'a Options) -> Result<Self> {
        let JobState { planned, status, .. } = &state;
        status.inventory.check_readable()?;
        let pass = options.pass.as_deref().map(|name| Pass::named(name, &planned.checked)).transpose()?;
        check_same_pipeline(&state, options)?;
        let to_prune = if options.prune { gc::prunable(status, options.force)? } else { Vec::new() };
        let work_list = if pass.is_none_or(|pass| pass.reads_inputs(&planned.checked)) {
            list_work(&state, options)?
        } else {
            WorkList::default()
        };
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

    /// Claims the folder and does the work. `None` if another process has claimed it first.
    fn attempt(&mut self, runner: &mut Runner) -> Result<Option<Report>, RunFailure> {
        let (folder, planned) = (self.state.folder, &self.state.planned);
        self.work_list.check_readable(&planned.checked, self.state.pool)?;
        let plan_seconds = runner.began.elapsed().as_secs_f64();

        // An engine starts before the claim is stored, so that a run which cannot start overwrites nothing.
        let engine = if self.lists_work_later() {
            let (plan, needs) = (&planned.checked.plan, memory::output_needs(&self.state, runner.resources()));
            let overwrites = planned.has_new_claim && !self.state.status.inventory.files.is_empty();
            overwrites.then(|| runner.start_engine(&plans::for_checking(plan), &needs)).transpose()?;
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

    /// The engine of the pass that commits the parts, if that has any to do.
    fn start_writing(&self, runner: &Runner) -> Result<Option<Engine>> {
        let needs = memory::output_needs(&self.state, runner.resources());
        let start = || runner.start_engine(&plans::for_writing(&self.state.planned.checked), &needs);
        (!self.work_list.items.is_empty()).then(start).transpose()
    }

    /// Whether the parts to do are known only after the passes before them, or after a global shuffle is pruned.
    fn lists_work_later(&self) -> bool {
        self.state.status.passes.has_any() || !self.state.status.gone_inputs().is_empty()
    }

    /// Does every pass that is ready. `engine` is there if the parts to do are known.
    fn do_passes(&mut self, mut engine: Option<Engine>, runner: &Runner) -> Result<()> {
        let pass = Pass::of_parts(&self.state.planned.checked);
        runner.progress.lock().unreadable.clear();
        if self.lists_work_later() {
            runner.progress.lock().skip_tasks(pass, self.work_list.up_to_date);
            self.work_list = WorkList::default();
            if !self.state.status.gone_inputs().is_empty() && !self.to_prune.is_empty() {
                self.state.refresh()?;
            }
            if !self.state.status.gone_inputs().is_empty() {
                return Ok(());
            }
            passes::run::run_ready_passes(&mut self.state, runner)?;
            if self.state.status.passes.are_done() && runner.wants(pass) {
                self.work_list = list_work(&self.state, self.options)?;
                engine = self.start_writing(runner)?;
            }
        }
        if self.state.status.passes.are_done() && runner.wants(pass) {
            self.commit_parts(pass, engine, runner)?;
        }
        if pass == Pass::Scatter && runner.wants(Pass::Write) { self.gather(runner) } else { Ok(()) }
    }

    fn commit_parts(&mut self, pass: Pass, engine: Option<Engine>, runner: &Runner) -> Result<()> {
        let (state, WorkList { items, up_to_date, unreadable }) = (&self.state, std::mem::take(&mut self.work_list));
        let mut progress = runner.progress.lock();
        progress.skip_tasks(pass, up_to_date);
        unreadable.into_iter().for_each(|(input, error)| _ = progress.unreadable.entry(input).or_insert(error));
        drop(progress);
        let is_outdated = |record: &Record| state.status.is_this_pipeline(record) && !state.status.is_wanted(record);
        shuffle::gc::remove_scattered(state, is_outdated)?;
        engine.map_or(Ok(()), |engine| work::write_parts(state, &items, &engine, runner))?;
        if pass == Pass::Scatter { shuffle::mark_left_out(state, runner) } else { Ok(()) }
    }

    /// The `write` pass of a global shuffle.
    fn gather(&mut self, runner: &Runner) -> Result<()> {
        if std::mem::take(&mut runner.progress.lock().has_changed_passes) {
            self.state.refresh()?;
        }
        let outcome = shuffle::gather::run(&self.state, runner);
        // Another run may have finished the same files first, and removed what this one was reading.
        let is_overtaken =
            matches!(outcome, Err(Error::Io { .. })) && self.state.refresh().is_ok() && self.state.status.is_complete();
        if is_overtaken { Ok(()) } else { outcome }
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
            if removed_any || has_worked || progress.has_changed_passes {
                self.state.refresh()?;
            }
            // Old verdicts go first, so that a slow run cannot commit by them once the manifest says complete.
            passes::gc::remove_unwanted(&self.state)?;
            if shuffle::gc::conclude(&self.state)? {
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
            // The stored manifest may say complete, which must not stand while the dataset changes.
            self.state.manifest().save(folder, None, observer)?;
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

fn list_work(state: &JobState, options: &Options) -> Result<WorkList> {
    let work_list = WorkList::build(state, options.shard.unwrap_or(Shard::WHOLE))?;
    work_list.check_replaceable(&state.status, &state.planned.checked, state.folder)?;
    Ok(work_list)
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
        origins.any(|record| match record.gathered {
            Some(_) => !status.gone_inputs().is_empty() || !unreadable.is_empty(),
            None => !status.has_input(record) || unreadable.contains_key(&record.input.name),
        })
    };
    status.stale().filter(stays).map(|file| file.name.clone()).collect()
}
