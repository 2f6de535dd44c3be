//! What the passes of one run share: its options, its devices, its observer and its progress.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::failed_audit::AuditMarks;
use super::options::Options;
use super::passes::Pass;
use super::progress::Progress;
use super::readers::PartInputs;
use super::shard::Shard;
use super::state::JobState;
use crate::batch::BatchCounts;
use crate::engine::{Engine, Observer, Output, OutputNeeds, Resources, Startup};
use crate::error::Result;
use crate::memory::return_freed_memory;
use crate::plan::Plan;

pub struct Runner<'a> {
    pub options: &'a Options,
    pub observer: WarningOnce<'a>,
    pub progress: Mutex<Progress>,
    pub audit_marks: AuditMarks,
    pub began: Instant,
    startup: Mutex<Startup>,
}

impl<'a> Runner<'a> {
    pub fn new(options: &'a Options, observer: &'a dyn Observer) -> Self {
        Self {
            options,
            observer: WarningOnce { observer, given: Mutex::default() },
            progress: Mutex::default(),
            audit_marks: AuditMarks::default(),
            began: Instant::now(),
            startup: Mutex::new(Startup::new(&options.resources)),
        }
    }

    pub fn resources(&self) -> &Resources {
        &self.options.resources
    }

    pub fn shard(&self) -> Shard {
        self.options.shard.unwrap_or(Shard::WHOLE)
    }

    /// False if `--pass` names another.
    pub fn wants(&self, pass: Pass) -> bool {
        self.options.pass.as_ref().is_none_or(|name| *name == pass.to_string())
    }

    /// Starts to open the devices, in the background.
    pub fn open_devices(&self) {
        self.startup.lock().open();
    }

    pub fn start_engine(&self, plan: &Arc<Plan>, needs: &OutputNeeds) -> Result<Engine> {
        self.open_devices();
        // Audits need the host's tables too. Building them now uses the time that a GPU takes to open.
        plan.stages.iter().for_each(|planned| planned.stage.prepare_host());
        Engine::new(&mut self.startup.lock(), plan, needs)
    }

    /// Runs a pass that reads the inputs.
    pub fn on_engine(
        &self,
        state: &JobState,
        pass: Pass,
        engine: &Engine,
        inputs: &PartInputs,
        output: &impl Output,
    ) -> Result<()> {
        let stored_bytes = inputs.items.iter().map(|item| item.part.extent.stored_bytes).sum();
        self.announce(state, pass, engine.device(), inputs.items.len(), stored_bytes);
        let outcome = engine.run(inputs, output, &self.observer, &state.folder.cancel);
        let (mut progress, timings) = (self.progress.lock(), engine.timings());
        progress.pass(pass).seconds += timings.time.startup + timings.time.stream;
        progress.compiler = engine.compiler().or(progress.compiler.take());
        progress.timings.push(timings);
        outcome
    }

    /// Runs a pass that needs no engine, unless it has nothing `to_do`.
    pub fn on_host(
        &self,
        state: &JobState,
        pass: Pass,
        to_do: usize,
        up_to_date: usize,
        bytes: u64,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.progress.lock().skip_tasks(pass, up_to_date);
        if to_do == 0 {
            return Ok(());
        }
        let began = Instant::now();
        self.announce(state, pass, "cpu".to_owned(), to_do, bytes);
        // Each pass may use all of `--memory`, so it cannot share it with what the last one has freed.
        return_freed_memory();
        let outcome = work();
        self.progress.lock().pass(pass).seconds += began.elapsed().as_secs_f64();
        outcome
    }

    fn announce(&self, state: &JobState, pass: Pass, device: String, parts: usize, bytes: u64) {
        let all = Pass::all(&state.planned.checked);
        if all.len() > 1 {
            self.observer.begin_pass(&pass.to_string(), all.partition_point(|&other| other <= pass), all.len());
        }
        self.observer.start(&device, parts, bytes);
        self.progress.lock().note_device(device);
    }
}

/// Passes each warning on only once, although every pass that runs a stage gives that stage's.
pub struct WarningOnce<'a> {
    observer: &'a dyn Observer,
    given: Mutex<HashSet<String>>,
}

impl Observer for WarningOnce<'_> {
    fn begin_pass(&self, name: &str, number: usize, of: usize) {
        self.observer.begin_pass(name, number, of);
    }

    fn start(&self, device: &str, parts: usize, stored_bytes: u64) {
        self.observer.start(device, parts, stored_bytes);
    }

    fn advance(&self, stored_bytes: u64, counts: &BatchCounts) {
        self.observer.advance(stored_bytes, counts);
    }

    fn warn(&self, message: &str) {
        if self.given.lock().insert(message.to_owned()) {
            self.observer.warn(message);
        }
    }
}
