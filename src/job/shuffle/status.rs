//! Derives the data files of a global shuffle from the records of the scattered parts, and tells which are done.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::scattered::ScatteredSplit;
use crate::job::passes::store::task_key;
use crate::job::record::{Part, Record};
use crate::job::status::DatasetStatus;
use crate::sink::{ALL_KEYS, Keys, Shuffle, Sink, TRAIN};

/// The size that data files are given, unless the pipeline has `files`.
pub const FILE_BYTES: u64 = 512 << 20;

/// What a data file of a global shuffle was made from, as its commit record describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gathered {
    /// The index of its split.
    pub split: usize,
    /// The [`ShuffledSplit::digest`] of its split.
    pub digest: String,
    /// The rows that it was made from.
    pub documents: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DataFileId {
    pub split: usize,
    pub index: usize,
}

pub struct ShuffledSplit {
    folder: String,
    pub files: usize,
    /// A digest of all that its files depend on.
    pub digest: String,
    /// The rows and bytes that it has in the scattered files.
    pub rows: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct ShuffleStatus {
    /// Empty until every input is scattered.
    pub splits: Vec<ShuffledSplit>,
    pub done: BTreeMap<DataFileId, Arc<Record>>,
    /// The inputs that were scattered, and are gone. Nothing is written without their rows until they are pruned.
    pub gone: Vec<String>,
    /// Whether the files of all parts are there, so that data files can be made.
    pub has_scattered_files: bool,
}

impl ShuffleStatus {
    pub fn new(status: &DatasetStatus, shuffle: Shuffle, sink: &Sink, fingerprint: &str) -> Self {
        let records = || status.inventory.records.intact.iter().filter(|record| status.is_this_pipeline(record));
        // With new verdicts, a part has an old record beside its new one for as long as its input is not done.
        let is_replaced = |record: &Record| {
            status.inputs.has_unchanged(&record.input) && status.is_part_done(&record.input.name, &record.part)
        };
        let outdated =
            records().filter(|record| record.scattered.is_some() && !status.is_wanted(record) && !is_replaced(record));
        let outdated: BTreeSet<&String> = outdated.map(|record| &record.input.name).collect();
        let gone = outdated.iter().filter(|input| !status.inputs.files.contains_key(**input));
        let mut this = Self { gone: gone.map(|input| (*input).clone()).collect(), ..Self::default() };
        // If an input that cannot be read has been scattered before, the old files may be all that is left of it.
        let is_awaited = |input: &String| !status.left_out.0.contains(input) || outdated.contains(input);
        if !status.passes.are_done() || !this.gone.is_empty() || status.pending().any(is_awaited) {
            return this;
        }

        let sum =
            |split, count: fn(&ScatteredSplit) -> u64| parts_with(status, split).map(|(_, it)| count(it)).sum::<u64>();
        let train_bytes = sum(TRAIN, |split| split.output_bytes);
        let train_files = shuffle.files.unwrap_or_else(|| default_files(train_bytes));
        let layout = |split| {
            let (rows, bytes) = (sum(split, |split| split.rows), sum(split, |split| split.output_bytes));
            let files =
                if split == TRAIN { train_files } else { held_out_files(rows, bytes, train_files, train_bytes) };
            let parts = Vec::from_iter(parts_with(status, split).map(|(record, it)| [&record.input.name, &it.digest]));
            let digest = task_key(json!([fingerprint, split, files, parts]));
            ShuffledSplit {
                folder: sink.splits.folder(split),
                files,
                digest,
                rows,
                bytes: sum(split, |split| split.bytes),
            }
        };
        this.splits = (0..sink.splits.count()).map(layout).collect();
        this.has_scattered_files = status.current().all(|record| status.inventory.scattered_file(record).is_some());

        let mut done =
            Vec::from_iter(records().filter(|record| this.accepts(record) && status.inventory.is_committed(record)));
        // Of several records for one file the last is kept, and one that has its identity saves reading it.
        done.sort_by_cached_key(|record| status.inventory.has_file_with_identity_in(record));
        let id =
            |record: &Record| Some(DataFileId { split: record.gathered.as_ref()?.split, index: record.part.index });
        this.done = done.into_iter().filter_map(|record| Some((id(record)?, record.clone()))).collect();
        this
    }

    /// Whether it is the record of a data file that was made from the present rows of its split.
    pub fn accepts(&self, record: &Record) -> bool {
        let Some(gathered) = &record.gathered else { return false };
        self.splits.get(gathered.split).is_some_and(|split| split.digest == gathered.digest)
    }

    pub fn files(&self) -> impl Iterator<Item = DataFileId> {
        let of_split =
            |(split, it): (usize, &ShuffledSplit)| (0..it.files).map(move |index| DataFileId { split, index });
        self.splits.iter().enumerate().flat_map(of_split)
    }

    pub fn pending(&self) -> impl Iterator<Item = DataFileId> {
        self.files().filter(|file| !self.done.contains_key(file))
    }

    /// The names of the data files that are sure to be needed, and are not known to be done.
    pub fn names_to_write<'a>(&self, sink: &'a Sink) -> impl Iterator<Item = String> + use<'a> {
        let mut files = Vec::from_iter(self.pending());
        if self.splits.is_empty() {
            let train_files = sink.global_shuffle().and_then(|shuffle| shuffle.files).unwrap_or(1);
            files.extend((0..train_files).map(|index| DataFileId { split: TRAIN, index }));
            files.extend((TRAIN + 1..sink.splits.count()).map(|split| DataFileId { split, index: 0 }));
        }
        files.into_iter().flat_map(|file| Self::file_names(file, sink))
    }

    pub fn is_written(&self) -> bool {
        !self.splits.is_empty() && self.done.len() == self.splits.iter().map(|split| split.files).sum::<usize>()
    }

    /// Whether parts count as done only while their scattered files are there.
    pub fn needs_scattered_files(&self) -> bool {
        self.gone.is_empty() && !self.is_written()
    }

    /// Relative to `data/`. Megatron's pair has two.
    pub fn file_names(file: DataFileId, sink: &Sink) -> Vec<String> {
        sink.file_names(file.split, &stem(file)).collect()
    }

    pub fn part(&self, file: DataFileId) -> Part {
        let split = &self.splits[file.split];
        Part { index: file.index, of: split.files, ..Part::unsplit(&format!("{}{}", split.folder, stem(file))) }
    }

    /// Each file of a split has an equal range of keys.
    pub fn keys(&self, file: DataFileId) -> Keys {
        let start = |index: usize| (index as u128 * ALL_KEYS.end).div_ceil(self.splits[file.split].files as u128);
        start(file.index)..start(file.index + 1)
    }
}

/// A file's name without its split's folder and its suffix.
fn stem(file: DataFileId) -> String {
    format!("part-{:05}", file.index)
}

/// Loaders deal whole files to their workers, and so does the `write` pass. So many files come in a multiple of 8.
fn default_files(bytes: u64) -> usize {
    match (bytes as f64 / FILE_BYTES as f64).round() as usize {
        few @ ..=24 => few.max(1),
        many => many.next_multiple_of(8).min(Shuffle::MAX_FILES),
    }
}

/// In proportion to `train`, unless that is so small that the others would be cut into crumbs.
fn held_out_files(rows: u64, bytes: u64, train_files: usize, train_bytes: u64) -> usize {
    const MAX_TIMES_AS_MANY: usize = 10;
    let in_proportion = (train_files as f64 * bytes as f64 / train_bytes.max(1) as f64).round() as usize;
    let most =
        default_files(bytes).max(if train_bytes > 0 && train_files > 1 { MAX_TIMES_AS_MANY * train_files } else { 1 });
    in_proportion.min(most).min(rows as usize).clamp(1, Shuffle::MAX_FILES)
}

/// The current parts that have rows in this split.
pub(super) fn parts_with(
    status: &DatasetStatus,
    split: usize,
) -> impl Iterator<Item = (&Arc<Record>, &ScatteredSplit)> {
    let parts =
        status.current().filter_map(move |record| Some((record, record.scattered.as_ref()?.splits.get(split)?)));
    parts.filter(|(_, split)| split.rows > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_have_about_the_default_size() {
        let files =
            [0.0, 1.4, 1.6, 24.0, 25.0, 1000.0, 1e6].map(|size| default_files((size * FILE_BYTES as f64) as u64));
        assert_eq!(files, [1, 1, 2, 24, 32, 1000, 100_000]);
    }

    #[test]
    fn a_tiny_training_split_does_not_crumble_the_others() {
        assert_eq!(held_out_files(3000, 1 << 20, 200, 100 << 20), 2);
        assert_eq!(held_out_files(3000, 1 << 20, 4, 1000), 40);
        assert_eq!(held_out_files(3000, 1 << 20, 4, 0), 1);
        assert_eq!(held_out_files(1 << 30, 9 * FILE_BYTES, 4, 0), 9);
    }
}
