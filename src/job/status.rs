//! Compares the commit records with the input files, to tell which parts are done, pending or stale.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::data_file::DataFile;
use super::dedup::PassStatus;
use super::inputs::InputFiles;
use super::inventory::Inventory;
use super::record::{Part, Record};

/// The records of some parts of one split of one input: one for each part, sorted by the part's index.
type PartRecords = Vec<Arc<Record>>;

#[derive(Default)]
pub struct DatasetStatus {
    pub inputs: InputFiles,
    pub inventory: Inventory,
    pub passes: PassStatus,
    fingerprint: String,
    /// By input name, its current parts: those that are committed, by this pipeline, from the input as it is now,
    /// and with their present verdicts.
    current: BTreeMap<String, PartRecords>,
}

impl DatasetStatus {
    /// Read the inventory before listing the inputs. Otherwise an input that was added, and finished by another shard,
    /// in between would look deleted, and its output stale.
    pub fn new(inventory: Inventory, inputs: InputFiles, passes: PassStatus, fingerprint: &str) -> Self {
        let is_current = |record: &&Arc<Record>| {
            *record.fingerprint == *fingerprint
                && inputs.has_unchanged(&record.input)
                && passes.accepts(record)
                && inventory.is_committed(record)
        };
        let mut records: Vec<&Arc<Record>> = inventory.records.intact.iter().filter(is_current).collect();
        // Of several records for one part, keep one that has its files' identities, since those save reading the files.
        records.sort_by_cached_key(|&record| {
            (split_of(record), record.part.index, !inventory.has_file_with_identity_in(record))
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
        Self { inputs, inventory, passes, fingerprint: fingerprint.to_owned(), current }
    }

    /// The records of the parts that make up the dataset, in the order of the inputs' rows.
    pub fn current(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.current.values().flatten()
    }

    pub fn is_part_done(&self, input: &str, part: &Part) -> bool {
        self.current.get(input).is_some_and(|done| {
            done[0].part.split == part.split && done.binary_search_by_key(&part.index, |done| done.part.index).is_ok()
        })
    }

    /// Whether all parts of the input are done.
    pub fn is_done(&self, input: &str) -> bool {
        self.current.get(input).is_some_and(has_all_parts)
    }

    pub fn is_complete(&self) -> bool {
        self.passes.are_done()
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
                && file.is_unwanted(|record| self.has_input(record))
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
