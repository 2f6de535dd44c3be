//! Lets the parts of a stream write one after another.

use std::collections::BTreeSet;

use parking_lot::{Condvar, Mutex};

use crate::cancel::Cancel;
use crate::error::Result;

/// Waiting cannot deadlock, because the engine reads a part only after all before it. So their batches have their
/// memory and their workers by then.
#[derive(Default)]
pub struct Turns {
    state: Mutex<State>,
    advanced: Condvar,
}

#[derive(Default)]
struct State {
    current: usize,
    /// The parts that have proved unreadable before their turn.
    ended_early: BTreeSet<usize>,
}

impl Turns {
    pub fn wait_for(&self, part: usize, cancel: &Cancel) -> Result<()> {
        let mut state = self.state.lock();
        while state.current != part {
            cancel.wait(&self.advanced, &mut state)?;
        }
        Ok(())
    }

    pub fn end(&self, part: usize) {
        let State { current, ended_early } = &mut *self.state.lock();
        ended_early.insert(part);
        while ended_early.remove(current) {
            *current += 1;
        }
        self.advanced.notify_all();
    }
}
