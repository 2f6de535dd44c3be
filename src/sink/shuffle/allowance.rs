//! Memory that all open parts share. They fill and drain at different times, so sharing spills less than dividing.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The bytes that are free. Clones share them.
#[derive(Clone)]
pub struct Allowance(Arc<AtomicUsize>);

/// Bytes that go back when this is dropped.
pub struct Grant {
    from: Allowance,
    bytes: usize,
}

impl Allowance {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(bytes.into()))
    }

    pub(super) fn take(&self, bytes: usize) -> Option<Grant> {
        let taken = self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |free| free.checked_sub(bytes));
        taken.ok().map(|_| Grant { from: self.clone(), bytes })
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.from.0.fetch_add(self.bytes, Ordering::Relaxed);
    }
}
