//! Memory that is taken from a shared budget in many small amounts, and returned all at once.

use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::{Budget, Reservation};

/// The budget has a lock, so it is asked for at least this much at a time.
const STEP_BYTES: usize = 64 << 10;
/// A part that spills takes about three times as long. So a part waits for memory, instead of spilling, while at least
/// this many others are being written from memory.
const MIN_ENDING_TO_WAIT: usize = 3;

pub struct Allowance {
    budget: Budget,
    own_bytes: usize,
    reservations: Vec<Reservation>,
    unused: usize,
}

impl Allowance {
    /// `own_bytes` can be taken before the budget is asked.
    pub fn new(budget: &Budget, own_bytes: usize) -> Self {
        Self { budget: budget.clone(), own_bytes, reservations: Vec::new(), unused: own_bytes }
    }

    /// Returns false if `bytes` are not free now.
    pub fn take(&mut self, bytes: usize) -> bool {
        if bytes > self.unused {
            let Some(more) = self.budget.try_reserve(STEP_BYTES.max(bytes - self.unused)) else { return false };
            self.add(more);
        }
        self.unused -= bytes;
        true
    }

    /// Like [`Self::take`], but it waits while enough others [will end soon](Self::will_end_soon).
    pub fn take_soon(&mut self, bytes: usize, cancel: &Cancel) -> Result<bool> {
        if bytes > self.unused {
            let wanted = bytes - self.unused + STEP_BYTES;
            let more = self.budget.reserve_if_soon(wanted, MIN_ENDING_TO_WAIT, cancel)?;
            more.into_iter().for_each(|more| self.add(more));
        }
        Ok(self.take(bytes))
    }

    /// Says that this allowance will be dropped without waiting for any other.
    pub fn will_end_soon(&mut self) {
        // Others wait only while the budget has enough short-lived reservations. An allowance's are all long-lived, so
        // it adds an empty short-lived one to be counted.
        if !self.reservations.is_empty() {
            self.reservations.extend(self.budget.try_reserve(0));
        }
    }

    pub fn release(&mut self) {
        self.reservations.clear();
        self.unused = self.own_bytes;
    }

    fn add(&mut self, more: Reservation) {
        self.unused += more.bytes();
        self.reservations.push(more.into_long_lived());
    }
}
