//! What a scan stores of one part.
//!
//! The scratch file's sections are the [stored rows](crate::job::passes::stored_rows), then the rows' ranks as
//! [row values](crate::job::passes::row_values) or the keys' weights, and then the keys, by the top 8 bits of their first
//! value. A key's entry is its values and its row's index in the part, as little-endian `u32`s.

use std::hash::Hasher;

use arrow_array::LargeBinaryArray;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::ScanPlan;
use crate::batch::{Batch, HostColumn};
use crate::dedup::Method;
use crate::error::{Error, Result};
use crate::job::passes::row_values;
use crate::job::passes::store::TaskResult;
use crate::job::record::{Counts, Part, Producer};

pub const ROWS_SECTION: usize = 0;
pub const RANKS_SECTION: usize = 1;
/// Keys with weights have no ranks.
pub const WEIGHTS_SECTION: usize = 1;
pub const FIRST_KEY_SECTION: usize = 2;
pub const KEY_RANGES: usize = 256;

/// The keys of one scan.
#[derive(Clone, Copy)]
pub struct KeyShape {
    /// The values in a key.
    pub len: usize,
    /// The size of all keys of a row.
    pub bytes_per_row: usize,
    /// Whether a key's last value is a weight. Their sum is stored for each range of keys, as a little-endian `u64`.
    pub has_weights: bool,
}

impl KeyShape {
    pub fn of_dedup(method: Method) -> Self {
        Self { len: method.key_len(), bytes_per_row: method.bytes_per_row(), has_weights: false }
    }

    pub const fn entry_bytes(self) -> usize {
        (self.len + 1) * size_of::<u32>()
    }
}

/// The keys of a batch's rows.
pub struct RowKeys {
    /// Lists of `i32`s. A row may have several keys, or be null.
    pub keys: HostColumn,
    /// Only rows of one group have equal keys.
    pub groups: Option<Vec<u128>>,
    pub ranks: Option<LargeBinaryArray>,
}

pub type ScannedPart = TaskResult<Scanned>;

#[derive(Serialize, Deserialize)]
pub struct Scanned {
    /// The input's name.
    pub input: String,
    pub part: Part,
    #[serde(flatten)]
    pub rows: ScannedRows,
    /// The funnel of `sign` ends with the `dedup` stage, which has dropped nothing yet.
    pub counts: Counts,
    pub made_by: Producer,
    /// Under `on_error = "skip"`, why the part could not be read. It then has no rows, and the job goes on without it.
    pub unreadable: Option<String>,
}

/// The digests do not depend on how the part was cut into batches.
#[derive(Default, Serialize, Deserialize)]
pub struct ScannedRows {
    /// The number of the part's first row in its file.
    pub first_row: u64,
    pub rows_with_keys: u64,
    /// A digest of the rows that were dropped before they got keys, with their reasons.
    pub drops_digest: String,
    /// A digest of the keys and the ranks.
    pub keys_digest: String,
}

/// What a batch gives, once the stages of a scan have run on it.
pub struct ScannedBatch {
    file: std::sync::Arc<str>,
    first_row: u64,
    drop_reasons: Vec<Option<&'static str>>,
    rows: RowKeys,
}

impl ScannedBatch {
    /// `input` is the relative name of the batch's file.
    pub fn new(batch: &Batch, input: &str, plan: &ScanPlan) -> Result<Self> {
        Ok(Self {
            file: batch.origin().file.clone(),
            first_row: batch.origin().first_row,
            drop_reasons: batch.drop_reasons(),
            rows: (plan.keys_of)(batch, input)?,
        })
    }

    pub fn bytes(&self) -> usize {
        let ranks = self.rows.ranks.as_ref().map_or(0, |ranks| ranks.value_data().len());
        self.rows.keys.bytes.len() + ranks + self.drop_reasons.len() * (size_of::<&str>() + size_of::<u128>())
    }
}

/// Takes a part's batches in order, and makes the entries of its ranks and keys.
pub struct EntryMaker {
    shape: KeyShape,
    /// Empty unless the keys have weights.
    weights: Vec<u64>,
    first_row: Option<u64>,
    rows: u32,
    rows_with_keys: u64,
    drops: XxHash3_64,
    keys: XxHash3_64,
}

impl EntryMaker {
    pub fn new(shape: KeyShape) -> Self {
        let weights = vec![0; if shape.has_weights { KEY_RANGES } else { 0 }];
        Self {
            shape,
            weights,
            first_row: None,
            rows: 0,
            rows_with_keys: 0,
            drops: XxHash3_64::new(),
            keys: XxHash3_64::new(),
        }
    }

    /// Calls `store` with a section's number and an entry, for every entry of the batch.
    pub fn add(&mut self, batch: &ScannedBatch, mut store: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        let first = self.rows;
        let end = u32::try_from(first as usize + batch.drop_reasons.len());
        self.rows = end.map_err(|_| {
            Error::input(&batch.file, "`dedup` and `mix` take under 2³² rows of one part; split the file")
        })?;
        self.first_row.get_or_insert(batch.first_row);

        let (mut entries, mut rank) = (Vec::new(), Vec::new());
        for (at, row) in (first..self.rows).enumerate() {
            if let Some(reason) = batch.drop_reasons[at] {
                self.drops.write(&row.to_le_bytes());
                self.drops.write(reason.as_bytes());
            }
            if !batch.rows.keys.layout.is_valid(at) {
                continue;
            }
            self.rows_with_keys += 1;
            self.key_entries(batch, at, row, &mut entries);
            self.keys.write(&entries);
            // The first value is little-endian, so its top 8 bits are its fourth byte.
            let mut keys = entries.chunks(self.shape.entry_bytes());
            keys.try_for_each(|entry| store(FIRST_KEY_SECTION + usize::from(entry[3]), entry))?;
            if let Some(sum) = self.weights.get_mut(usize::from(entries[3])) {
                *sum += u64::from(batch.rows.keys.row::<i32>(at)[self.shape.len - 1] as u32);
            }
            if let Some(ranks) = &batch.rows.ranks {
                rank.clear();
                row_values::append(&mut rank, row, ranks.value(at));
                self.keys.write(&rank);
                store(RANKS_SECTION, &rank)?;
            }
        }
        Ok(())
    }

    fn key_entries(&self, batch: &ScannedBatch, at: usize, row: u32, entries: &mut Vec<u8>) {
        let group = batch.rows.groups.as_ref().map_or(0, |groups| groups[at]);
        let group = [0, 32, 64, 96].map(|shift| (group >> shift) as u32);
        entries.clear();
        for key in batch.rows.keys.row::<i32>(at).chunks(self.shape.len) {
            key.iter().zip(group).for_each(|(&value, group)| entries.extend((value as u32 ^ group).to_le_bytes()));
            entries.extend(row.to_le_bytes());
        }
    }

    /// What [`WEIGHTS_SECTION`] is to hold, if the keys have weights.
    pub fn weights(&self) -> Vec<u8> {
        self.weights.iter().flat_map(|sum| sum.to_le_bytes()).collect()
    }

    pub fn finish(self) -> ScannedRows {
        let [drops_digest, keys_digest] = [self.drops, self.keys].map(|hasher| format!("{:016x}", hasher.finish()));
        let (first_row, rows_with_keys) = (self.first_row.unwrap_or(0), self.rows_with_keys);
        ScannedRows { first_row, rows_with_keys, drops_digest, keys_digest }
    }
}
