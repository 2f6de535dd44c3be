//! A number of bytes that threads reserve before they allocate.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use crate::cancel::Cancel;
use crate::error::Result;

/// Clones share the same bytes.
#[derive(Clone)]
pub struct Budget(Arc<Shared>);

struct Shared {
    total: usize,
    state: Mutex<State>,
    released: Condvar,
    /// Held while waiting, so that small requests cannot starve a large one.
    queue: Mutex<()>,
}

#[derive(Default)]
struct State {
    reserved: usize,
    /// The number of reservations that are worth waiting for: all but the long-lived ones.
    short_lived: usize,
}

/// Bytes that return to their budget when this is dropped.
pub struct Reservation {
    budget: Budget,
    bytes: usize,
    is_short_lived: bool,
}

impl Budget {
    pub fn new(total: usize) -> Self {
        Self(Arc::new(Shared { total, state: Mutex::default(), released: Condvar::new(), queue: Mutex::new(()) }))
    }

    pub fn total(&self) -> usize {
        self.0.total
    }

    /// More than the total while a request that could never fit runs alone.
    pub fn reserved(&self) -> usize {
        self.0.state.lock().reserved
    }

    /// Waits until `bytes` are free. If they are not free even when nothing is left to wait for, they are granted anyway.
    ///
    /// The caller must hold no short-lived reservation of this budget, or it could wait for itself.
    pub fn reserve(&self, bytes: usize, cancel: &Cancel) -> Result<Reservation> {
        let _first_in_line = self.0.queue.lock();
        let mut state = self.0.state.lock();
        while state.reserved.saturating_add(bytes) > self.0.total && state.short_lived > 0 {
            cancel.wait(&self.0.released, &mut state)?;
        }
        Ok(self.grant(&mut state, bytes))
    }

    /// Waits for `bytes` only while there are at least so many `short_lived` reservations.
    pub fn reserve_if_soon(&self, bytes: usize, short_lived: usize, cancel: &Cancel) -> Result<Option<Reservation>> {
        let _first_in_line = self.0.queue.lock();
        let mut state = self.0.state.lock();
        while state.reserved.saturating_add(bytes) > self.0.total {
            if state.short_lived < short_lived {
                return Ok(None);
            }
            cancel.wait(&self.0.released, &mut state)?;
        }
        Ok(Some(self.grant(&mut state, bytes)))
    }

    /// `None` if `bytes` are not free now.
    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        let mut state = self.0.state.lock();
        (state.reserved.saturating_add(bytes) <= self.0.total).then(|| self.grant(&mut state, bytes))
    }

    fn grant(&self, state: &mut State, bytes: usize) -> Reservation {
        // A damaged file can claim any size, and the sum must not overflow.
        let bytes = bytes.min(usize::MAX >> 16);
        state.reserved += bytes;
        state.short_lived += 1;
        Reservation { budget: self.clone(), bytes, is_short_lived: true }
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns the bytes beyond `bytes` to the budget.
    pub fn shrink_to(&mut self, bytes: usize) {
        self.release(self.bytes.saturating_sub(bytes), false);
    }

    /// Marks bytes whose holder will make further reservations before it returns them, so that nobody waits for them.
    pub fn into_long_lived(mut self) -> Self {
        self.release(0, true);
        self
    }

    fn release(&mut self, bytes: usize, ends_short_life: bool) {
        let mut state = self.budget.0.state.lock();
        self.bytes -= bytes;
        state.reserved -= bytes;
        if ends_short_life && std::mem::take(&mut self.is_short_lived) {
            state.short_lived -= 1;
        }
        self.budget.0.released.notify_one();
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release(self.bytes, true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With the stop flag set, a request that would have to wait fails instead.
    fn without_waiting(budget: &Budget, bytes: usize) -> Option<Reservation> {
        let cancel = Cancel::default();
        cancel.request();
        budget.reserve(bytes, &cancel).ok()
    }

    #[test]
    fn a_request_waits_until_its_bytes_are_free() {
        let budget = Budget::new(100);
        let mut first = without_waiting(&budget, 70).unwrap();
        assert!(without_waiting(&budget, 40).is_none());
        first.shrink_to(60);
        assert!(without_waiting(&budget, 40).is_some());
        assert_eq!(budget.reserved(), 60);
    }

    #[test]
    fn a_request_that_can_never_fit_runs_alone() {
        let budget = Budget::new(100);
        let _page = without_waiting(&budget, 50).unwrap().into_long_lived();
        let small = without_waiting(&budget, 10).unwrap();
        assert!(without_waiting(&budget, 80).is_none());
        drop(small);
        let _large = without_waiting(&budget, 80).unwrap();
        assert!(without_waiting(&budget, 1).is_none() && budget.try_reserve(1).is_none());
    }
}
