//! The results of tasks, in `_rocpipe/passes/PASS/`: a scratch file `KEY-NONCE.bin`, and a record `KEY.json`.
//!
//! A task publishes its file, and then creates its record exclusively. Two attempts at one task can differ, as when a
//! float at a threshold falls either way. The first record wins, so all later passes see the same result.

use std::any::Any;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use twox_hash::XxHash3_128;

use super::Pass;
use super::scratch::{ScratchFile, ScratchWriter};
use crate::error::{Error, Result};
use crate::job::claim::Claim;
use crate::job::folder::OutputFolder;
use crate::job::json::{self, Stored, digest};
use crate::job::{failpoint, parallel};
use crate::store::{Entry, IfPresent, Location, UploadLimit};

/// The key of the task that depends on exactly these things.
pub fn task_key(dependencies: serde_json::Value) -> String {
    format!("{:032x}", XxHash3_128::oneshot(dependencies.to_string().as_bytes()))
}

/// What a pass records of each task, beside its file.
pub trait Facts: Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Facts for T {}

/// A task that is done.
pub struct TaskResult<T> {
    pub key: String,
    pub file: ScratchFile,
    pub facts: T,
}

/// A record is named by its key, so its checksum has to be inside it.
#[derive(Serialize, Deserialize)]
struct CheckedRecord {
    checksum: String,
    record: Box<RawValue>,
}

#[derive(Serialize, Deserialize)]
struct TaskRecord<T> {
    file: String,
    bytes: u64,
    sections: usize,
    facts: T,
}

/// The results that a command has read, so that listing a pass again reads only its new records. Each has the entry
/// that its record had.
#[derive(Default)]
pub struct ResultCache(Mutex<HashMap<String, (Entry, AnyResult)>>);

type AnyResult = Arc<dyn Any + Send + Sync>;

/// The folder of one pass.
pub struct PassFolder<'a> {
    folder: &'a OutputFolder,
    location: Location,
}

/// A task that is writing its file. If it is dropped, it leaves nothing behind.
pub struct OpenTask {
    key: String,
    name: String,
    pub file: ScratchWriter,
}

impl<'a> PassFolder<'a> {
    pub fn new(folder: &'a OutputFolder, pass: Pass) -> Self {
        Self { folder, location: folder.passes().join(&pass.to_string()) }
    }

    /// The results whose keys `is_wanted` accepts. One whose record is damaged, or whose file is gone, is left out, so
    /// that its task is done again.
    pub fn results<T: Facts>(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Arc<TaskResult<T>>>> {
        let listed: HashMap<String, Entry> = self.location.list(&self.folder.cancel)?.into_iter().collect();
        let records = listed.iter().filter_map(|(name, record)| Some((name.strip_suffix(".json")?, record)));
        let (mut results, mut unread) = (Vec::new(), Vec::new());
        for (key, record) in records.filter(|(key, _)| is_wanted(key)) {
            let has_its_file = |result: &Arc<TaskResult<T>>| {
                listed.get(result.file.name()).is_some_and(|file| file.is_same_version(&result.file.entry))
            };
            match self.cached(key, record).filter(has_its_file) {
                Some(result) => results.push(result),
                None => unread.push((key, record)),
            }
        }
        let read = parallel::try_map(&unread, &self.folder.cancel, |&(key, record)| {
            let Some(result) = self.read::<T>(key, &listed)?.map(Arc::new) else { return Ok(None) };
            self.folder.task_results.0.lock().insert(key.to_owned(), (record.clone(), result.clone()));
            Ok(Some(result))
        })?;
        results.extend(read.into_iter().flatten());
        Ok(results)
    }

    pub fn result<T: Facts>(&self, key: &str) -> Result<Option<Arc<TaskResult<T>>>> {
        Ok(self.results(|listed| listed == key)?.pop())
    }

    fn cached<T: Facts>(&self, key: &str, record: &Entry) -> Option<Arc<TaskResult<T>>> {
        let (listed, result) = self.folder.task_results.0.lock().get(key)?.clone();
        result.downcast().ok().filter(|_| listed.is_same_version(record))
    }

    fn read<T: Facts>(&self, key: &str, listed: &HashMap<String, Entry>) -> Result<Option<TaskResult<T>>> {
        let Stored::Intact(TaskRecord { file, bytes, sections, facts }) = self.read_record(key)? else {
            return Ok(None);
        };
        // A listing is no snapshot, so it can have a record without the file that was published just before.
        let entry = match listed.get(&file) {
            Some(entry) => Some(entry.clone()),
            None => self.location.join(&file).lookup()?,
        };
        let file = |entry| ScratchFile { entry, sections, record: Some(self.record(key)) };
        let entry = entry.filter(|entry| entry.size == bytes);
        Ok(entry.map(|entry| TaskResult { key: key.to_owned(), file: file(entry), facts }))
    }

    fn read_record<T: DeserializeOwned>(&self, key: &str) -> Result<Stored<TaskRecord<T>>> {
        let intact = match json::read(&self.record(key))? {
            Stored::Intact(CheckedRecord { checksum, record }) => {
                serde_json::from_str(record.get()).ok().filter(|_| checksum == digest(record.get()))
            }
            Stored::Damaged(_) => None,
            Stored::Absent => return Ok(Stored::Absent),
        };
        let damaged = || Stored::Damaged(Error::output(format!("{} is damaged", self.record(key))));
        Ok(intact.map_or_else(damaged, Stored::Intact))
    }

    /// For each record that [`Self::results`] leaves out, the name of the file that is at fault, and how.
    pub fn find_damage(&self) -> Result<Vec<(String, String)>> {
        let names = self.location.list_names(&self.folder.cancel)?;
        let keys = Vec::from_iter(names.iter().filter_map(|name| name.strip_suffix(".json")));
        let damage = parallel::try_map(&keys, &self.folder.cancel, |key| {
            Ok(match self.read_record::<IgnoredAny>(key)? {
                Stored::Absent => None,
                Stored::Damaged(_) => Some((format!("{key}.json"), "its text does not have its checksum".to_owned())),
                Stored::Intact(TaskRecord { file, bytes, .. }) => match self.location.join(&file).lookup()? {
                    Some(entry) if entry.size == bytes => None,
                    Some(entry) => Some((file, format!("it has {} bytes, but was written with {bytes}", entry.size))),
                    None => Some((file, "it is gone".to_owned())),
                },
            })
        })?;
        Ok(damage.into_iter().flatten().collect())
    }

    pub fn begin(&self, key: String, upload_limit: &UploadLimit) -> Result<OpenTask> {
        let (name, file) = self.create_file(&key, upload_limit)?;
        Ok(OpenTask { key, name, file })
    }

    /// Starts a scratch file, under a name that no other attempt uses.
    pub fn create_file(&self, key: &str, upload_limit: &UploadLimit) -> Result<(String, ScratchWriter)> {
        let name = format!("{key}-{:016x}.bin", RandomState::new().hash_one(0));
        let file = ScratchWriter::new(self.folder.temp.create(&self.location.join(&name), upload_limit)?);
        Ok((name, file))
    }

    /// Returns the size of the task's file.
    pub fn commit<T: Facts>(&self, task: OpenTask, facts: T, claim: &Claim) -> Result<u64> {
        let OpenTask { key, name, file } = task;
        let (mut sealed, sections) = file.seal(name.clone())?;
        let bytes = sealed.recorded.bytes;
        failpoint::reached("sealed")?;
        // No other pipeline has this key. The check only stops a run whose folder has been taken over.
        claim.check_in_force(self.folder)?;
        failpoint::reached("checked")?;
        sealed.temp.publish(IfPresent::Replace)?;
        failpoint::reached("published")?;

        let record = TaskRecord { file: name.clone(), bytes, sections, facts };
        let record = serde_json::value::to_raw_value(&record).map_err(json::encoding_failed)?;
        let record = CheckedRecord { checksum: digest(record.get()), record };
        if !self.folder.write_json(&self.record(&key), &record, IfPresent::Keep)? {
            match self.read::<T>(&key, &HashMap::new())? {
                // If a server's answer is lost, it refuses the retry although the record was written.
                Some(first) if first.file.name() == name => {}
                Some(_) => self.location.join(&name).remove()?,
                None => _ = self.folder.write_json(&self.record(&key), &record, IfPresent::Replace)?,
            }
        }
        tracing::info!(pass = self.location.file_name(), key, bytes, "committed a task");
        failpoint::reached("recorded")?;
        Ok(bytes)
    }

    fn record(&self, key: &str) -> Location {
        self.location.join(&format!("{key}.json"))
    }
}

impl<T> TaskResult<T> {
    /// The names of its record and its file.
    pub fn names(&self) -> [String; 2] {
        [format!("{}.json", self.key), self.file.name().to_owned()]
    }
}
