//! What a run has done so far, over all of its passes.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::passes::Pass;
use super::record::{Counts, Record};
use crate::engine::Timings;
use crate::error::Error;

#[derive(Default)]
pub struct Progress {
    pub passes: BTreeMap<Pass, PassProgress>,
    /// Summed over the records that the run has committed.
    pub counts: Counts,
    pub hashing: Duration,
    pub committing: Duration,
    /// `None` until the run starts on some work. It names a GPU if any pass used one.
    pub device: Option<String>,
    /// The kernels' compiler, if any ran.
    pub compiler: Option<String>,
    /// One for each time that an engine ran.
    pub timings: Vec<Timings>,
    /// Whether a task has been committed since the passes' results were last read.
    pub has_changed_passes: bool,
    /// By the input's name.
    pub unreadable: BTreeMap<String, Error>,
    /// By the part's name.
    pub failed_audits: BTreeMap<String, Error>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct PassProgress {
    pub tasks_done: usize,
    /// This shard's tasks that were up to date.
    pub tasks_skipped: usize,
    pub seconds: f64,
    pub bytes_read: u64,
    pub bytes_written: u64,
}

impl Progress {
    pub fn pass(&mut self, pass: Pass) -> &mut PassProgress {
        self.passes.entry(pass).or_default()
    }

    pub fn add_task(&mut self, pass: Pass, bytes_read: u64, bytes_written: u64) {
        self.has_changed_passes = true;
        let pass = self.pass(pass);
        pass.tasks_done += 1;
        pass.bytes_read += bytes_read;
        pass.bytes_written += bytes_written;
    }

    /// Adds a task that has a commit record.
    pub fn add_commit(
        &mut self,
        pass: Pass,
        bytes_read: u64,
        record: &Record,
        hashing: Duration,
        committing: Duration,
    ) {
        self.add_task(pass, bytes_read, record.scattered.as_ref().map_or(record.bytes(), |scattered| scattered.bytes));
        self.counts.add(&record.counts);
        self.hashing += hashing;
        self.committing += committing;
    }

    /// `up_to_date` includes the tasks that this run did before it had to plan again.
    pub fn skip_tasks(&mut self, pass: Pass, up_to_date: usize) {
        let pass = self.pass(pass);
        pass.tasks_skipped = up_to_date.saturating_sub(pass.tasks_done);
    }

    pub fn note_device(&mut self, device: String) {
        if self.device.as_deref().is_none_or(|used| used == "cpu") {
            self.device = Some(device);
        }
    }
}
