//! Takes a run through the passes that are ready, and does its shard's tasks in each.

use std::io::ErrorKind;

use super::Run;
use super::plan::list_work;
use crate::engine::{Engine, Observer};
use crate::error::Result;
use crate::job::passes::{self, Pass, plans};
use crate::job::record::Record;
use crate::job::runner::Runner;
use crate::job::work_list::WorkList;
use crate::job::{memory, shuffle, work};

impl Run<'_> {
    /// The engine of the pass that commits the parts, if that has any to do.
    pub(super) fn start_writing(&self, runner: &Runner) -> Result<Option<Engine>> {
        let needs = memory::output_needs(&self.state, runner.resources());
        let start = || runner.start_engine(&plans::for_writing(&self.state.planned.checked), &needs);
        (!self.work_list.items.is_empty()).then(start).transpose()
    }

    /// Whether the parts to do are known only after the passes before them, or after a global shuffle is pruned.
    pub(super) fn lists_work_later(&self) -> bool {
        self.state.status.passes.has_any() || !self.state.status.gone_inputs().is_empty()
    }

    /// Does every pass that is ready. `engine` is there if the parts to do are known.
    pub(super) fn do_passes(&mut self, engine: Option<Engine>, runner: &Runner) -> Result<()> {
        match self.do_ready_passes(engine, runner) {
            // Another run has finished the job, and removed what this one was reading or was about to publish.
            Err(error)
                if error.is_io(ErrorKind::NotFound)
                    && self.state.refresh().is_ok()
                    && self.state.status.is_complete() =>
            {
                runner.observer.warn(&format!("the dataset is complete, although this run stopped early: {error}"));
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn do_ready_passes(&mut self, mut engine: Option<Engine>, runner: &Runner) -> Result<()> {
        let (pass, lists_work_later) = (Pass::of_parts(&self.state.planned.checked), self.lists_work_later());
        runner.progress.lock().unreadable.clear();
        if lists_work_later {
            self.do_passes_before(pass, runner)?;
        }
        if !self.state.status.gone_inputs().is_empty() {
            return Ok(());
        }
        if self.state.status.passes.are_done() && runner.wants(pass) {
            if lists_work_later {
                self.work_list = list_work(&self.state, self.options)?;
                engine = self.start_writing(runner)?;
            }
            self.commit_parts(pass, engine, runner)?;
        }
        if pass == Pass::Scatter && runner.wants(Pass::Write) { self.gather(runner) } else { Ok(()) }
    }

    /// Makes the verdicts that `pass` commits the parts by. It does nothing while an input is gone and not pruned.
    fn do_passes_before(&mut self, pass: Pass, runner: &Runner) -> Result<()> {
        runner.progress.lock().skip_tasks(pass, std::mem::take(&mut self.work_list).up_to_date);
        if !self.state.status.gone_inputs().is_empty() && !self.to_prune.is_empty() {
            self.state.refresh()?;
        }
        if !self.state.status.gone_inputs().is_empty() {
            return Ok(());
        }
        let had_verdicts = self.state.status.passes.are_done();
        passes::run::run_ready_passes(&mut self.state, runner)?;
        if !had_verdicts && self.state.status.passes.are_done() && runner.wants(pass) {
            self.state.adopt_newer_verdicts()?;
        }
        Ok(())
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
        shuffle::gather::run(&self.state, runner)
    }
}
