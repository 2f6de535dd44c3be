//! Moves batches through the plan. It knows no op and no output format.
//!
//! Every [`worker`] thread does the same. It reads the next batch of an open part ([`schedule`]), runs the stages on it
//! ([`executor`]) where [`placement`] has put them, has the [`Output`] encode it, and passes it to the part's writer in order ([`reorder`]). On a GPU a
//! worker borrows a slot ([`slots`]) for the stages, so the uploads, kernels and downloads of different batches overlap
//! on different streams while other workers read and write. [`sizing`] divides `--memory` among all of these,
//! and [`admission`] holds the batches to their share. [`audit`] checks a sample of a GPU's rows on the CPU,
//! and [`funnel`] counts what each stage kept.

mod admission;
mod audit;
mod batch_size;
mod executor;
mod funnel;
mod output;
mod placement;
mod reorder;
mod resources;
mod schedule;
mod sizing;
mod slots;
mod startup;
mod timings;
mod worker;

use std::sync::Arc;
use std::time::Instant;

pub use funnel::FunnelCounter;
pub use output::{DeviceEncoder, Output, OutputMemory, OutputNeeds, PartOutput, PartReaders};
pub use resources::{DeviceChoice, Resources, cores};
pub use sizing::{PROGRAM_BYTES, memory_limit};
pub use startup::Startup;
pub use timings::{StageReport, Timings};

use crate::batch::BatchCounts;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::gpu::{HostPool, kernel_source_hash};
use crate::memory::Budget;
use crate::plan::{Plan, Stage};
use executor::Executor;
use sizing::{Sizing, Workload};
use timings::{Step, Timer};

/// Receives a run's progress and warnings.
pub trait Observer: Sync {
    /// In a job of several passes, this comes before each [`Observer::start`].
    fn begin_pass(&self, _name: &str, _number: usize, _of: usize) {}

    fn start(&self, device: &str, parts: usize, stored_bytes: u64);

    fn advance(&self, stored_bytes: u64, counts: &BatchCounts);

    fn warn(&self, message: &str);
}

/// A function takes the warnings, and ignores the progress.
impl<F: Fn(&str) + Sync> Observer for F {
    fn start(&self, _device: &str, _parts: usize, _stored_bytes: u64) {}

    fn advance(&self, _stored_bytes: u64, _counts: &BatchCounts) {}

    fn warn(&self, message: &str) {
        self(message);
    }
}

pub struct Engine {
    executor: Executor,
    sizing: Sizing,
    /// The buffers of batches. Those that a GPU copies from or to stay pinned.
    pool: HostPool,
    scratch_memory: Budget,
    output_memory: OutputMemory,
    timer: Timer,
}

impl Engine {
    /// Waits for the devices, compiles kernels and uploads weights.
    pub fn new(startup: &mut Startup, plan: &Arc<Plan>, needs: &OutputNeeds) -> Result<Self> {
        let ((devices, began), resources) = (startup.finish()?, startup.resources());
        plan.start_stages(&resources.device.to_string())?;
        let executor = Executor::new(plan, needs, devices, resources.device == DeviceChoice::Auto)?;
        let caches = plan.stages.iter().map(|planned| planned.stage.wanted_cache_bytes());
        let workload = Workload {
            gpus: executor.gpus().count(),
            gpu_memory: executor.gpus().map(|gpu| gpu.info().memory).min(),
            stage_caches: caches.filter(|&bytes| bytes > 0).collect(),
            caches_matter: executor.host_stages().any(|stage| stage.wanted_cache_bytes() > 0),
            wants_scratch: executor.host_stages().any(Stage::wants_scratch_memory),
            added_bytes_per_byte: plan.stages.iter().map(|planned| planned.stage.added_bytes_per_byte()).sum(),
            output: needs,
        };
        let sizing = Sizing::new(resources, &workload)?;
        tracing::info!(device = executor.label(), ?sizing, "starting the engine");
        // The buffers that one part's shuffle has held serve the next, since mapping new ones costs more than filling them.
        let idle_bytes = sizing.idle_output_buffers + sizing.shuffle_bytes;
        let output_memory = OutputMemory {
            part_bytes: sizing.part_bytes,
            shuffle_budget: Budget::new(sizing.shuffle_bytes),
            pool: HostPool::new(idle_bytes),
        };
        if needs.holds_rows {
            output_memory.pool.set_max_bytes(idle_bytes + sizing.batch_budget / 4);
        }
        let timer = Timer::new(plan.stages.len());
        timer.add(Step::Startup, began.elapsed());
        let (pool, scratch_memory) = (HostPool::new(sizing.batch_budget), Budget::new(sizing.scratch_bytes));
        Ok(Self { executor, pool, sizing, scratch_memory, output_memory, timer })
    }

    /// "cpu", "cuda:0" or "hip:0,1".
    pub fn device(&self) -> String {
        self.executor.label()
    }

    /// A GPU's runtime stays loaded even if no stage runs on it.
    pub fn has_opened_gpu(&self) -> bool {
        self.executor.has_opened_gpu
    }

    /// The compiler and the source of the kernels, if any run.
    pub fn compiler(&self) -> Option<String> {
        self.executor.gpus().next().map(|gpu| format!("{}, kernels {}", gpu.info().compiler, kernel_source_hash()))
    }

    /// Builds now the tables that the stages on the host would otherwise build on first use.
    pub fn prepare_host_stages(&self) {
        self.executor.host_stages().for_each(|stage| stage.prepare_host());
    }

    /// The output's share of the memory budget.
    pub fn output_memory(&self) -> &OutputMemory {
        &self.output_memory
    }

    /// Takes every part of `inputs` to `output`. The first error stops every thread, through `cancel`.
    pub fn run(
        &self,
        inputs: &dyn PartReaders,
        output: &impl Output,
        observer: &dyn Observer,
        cancel: &Cancel,
    ) -> Result<()> {
        let began = Instant::now();
        let result = worker::run_all(self, inputs, output, observer, cancel);
        self.timer.add(Step::Stream, began.elapsed());
        result
    }

    /// Where each stage runs, and the time spent so far.
    pub fn timings(&self) -> Timings {
        self.timer.timings(self.executor.stage_reports())
    }
}
