//! An external radix sort for rows with evenly spread keys, in bounded memory.
//!
//! A row is appended to one of 256 buckets, each for an equal range of keys. A bucket is a list of blocks; those that do
//! not fit in memory go to a temporary file. At the end each bucket is loaded and sorted, or, if even one bucket is too
//! large, partitioned again.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use arrow_buffer::Buffer;

use crate::cancel::Cancel;
use crate::error::Result;
use crate::gpu::{HostBuf, HostPool};
use crate::memory::{Budget, Reservation, spill_error, spill_file};
use crate::sink::context::WriterContext;

const BUCKETS: usize = 256;
/// A row starts with its key, its source and its length.
const HEADER: usize = 24;
/// The most that one row costs while its bucket is sorted.
const INDEX_ENTRY: usize = size_of::<(u64, u32, &[u8])>();
/// Larger blocks than these are no faster, and smaller ones spend their time in system calls.
const BLOCK_BYTES: std::ops::RangeInclusive<usize> = 1 << 10..=64 << 10;

/// A range of keys. Its type is wider than theirs, so that it can end after the last.
pub type Keys = Range<u128>;
pub const ALL_KEYS: Keys = 0..1 << 64;

/// Rows go by these fields in turn, so that their order is certain even if two keys are equal.
pub struct SortedRow {
    pub key: u64,
    /// The index of its input among those of the file that is being written.
    pub source: u32,
    pub bytes: Buffer,
}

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
    rows: usize,
}

pub struct RadixSorter {
    limits: Limits,
    first_key: u64,
    /// A key's distance from the first, shifted right by this, picks its bucket.
    shift: u32,
    buckets: Vec<Bucket>,
    spill: Option<File>,
    spilled_bytes: u64,
}

impl RadixSorter {
    /// All keys must be among `keys`. Full blocks stay in memory within `resident`.
    pub fn new(context: &WriterContext, keys: Keys, resident: &Budget) -> Self {
        let open_block = (context.memory.part_bytes / 4 / BUCKETS).clamp(*BLOCK_BYTES.start(), *BLOCK_BYTES.end());
        let limits = Limits {
            block_bytes: 1 << open_block.ilog2(),
            resident: resident.clone(),
            bucket_bytes: context.memory.part_bytes / 8,
            spill_dir: context.spill_dir.clone(),
            pool: context.memory.pool.clone(),
            cancel: context.cancel.clone(),
        };
        Self::for_keys(limits, keys)
    }

    fn for_keys(limits: Limits, keys: Keys) -> Self {
        let shift = (keys.end - keys.start).div_ceil(BUCKETS as u128).next_power_of_two().ilog2();
        Self { limits, first_key: keys.start as u64, shift, buckets: Vec::new(), spill: None, spilled_bytes: 0 }
    }

    /// Adds a row whose bytes are `slices`, joined.
    pub fn push(&mut self, key: u64, source: u32, slices: &[&[u8]]) -> Result<()> {
        // Most sorters get no row at all, so the buckets are made only now.
        self.buckets.resize_with(BUCKETS, Bucket::default);
        let index = ((key - self.first_key) >> self.shift) as usize;
        let len: usize = slices.iter().map(|slice| slice.len()).sum();
        self.buckets[index].rows += 1;
        self.append(index, [key, source.into(), len as u64].map(u64::to_le_bytes).as_flattened())?;
        slices.iter().try_for_each(|slice| self.append(index, slice))
    }

    /// Calls `each` with every row in order.
    pub fn drain(mut self, each: &mut dyn FnMut(SortedRow) -> Result<()>) -> Result<()> {
        let buckets = std::mem::take(&mut self.buckets).into_iter().enumerate();
        for (index, bucket) in buckets.filter(|(_, bucket)| bucket.rows > 0) {
            let is_large = bucket.bytes + bucket.rows * INDEX_ENTRY > self.limits.bucket_bytes;
            if is_large && bucket.rows > 1 && self.shift > 0 {
                self.partition_again(index, bucket)?.drain(each)?;
                continue;
            }
            let (mut loaded, mut filled) = (self.limits.pool.take(bucket.bytes)?, 0);
            self.read(bucket, |block| {
                loaded[filled..][..block.len()].copy_from_slice(block);
                filled += block.len();
                Ok(())
            })?;
            let loaded = loaded.freeze(filled);
            let mut sorted: Vec<_> = rows(&loaded).collect();
            sorted.sort_unstable();
            for (key, source, row) in sorted {
                let bytes = loaded.slice_with_length(row.as_ptr().addr() - loaded.as_ptr().addr(), row.len());
                each(SortedRow { key, source, bytes })?;
            }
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
            none => none.insert(spill_file(folder).map_err(spill_error(folder))?),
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

    fn partition_again(&self, index: usize, bucket: Bucket) -> Result<Self> {
        let start = u128::from(self.first_key) + ((index as u128) << self.shift);
        let mut next = Self::for_keys(self.limits.clone(), start..start + (1 << self.shift));
        let mut unread = Vec::new();
        self.read(bucket, |block| {
            unread.extend_from_slice(block);
            let mut used = 0;
            for (key, source, row) in rows(&unread) {
                next.push(key, source, &[row])?;
                used += HEADER + row.len();
            }
            unread.drain(..used);
            Ok(())
        })?;
        Ok(next)
    }
}

/// The keys, sources and bytes of the whole rows at the start of `bytes`.
fn rows(mut bytes: &[u8]) -> impl Iterator<Item = (u64, u32, &[u8])> {
    std::iter::from_fn(move || {
        let (header, rest) = bytes.split_first_chunk::<HEADER>()?;
        let [key, source, len] = bytemuck::cast::<_, [[u8; 8]; 3]>(*header).map(u64::from_le_bytes);
        let (row, rest) = rest.split_at_checked(len as usize)?;
        bytes = rest;
        Some((key, source as u32, row))
    })
}
