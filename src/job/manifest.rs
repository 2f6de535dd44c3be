//! `_rocpipe/manifest.json`: a summary of the dataset for people and training code. The runs that fill a
//! folder never depend on it. A pipeline that reads the folder does, through [`discovery`].

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::claim::Claim;
use super::data_file::DataFile;
use super::dedup::{Duplicates, ExampleInput};
use super::failpoint;
use super::folder::{OutputFolder, REJECTED};
use super::json::{self, Stored};
use super::planning::PlannedJob;
use super::record::{Counts, FileContents, Record, RecordedFile};
use super::status::DatasetStatus;
use super::training_set::TrainingSet;
use crate::cancel::Cancel;
use crate::discovery;
use crate::engine::Observer;
use crate::error::Result;
use crate::pipeline::PipelineFile;
use crate::plan::{Pins, Plan, Settings};
use crate::store::{IfPresent, Location};

const _: () = assert!(json::VERSION == discovery::MANIFEST_VERSION, "discovery must read what is written here");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    /// Whether every input in `listing` has its output, and `data/` holds no other output of ours.
    pub complete: bool,
    pub listing: InputListing,
    #[serde(flatten)]
    pub counts: Counts,
    pub bytes: u64,
    /// The versions of rocpipe that wrote the files.
    pub versions: BTreeSet<String>,
    pub devices: BTreeSet<String>,
    pub fingerprint: String,
    pub settings: Settings,
    pub pins: Pins,
    /// The pipeline file of the last run, unless that was given a Python dict.
    pub pipeline: Option<String>,
    /// For each token column, its tokenizer's path or name.
    pub tokenizers: BTreeMap<String, String>,
    /// The `--json` report of the last run that had work to do.
    pub last_run: Option<serde_json::Value>,
    /// Inputs whose output is not all there.
    pub pending: Vec<String>,
    pub stale: Vec<String>,
    pub damaged: Vec<String>,
    pub foreign: Vec<String>,
    /// One for each `dedup` stage whose clusters are known.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub duplicates: Vec<Duplicates>,
    /// The inputs that the examples in `duplicates` name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub example_inputs: BTreeMap<String, ExampleInput>,
    #[serde(flatten)]
    pub training_set: TrainingSet,
    /// In the order of the inputs' rows, or of a global shuffle.
    pub files: Vec<ManifestFile>,
    /// The files in `_rejected/`, named relative to that folder.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rejected_files: Vec<ManifestFile>,
}

/// The inputs as they were when the manifest was written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputListing {
    pub paths: Vec<String>,
    pub files: usize,
    pub bytes: u64,
    /// A digest of each file's name and identity.
    pub digest: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ManifestFile {
    /// Relative to `data/`.
    pub name: String,
    pub bytes: u64,
    pub checksum: String,
    /// The input that it was made from. It is empty after a global shuffle.
    pub input: String,
    /// With `split`, the folder that its name starts with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split: Option<String>,
    /// In Megatron's pair the `.bin` has the counts, and the `.idx` has zeros.
    pub rows: u64,
    pub tokens: u64,
}

impl Manifest {
    /// `None` if `output` has no manifest.
    pub fn read(output: &Location) -> Result<Option<Self>> {
        match Self::read_from(&OutputFolder::new(output, &Cancel::default()))? {
            Stored::Intact(manifest) => Ok(Some(manifest)),
            Stored::Absent => Ok(None),
            Stored::Damaged(error) => Err(error),
        }
    }

    pub(super) fn read_from(folder: &OutputFolder) -> Result<Stored<Self>> {
        json::read(&location(folder))
    }

    pub(super) fn new(status: &DatasetStatus, planned: &PlannedJob, pipeline: &PipelineFile) -> Self {
        let (inputs, inventory) = (&status.inputs, &status.inventory);
        let Claim { fingerprint, settings, pins, .. } = planned.claim.clone();
        let mut counts = Counts::default();
        status.committed().for_each(|record| counts.add(&record.counts));
        // A funnel of only some parts would not add up.
        if status.current().any(|record| record.counts.rows_in > 0 && record.counts.stages.is_empty()) {
            counts.stages.clear();
        }
        let pending: Vec<String> = status.pending().cloned().collect();
        let stale: Vec<String> = status.stale().map(|file| file.name.clone()).collect();
        let damaged = inventory.names(DataFile::is_damaged);
        let (paths, files) = (inputs.paths.clone(), inputs.files.len());
        let duplicates = status.passes.duplicates(planned);
        Self {
            version: json::VERSION,
            complete: status.is_complete(),
            listing: InputListing { paths, files, bytes: inputs.bytes(), digest: inputs.listing_digest() },
            counts,
            bytes: status.committed().map(|record| record.bytes()).sum(),
            versions: status.committed().map(|record| record.made_by.rocpipe.to_string()).collect(),
            devices: status.current().map(|record| record.made_by.device.to_string()).collect(),
            fingerprint,
            settings,
            pins,
            pipeline: pipeline
                .path()
                .and_then(|path| std::path::absolute(path).ok())
                .map(|path| path.display().to_string()),
            tokenizers: tokenizers(&planned.checked.plan),
            last_run: None,
            pending,
            stale,
            damaged,
            foreign: inventory.names(DataFile::is_foreign),
            example_inputs: ExampleInput::all(&duplicates, inputs),
            duplicates,
            training_set: TrainingSet::new(status, &planned.checked.sink),
            files: status.committed().flat_map(|record| ManifestFile::all(record)).collect(),
            rejected_files: status.current().filter_map(|record| ManifestFile::rejected(record)).collect(),
        }
    }

    /// Writes the manifest unless the stored one is equal, and returns whether it did. `self.last_run` becomes
    /// `last_run`, or else stays that of the stored manifest.
    pub(super) fn save(
        &mut self,
        folder: &OutputFolder,
        last_run: Option<serde_json::Value>,
        observer: &dyn Observer,
    ) -> Result<bool> {
        let stored = match Self::read_from(folder)? {
            Stored::Intact(stored) => Some(stored).filter(|stored| stored.fingerprint == self.fingerprint),
            Stored::Absent => None,
            Stored::Damaged(error) => {
                observer.warn(&format!("{error}; it is written again"));
                None
            }
        };
        self.last_run = last_run.or_else(|| stored.as_ref()?.last_run.clone());
        // Version 0.1 made no marks, so its datasets get theirs when they stop being complete.
        if self.complete != stored.as_ref().is_some_and(|stored| stored.complete) {
            super::completion::mark(folder, &self.fingerprint)?;
        }
        let differs = stored.is_none_or(|stored| stored != *self);
        // Megatron's lists are written first, so that they are right whenever the manifest says complete.
        super::megatron_lists::save(folder, &self.files)?;
        if differs {
            let mut text = serde_json::to_vec_pretty(self).map_err(json::encoding_failed)?;
            text.push(b'\n');
            folder.temp.put(&location(folder), text, IfPresent::Replace)?;
            tracing::info!(complete = self.complete, files = self.files.len(), "wrote the manifest");
        }
        failpoint::reached("manifest")?;
        Ok(differs)
    }
}

impl ManifestFile {
    fn all(record: &Record) -> impl Iterator<Item = Self> {
        record.dataset_files().enumerate().map(|(index, file)| {
            let (split, rows, tokens) = match file.contents.as_deref() {
                Some(FileContents { split, rows, tokens }) => (split.clone(), *rows, *tokens),
                None if index == 0 => (None, record.counts.rows_out, record.counts.tokens),
                None => (None, 0, 0),
            };
            let (name, checksum, input) = (file.name.clone(), file.checksum.clone(), record.input.name.clone());
            Self { name, bytes: file.bytes, checksum, input, split, rows, tokens }
        })
    }

    fn rejected(record: &Record) -> Option<Self> {
        let RecordedFile { name, bytes, checksum, .. } = record.rejected_file()?.clone();
        let (name, input) = (name.strip_prefix(REJECTED)?.to_owned(), record.input.name.clone());
        Some(Self {
            name,
            bytes,
            checksum,
            input,
            split: None,
            rows: record.counts.rows_dropped.values().sum(),
            tokens: 0,
        })
    }
}

fn location(folder: &OutputFolder) -> Location {
    discovery::manifest_location(&folder.root)
}

/// For each token column, its tokenizer's path or name.
fn tokenizers(plan: &Plan) -> BTreeMap<String, String> {
    let tokenizers = plan.stages.iter().filter_map(|planned| {
        let (_, tokenizer) = planned.stage.details().into_iter().find(|(key, _)| *key == "tokenizer")?;
        Some((plan.column(*planned.writes.first()?).name.clone(), tokenizer))
    });
    tokenizers.collect()
}
