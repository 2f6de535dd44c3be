//! Reused host buffers.
//!
//! A [`HostPool`] lends [`HostBuf`]s, which come back when they, or the Arrow buffers made of them, are dropped. Their
//! memory is pinned the first time a slot copies from or to it, and stays pinned. The pool needs no GPU.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut, Range};
use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::slice;
use std::sync::{Arc, Weak};

use arrow_buffer::Buffer;
use parking_lot::Mutex;

use super::region::{HUGE_PAGE, Region};
use crate::error::{Error, Result};

/// Buffers up to this size are cut from shared slabs, since each pinning is a slow driver call.
const LARGEST_SMALL: usize = 256 << 10;
const SMALLEST: usize = 256;

/// The number of size classes from one power of two to the next, so that a large buffer wastes at most a quarter.
const SIZE_CLASSES: usize = 4;

/// A pool of host buffers. Clones share it.
#[derive(Clone)]
pub struct HostPool(Arc<Mutex<FreeLists>>);

/// The part of a region that one buffer uses.
struct Block {
    region: Arc<Region>,
    offset: usize,
    capacity: usize,
}

#[derive(Default)]
struct FreeLists {
    max_idle_bytes: usize,
    /// The limit on large blocks, lent and idle together. Only idle ones can be freed to meet it.
    max_bytes: usize,
    lent_bytes: usize,
    /// Idle small blocks by capacity. They are kept for good, as a slab can only be freed whole.
    small: BTreeMap<usize, Vec<Block>>,
    /// What is left of the newest slab.
    slab: Option<Block>,
    /// Idle large blocks, least recently used first.
    large: Vec<Block>,
    /// Every region by its first address.
    regions: BTreeMap<usize, Weak<Region>>,
}

impl HostPool {
    /// A pool that frees idle buffers beyond `max_idle_bytes`.
    pub fn new(max_idle_bytes: usize) -> HostPool {
        HostPool(Arc::new(Mutex::new(FreeLists { max_idle_bytes, max_bytes: usize::MAX, ..FreeLists::default() })))
    }

    /// From now on, frees idle buffers whenever they and the lent ones together exceed `bytes`.
    pub fn set_max_bytes(&self, bytes: usize) {
        let mut lists = self.0.lock();
        lists.max_bytes = bytes;
        let surplus = lists.remove_surplus();
        drop(lists);
        drop(surplus);
    }

    /// A buffer of exactly `bytes` bytes, aligned to 64, with whatever its last user left in it.
    pub fn take(&self, bytes: usize) -> Result<HostBuf> {
        // Declared before the lock is taken, so that these blocks are unpinned after it is released.
        let mut surplus = Vec::new();
        let mut lists = self.0.lock();
        let block =
            if bytes <= LARGEST_SMALL { lists.take_small(bytes) } else { lists.take_large(bytes, &mut surplus) }?;
        Ok(HostBuf { block: Some(block), len: bytes, pool: self.clone() })
    }

    /// The region that holds `bytes`, if they lie in this pool.
    pub(super) fn region_of(&self, bytes: &[u8]) -> Option<Arc<Region>> {
        let Range { start, end } = bytes.as_ptr_range();
        let region = self.0.lock().regions.range(..=start.addr()).next_back()?.1.upgrade()?;
        (end.addr() <= region.addresses().end).then_some(region)
    }
}

impl FreeLists {
    fn take_small(&mut self, bytes: usize) -> Result<Block> {
        let capacity = bytes.max(SMALLEST).next_power_of_two();
        if let Some(block) = self.small.get_mut(&capacity).and_then(Vec::pop) {
            return Ok(block);
        }
        let slab = match self.slab.take() {
            Some(slab) if slab.capacity >= capacity => slab,
            _ => self.map(HUGE_PAGE)?,
        };
        let block = Block { region: Arc::clone(&slab.region), offset: slab.offset, capacity };
        self.slab = Some(Block { offset: slab.offset + capacity, capacity: slab.capacity - capacity, ..slab });
        Ok(block)
    }

    /// A new block replaces an idle one that is nearly large enough. Otherwise a long run would pile such blocks up.
    fn take_large(&mut self, bytes: usize, surplus: &mut Vec<Block>) -> Result<Block> {
        // A block of up to twice the size beats mapping and pinning a new one.
        let fits = |block: &Block| block.capacity >= bytes && block.capacity / 2 <= bytes;
        let fitting = self.large.iter().enumerate().rev().filter(|(_, block)| fits(block));
        if let Some((index, _)) = fitting.min_by_key(|(_, block)| block.capacity) {
            self.lent_bytes += self.large[index].capacity;
            return Ok(self.large.remove(index));
        }
        let nearly = self.large.iter().position(|block| (bytes / 4 * 3..bytes).contains(&block.capacity));
        surplus.extend(nearly.map(|index| self.large.remove(index)));
        let step = (1 << bytes.ilog2()) / SIZE_CLASSES;
        let block = self.map(bytes.checked_next_multiple_of(step).unwrap_or(bytes))?;
        self.lent_bytes += block.capacity;
        surplus.extend(self.remove_surplus());
        Ok(block)
    }

    fn map(&mut self, capacity: usize) -> Result<Block> {
        let region = Arc::new(Region::new(capacity).map_err(|error| {
            let failure = Error::device(format!("cannot get {capacity} bytes of host memory")).caused_by(error);
            failure.with_line("Lower --memory or --threads.")
        })?);
        self.regions.retain(|_, region| region.strong_count() > 0);
        self.regions.insert(region.addresses().start, Arc::downgrade(&region));
        Ok(Block { region, offset: 0, capacity })
    }

    /// Takes a block back, and returns the blocks to free.
    fn put(&mut self, block: Block) -> Vec<Block> {
        if block.capacity <= LARGEST_SMALL {
            self.small.entry(block.capacity).or_default().push(block);
            return Vec::new();
        }
        self.lent_bytes -= block.capacity;
        if block.capacity > self.max_idle_bytes {
            return vec![block];
        }
        self.large.push(block);
        self.remove_surplus()
    }

    /// Removes the idle blocks that are over a limit, oldest first.
    fn remove_surplus(&mut self) -> Vec<Block> {
        let limit = self.max_idle_bytes.min(self.max_bytes.saturating_sub(self.lent_bytes));
        let mut idle: usize = self.large.iter().map(|block| block.capacity).sum();
        let mut surplus = Vec::new();
        while idle > limit {
            let oldest = self.large.remove(0);
            idle -= oldest.capacity;
            surplus.push(oldest);
        }
        surplus
    }
}

/// Bytes on loan from a [`HostPool`].
pub struct HostBuf {
    /// `None` only while it is dropped.
    block: Option<Block>,
    len: usize,
    pool: HostPool,
}

impl HostBuf {
    /// The first `used_bytes` as an Arrow buffer, which returns the memory to the pool when its last clone is dropped.
    ///
    /// # Panics
    /// If the buffer is shorter than that.
    pub fn freeze(self, used_bytes: usize) -> Buffer {
        assert!(used_bytes <= self.len, "{used_bytes} bytes used of {}", self.len);
        let start = NonNull::new(self.start()).expect("mapped memory is not at address zero");
        // SAFETY: the bytes are initialised and stay in place while `self` lives, and nothing else can reach them now.
        unsafe { Buffer::from_custom_allocation(start, used_bytes, Arc::new(AssertUnwindSafe(self))) }
    }

    /// The memory that it keeps out of the pool.
    pub fn capacity(&self) -> usize {
        self.block().capacity
    }

    pub(super) fn region(&self) -> &Region {
        &self.block().region
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.region().start().wrapping_add(self.block().offset)
    }

    fn block(&self) -> &Block {
        self.block.as_ref().expect("a live buffer has its block")
    }
}

impl Deref for HostBuf {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the block is mapped, initialised, at least `len` long, and lent to this buffer alone.
        unsafe { slice::from_raw_parts(self.start(), self.len) }
    }
}

impl DerefMut for HostBuf {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { slice::from_raw_parts_mut(self.start(), self.len) }
    }
}

impl AsRef<[u8]> for HostBuf {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for HostBuf {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            let surplus = self.pool.0.lock().put(block);
            // Unpinning is slow, so it happens after the lock is released.
            drop(surplus);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn live_buffers_never_share_bytes() {
        let (pool, mut rng) = (HostPool::new(2 * MIB), fastrand::Rng::with_seed(1));
        let mut live: Vec<(u8, HostBuf)> = Vec::new();
        for mark in 0..=u8::MAX {
            let bytes = rng.usize(..MIB) >> rng.usize(..21);
            let mut buffer = pool.take(bytes).unwrap();
            assert_eq!((buffer.len(), buffer.as_ptr().addr() % 64), (bytes, 0));
            buffer.fill(mark);
            live.push((mark, buffer));
            if rng.bool() {
                live.swap_remove(rng.usize(..live.len()));
            }
        }
        assert!(live.iter().all(|(mark, buffer)| **buffer == *vec![*mark; buffer.len()]));
    }

    #[test]
    fn a_frozen_buffer_comes_back_with_its_last_slice() {
        let pool = HostPool::new(8 * MIB);
        let whole = pool.take(MIB).unwrap().freeze(100);
        let (address, part) = (whole.as_ptr(), whole.slice(10));
        drop(whole);
        let other = pool.take(MIB).unwrap();
        assert_ne!(other.as_ptr(), address);
        drop(part);
        assert_eq!(pool.take(MIB - 5).unwrap().as_ptr(), address);
    }

    #[test]
    fn idle_buffers_beyond_the_allowance_are_freed_oldest_first() {
        let pool = HostPool::new(2 * MIB);
        let buffers = [MIB, MIB, MIB, 3 * MIB].map(|bytes| pool.take(bytes).unwrap());
        let regions = buffers.each_ref().map(|buffer| Arc::downgrade(&pool.region_of(buffer).unwrap()));
        drop(buffers);
        assert_eq!(regions.map(|region| region.strong_count()), [0, 1, 1, 0]);
    }

    #[test]
    fn idle_buffers_make_room_for_lent_ones() {
        let pool = HostPool::new(64 * MIB);
        let buffers = [MIB, MIB].map(|bytes| pool.take(bytes).unwrap());
        let regions = buffers.each_ref().map(|buffer| Arc::downgrade(&pool.region_of(buffer).unwrap()));
        let alive = || regions.each_ref().map(Weak::strong_count);
        drop(buffers);
        pool.set_max_bytes(9 * MIB);
        assert_eq!(alive(), [1, 1]);
        let _large = pool.take(8 * MIB).unwrap();
        assert_eq!(alive(), [0, 1]);
        pool.set_max_bytes(MIB);
        assert_eq!(alive(), [0, 0]);
    }

    #[test]
    fn a_block_that_is_nearly_large_enough_is_replaced() {
        let pool = HostPool::new(64 * MIB);
        let buffers = [MIB, 4 * MIB].map(|bytes| pool.take(bytes).unwrap());
        let regions = buffers.each_ref().map(|buffer| Arc::downgrade(&pool.region_of(buffer).unwrap()));
        drop(buffers);
        pool.take(4 * MIB + 1).unwrap();
        assert_eq!(regions.map(|region| region.strong_count()), [1, 0]);
    }

    #[test]
    fn only_its_own_bytes_have_a_region() {
        let (pool, other) = (HostPool::new(0), HostPool::new(0));
        let buffer = pool.take(MIB).unwrap();
        assert!(pool.region_of(&buffer[MIB / 2..]).is_some());
        assert!(pool.region_of(&other.take(MIB).unwrap()).is_none());
        assert!(pool.region_of(&[0; 8]).is_none());
    }

    #[test]
    fn an_absurd_size_is_an_error() {
        assert!(HostPool::new(0).take(usize::MAX).is_err());
    }
}
