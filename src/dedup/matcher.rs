//! Finds the rows that share a key, by hybrid hashing.
//!
//! [`Matcher`] partitions the keys, and then looks up each partition's keys in a [`FirstRows`] table. A key that is
//! there already gives a [`Link`], so repeats take no room. Keys that find the table full are partitioned again.

use std::hash::BuildHasher;
use std::hint::black_box;

use bytemuck::{Pod, Zeroable};
use foldhash::fast::FixedState;

use super::partitions::{Partitions, scale};
use crate::error::{Error, Result};
use crate::memory::Workspace;

#[cfg(test)]
mod tests;

/// A larger table would miss the cache so often that partitioning again is as fast.
const MAX_SLOTS: usize = 1 << 20;

/// The keys whose slots are fetched together, so that their cache misses overlap.
const KEYS_PER_BATCH: usize = 64;

const LINKS_PER_BLOCK: usize = 1024;

/// Two different rows with a key in common. Rows are numbered over the whole corpus.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Link {
    pub row: u64,
    pub other: u64,
}

pub struct Matcher {
    key_len: usize,
    partitions: Partitions,
    workspace: Workspace,
}

impl Matcher {
    /// A key is `key_len` words of 32 bits, 3 or 4. `expected_keys` affects only the speed.
    pub fn new(key_len: usize, expected_keys: u64, workspace: &Workspace) -> Self {
        assert!(matches!(key_len, 3 | 4), "a key has 3 or 4 words, not {key_len}");
        Self { key_len, partitions: Partitions::new(expected_keys, 0, workspace), workspace: workspace.clone() }
    }

    /// Each entry is a key and then a `u32` that is added to `first_row`, all little-endian and unaligned.
    pub fn add(&mut self, first_row: u64, entries: &[u8]) -> Result<()> {
        self.workspace.cancel.check()?;
        if self.key_len == 3 {
            self.add_keys::<12>(first_row, entries)
        } else {
            self.add_keys::<16>(first_row, entries)
        }
    }

    /// Gives, in blocks, a link from each repeat of a key to the row that was added first with that key.
    pub fn finish(self, mut each: impl FnMut(&[Link]) -> Result<()>) -> Result<()> {
        let table = FirstRows::new(self.workspace.bytes / 6);
        let mut join = Join { workspace: self.workspace, table, links: Vec::new(), each: &mut each };
        if self.key_len == 3 { join.run::<12>(self.partitions, 0) } else { join.run::<16>(self.partitions, 0) }?;
        join.flush()
    }

    fn add_keys<const KEY_BYTES: usize>(&mut self, first_row: u64, entries: &[u8]) -> Result<()> {
        if !entries.len().is_multiple_of(KEY_BYTES + 4) {
            let (found, each) = (entries.len(), KEY_BYTES + 4);
            return Err(Error::internal(format!("{found} bytes of keys are not whole entries of {each} bytes")));
        }
        for entry in entries.chunks_exact(KEY_BYTES + 4) {
            let row = first_row + u64::from(u32::from_le_bytes(bytemuck::pod_read_unaligned(&entry[KEY_BYTES..])));
            let mut stored = [0; 24];
            stored[..KEY_BYTES].copy_from_slice(&entry[..KEY_BYTES]);
            stored[KEY_BYTES..][..8].copy_from_slice(&row.to_ne_bytes());
            self.partitions.push(key_of::<KEY_BYTES>(entry), &stored[..KEY_BYTES + 8])?;
        }
        Ok(())
    }
}

#[inline]
fn key_of<const KEY_BYTES: usize>(entry: &[u8]) -> u128 {
    let mut high = [0; 8];
    high[..KEY_BYTES - 8].copy_from_slice(&entry[8..KEY_BYTES]);
    let low = u64::from_le_bytes(bytemuck::pod_read_unaligned(&entry[..8]));
    u128::from(u64::from_le_bytes(high)) << 64 | u128::from(low)
}

/// Turns partitions, whose entries are a key and a `u64` row, into links.
struct Join<'a> {
    workspace: Workspace,
    table: FirstRows,
    links: Vec<Link>,
    each: &'a mut dyn FnMut(&[Link]) -> Result<()>,
}

impl Join<'_> {
    fn run<const KEY_BYTES: usize>(&mut self, partitions: Partitions, depth: u32) -> Result<()> {
        let entry_bytes = KEY_BYTES + 8;
        for bucket in partitions.into_buckets() {
            let keys = bucket.bytes() / entry_bytes as u64;
            self.table.reset(keys as usize);
            let mut overflow = Partitions::new(keys, depth + 1, &self.workspace);
            bucket.read(|block| {
                let mut batches = block.chunks(KEYS_PER_BATCH * entry_bytes);
                batches.try_for_each(|batch| self.look_up::<KEY_BYTES>(batch, &mut overflow))
            })?;
            drop(bucket);
            self.run::<KEY_BYTES>(overflow, depth + 1)?;
        }
        Ok(())
    }

    fn look_up<const KEY_BYTES: usize>(&mut self, batch: &[u8], overflow: &mut Partitions) -> Result<()> {
        let entries = batch.chunks_exact(KEY_BYTES + 8);
        entries.clone().for_each(|entry| self.table.prefetch(key_of::<KEY_BYTES>(entry)));
        for entry in entries {
            let (key, row) = (key_of::<KEY_BYTES>(entry), bytemuck::pod_read_unaligned(&entry[KEY_BYTES..]));
            match self.table.get_or_insert(key, row) {
                Some(other) if other != row => self.links.push(Link { row, other }),
                Some(_) => {}
                None => overflow.push(key, entry)?,
            }
        }
        if self.links.len() + KEYS_PER_BATCH > LINKS_PER_BLOCK { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if !self.links.is_empty() {
            (self.each)(&self.links)?;
            self.links.clear();
        }
        Ok(())
    }
}

/// The first row of each key, in a hash table with linear probing that is at most half full.
struct FirstRows {
    slots: Vec<Slot>,
    room: usize,
}

/// Packed, because the alignment of the key would make it a third larger.
#[derive(Clone, Copy)]
#[repr(C, packed(8))]
struct Slot {
    key: u128,
    row: u64,
}

const NO_ROW: u64 = u64::MAX;

impl FirstRows {
    /// The memory is touched only as far as [`FirstRows::reset`] needs it.
    fn new(bytes: usize) -> Self {
        Self { slots: Vec::with_capacity((bytes / size_of::<Slot>()).clamp(2, MAX_SLOTS)), room: 0 }
    }

    /// Empties the table, and sizes it for at most `keys` keys.
    fn reset(&mut self, keys: usize) {
        let slots = (3 * keys).min(self.slots.capacity());
        self.slots.clear();
        self.slots.resize(slots, Slot { key: 0, row: NO_ROW });
        self.room = slots / 2;
    }

    #[inline]
    fn home(&self, key: u128) -> usize {
        scale(FixedState::default().hash_one(key), self.slots.len())
    }

    #[inline]
    fn prefetch(&self, key: u128) {
        black_box(self.slots[self.home(key)].row);
    }

    /// Returns the key's first row, or `None` if the key is new and the table is full.
    #[inline]
    fn get_or_insert(&mut self, key: u128, row: u64) -> Option<u64> {
        let mut index = self.home(key);
        loop {
            let slot = &mut self.slots[index];
            if slot.row == NO_ROW {
                self.room = self.room.checked_sub(1)?;
                *slot = Slot { key, row };
                return Some(row);
            }
            if { slot.key } == key {
                return Some(slot.row);
            }
            index = if index + 1 == self.slots.len() { 0 } else { index + 1 };
        }
    }
}
