//! Device time by kernel, for `ROCPIPE_PROFILE` and the self-test.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;

/// All launches of one kernel.
#[derive(Clone, Serialize)]
pub struct KernelTime {
    /// `file/name`.
    pub kernel: String,
    pub launches: u64,
    pub seconds: f64,
}

#[derive(Default)]
pub struct Profile(Mutex<HashMap<Arc<str>, KernelTime>>);

impl Profile {
    pub fn add(&self, kernel: Arc<str>, time: Duration) {
        let mut times = self.0.lock();
        let entry = times.entry(kernel).or_insert_with_key(|kernel| KernelTime {
            kernel: kernel.to_string(),
            launches: 0,
            seconds: 0.0,
        });
        entry.launches += 1;
        entry.seconds += time.as_secs_f64();
    }

    /// Takes what was counted so far, slowest kernel first.
    pub fn take(&self) -> Vec<KernelTime> {
        let mut times: Vec<KernelTime> = self.0.lock().drain().map(|(_, time)| time).collect();
        times.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        times
    }
}

pub fn table(times: &[KernelTime]) -> String {
    let width = times.iter().map(|time| time.kernel.len()).max().unwrap_or(0);
    let mut text = format!("  {:width$}  {:>8}  {:>10}  {:>10}\n", "kernel", "launches", "total ms", "mean µs");
    for KernelTime { kernel, launches, seconds } in times {
        let (total, mean) = (seconds * 1e3, seconds * 1e6 / *launches as f64);
        _ = writeln!(text, "  {kernel:width$}  {launches:>8}  {total:>10.3}  {mean:>10.1}");
    }
    text
}
