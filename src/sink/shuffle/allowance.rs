//! Memory that is taken from a shared budget in many small amounts, and returned all at once.

use crate::memory::{Budget, Reservation};

/// The budget has a lock, so it is asked for at least this much at a time.
const STEP_BYTES: usize = 64 << 10;

pub struct Allowance {
    budget: Budget,
    reservations: Vec<Reservation>,
    unused: usize,
}

impl Allowance {
    /// `own_bytes` can be taken before the budget is asked.
    pub fn new(budget: &Budget, own_bytes: usize) -> Self {
        Self { budget: budget.clone(), reservations: Vec::new(), unused: own_bytes }
    }

    /// False if so much is not free now.
    pub fn take(&mut self, bytes: usize) -> bool {
        if bytes > self.unused {
            let Some(more) = self.budget.try_reserve(bytes.max(STEP_BYTES)) else { return false };
            self.unused += more.bytes();
            self.reservations.push(more);
        }
        self.unused -= bytes;
        true
    }
}
