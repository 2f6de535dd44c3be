//! Commit records. A record describes what one attempt at one part wrote.
//!
//! It is published before its files and never changes. So a record alone commits nothing: a part is committed when the
//! files in `data/` have the checksums that one of its records gives.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::folder::REJECTED;
use super::json::digest;
use super::shuffle::Gathered;
use super::shuffle::scattered::Scattered;
use crate::batch::{BatchCounts, StageCounts};
use crate::engine::Engine;
use crate::interned::Interned;
use crate::sink::{TOKENS_TOO_LONG, WrittenCounts};
use crate::source::Extent;
use crate::store::Identity;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// Its path below `records/`. The record store sets it.
    #[serde(skip)]
    pub id: String,
    /// The fingerprint of the claim that it was written under.
    pub fingerprint: Interned,
    pub input: RecordedInput,
    pub part: Part,
    /// A digest of what earlier passes decided about the part's rows, if the job has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdicts: Option<String>,
    /// Under a global shuffle, where the part's rows were stored. It then has no data files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scattered: Option<Box<Scattered>>,
    /// Set for a data file of a global shuffle. Its `input` has no name, and its `part` is that file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gathered: Option<Box<Gathered>>,
    /// Whether its packed rows were shuffled, which version 0.1 did not do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shuffles_packed_rows: bool,
    /// In the order in which they are published. The file of rejected rows, if any, is last.
    pub files: Box<[RecordedFile]>,
    #[serde(flatten)]
    pub counts: Counts,
    pub made_by: Producer,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedInput {
    pub name: String,
    pub identity: Identity,
    /// The folder that `name` was relative to.
    pub root: Interned,
    /// A digest of the run's input paths.
    pub paths: Interned,
}

/// The unit of work, commit and sharding: an input file, or a range of its row groups.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    /// The name of its data files, without a suffix.
    pub name: String,
    /// Its position among the parts of its input.
    pub index: usize,
    /// How many parts its input has.
    pub of: usize,
    /// A digest of where the input was cut into parts. Parts add up to their input only if they have the same split.
    pub split: Interned,
    pub extent: Extent,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordedFile {
    /// Relative to `data/`.
    pub name: String,
    pub bytes: u64,
    pub checksum: String,
    /// Lets a later run recognise the file without reading it. S3 gives it only once the file is published, so there
    /// the record is then replaced by one that has it.
    pub identity: Option<Identity>,
    /// Its name in the temporary folder. While that name exists, the file may still be published.
    pub temporary: String,
    /// Set if the counts of the record are not those of this file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contents: Option<Box<FileContents>>,
}

/// What one file holds. In Megatron's pair the `.bin` has the counts, and the `.idx` has zeros.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileContents {
    pub split: Option<String>,
    pub rows: u64,
    pub tokens: u64,
}

/// Row and token counts, of one part or summed over many.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub rows_in: u64,
    pub rows_out: u64,
    /// By reason.
    pub rows_dropped: BTreeMap<String, u64>,
    /// How many of the dropped rows are listed under `bad_rows/`.
    pub bad_rows: u64,
    pub tokens: u64,
    pub counters: BTreeMap<String, u64>,
    /// By reason.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub rows_flagged: BTreeMap<String, u64>,
    /// The funnel. It is empty for a part with no rows, and for one that version 0.1 wrote.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageCounts>,
}

/// The program and the device that wrote a part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Producer {
    /// The version of rocpipe.
    pub rocpipe: Interned,
    pub device: Interned,
    /// The kernels' compiler and a digest of their source, if any kernel ran.
    pub compiler: Option<Interned>,
}

impl Producer {
    pub fn new(engine: Option<&Engine>) -> Self {
        Self {
            rocpipe: Interned::new(env!("CARGO_PKG_VERSION")),
            device: Interned::new(&engine.map_or("none".to_owned(), Engine::device)),
            compiler: engine.and_then(Engine::compiler).as_deref().map(Interned::new),
        }
    }
}

impl Record {
    pub fn file(&self, name: &str) -> Option<&RecordedFile> {
        self.files.iter().find(|file| file.name == name)
    }

    /// A copy with these identities, one for each of its files.
    pub fn with_identities(&self, identities: impl IntoIterator<Item = Identity>) -> Self {
        let mut record = self.clone();
        record.files.iter_mut().zip(identities).for_each(|(file, identity)| file.identity = Some(identity));
        record
    }

    /// Whether both have scattered the same rows of one part.
    pub fn has_scattered_the_same(&self, other: &Self) -> bool {
        (self.fingerprint, &self.input.name, &self.part.name)
            == (other.fingerprint, &other.input.name, &other.part.name)
            && self.scattered.as_ref().zip(other.scattered.as_ref()).is_some_and(|(a, b)| a.splits == b.splits)
    }

    /// Its files in `data/`.
    pub fn dataset_files(&self) -> impl Iterator<Item = &RecordedFile> {
        self.files.iter().filter(|file| !file.name.starts_with(REJECTED))
    }

    pub fn rejected_file(&self) -> Option<&RecordedFile> {
        self.files.iter().find(|file| file.name.starts_with(REJECTED))
    }

    /// The size of its files in `data/`.
    pub fn bytes(&self) -> u64 {
        self.dataset_files().map(|file| file.bytes).sum()
    }
}

impl Part {
    /// The parts of an input, one for each extent. `stem` is the input's name without its suffixes.
    pub fn all(stem: &str, extents: Vec<Extent>) -> Vec<Self> {
        let cuts = extents.iter().filter_map(|extent| extent.row_groups.as_ref());
        let split =
            Interned::new(&digest(cuts.flat_map(|groups| (groups.end as u64).to_le_bytes()).collect::<Vec<_>>()));
        let of = extents.len();
        let name = |index| if of == 1 { stem.to_owned() } else { format!("{stem}-{index:05}") };
        let part = |(index, extent)| Self { name: name(index), index, of, split, extent };
        extents.into_iter().enumerate().map(part).collect()
    }

    /// Stands for the whole of an input that cannot be split, because it cannot be read.
    pub fn unsplit(stem: &str) -> Self {
        let extent = Extent { row_groups: None, stored_bytes: 0 };
        Self { name: stem.to_owned(), index: 0, of: 1, split: Interned::default(), extent }
    }

    pub fn is_unsplit(&self) -> bool {
        self.split.is_empty()
    }
}

/// A data file's name without its suffix. That is the name of its part, after the folder of its split if it has one.
pub fn part_of(file: &str) -> &str {
    let file = file.strip_prefix(REJECTED).unwrap_or(file);
    file.rsplit_once('.').map_or(file, |(part, _)| part)
}

impl Counts {
    pub fn add(&mut self, other: &Self) {
        self.rows_in += other.rows_in;
        self.rows_out += other.rows_out;
        self.bad_rows += other.bad_rows;
        self.tokens += other.tokens;
        add_by_name(&mut self.rows_dropped, &other.rows_dropped);
        add_by_name(&mut self.counters, &other.counters);
        add_by_name(&mut self.rows_flagged, &other.rows_flagged);
        StageCounts::add_all(&mut self.stages, &other.stages);
    }

    /// Call this after [`Self::add_batch`] for the same rows, which has counted the tokens that `too_long` then cut off.
    pub fn add_written(&mut self, written: &WrittenCounts) {
        self.tokens -= written.counters.get(TOKENS_TOO_LONG).unwrap_or(&0);
        self.rows_out += written.rows();
        add_by_name(&mut self.rows_dropped, &written.dropped);
        add_by_name(&mut self.counters, &written.counters);
    }

    pub fn add_batch(&mut self, batch: &BatchCounts) {
        self.rows_in += batch.rows_in;
        self.tokens += batch.tokens;
        add_by_name(&mut self.rows_dropped, &batch.dropped);
        add_by_name(&mut self.counters, &batch.counters);
        batch.stages.iter().for_each(|stage| add_by_name(&mut self.rows_flagged, &stage.flagged_by_reason));
        StageCounts::add_all(&mut self.stages, &batch.stages);
    }
}

pub fn add_by_name(sums: &mut BTreeMap<String, u64>, more: &BTreeMap<impl AsRef<str>, u64>) {
    for (name, count) in more {
        *sums.entry(name.as_ref().to_owned()).or_default() += count;
    }
}
