//! Commits one part, which makes its files visible. After a crash between any two steps, a rerun completes the folder.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::checksum::SealedFile;
use super::claim::Claim;
use super::damage_mark::DamageMark;
use super::data_file::DataFile;
use super::folder::OutputFolder;
use super::passes::verdicts::PartVerdicts;
use super::record::{Counts, Part, Producer, Record, RecordedInput};
use super::shuffle::Gathered;
use super::shuffle::scattered::Scattered;
use super::status::DatasetStatus;
use super::work_list::WorkItem;
use super::{failpoint, gc};
use crate::error::{Error, Result};
use crate::interned::Interned;
use crate::store::{Identity, IfPresent};

/// A part whose files are written and durable, but not yet visible.
pub struct SealedPart<'a> {
    pub files: Vec<SealedFile>,
    /// Under a global shuffle, the file that has its rows.
    pub scattered: Option<(Scattered, SealedFile)>,
    pub bad_rows: Option<SealedFile>,
    pub counts: Counts,
    /// The verdicts that it was written with, if the job has a `dedup` stage or a mix.
    pub verdicts: Option<PartVerdicts<'a>>,
    pub shuffles_packed_rows: bool,
}

/// Commits the parts of one run, from any number of threads.
pub struct Committer<'a> {
    pub folder: &'a OutputFolder,
    claim: &'a Claim,
    status: &'a DatasetStatus,
    producer: Producer,
    paths_digest: Interned,
    /// For each pending input, the files that earlier runs made from it. Its first commit empties the list.
    old_outputs: HashMap<&'a str, Mutex<Vec<String>>>,
}

impl<'a> Committer<'a> {
    pub fn new(folder: &'a OutputFolder, claim: &'a Claim, status: &'a DatasetStatus, producer: Producer) -> Self {
        let mut old_outputs: HashMap<&str, Mutex<Vec<String>>> = HashMap::new();
        for file in status.inventory.files.values() {
            for record in file.origins().filter(|record| status.is_this_pipeline(record)) {
                if record.gathered.is_none() && !status.is_done(&record.input.name) {
                    old_outputs.entry(&record.input.name).or_default().get_mut().push(file.name.clone());
                }
            }
        }
        Self {
            folder,
            claim,
            status,
            producer,
            paths_digest: Interned::new(&status.inputs.paths_digest()),
            old_outputs,
        }
    }

    pub fn commit(&self, item: &WorkItem, part: SealedPart) -> Result<Arc<Record>> {
        let SealedPart { mut files, scattered, mut bad_rows, counts, verdicts, shuffles_packed_rows } = part;
        failpoint::reached("sealed")?;
        item.entry.check_unchanged()?;
        let mut record = self.new_record(item.part.clone(), &files, counts);
        (record.input.name, record.input.identity) = (item.input.clone(), item.entry.identity.clone());
        (record.verdicts, record.shuffles_packed_rows) = (verdicts.map(PartVerdicts::digest), shuffles_packed_rows);
        if let Some((scattered, mut file)) = scattered {
            // Such a record may have no files, and then commits the part by itself. So all else is published before it.
            self.claim.check_in_force(self.folder)?;
            self.publish_bad_rows(&item.part, bad_rows.take())?;
            file.temp.publish(IfPresent::Replace)?;
            failpoint::reached("published")?;
            record.scattered = Some(Box::new(scattered));
        }
        let (record, existing) = self.publish_record(record, || {
            item.entry.check_unchanged()?;
            verdicts.map_or(Ok(()), PartVerdicts::check_in_force)
        })?;

        // The first of an input's parts to get here holds this lock until none of the outdated files is left, by removal
        // or by replacement. Its other parts wait, and then find the list empty.
        let old_outputs = self.old_outputs.get(item.input.as_str()).map(Mutex::lock).filter(|names| !names.is_empty());
        if let Some(names) = &old_outputs {
            self.remove_outdated_parts(names, &record)?;
        }
        if record.scattered.is_none() {
            self.publish_bad_rows(&item.part, bad_rows)?;
        }
        let identities = self.publish_files(&record, &mut files, existing)?;
        if let Some(mut names) = old_outputs {
            *names = Vec::new();
        }
        self.record_identities(record, identities)
    }

    /// Commits one data file of a global shuffle.
    pub fn commit_gathered(
        &self,
        part: Part,
        gathered: Gathered,
        mut files: Vec<SealedFile>,
        counts: Counts,
    ) -> Result<Arc<Record>> {
        failpoint::reached("sealed")?;
        let record = Record { gathered: Some(Box::new(gathered)), ..self.new_record(part, &files, counts) };
        // Another run removes all scattered files before it says that the dataset is complete. So checking any one of
        // them shows whether that has happened, even for a split that has no rows.
        let scattered = self.status.current().find_map(|part| self.status.inventory.scattered_file(part));
        let (record, existing) = self.publish_record(record, || scattered.map_or(Ok(()), |it| it.check_present()))?;
        let identities = self.publish_files(&record, &mut files, existing)?;
        self.record_identities(record, identities)
    }

    /// A record whose input is still blank.
    fn new_record(&self, part: Part, files: &[SealedFile], counts: Counts) -> Record {
        let (root, paths) = (Interned::new(&self.status.inputs.root), self.paths_digest);
        Record {
            id: String::new(),
            fingerprint: Interned::new(&self.claim.fingerprint),
            input: RecordedInput { name: String::new(), identity: Identity::default(), root, paths },
            part,
            verdicts: None,
            scattered: None,
            gathered: None,
            shuffles_packed_rows: false,
            files: files.iter().map(|file| file.recorded.clone()).collect(),
            counts,
            made_by: self.producer.clone(),
        }
    }

    /// Returns the stored record, and for each of its files the one that has that name in `data/` now, if any.
    fn publish_record(
        &self,
        record: Record,
        check_current: impl FnOnce() -> Result<()>,
    ) -> Result<(Arc<Record>, Vec<Option<DataFile>>)> {
        let record = self.folder.records.publish(record)?;
        failpoint::reached("recorded")?;
        // A process that takes over the folder stores its claim and then lists the records. So either we see its claim
        // here, or it sees our record and revokes our temporary files.
        self.claim.check_in_force(self.folder)?;
        // Likewise, either we see that what the part was made from is outdated, or a newer run revokes our files.
        check_current()?;
        failpoint::reached("checked")?;
        let existing = record.files.iter().map(|file| self.existing_output(&file.name)).collect::<Result<_>>()?;
        Ok((record, existing))
    }

    fn publish_bad_rows(&self, part: &Part, list: Option<SealedFile>) -> Result<()> {
        match list {
            Some(mut list) => list.temp.publish(IfPresent::Replace).map(drop),
            None => self.folder.bad_rows(&part.name).remove(),
        }
    }

    /// Returns the files' identities in `data/`.
    fn publish_files(
        &self,
        record: &Record,
        files: &mut [SealedFile],
        existing: Vec<Option<DataFile>>,
    ) -> Result<Vec<Identity>> {
        // Megatron's old index must go before new data arrives, or a reader could pair the two.
        for pair in existing.windows(2) {
            if let [Some(data), Some(index)] = pair
                && index.name.ends_with(".idx")
                && !data.matches(record)
            {
                self.folder.temp.remove_if_unchanged(&index.entry)?;
            }
        }
        failpoint::reached("cleared")?;

        let mut identities = Vec::new();
        for (file, existing) in files.iter_mut().zip(existing) {
            identities.push(self.publish(record, file, existing)?);
            failpoint::reached("published")?;
        }
        let (rows, bytes) = (record.counts.rows_out, record.bytes());
        tracing::info!(part = ?record.part.name, rows, bytes, "committed a part");
        Ok(identities)
    }

    /// The file that has this name now, if any. Fails if it is not ours to replace.
    fn existing_output(&self, name: &str) -> Result<Option<DataFile>> {
        let inventory = &self.status.inventory;
        match inventory.recheck(self.folder, name)? {
            Some(file) if !file.is_ours() => Err(inventory.refuse_to_replace(self.folder, &[&file], Error::output)),
            file => Ok(file),
        }
    }

    /// An input that has changed may be split differently now. Its old parts must be removed before a new one is
    /// published, or some rows would be in the dataset twice. Those that `new` replaces are left for its rename.
    fn remove_outdated_parts(&self, old_outputs: &[String], new: &Record) -> Result<()> {
        let is_outdated = |old: &Record| {
            old.fingerprint != new.fingerprint
                || (old.input.name == new.input.name
                    && (old.input.identity != new.input.identity || old.part.split != new.part.split))
        };
        let inventory = &self.status.inventory;
        for name in old_outputs.iter().rev().filter(|name| new.file(name).is_none()) {
            if inventory.files[name].is_unwanted(|old| !is_outdated(old)) {
                gc::remove_output(self.folder, inventory, name, |old| !is_outdated(old))?;
            }
        }
        Ok(())
    }

    /// Moves one file into `data/`, in place of `existing`, and returns its identity there.
    fn publish(&self, record: &Record, file: &mut SealedFile, mut existing: Option<DataFile>) -> Result<Identity> {
        let name = &file.recorded.name;
        loop {
            let if_present = if existing.is_some() { IfPresent::Replace } else { IfPresent::Keep };
            // If a server's answer is lost, it refuses the retry although the file was published.
            let unless_published = |error| match self.status.inventory.recheck(self.folder, name) {
                Ok(Some(found)) if found.matches(record) => Ok(Some(found.entry.identity)),
                _ => Err(error),
            };
            if let Some(identity) = file.temp.publish(if_present).or_else(unless_published)? {
                if existing.is_some_and(|old| old.is_marked_damaged()) {
                    DamageMark::remove(self.folder, name)?;
                }
                return Ok(identity);
            }
            // The name was taken a moment ago, most likely by a duplicate of this attempt.
            existing = self.existing_output(name)?;
        }
    }

    /// On S3 the identities are known only after publishing, so the record is replaced by one that has them.
    fn record_identities(&self, record: Arc<Record>, identities: Vec<Identity>) -> Result<Arc<Record>> {
        if record.files.iter().all(|file| file.identity.is_some()) {
            return Ok(record);
        }
        let completed = self.folder.records.publish(record.with_identities(identities))?;
        self.folder.records.remove(&record.id)?;
        Ok(completed)
    }
}
