//! What every writer of a part is given, and what it reports back.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::parquet_file::group_bytes;
use super::split::TRAIN;
use super::stream::BatchWriter;
use crate::cancel::Cancel;
use crate::engine::OutputMemory;
use crate::memory::MIB;

/// What the writer of a held-out split may buffer. It usually gets few rows.
pub const HELD_OUT_PART_BYTES: usize = 8 * MIB;

/// The temporary file that one writer's packed rows spilled to, for the next to use. A file system spends more on
/// allocating and freeing pages than on filling them.
pub type SpareFile = Arc<Mutex<Option<File>>>;

#[derive(Clone)]
pub struct WriterContext {
    /// The input's relative name. For a file of a global shuffle, that file's own.
    pub name: String,
    /// The relative names of the inputs that the rows are from.
    pub source_files: Arc<[String]>,
    pub memory: OutputMemory,
    /// The size to aim at for a row group that is put together from rows or small batches.
    pub group_bytes: usize,
    /// The folder for unnamed temporary files.
    pub spill_dir: PathBuf,
    pub spare_file: SpareFile,
    pub cancel: Cancel,
    /// Whether to leave `best_fit`'s rows in the order of their packing, as version 0.1 did.
    pub has_released_order: bool,
    /// `Some` if the rows go to a reader, and to no file.
    pub stream: Option<BatchWriter>,
}

impl WriterContext {
    /// For the rows of one input.
    pub fn new(source_file: &str, memory: &OutputMemory, spill_dir: PathBuf, cancel: &Cancel) -> Self {
        let (name, source_files) = (source_file.to_owned(), [source_file.to_owned()].into());
        Self {
            name,
            source_files,
            memory: memory.clone(),
            group_bytes: group_bytes(memory.part_bytes),
            spill_dir,
            spare_file: SpareFile::default(),
            cancel: cancel.clone(),
            has_released_order: false,
            stream: None,
        }
    }

    pub(super) fn for_split(&self, split: usize) -> Self {
        let part_bytes = if split == TRAIN { self.memory.part_bytes } else { HELD_OUT_PART_BYTES };
        let memory = OutputMemory { part_bytes, ..self.memory.clone() };
        let stream = self.stream.as_ref().map(|stream| stream.for_split(split));
        Self { memory, group_bytes: group_bytes(part_bytes), stream, ..self.clone() }
    }
}

#[derive(Default)]
pub struct WrittenCounts {
    /// One for each split that was written.
    pub files: Vec<FileCounts>,
    /// The rows that an output of tokens does not take, by reason.
    pub dropped: BTreeMap<&'static str, u64>,
    pub counters: BTreeMap<&'static str, u64>,
}

#[derive(Clone, Copy, Default)]
pub struct FileCounts {
    pub rows: u64,
    pub tokens: u64,
}

impl WrittenCounts {
    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.rows).sum()
    }

    pub fn add(&mut self, more: Self) {
        self.files.extend(more.files);
        more.dropped.into_iter().for_each(|(reason, rows)| *self.dropped.entry(reason).or_default() += rows);
        more.counters.into_iter().for_each(|(counter, amount)| self.count(counter, amount as usize));
    }

    pub fn count(&mut self, counter: &'static str, amount: usize) {
        if amount > 0 {
            *self.counters.entry(counter).or_default() += amount as u64;
        }
    }
}
