//! Append-only lists that spill to a temporary file, for algorithms that partition more data than memory holds.
//!
//! Each bucket of a [`Buckets`] fills one block at a time. Full blocks stay in memory while there is room, and after
//! that go to the one [`SpillFile`] that the buckets share.

use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;

use super::spill::{Chain, HEADER_BYTES, SpillFile, spill_error};
use crate::cancel::Cancel;
use crate::error::Result;

#[cfg(test)]
mod tests;

const MIN_PAGE_BYTES: usize = 64;
/// With blocks of 128 KiB, mimalloc kept half as much again resident.
const MAX_PAGE_BYTES: usize = 32 << 10;

/// What an out-of-core algorithm may use.
#[derive(Clone)]
pub struct Workspace {
    pub bytes: usize,
    /// The folder for unnamed temporary files. It is created when the first is needed.
    pub spill_dir: PathBuf,
    pub cancel: Cancel,
}

impl Workspace {
    pub fn with_bytes(&self, bytes: usize) -> Self {
        Self { bytes, ..self.clone() }
    }
}

/// Lists of byte entries, in memory up to the workspace's bytes in all, and the rest in a temporary file.
pub struct Buckets {
    lists: Vec<List>,
    block_bytes: usize,
    storage: Arc<Storage>,
}

/// A bucket that was taken out, so that it can be read while the others grow. Dropping it frees its memory and disk.
pub struct Bucket {
    list: List,
    storage: Arc<Storage>,
}

/// The entries of one bucket are those of `in_memory`, then of `spilled`, then of `open`.
#[derive(Default)]
struct List {
    in_memory: Vec<Vec<u8>>,
    spilled: Option<Chain>,
    open: Vec<u8>,
    closed_bytes: u64,
}

/// Where full blocks go.
struct Storage {
    workspace: Workspace,
    page_bytes: usize,
    free_memory: Mutex<usize>,
    file: Mutex<Option<SpillFile>>,
}

impl Buckets {
    /// The most buckets worth having in `bytes`. More would spill in writes under 4 KiB, or miss the cache too often.
    pub fn max_count(bytes: usize) -> usize {
        (bytes / (8 << 10)).clamp(4, 1024)
    }

    pub fn new(count: usize, workspace: &Workspace) -> Self {
        // Besides each bucket's open block there are the file's page, a block being read and a block being closed.
        let buffers = count + 3;
        let bytes = workspace.bytes.saturating_sub(count * size_of::<List>());
        // A power of two wastes nothing in the allocator or the file system.
        let page_bytes = 1 << (bytes / 4 * 3 / buffers).clamp(MIN_PAGE_BYTES, MAX_PAGE_BYTES).ilog2();
        let free_memory = Mutex::new(bytes.saturating_sub(buffers * page_bytes));
        Self {
            lists: (0..count).map(|_| List::default()).collect(),
            block_bytes: page_bytes - HEADER_BYTES,
            storage: Arc::new(Storage { workspace: workspace.clone(), page_bytes, free_memory, file: None.into() }),
        }
    }

    pub fn count(&self) -> usize {
        self.lists.len()
    }

    /// The bytes of all entries of a bucket.
    pub fn bytes(&self, bucket: usize) -> u64 {
        self.lists[bucket].bytes()
    }

    #[inline]
    pub fn push(&mut self, bucket: usize, entry: &[u8]) -> Result<()> {
        let open = &mut self.lists[bucket].open;
        if entry.len() > open.capacity() - open.len() {
            return self.push_to_full(bucket, entry);
        }
        open.extend_from_slice(entry);
        Ok(())
    }

    #[cold]
    fn push_to_full(&mut self, bucket: usize, entry: &[u8]) -> Result<()> {
        let list = &mut self.lists[bucket];
        if list.open.len() + entry.len() > self.block_bytes && !list.open.is_empty() {
            let mut block = mem::take(&mut list.open);
            list.close(&block, &self.storage)?;
            block.clear();
            list.open = block;
        }
        if entry.len() > self.block_bytes {
            return list.close(entry, &self.storage);
        }
        // The open block starts small, so that a small input touches little memory.
        let capacity = (4 * (list.open.len() + entry.len())).min(self.block_bytes);
        list.open.reserve_exact(capacity - list.open.len());
        list.open.extend_from_slice(entry);
        Ok(())
    }

    /// Gives the bucket's entries in the order of pushing, in blocks of whole entries. No block is empty.
    pub fn read(&self, bucket: usize, each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.lists[bucket].read(&self.storage, each)
    }

    /// Leaves the bucket empty.
    pub fn take(&mut self, bucket: usize) -> Bucket {
        Bucket { list: mem::take(&mut self.lists[bucket]), storage: self.storage.clone() }
    }
}

impl Bucket {
    pub fn bytes(&self) -> u64 {
        self.list.bytes()
    }

    /// See [`Buckets::read`].
    pub fn read(&self, each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.list.read(&self.storage, each)
    }

    /// Reads a bucket in which every entry is a `T`.
    pub fn for_each<T: Pod>(&self, mut each: impl FnMut(T) -> Result<()>) -> Result<()> {
        self.read(|block| block.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned).try_for_each(&mut each))
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        *self.storage.free_memory.lock() += self.list.in_memory.iter().map(|block| footprint(block)).sum::<usize>();
        if let (Some(chain), Some(file)) = (self.list.spilled, &mut *self.storage.file.lock()) {
            // If this fails, the pages are not reused, and nothing is lost.
            let _ = file.free(chain);
        }
    }
}

impl List {
    fn bytes(&self) -> u64 {
        self.closed_bytes + self.open.len() as u64
    }

    fn close(&mut self, block: &[u8], storage: &Storage) -> Result<()> {
        storage.workspace.cancel.check()?;
        self.closed_bytes += block.len() as u64;
        // Once a list has spilled it goes on spilling, to stay in order.
        if self.spilled.is_none() && storage.reserve(footprint(block)) {
            self.in_memory.push(block.to_vec());
            return Ok(());
        }
        storage.with_file(|file| {
            let chain = match &mut self.spilled {
                Some(chain) => chain,
                none => none.insert(file.new_chain()?),
            };
            file.append(chain, block)
        })
    }

    fn read(&self, storage: &Storage, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut give = |block: &[u8]| storage.workspace.cancel.check().and_then(|()| each(block));
        self.in_memory.iter().try_for_each(|block| give(block))?;
        if let Some(mut unread) = self.spilled {
            let mut block = Vec::new();
            while !unread.is_empty() {
                storage.with_file(|file| file.read_first(&mut unread, &mut block))?;
                give(&block)?;
            }
        }
        if self.open.is_empty() { Ok(()) } else { give(&self.open) }
    }
}

/// The memory that a copy of `block` takes. Allocators have about four sizes for each doubling, and the list of blocks
/// may be half empty.
fn footprint(block: &[u8]) -> usize {
    block.len().next_multiple_of((block.len().next_power_of_two() / 8).max(16)) + 2 * size_of::<Vec<u8>>()
}

impl Storage {
    fn reserve(&self, bytes: usize) -> bool {
        let mut free = self.free_memory.lock();
        free.checked_sub(bytes).map(|left| *free = left).is_some()
    }

    fn with_file(&self, work: impl FnOnce(&mut SpillFile) -> std::io::Result<()>) -> Result<()> {
        let folder = &self.workspace.spill_dir;
        match &mut *self.file.lock() {
            Some(file) => work(file),
            none => SpillFile::create(folder, self.page_bytes).and_then(|file| work(none.insert(file))),
        }
        .map_err(spill_error(folder))
    }
}
