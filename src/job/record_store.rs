//! Reads and writes the commit records in `_rocpipe/records/`.
//!
//! A record is stored as `XX/CHECKSUM.json`. The record folder `XX` comes from a hash of its part's name, so that one
//! part's records can be found by listing a 256th of all. `CHECKSUM` is the digest of its text, which reveals damage.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use super::json::{self, Stored, digest};
use super::parallel;
use super::record::{Record, part_of};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::store::{IfPresent, Location, TempFolder};

pub struct RecordStore {
    location: Location,
    temp: TempFolder,
    cancel: Cancel,
    /// By id. Records never change, so each is read only once.
    cache: Mutex<HashMap<String, Arc<Record>>>,
}

/// The records that one listing found. Both lists are sorted by id.
#[derive(Default)]
pub struct RecordListing {
    pub intact: Vec<Arc<Record>>,
    /// The ids of those whose text does not have the checksum in their name.
    pub damaged: Vec<String>,
}

/// The record folder that holds all the records of a part.
fn record_folder(part: &str) -> String {
    digest(part)[..2].to_owned()
}

/// The record folders that can hold the records of these data files. A name alone does not tell whether it starts with a split.
pub fn record_folders<'a>(files: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
    let parts = |file| [Some(part_of(file)), part_of(file).split_once('/').map(|(_, in_split)| in_split)];
    files.into_iter().flat_map(parts).flatten().map(record_folder).collect()
}

impl RecordStore {
    pub fn new(location: Location, temp: TempFolder, cancel: &Cancel) -> Self {
        Self { location, temp, cancel: cancel.clone(), cache: Mutex::default() }
    }

    pub fn location_of(&self, id: &str) -> Location {
        self.location.join(id)
    }

    /// Stores the record, and returns it with its id.
    pub fn publish(&self, mut record: Record) -> Result<Arc<Record>> {
        let text = json::encode(&record)?;
        record.id = id_of(&record, &text);
        self.temp.put(&self.location_of(&record.id), text, IfPresent::Replace)?;
        Ok(self.add_to_cache(record))
    }

    pub fn remove(&self, id: &str) -> Result<()> {
        self.cache.lock().remove(id);
        self.location_of(id).remove()
    }

    pub fn list_all(&self) -> Result<RecordListing> {
        self.list_below("")
    }

    /// Lists the intact records that these data files may have. The cost grows with the dataset, so calling this for each
    /// file takes quadratic time.
    pub fn list_for<'a>(&self, files: impl IntoIterator<Item = &'a str>) -> Result<RecordListing> {
        let folders = Vec::from_iter(record_folders(files));
        let listings = parallel::try_map(&folders, &self.cancel, |folder| self.list_below(&format!("{folder}/")))?;
        Ok(RecordListing {
            intact: listings.into_iter().flat_map(|listing| listing.intact).collect(),
            damaged: Vec::new(),
        })
    }

    fn list_below(&self, prefix: &str) -> Result<RecordListing> {
        let mut listing = RecordListing::default();
        let mut unread = Vec::new();
        for name in self.location.join(prefix).list_names(&self.cancel)?.into_iter().filter(|name| is_record_name(name))
        {
            let id = format!("{prefix}{name}");
            match self.cache.lock().get(&id) {
                Some(record) => listing.intact.push(record.clone()),
                None => unread.push(id),
            }
        }
        parallel::try_map(&unread, &self.cancel, |id| self.read(id))?.into_iter().flatten().for_each(
            |read| match read {
                Ok(record) => listing.intact.push(record),
                Err(id) => listing.damaged.push(id),
            },
        );
        listing.intact.sort_by(|a, b| a.id.cmp(&b.id));
        listing.damaged.sort();
        Ok(listing)
    }

    /// Gives the record, or its id if it is damaged, or `None` if it was removed since it was listed.
    fn read(&self, id: &str) -> Result<Option<Result<Arc<Record>, String>>> {
        let location = self.location_of(id);
        let Some(text) = location.contents()? else { return Ok(None) };
        Ok(Some(match json::decode(&location, &text)? {
            Stored::Intact(record) if id == id_of(&record, &text) => {
                Ok(self.add_to_cache(Record { id: id.to_owned(), ..record }))
            }
            _ => Err(id.to_owned()),
        }))
    }

    fn add_to_cache(&self, record: Record) -> Arc<Record> {
        let record = Arc::new(record);
        self.cache.lock().insert(record.id.clone(), record.clone());
        record
    }
}

fn id_of(record: &Record, text: &[u8]) -> String {
    format!("{}/{}.json", record_folder(&record.part.name), digest(text))
}

fn is_record_name(name: &str) -> bool {
    name.strip_suffix(".json").is_some_and(|stem| stem.chars().all(|c| c == '/' || c.is_ascii_hexdigit()))
}
