//! What an output folder holds: its data files, commit records and damage marks, matched with each other.
//!
//! Other processes change the folder, so an [`Inventory`] is only a snapshot. Code that replaces or removes a file
//! first calls [`Inventory::recheck`].

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::damage_mark::{DamageMark, MarkListing};
use super::data_file::DataFile;
use super::folder::OutputFolder;
use super::json::Stored;
use super::name_list::abbreviated;
use super::parallel;
use super::passes::Pass;
use super::passes::scratch::ScratchFile;
use super::record::Record;
use super::record_store::{RecordListing, record_folders};
use crate::error::{Error, Result};
use crate::store::Entry;

#[derive(Default)]
pub struct Inventory {
    /// By name, relative to `data/`.
    pub files: BTreeMap<String, DataFile>,
    pub records: RecordListing,
    pub marks: MarkListing,
    /// The files of the `scatter` pass, by name.
    pub scattered: HashMap<String, Entry>,
}

impl Inventory {
    pub fn read(folder: &OutputFolder) -> Result<Self> {
        // These are removed after the last data file is committed, so listing them first cannot miss both.
        let scattered = folder.passes().join(&Pass::Scatter.to_string()).list(&folder.cancel)?.into_iter().collect();
        // List the files first. A record is published before its file, so every listed file's record is then found.
        let listed = folder.list_files()?;
        let records = folder.records.list_all()?;
        let marks = DamageMark::list_all(folder)?;

        let mut files = identify_all(folder, listed, &records)?;
        let unrecognised = files.extract_if(.., |file| !file.is_ours()).collect();
        files.extend(confirm(folder, unrecognised)?);
        let mut files: BTreeMap<_, _> = files.into_iter().map(|file| (file.name.clone(), file)).collect();

        for mark in &marks.intact {
            if let Some(file) = files.get_mut(&mark.file) {
                mark.apply_to(file);
            }
        }
        Ok(Self { files, records, marks, scattered })
    }

    /// One data file as it is now, or `None` if there is none of that name.
    ///
    /// If the file was not written again since the inventory, the inventory has the record of the attempt that wrote
    /// it, and the cost is constant. Only a file that is newer than the inventory needs a listing of records.
    pub fn recheck(&self, folder: &OutputFolder, name: &str) -> Result<Option<DataFile>> {
        let Some(entry) = folder.file(name).lookup()? else { return Ok(None) };
        let file = match self.files.get(name) {
            Some(listed) if listed.entry.is_same_version(&entry) => Some(listed.clone()),
            _ => {
                let records = folder.records.list_for([name])?;
                confirm(folder, identify_all(folder, vec![(name.to_owned(), entry)], &records)?)?.pop()
            }
        };
        let Some(mut file) = file else { return Ok(None) };
        if let Stored::Intact(mark) = DamageMark::read(folder, name)? {
            mark.apply_to(&mut file);
        }
        file.check_readable()?;
        Ok(Some(file))
    }

    /// Fails with the first read error. Nothing may be decided from an inventory with a file that it cannot identify.
    pub fn check_readable(&self) -> Result<()> {
        self.files.values().try_for_each(DataFile::check_readable)
    }

    /// Whether all of the record's files are there, with its checksums.
    pub fn is_committed(&self, record: &Record) -> bool {
        record.files.iter().all(|file| self.files.get(&file.name).is_some_and(|file| file.matches(record)))
    }

    /// The file in which a global shuffle has stored the record's part, if it is still there.
    pub fn scattered_file(&self, record: &Record) -> Option<ScratchFile> {
        record.scattered.as_ref().and_then(|scattered| scattered.open(self.scattered.get(&scattered.file)))
    }

    /// Whether the record lets one of its files be recognised without reading it.
    pub fn has_file_with_identity_in(&self, record: &Record) -> bool {
        record.files.iter().any(|file| self.files.get(&file.name).is_some_and(|file| file.matches_by_identity(record)))
    }

    /// The names of the files that `which` accepts, sorted.
    pub fn names(&self, which: impl Fn(&DataFile) -> bool) -> Vec<String> {
        self.files.values().filter(|file| which(file)).map(|file| file.name.clone()).collect()
    }

    /// Fails if an output of one of these names would replace a file that is not ours.
    pub fn check_replaceable(&self, folder: &OutputFolder, names: impl Iterator<Item = String>) -> Result<()> {
        let present = names.filter_map(|name| self.files.get(&name));
        match present.filter(|file| !file.is_ours()).collect::<Vec<_>>().as_slice() {
            [] => Ok(()),
            files => Err(self.refuse_to_replace(folder, files, Error::usage)),
        }
    }

    /// The error for outputs whose names are taken by `files`, which are not ours. `variant` is an error's constructor.
    pub fn refuse_to_replace(&self, folder: &OutputFolder, files: &[&DataFile], variant: fn(String) -> Error) -> Error {
        let names = abbreviated(&Vec::from_iter(files.iter().map(|file| folder.file(&file.name).to_string())));
        // A file whose record is damaged looks foreign. Its record folder is all that still connects the two.
        let folders = record_folders(files.iter().map(|file| file.name.as_str()));
        let damaged =
            self.records.damaged.iter().filter(|id| id.split_once('/').is_some_and(|(at, _)| folders.contains(at)));
        let damaged: Vec<String> = damaged.map(|id| folder.records.location_of(id).to_string()).collect();

        let refuse = |what: &str| variant(format!("an output would replace a file {what}: {names}"));
        if !damaged.is_empty() {
            refuse("that rocpipe has no intact record of writing")
                .with_line(format!("These commit records are cut short or damaged: {}", abbreviated(&damaged)))
                .with_line("Restore them from a copy, or move the file away so that its part is done again.")
        } else if files.iter().all(|file| file.is_modified()) {
            refuse("changed since rocpipe wrote it")
                .with_line("If it is damaged, `rocpipe verify` marks it to be redone; if not, move it away.")
        } else {
            refuse("that rocpipe has no record of writing").with_line("Move it away, or choose another output.")
        }
    }
}

/// Looks up the records that have a file's name.
struct RecordsByFile<'a>(Vec<(&'a str, &'a Arc<Record>)>);

impl<'a> RecordsByFile<'a> {
    fn new(records: &'a RecordListing) -> Self {
        let pairs = records.intact.iter().flat_map(|record| record.files.iter().map(move |file| (&*file.name, record)));
        let mut pairs: Vec<_> = pairs.collect();
        // The sort is stable, so each file's records stay sorted by id.
        pairs.sort_by_key(|&(name, _)| name);
        Self(pairs)
    }

    fn get(&self, file: &str) -> Vec<Arc<Record>> {
        let start = self.0.partition_point(|&(name, _)| name < file);
        let end = self.0.partition_point(|&(name, _)| name <= file);
        self.0[start..end].iter().map(|&(_, record)| record.clone()).collect()
    }
}

fn identify_all(folder: &OutputFolder, files: Vec<(String, Entry)>, records: &RecordListing) -> Result<Vec<DataFile>> {
    let records = RecordsByFile::new(records);
    // Most files are recognised by their identity. Only the others need threads, to read them.
    let mut files: Vec<DataFile> =
        files.into_iter().map(|(name, entry)| DataFile::new(records.get(&name), name, entry)).collect();
    let mut unknown: Vec<&mut DataFile> = files.iter_mut().filter(|file| file.needs_checksum()).collect();
    let states = parallel::map(&unknown, &folder.cancel, |file| file.state_by_checksum(&folder.cancel))?;
    unknown.iter_mut().zip(states).for_each(|(file, state)| file.state = state);
    Ok(files)
}

/// Checks again those of `files` that do not seem to be ours, and leaves out those that are gone. Their record folders
/// are listed once a round for all of them.
///
/// Another process may have replaced a file, and removed its old record, between our listing of the files and that of
/// the records. So a file counts as not ours only when two checks in a row agree.
fn confirm(folder: &OutputFolder, files: Vec<DataFile>) -> Result<Vec<DataFile>> {
    let (mut confirmed, mut doubtful): (Vec<_>, Vec<_>) = files.into_iter().partition(DataFile::is_ours);
    while !doubtful.is_empty() {
        let entries = parallel::try_map(&doubtful, &folder.cancel, |file| folder.file(&file.name).lookup())?;
        let records = folder.records.list_for(doubtful.iter().map(|file| file.name.as_str()))?;
        let records = RecordsByFile::new(&records);

        for (before, entry) in std::mem::take(&mut doubtful).into_iter().zip(entries) {
            let Some(entry) = entry else { continue };
            let records = records.get(&before.name);
            let same_records =
                records.iter().map(|record| &record.id).eq(before.records.iter().map(|record| &record.id));
            if same_records && entry.identity == before.entry.identity {
                confirmed.push(before);
                continue;
            }
            // A file that had no record both times is foreign, even if its owner keeps changing it.
            let mut now = DataFile::new(records, before.name.clone(), entry);
            if now.needs_checksum() {
                now.state = now.state_by_checksum(&folder.cancel);
            }
            let is_certain = now.is_ours() || (now.is_foreign() && before.is_foreign());
            if is_certain { confirmed.push(now) } else { doubtful.push(now) }
        }
    }
    folder.cancel.check()?;
    Ok(confirmed)
}
