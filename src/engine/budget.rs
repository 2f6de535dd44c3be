//! Bounds the host memory of the batches between reading and writing.
//!
//! A part's batches take their shares in order, and a batch needs nothing more to finish. So the next batch to be
//! written always has its share, and a full budget cannot deadlock.

use parking_lot::{Condvar, Mutex};

use super::order::wait;
use crate::cancel::Cancel;
use crate::error::Result;

pub(super) struct Budget {
    total: usize,
    free: Mutex<usize>,
    freed: Condvar,
    /// Held while waiting, so that small batches cannot starve a large one.
    queue: Mutex<()>,
}

pub(super) struct Share<'a> {
    budget: &'a Budget,
    bytes: usize,
}

impl Budget {
    pub fn new(total: usize) -> Self {
        Self { total, free: Mutex::new(total), freed: Condvar::new(), queue: Mutex::new(()) }
    }

    /// A batch larger than the whole budget runs alone.
    pub fn take(&self, bytes: usize, cancel: &Cancel) -> Result<Share<'_>> {
        let bytes = bytes.min(self.total);
        let _place = self.queue.lock();
        let mut free = self.free.lock();
        while *free < bytes {
            wait(&self.freed, &mut free, cancel)?;
        }
        *free -= bytes;
        Ok(Share { budget: self, bytes })
    }
}

impl Share<'_> {
    /// Gives back what is beyond `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let surplus = self.bytes.saturating_sub(bytes);
        self.bytes -= surplus;
        *self.budget.free.lock() += surplus;
        self.budget.freed.notify_one();
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}
