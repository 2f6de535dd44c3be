//! Where a run's time went.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::batch::StageCounts;
use crate::gpu::Phase;
use crate::plan::{Plan, PlannedStage};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timings {
    pub stages: Vec<StageReport>,
    pub time: Times,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageReport {
    pub op: String,
    pub device: String,
    /// Summed over threads, or over slots by the device's own clock.
    pub seconds: f64,
    /// The engine fills in only the name. [`Timings::with_counts`] adds the rows.
    #[serde(flatten)]
    pub counts: StageCounts,
    #[serde(flatten)]
    pub details: BTreeMap<String, String>,
}

/// Seconds. `startup` and `stream` are elapsed time; the rest overlap, and are sums over threads or slots.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Times {
    pub startup: f64,
    pub stream: f64,
    pub read: f64,
    pub slot_wait: f64,
    pub upload: f64,
    pub decode: f64,
    pub download: f64,
    pub audit: f64,
    pub encode: f64,
    pub write: f64,
}

impl Timings {
    /// The sum over the engines of one run, each of which ran some of the stages of `plan`.
    pub fn sum(plan: &Plan, engines: &[Self]) -> Self {
        let mut stages: Vec<_> = plan.stages.iter().map(|stage| StageReport::new(stage, "none")).collect();
        for (index, ran) in engines.iter().flat_map(|engine| engine.stages.iter().enumerate()) {
            if let Some(sum) = stages.get_mut(index).filter(|sum| sum.op == ran.op) {
                sum.seconds += ran.seconds;
                sum.device.clone_from(&ran.device);
                sum.details.extend(ran.details.clone());
            }
        }
        let sum = |step: fn(&Times) -> f64| engines.iter().fold(0.0, |sum, engine| sum + step(&engine.time));
        let time = Times {
            startup: sum(|time| time.startup),
            stream: sum(|time| time.stream),
            read: sum(|time| time.read),
            slot_wait: sum(|time| time.slot_wait),
            upload: sum(|time| time.upload),
            decode: sum(|time| time.decode),
            download: sum(|time| time.download),
            audit: sum(|time| time.audit),
            encode: sum(|time| time.encode),
            write: sum(|time| time.write),
        };
        Self { stages, time }
    }

    /// Gives each stage its counts of rows.
    pub fn with_counts(mut self, counts: Vec<StageCounts>) -> Self {
        self.stages.iter_mut().zip(counts).for_each(|(stage, counts)| stage.counts = counts);
        self
    }
}

impl StageReport {
    pub(super) fn new(planned: &PlannedStage, device: &str) -> Self {
        let details = planned.stage.details().into_iter().map(|(name, fact)| (name.to_owned(), fact)).collect();
        let counts = planned.empty_counts();
        Self { op: planned.op.to_owned(), device: device.to_owned(), seconds: 0.0, counts, details }
    }

    /// `reason` says why the stage is not on the run's GPU, and is empty if the run has none.
    pub(super) fn on_cpu(planned: &PlannedStage, reason: &str) -> Self {
        let mut report = Self::new(planned, "cpu");
        if !reason.is_empty() {
            report.details.insert("why_cpu".to_owned(), reason.to_owned());
        }
        report
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Startup,
    Stream,
    Read,
    SlotWait,
    /// On the host or on a device.
    Work(Phase),
    Audit,
    Encode,
    Write,
}

pub(super) struct Timer(Mutex<(Times, Vec<f64>)>);

impl Timer {
    pub fn new(stages: usize) -> Self {
        Self(Mutex::new((Times::default(), vec![0.0; stages])))
    }

    pub fn add(&self, step: Step, spent: Duration) {
        tracing::trace!(?step, ?spent, thread = ?std::thread::current().id(), "a step has ended");
        let (times, stages) = &mut *self.0.lock();
        let sum = match step {
            Step::Startup => &mut times.startup,
            Step::Stream => &mut times.stream,
            Step::Read => &mut times.read,
            Step::SlotWait => &mut times.slot_wait,
            Step::Work(Phase::Upload) => &mut times.upload,
            Step::Work(Phase::Decode) => &mut times.decode,
            Step::Work(Phase::Stage(index)) => &mut stages[index],
            Step::Work(Phase::Download) => &mut times.download,
            Step::Audit => &mut times.audit,
            Step::Encode | Step::Work(Phase::Encode) => &mut times.encode,
            Step::Write => &mut times.write,
        };
        *sum += spent.as_secs_f64();
    }

    pub fn time<T>(&self, step: Step, work: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let result = work();
        self.add(step, began.elapsed());
        result
    }

    pub fn timings(&self, mut stages: Vec<StageReport>) -> Timings {
        let (time, seconds) = self.0.lock().clone();
        stages.iter_mut().zip(seconds).for_each(|(stage, seconds)| stage.seconds = seconds);
        Timings { stages, time }
    }
}
