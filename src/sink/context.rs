//! What every writer of a part is given, and what it reports back.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::cancel::Cancel;
use crate::engine::OutputMemory;

#[derive(Clone)]
pub struct WriterContext {
    /// The input's relative name.
    pub source_file: String,
    pub memory: OutputMemory,
    /// The folder for unnamed temporary files.
    pub spill_dir: PathBuf,
    pub cancel: Cancel,
}

#[derive(Default)]
pub struct WrittenCounts {
    pub rows: u64,
    /// Null and empty rows, which an output of tokens cannot hold, by reason.
    pub dropped: BTreeMap<&'static str, u64>,
    pub counters: BTreeMap<&'static str, u64>,
}

impl WrittenCounts {
    pub(super) fn count(&mut self, counter: &'static str, amount: usize) {
        if amount > 0 {
            *self.counters.entry(counter).or_default() += amount as u64;
        }
    }
}
