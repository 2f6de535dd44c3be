//! The layout of an output folder.

use serde::Serialize;

use super::json;
use super::passes::store::ResultCache;
use super::record_store::RecordStore;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::store::{Entry, IfPresent, Location, TempFolder};

const METADATA: &str = "_rocpipe";
/// What the names of the files of rejected rows start with. Like those of all data files, they are relative to `data/`.
pub const REJECTED: &str = "../_rejected/";

/// A data file's path within the output folder.
pub fn file_path(name: &str) -> String {
    name.strip_prefix("../").map_or_else(|| format!("data/{name}"), str::to_owned)
}

/// An output folder, as one command uses it.
pub struct OutputFolder {
    pub root: Location,
    pub temp: TempFolder,
    pub records: RecordStore,
    pub task_results: ResultCache,
    /// Interrupts everything that the command does in the folder.
    pub cancel: Cancel,
}

impl OutputFolder {
    /// Touches nothing on disk.
    pub fn new(root: &Location, cancel: &Cancel) -> Self {
        let root = root.with_cancel(cancel);
        let metadata = root.join(METADATA);
        let temp = TempFolder::new(metadata.join("tmp"), cancel);
        let records = RecordStore::new(metadata.join("records"), temp.clone(), cancel);
        Self { root, temp, records, task_results: ResultCache::default(), cancel: cancel.clone() }
    }

    /// `data/`, which holds the finished data files and nothing else.
    pub fn data(&self) -> Location {
        self.root.join("data")
    }

    /// `_rejected/`, which holds the rows that were left out.
    pub fn rejected(&self) -> Location {
        self.root.join("_rejected")
    }

    /// The data file of this name.
    pub fn file(&self, name: &str) -> Location {
        self.root.join(&file_path(name))
    }

    /// All data files by name, those of rejected rows included.
    pub fn list_files(&self) -> Result<Vec<(String, Entry)>> {
        let mut files = self.data().list(&self.cancel)?;
        let rejected = self.rejected().list(&self.cancel)?;
        files.extend(rejected.into_iter().map(|(name, entry)| (format!("{REJECTED}{name}"), entry)));
        Ok(files)
    }

    /// `_rocpipe/`, which holds all our other files.
    pub fn metadata(&self) -> Location {
        self.root.join(METADATA)
    }

    /// The folder of the passes before `write`.
    pub fn passes(&self) -> Location {
        self.metadata().join("passes")
    }

    /// The list of a part's bad rows.
    pub fn bad_rows(&self, part: &str) -> Location {
        self.metadata().join(&format!("bad_rows/{part}.jsonl"))
    }

    /// Writes `value` atomically as versioned JSON. Returns false if the file existed and was kept.
    pub fn write_json(&self, location: &Location, value: &impl Serialize, if_present: IfPresent) -> Result<bool> {
        self.temp.put(location, json::encode(value)?, if_present)
    }
}
