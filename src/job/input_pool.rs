//! Opens many input files at once, before the engine and its budget exist.

use super::parallel;
use crate::cancel::Cancel;
use crate::engine::Resources;
use crate::error::Result;
use crate::memory::MIB;

/// A thread that samples JSON files was measured to keep 4 to 6 MiB resident, much of it the allocator's huge pages.
const MEMORY_PER_THREAD: usize = 16 * MIB;

/// As many threads as `--memory` has room for.
#[derive(Clone)]
pub struct InputPool {
    max_threads: usize,
    cores: usize,
    pub cancel: Cancel,
}

impl InputPool {
    pub fn new(resources: &Resources, cancel: &Cancel) -> Self {
        let max_threads = resources.memory_bytes() / MEMORY_PER_THREAD;
        Self { max_threads, cores: resources.thread_count(), cancel: cancel.clone() }
    }

    /// Maps `files` in order, with a call that reads a little of each and so mostly waits.
    pub fn map<T: Sync, R: Send>(&self, files: &[T], call: impl Fn(&T) -> R + Sync) -> Result<Vec<R>> {
        self.map_on(parallel::MAX_THREADS.min(files.len() / 2), files, call)
    }

    /// [`Self::map`] for a call that reads a whole file, which takes a core.
    pub fn map_on_cores<T: Sync, R: Send>(&self, files: &[T], call: impl Fn(&T) -> R + Sync) -> Result<Vec<R>> {
        self.map_on(self.cores.min(files.len()), files, call)
    }

    fn map_on<T: Sync, R: Send>(&self, threads: usize, files: &[T], call: impl Fn(&T) -> R + Sync) -> Result<Vec<R>> {
        parallel::try_map_on(threads.min(self.max_threads), files, &self.cancel, |file| Ok(call(file)))
    }
}
