//! Compares the commit records with the input files, to tell which parts are done, pending or stale.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::data_file::DataFile;
use super::inputs::InputFiles;
use super::inventory::Inventory;
use super::passes::Pass;
use super::passes::status::PassStatus;
use super::planning::PlannedJob;
use super::record::{Part, Record};
use super::shuffle::{LeftOut, ShuffleStatus};

/// The records of some parts of one split of one input: one for each part, sorted by the part's index.
type PartRecords = Vec<Arc<Record>>;

#[derive(Default)]
pub struct DatasetStatus {
    pub inputs: InputFiles,
    pub inventory: Inventory,
    pub passes: PassStatus,
    pub left_out: LeftOut,
    /// `None` without a global shuffle.
    pub shuffle: Option<ShuffleStatus>,
    fingerprint: String,
    /// By input name, its current parts: those that are committed, by this pipeline, from the input as it is now,
    /// and with their present verdicts.
    current: BTreeMap<String, PartRecords>,
}

impl DatasetStatus {
    /// Read the inventory before listing the inputs. Otherwise an input that was added, and finished by another shard,
    /// in between would look deleted, and its output stale.
    pub fn new(
        inventory: Inventory,
        inputs: InputFiles,
        passes: PassStatus,
        left_out: LeftOut,
        planned: &PlannedJob,
    ) -> Self {
        let (sink, fingerprint) = (&planned.checked.sink, &planned.claim.fingerprint);
        let mut status =
            Self { inputs, inventory, passes, left_out, fingerprint: fingerprint.clone(), ..Self::default() };
        status.current = status.find_current(false);
        status.shuffle = sink.global_shuffle().map(|shuffle| ShuffleStatus::new(&status, shuffle, sink, fingerprint));
        if status.shuffle.as_ref().is_some_and(|it| it.needs_scattered_files() && !it.has_scattered_files) {
            status.current = status.find_current(true);
        }
        status
    }

    fn find_current(&self, needs_scattered_files: bool) -> BTreeMap<String, PartRecords> {
        let Self { inputs, inventory, passes, .. } = self;
        let is_current = |record: &&Arc<Record>| {
            self.is_this_pipeline(record)
                && inputs.has_unchanged(&record.input)
                && passes.accepts(record)
                && inventory.is_committed(record)
                && (!needs_scattered_files || inventory.scattered_file(record).is_some())
        };
        let mut records: Vec<&Arc<Record>> = inventory.records.intact.iter().filter(is_current).collect();
        // Of several records for one part, keep one that has its files' identities, since those save reading the files.
        records.sort_by_cached_key(|&record| {
            let lacks = (inventory.scattered_file(record).is_none(), !inventory.has_file_with_identity_in(record));
            (split_of(record), record.part.index, lacks)
        });
        records.dedup_by_key(|&mut record| (split_of(record), record.part.index));

        let mut current: BTreeMap<String, PartRecords> = BTreeMap::new();
        for parts in records.chunk_by(|a, b| split_of(a) == split_of(b)) {
            // If an input has parts of several splits, a split that has all its parts wins.
            let input = &parts[0].input.name;
            if !current.get(input).is_some_and(has_all_parts) {
                current.insert(input.clone(), parts.iter().copied().cloned().collect());
            }
        }
        current
    }

    /// The records of the parts that make up the dataset, in the order of the inputs' rows.
    pub fn current(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.current.values().flatten()
    }

    /// The current parts, and then the finished data files of a global shuffle.
    pub fn committed(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.current().chain(self.shuffle.iter().flat_map(|shuffle| shuffle.done.values()))
    }

    /// The first pass before `write` that has tasks to do.
    pub fn waiting_for(&self) -> Option<Pass> {
        let is_scattering = |shuffle: &ShuffleStatus| !shuffle.is_written() && !shuffle.has_scattered_files;
        self.passes.waiting_for().or(self.shuffle.as_ref().is_some_and(is_scattering).then_some(Pass::Scatter))
    }

    /// The inputs whose absence keeps a global shuffle from going on.
    pub fn gone_inputs(&self) -> &[String] {
        self.shuffle.as_ref().map_or(&[], |shuffle| &shuffle.gone)
    }

    /// Whether an output has rows of an input that is gone.
    pub fn awaits_pruning(&self) -> bool {
        !self.gone_inputs().is_empty() || self.orphans().next().is_some()
    }

    /// The current records of one input.
    pub fn parts_of(&self, input: &str) -> &[Arc<Record>] {
        self.current.get(input).map_or(&[], Vec::as_slice)
    }

    /// The part's current record, if it is done.
    pub fn record_of(&self, input: &str, part: &Part) -> Option<&Arc<Record>> {
        let done = self.parts_of(input);
        let found = &done[done.binary_search_by_key(&part.index, |done| done.part.index).ok()?];
        (found.part.split == part.split).then_some(found)
    }

    pub fn is_part_done(&self, input: &str, part: &Part) -> bool {
        self.record_of(input, part).is_some()
    }

    /// Whether all parts of the input are done.
    pub fn is_done(&self, input: &str) -> bool {
        self.current.get(input).is_some_and(has_all_parts)
    }

    pub fn is_complete(&self) -> bool {
        self.passes.are_done()
            && self.shuffle.as_ref().is_none_or(ShuffleStatus::is_written)
            && self.pending().next().is_none()
            && self.stale().next().is_none()
            && !self.inventory.files.values().any(DataFile::is_damaged)
    }

    /// The names of the inputs that are not done.
    pub fn pending(&self) -> impl Iterator<Item = &String> {
        self.inputs.files.keys().filter(|name| !self.is_done(name))
    }

    /// Our files that do not belong to the dataset, although a reader of `data/` would take them for part of it.
    pub fn stale(&self) -> impl Iterator<Item = &DataFile> {
        let names = self.current().flat_map(|record| &record.files).map(|file| file.name.as_str());
        let current: HashSet<&str> = names.collect();
        self.inventory.files.values().filter(move |file| {
            !current.contains(file.name.as_str()) && file.is_unwanted(|record| self.is_wanted(record))
        })
    }

    /// The names of the stale files that a different pipeline wrote.
    pub fn outputs_of_other_pipelines(&self) -> Vec<String> {
        self.inventory.names(|file| file.is_unwanted(|record| self.is_this_pipeline(record)))
    }

    /// The stale files that this pipeline made from a file that is no longer an input.
    pub fn orphans(&self) -> impl Iterator<Item = &DataFile> {
        self.inventory.files.values().filter(|file| {
            file.origins().any(|record| self.is_this_pipeline(record))
                && file.is_unwanted(|record| self.has_input(record) || record.gathered.is_some())
        })
    }

    pub fn is_this_pipeline(&self, record: &Record) -> bool {
        *record.fingerprint == self.fingerprint
    }

    /// Whether there is an input of the name that the record gives, changed or not.
    pub fn has_input(&self, record: &Record) -> bool {
        self.inputs.files.contains_key(&record.input.name)
    }

    /// Whether the record's files belong in the dataset, provided that they are all there and undamaged.
    pub fn is_wanted(&self, record: &Record) -> bool {
        if record.gathered.is_some() {
            return self.shuffle.as_ref().is_some_and(|shuffle| shuffle.accepts(record));
        }
        self.is_this_pipeline(record)
            && self.inputs.has_unchanged(&record.input)
            && self.passes.accepts(record)
            && self.current.get(&record.input.name).is_none_or(|done| done[0].part.split == record.part.split)
    }
}

fn split_of(record: &Record) -> (&str, &str) {
    (&record.input.name, &record.part.split)
}

fn has_all_parts(parts: &PartRecords) -> bool {
    parts[0].part.of == parts.len()
}
