//! Takes a run through the passes that are ready, and does its shard's tasks in each.

use super::Run;
use super::plan::list_work;
use crate::engine::Engine;
use crate::error::{Error, Result};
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
    pub(super) fn do_passes(&mut self, mut engine: Option<Engine>, runner: &Runner) -> Result<()> {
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
            let had_verdicts = self.state.status.passes.are_done();
            passes::run::run_ready_passes(&mut self.state, runner)?;
            if !had_verdicts && self.state.status.passes.are_done() && runner.wants(pass) {
                self.state.adopt_newer_verdicts()?;
                if !self.state.status.gone_inputs().is_empty() {
                    return Ok(());
                }
            }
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
}
