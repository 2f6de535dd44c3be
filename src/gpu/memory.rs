//! Device memory: an [`Allocation`] owns some and counts against the [`Budget`]; a [`DeviceSlice`] only points at it.

#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::Pod;

use super::driver::{Context, call};
use super::table::{self, Handle};
use crate::error::{Error, Result};

/// Readable bytes after every array, so that a kernel can load whole vectors up to its end.
pub const SLACK: usize = 64;

/// How much of a device's memory is held, and may be.
pub struct Budget {
    context: Context,
    pub limit: Option<u64>,
    held: AtomicU64,
}

impl Budget {
    pub fn new(context: Context, limit: Option<u64>) -> Budget {
        Budget { context, limit, held: AtomicU64::new(0) }
    }

    /// The error for `bytes` that could not be had.
    pub fn exhausted(&self, bytes: usize) -> Error {
        Error::DeviceMemory { device: self.context.to_string(), wanted: bytes as u64 }
    }

    fn reserve(&self, bytes: usize) -> Result<()> {
        let within = |held: u64| held.checked_add(bytes as u64).filter(|&sum| sum <= self.limit.unwrap_or(u64::MAX));
        match self.held.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within) {
            Ok(_) => Ok(()),
            Err(_) => Err(self.exhausted(bytes)),
        }
    }

    fn release(&self, bytes: usize) {
        self.held.fetch_sub(bytes as u64, Ordering::Relaxed);
    }
}

/// One allocation from the driver.
pub struct Allocation {
    pub address: u64,
    pub bytes: usize,
    budget: Arc<Budget>,
}

impl Allocation {
    pub fn new(budget: &Arc<Budget>, bytes: usize) -> Result<Allocation> {
        let functions = budget.context.enter()?;
        budget.reserve(bytes)?;
        let mut address = 0;
        // SAFETY: the pointer is to a live integer.
        let status = unsafe { functions.allocate(&mut address, bytes) };
        if let Err(error) = budget.context.check(status) {
            budget.release(bytes);
            return Err(if status.code == table::OUT_OF_MEMORY { budget.exhausted(bytes) } else { error });
        }
        Ok(Allocation { address, bytes, budget: Arc::clone(budget) })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the address came from `allocate` and is freed once. Both drivers first wait for queued work.
        // Freeing fails only on a lost device, which the call that found it has reported.
        _ = unsafe { call!(self.budget.context, free(self.address)) };
        self.budget.release(self.bytes);
    }
}

/// An array that stays on the device until it is dropped.
pub struct DeviceBuffer<T> {
    slice: DeviceSlice<T>,
    _allocation: Allocation,
}

impl<T: Pod> DeviceBuffer<T> {
    pub(super) fn new(budget: &Arc<Budget>, values: &[T]) -> Result<DeviceBuffer<T>> {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        let allocation = Allocation::new(budget, bytes.len() + SLACK)?;
        if !bytes.is_empty() {
            // SAFETY: both sides hold `bytes.len()` bytes, and the copy has read its source when it returns.
            unsafe {
                call!(budget.context, write(allocation.address, bytes.as_ptr(), bytes.len()))?;
                // The bytes may still be on their way, and slots do not wait for the default stream.
                call!(budget.context, stream_wait(Handle::NULL))?;
            }
        }
        Ok(DeviceBuffer { slice: DeviceSlice::new(allocation.address, values.len()), _allocation: allocation })
    }
}

impl<T> DeviceBuffer<T> {
    pub fn slice(&self) -> DeviceSlice<T> {
        self.slice
    }
}

/// A typed view of device memory. One from a slot is valid until that slot finishes its batch.
pub struct DeviceSlice<T> {
    address: u64,
    len: usize,
    element: PhantomData<fn() -> T>,
}

impl<T> DeviceSlice<T> {
    pub(super) fn new(address: u64, len: usize) -> DeviceSlice<T> {
        DeviceSlice { address, len, element: PhantomData }
    }

    /// The null pointer, for a kernel's optional argument.
    pub fn null() -> DeviceSlice<T> {
        DeviceSlice::new(0, 0)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub(super) fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }

    /// # Panics
    /// If `range` is out of bounds.
    pub fn slice(&self, range: Range<usize>) -> DeviceSlice<T> {
        assert!(range.start <= range.end && range.end <= self.len, "{range:?} is outside {} elements", self.len);
        DeviceSlice::new(self.address + (range.start * size_of::<T>()) as u64, range.len())
    }

    /// The same bytes as elements of another type.
    ///
    /// # Panics
    /// If they are not aligned for it, or not a whole number of elements.
    pub fn cast<U>(&self) -> DeviceSlice<U> {
        let fits = self.bytes().is_multiple_of(size_of::<U>()) && self.address.is_multiple_of(align_of::<U>() as u64);
        assert!(fits, "{self:?} is no array of {}", std::any::type_name::<U>());
        DeviceSlice::new(self.address, self.bytes() / size_of::<U>())
    }
}

// Written out because deriving would ask the same of `T`.
impl<T> Clone for DeviceSlice<T> {
    fn clone(&self) -> DeviceSlice<T> {
        *self
    }
}

impl<T> Copy for DeviceSlice<T> {}

impl<T> fmt::Debug for DeviceSlice<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}; {}] at {:#x}", std::any::type_name::<T>(), self.len, self.address)
    }
}
