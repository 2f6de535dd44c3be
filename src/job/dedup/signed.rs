//! What the sign pass stores of one part.
//!
//! The scratch file's sections are the [stored rows](crate::job::passes::stored_rows), the rows' ranks as
//! [row values](crate::job::passes::row_values), and then the keys, by the top 8 bits of their first value. A key's
//! entry is its values and its row's index in the part, as little-endian `u32`s.

use std::hash::Hasher;

use arrow_array::LargeBinaryArray;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::batch::{Batch, HostColumn};
use crate::dedup::Method;
use crate::error::{Error, Result};
use crate::job::passes::plans::SignPlan;
use crate::job::passes::row_values;
use crate::job::passes::store::TaskResult;
use crate::job::record::{Counts, Part, Producer};

pub const ROWS_SECTION: usize = 0;
pub const RANKS_SECTION: usize = 1;
pub const FIRST_KEY_SECTION: usize = 2;
pub const KEY_RANGES: usize = 256;

pub fn entry_bytes(method: Method) -> usize {
    (method.key_len() + 1) * size_of::<u32>()
}

pub type SignedPart = TaskResult<Signed>;

#[derive(Serialize, Deserialize)]
pub struct Signed {
    /// The input's name.
    pub input: String,
    pub part: Part,
    #[serde(flatten)]
    pub rows: SignedRows,
    /// The funnel ends with the `dedup` stage, which has dropped nothing yet.
    pub counts: Counts,
    pub made_by: Producer,
    /// Under `on_error = "skip"`, why the part could not be read. It then has no rows, and the job goes on without it.
    pub unreadable: Option<String>,
}

/// The digests do not depend on how the part was cut into batches.
#[derive(Default, Serialize, Deserialize)]
pub struct SignedRows {
    /// The number of the part's first row in its file.
    pub first_row: u64,
    pub rows_with_keys: u64,
    /// Of the rows that were dropped before the `dedup` stage, with their reasons.
    pub drops_digest: String,
    /// Of the keys and the ranks.
    pub keys_digest: String,
}

/// What a batch gives, once the stages of a sign pass have run on it.
pub struct SignedBatch {
    file: std::sync::Arc<str>,
    first_row: u64,
    drop_reasons: Vec<Option<&'static str>>,
    keys: HostColumn,
    groups: Option<Vec<u128>>,
    ranks: Option<LargeBinaryArray>,
}

impl SignedBatch {
    pub fn new(batch: &Batch, plan: &SignPlan) -> Result<Self> {
        Ok(Self {
            file: batch.origin().file.clone(),
            first_row: batch.origin().first_row,
            drop_reasons: batch.drop_reasons(),
            keys: batch.host(plan.keys)?,
            groups: plan.dedup.groups(batch)?,
            ranks: plan.dedup.ranks(batch)?,
        })
    }

    pub fn bytes(&self) -> usize {
        let ranks = self.ranks.as_ref().map_or(0, |ranks| ranks.value_data().len());
        self.keys.bytes.len() + ranks + self.drop_reasons.len() * (size_of::<&str>() + size_of::<u128>())
    }
}

/// Takes a part's batches in order, and makes the entries of its ranks and keys.
pub struct EntryMaker {
    method: Method,
    first_row: Option<u64>,
    rows: u32,
    rows_with_keys: u64,
    drops: XxHash3_64,
    keys: XxHash3_64,
}

impl EntryMaker {
    pub fn new(method: Method) -> Self {
        Self { method, first_row: None, rows: 0, rows_with_keys: 0, drops: XxHash3_64::new(), keys: XxHash3_64::new() }
    }

    /// Gives `store` each entry, after the number of its section.
    pub fn add(&mut self, batch: &SignedBatch, mut store: impl FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        let first = self.rows;
        let end = u32::try_from(first as usize + batch.drop_reasons.len());
        self.rows =
            end.map_err(|_| Error::input(&batch.file, "`dedup` takes under 2³² rows of one part; split the file"))?;
        self.first_row.get_or_insert(batch.first_row);

        let (mut entries, mut rank) = (Vec::new(), Vec::new());
        for (at, row) in (first..self.rows).enumerate() {
            if let Some(reason) = batch.drop_reasons[at] {
                self.drops.write(&row.to_le_bytes());
                self.drops.write(reason.as_bytes());
            }
            if !batch.keys.layout.is_valid(at) {
                continue;
            }
            self.rows_with_keys += 1;
            self.key_entries(batch, at, row, &mut entries);
            self.keys.write(&entries);
            // The first value is little-endian, so its top 8 bits are its fourth byte.
            let mut entries = entries.chunks(entry_bytes(self.method));
            entries.try_for_each(|entry| store(FIRST_KEY_SECTION + usize::from(entry[3]), entry))?;
            if let Some(ranks) = &batch.ranks {
                rank.clear();
                row_values::append(&mut rank, row, ranks.value(at));
                self.keys.write(&rank);
                store(RANKS_SECTION, &rank)?;
            }
        }
        Ok(())
    }

    fn key_entries(&self, batch: &SignedBatch, at: usize, row: u32, entries: &mut Vec<u8>) {
        let group = batch.groups.as_ref().map_or(0, |groups| groups[at]);
        let group = [0, 32, 64, 96].map(|shift| (group >> shift) as u32);
        entries.clear();
        for key in batch.keys.row::<i32>(at).chunks(self.method.key_len()) {
            key.iter().zip(group).for_each(|(&value, group)| entries.extend((value as u32 ^ group).to_le_bytes()));
            entries.extend(row.to_le_bytes());
        }
    }

    pub fn finish(self) -> SignedRows {
        let [drops_digest, keys_digest] = [self.drops, self.keys].map(|hasher| format!("{:016x}", hasher.finish()));
        let (first_row, rows_with_keys) = (self.first_row.unwrap_or(0), self.rows_with_keys);
        SignedRows { first_row, rows_with_keys, drops_digest, keys_digest }
    }
}
