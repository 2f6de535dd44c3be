//! One file in `data/` or `_rejected/`, matched with the commit records that have its name.

use std::sync::Arc;

use super::checksum;
use super::record::{Record, RecordedFile};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::store::Entry;

#[derive(Clone, Debug)]
pub enum FileState {
    /// It has this checksum, which a record gives for its name.
    Recorded(String),
    /// `verify` found it damaged, so a run may replace it.
    MarkedDamaged,
    /// We wrote a file of this name, but with other contents. Someone may have edited it on purpose.
    Modified,
    /// No record has its name.
    Foreign,
    /// Only its checksum could tell what it is, and reading it failed. That says nothing about its contents.
    Unreadable(Box<Error>),
}

#[derive(Clone, Debug)]
pub struct DataFile {
    /// Relative to `data/`.
    pub name: String,
    pub entry: Entry,
    pub state: FileState,
    /// Every record that has its name, sorted by id.
    pub records: Vec<Arc<Record>>,
}

impl DataFile {
    /// Sets the state as far as the file's size and identity tell. If it then [needs a checksum](Self::needs_checksum),
    /// the caller must set the state again.
    ///
    /// An identity is not trusted if two attempts wrote different bytes of the file's size, because a coarse clock may
    /// give both the same one.
    pub fn new(records: Vec<Arc<Record>>, name: String, entry: Entry) -> Self {
        let state = if records.is_empty() { FileState::Foreign } else { FileState::Modified };
        let mut file = Self { name, entry, state, records };
        let by_identity =
            file.recorded_with_its_size().find(|other| other.identity.as_ref() == Some(&file.entry.identity));
        let checksum = by_identity.map(|recorded| recorded.checksum.clone());
        if let Some(checksum) = checksum.filter(|sum| file.recorded_with_its_size().all(|other| other.checksum == *sum))
        {
            file.state = FileState::Recorded(checksum);
        }
        file
    }

    /// Whether only its checksum can tell if it is ours, as in a folder that was copied.
    pub fn needs_checksum(&self) -> bool {
        self.is_modified() && self.recorded_with_its_size().next().is_some()
    }

    /// Reads the whole file.
    pub fn state_by_checksum(&self, cancel: &Cancel) -> FileState {
        match checksum::of_file(&self.entry, cancel) {
            Ok(found) if self.recorded_with_its_size().any(|recorded| recorded.checksum == found) => {
                FileState::Recorded(found)
            }
            Ok(_) => FileState::Modified,
            Err(error) => FileState::Unreadable(error.into()),
        }
    }

    fn recorded_with_its_size(&self) -> impl Iterator<Item = &RecordedFile> {
        let recorded = self.records.iter().filter_map(|record| record.file(&self.name));
        recorded.filter(|recorded| recorded.bytes == self.entry.size)
    }

    /// Whether we may replace or remove it.
    pub fn is_ours(&self) -> bool {
        matches!(self.state, FileState::Recorded(_) | FileState::MarkedDamaged)
    }

    pub fn is_marked_damaged(&self) -> bool {
        matches!(self.state, FileState::MarkedDamaged)
    }

    pub fn is_modified(&self) -> bool {
        matches!(self.state, FileState::Modified)
    }

    pub fn is_damaged(&self) -> bool {
        self.is_marked_damaged() || self.is_modified()
    }

    pub fn is_foreign(&self) -> bool {
        matches!(self.state, FileState::Foreign)
    }

    /// Fails with the read error if the file is [`FileState::Unreadable`].
    pub fn check_readable(&self) -> Result<()> {
        if let FileState::Unreadable(error) = &self.state { Err(Error::clone(error)) } else { Ok(()) }
    }

    /// Whether it has the checksum that `record` gives for it.
    pub fn matches(&self, record: &Record) -> bool {
        let FileState::Recorded(checksum) = &self.state else { return false };
        record.file(&self.name).is_some_and(|file| file.checksum == *checksum)
    }

    /// Whether `record` also has its identity, so that it can be recognised without reading it.
    pub fn matches_by_identity(&self, record: &Record) -> bool {
        let identity = record.file(&self.name).and_then(|file| file.identity.as_ref());
        self.matches(record) && identity == Some(&self.entry.identity)
    }

    /// The records of the attempts that may have written it. For a damaged file, that is all that have its name.
    pub fn origins(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.records.iter().filter(|record| !matches!(self.state, FileState::Recorded(_)) || self.matches(record))
    }

    /// Whether it is ours, and `keep` accepts none of its [origins](Self::origins).
    pub fn is_unwanted(&self, keep: impl Fn(&Record) -> bool) -> bool {
        self.is_ours() && !self.origins().any(|record| keep(record))
    }
}
