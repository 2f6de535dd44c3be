//! An external radix sort for entries with evenly spread keys, in bounded memory.
//!
//! An entry is appended to one of 256 buckets, by its key's first byte. A bucket is a list of blocks; those that do not
//! fit in memory go to a temporary file. At the end each bucket is loaded and sorted, or, if even one bucket is too
//! large, partitioned again by the next byte.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::cancel::Cancel;
use crate::error::Result;
use crate::gpu::{HostBuf, HostPool};
use crate::memory::{Budget, Reservation, spill_error};
use crate::sink::context::WriterContext;

const BUCKETS: usize = 256;
/// An entry starts with its key and the length of its payload.
const HEADER: usize = 16;
/// The most that one entry costs while its bucket is sorted.
const INDEX_ENTRY: usize = size_of::<(u64, &[u8])>();
/// Larger blocks than these are no faster, and smaller ones spend their time in system calls.
const BLOCK_BYTES: std::ops::RangeInclusive<usize> = 1 << 10..=64 << 10;

/// The sorter's shares of a part's memory. The rest is for the rows on their way to the output.
#[derive(Clone)]
struct Limits {
    block_bytes: usize,
    resident: Budget,
    bucket_bytes: usize,
    spill_dir: PathBuf,
    pool: HostPool,
    cancel: Cancel,
}

enum Block {
    Resident { block: HostBuf, _memory: Reservation },
    Spilled { offset: u64 },
}

#[derive(Default)]
struct Bucket {
    full: Vec<Block>,
    open: Option<HostBuf>,
    bytes: usize,
    entries: usize,
}

pub struct Sorter {
    limits: Limits,
    /// Which byte of the key picks the bucket.
    depth: usize,
    buckets: Vec<Bucket>,
    spill: Option<File>,
    spilled_bytes: u64,
    largest_payload: usize,
}

impl Sorter {
    pub fn new(context: &WriterContext) -> Self {
        let open_block = (context.memory.part_bytes / 4 / BUCKETS).clamp(*BLOCK_BYTES.start(), *BLOCK_BYTES.end());
        let block_bytes = 1 << open_block.ilog2();
        let limits = Limits {
            block_bytes,
            resident: context.memory.shuffle_budget.clone(),
            bucket_bytes: context.memory.part_bytes / 8,
            spill_dir: context.spill_dir.clone(),
            pool: context.memory.pool.clone(),
            cancel: context.cancel.clone(),
        };
        Self::at_depth(limits, 0)
    }

    fn at_depth(limits: Limits, depth: usize) -> Self {
        let buckets = std::iter::repeat_with(Bucket::default).take(BUCKETS).collect();
        Self { limits, depth, buckets, spill: None, spilled_bytes: 0, largest_payload: 0 }
    }

    pub fn largest_payload(&self) -> usize {
        self.largest_payload
    }

    /// Adds an entry whose payload is `slices`, joined. No other entry may have its key.
    pub fn push(&mut self, key: u64, slices: &[&[u8]]) -> Result<()> {
        let index = usize::from(key.to_be_bytes()[self.depth]);
        let len: usize = slices.iter().map(|slice| slice.len()).sum();
        self.buckets[index].entries += 1;
        self.largest_payload = self.largest_payload.max(len);
        self.append(index, [key, len as u64].map(u64::to_le_bytes).as_flattened())?;
        slices.iter().try_for_each(|slice| self.append(index, slice))
    }

    /// Calls `each` with every payload, by increasing key.
    pub fn drain(mut self, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        for bucket in std::mem::take(&mut self.buckets) {
            if bucket.entries > 1 && bucket.bytes + bucket.entries * INDEX_ENTRY > self.limits.bucket_bytes {
                self.partition_again(bucket)?.drain(each)?;
                continue;
            }
            let mut bytes = self.limits.pool.take(bucket.bytes)?;
            let mut filled = 0;
            self.read(bucket, |block| {
                bytes[filled..][..block.len()].copy_from_slice(block);
                filled += block.len();
                Ok(())
            })?;
            let mut sorted: Vec<_> = entries(&bytes).collect();
            sorted.sort_unstable_by_key(|&(key, _)| key);
            sorted.into_iter().try_for_each(|(_, payload)| each(payload))?;
        }
        Ok(())
    }

    fn append(&mut self, index: usize, mut bytes: &[u8]) -> Result<()> {
        let block_bytes = self.limits.block_bytes;
        while !bytes.is_empty() {
            let bucket = &mut self.buckets[index];
            let mut block = bucket.open.take().map_or_else(|| self.limits.pool.take(block_bytes), Ok)?;
            let room = &mut block[bucket.bytes % block_bytes..];
            let (now, later) = bytes.split_at(bytes.len().min(room.len()));
            room[..now.len()].copy_from_slice(now);
            bucket.bytes += now.len();
            bytes = later;
            if bucket.bytes.is_multiple_of(block_bytes) {
                let stored = self.store(block)?;
                self.buckets[index].full.push(stored);
            } else {
                bucket.open = Some(block);
            }
        }
        Ok(())
    }

    fn store(&mut self, block: HostBuf) -> Result<Block> {
        if let Some(_memory) = self.limits.resident.try_reserve(block.len()) {
            return Ok(Block::Resident { block, _memory });
        }
        let folder = &self.limits.spill_dir;
        let file = match &mut self.spill {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(folder).map_err(spill_error(folder))?),
        };
        let offset = self.spilled_bytes;
        file.write_all_at(&block, offset).map_err(spill_error(folder))?;
        self.spilled_bytes += block.len() as u64;
        Ok(Block::Spilled { offset })
    }

    /// Calls `each` with the bucket's bytes, a block at a time.
    fn read(&self, bucket: Bucket, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut loaded = self.limits.pool.take(self.limits.block_bytes)?;
        for block in bucket.full {
            self.limits.cancel.check()?;
            match (block, &self.spill) {
                (Block::Resident { block, .. }, _) => each(&block)?,
                (Block::Spilled { offset }, spill) => {
                    let file = spill.as_ref().expect("a spilled block has its file");
                    file.read_exact_at(&mut loaded, offset).map_err(spill_error(&self.limits.spill_dir))?;
                    each(&loaded)?;
                }
            }
        }
        bucket.open.map_or(Ok(()), |block| each(&block[..bucket.bytes % self.limits.block_bytes]))
    }

    fn partition_again(&self, bucket: Bucket) -> Result<Self> {
        let mut next = Self::at_depth(self.limits.clone(), self.depth + 1);
        let mut unread = Vec::new();
        self.read(bucket, |block| {
            unread.extend_from_slice(block);
            let mut used = 0;
            for (key, payload) in entries(&unread) {
                next.push(key, &[payload])?;
                used += HEADER + payload.len();
            }
            unread.drain(..used);
            Ok(())
        })?;
        Ok(next)
    }
}

/// The keys and payloads of the whole entries at the start of `bytes`.
fn entries(mut bytes: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    std::iter::from_fn(move || {
        let (key, rest) = bytes.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let (payload, rest) = rest.split_at_checked(u64::from_le_bytes(*len) as usize)?;
        bytes = rest;
        Some((u64::from_le_bytes(*key), payload))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::OutputMemory;
    use crate::error::Error;

    fn filled(memory: usize, entries: &[(u64, Vec<u8>)], cancel: &Cancel) -> Sorter {
        let context = WriterContext {
            source_file: String::new(),
            memory: OutputMemory {
                part_bytes: memory,
                shuffle_budget: Budget::new(memory / 3),
                pool: HostPool::new(0),
            },
            spill_dir: std::env::temp_dir(),
            cancel: cancel.clone(),
        };
        let mut sorter = Sorter::new(&context);
        for (key, payload) in entries {
            let (head, tail) = payload.split_at(payload.len() / 3);
            sorter.push(*key, &[head, tail]).unwrap();
        }
        sorter
    }

    fn random_entries() -> Vec<(u64, Vec<u8>)> {
        let mut random = fastrand::Rng::with_seed(7);
        let entry = |index: u64| {
            let len = if index.is_multiple_of(100) { random.usize(..40_000) } else { random.usize(..300) };
            // A few keys differ only in their last byte, which takes every depth to tell apart.
            let key = if index < 4 { 3 - index } else { random.u64(..) };
            (key, index.to_le_bytes().into_iter().cycle().take(len).collect())
        };
        (0..3000).map(entry).collect()
    }

    #[test]
    fn the_order_is_the_same_in_memory_spilled_and_partitioned_again() {
        let entries = random_entries();
        let mut expected = entries.clone();
        expected.sort();
        for (memory, spills) in [(64 << 20, false), (256 << 10, true), (0, true)] {
            let sorter = filled(memory, &entries, &Cancel::default());
            assert_eq!(sorter.spill.is_some(), spills);
            let blocks = sorter.buckets.iter().flat_map(|bucket| &bucket.full);
            let resident_blocks = blocks.filter(|block| matches!(block, Block::Resident { .. })).count();
            assert!(resident_blocks * sorter.limits.block_bytes <= memory / 3);
            let budget = sorter.limits.resident.clone();
            let mut payloads = Vec::new();
            let mut keep = |payload: &[u8]| {
                payloads.push(payload.to_vec());
                Ok(())
            };
            sorter.drain(&mut keep).unwrap();
            assert!(payloads.iter().eq(expected.iter().map(|(_, payload)| payload)), "with {memory} bytes");
            assert!(budget.try_reserve(memory / 3).is_some(), "all memory came back");
        }
    }

    #[test]
    fn draining_stops_when_the_run_is_cancelled() {
        let cancel = Cancel::default();
        let sorter = filled(256 << 10, &random_entries(), &cancel);
        cancel.request();
        assert!(matches!(sorter.drain(&mut |_| Ok(())), Err(Error::Cancelled)));
    }
}
