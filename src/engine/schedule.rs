//! Which part a worker reads next.
//!
//! Workers go round many open parts, because writes to one file are serial in the kernel and so is the reading of
//! some formats. When few parts are left, all workers share them.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};

use super::order::wait;
use crate::cancel::Cancel;
use crate::error::Result;

pub(super) enum Turn<R> {
    /// Open the part with this index.
    Open(usize),
    Read(R),
}

/// Lends each open part's reader `R` to one worker at a time. Every turn ends with [`Schedule::give_back`].
pub(super) struct Schedule<R> {
    parts: usize,
    max_open: usize,
    state: Mutex<State<R>>,
    changed: Condvar,
}

struct State<R> {
    started: usize,
    open: usize,
    idle: VecDeque<R>,
}

impl<R> Schedule<R> {
    pub fn new(parts: usize, max_open: usize) -> Self {
        let state = State { started: 0, open: 0, idle: VecDeque::new() };
        Self { parts, max_open, state: Mutex::new(state), changed: Condvar::new() }
    }

    /// `None` once every part is read to its end.
    pub fn next(&self, cancel: &Cancel) -> Result<Option<Turn<R>>> {
        cancel.check()?;
        let mut state = self.state.lock();
        loop {
            if state.started < self.parts && state.open < self.max_open {
                state.started += 1;
                state.open += 1;
                return Ok(Some(Turn::Open(state.started - 1)));
            }
            if state.open == 0 {
                return Ok(None);
            }
            if let Some(reader) = state.idle.pop_front() {
                return Ok(Some(Turn::Read(reader)));
            }
            wait(&self.changed, &mut state, cancel)?;
        }
    }

    /// `None` for a part that has no more to read.
    pub fn give_back(&self, reader: Option<R>) {
        let mut state = self.state.lock();
        match reader {
            Some(reader) => {
                state.idle.push_back(reader);
                self.changed.notify_one();
            }
            None => {
                state.open -= 1;
                self.changed.notify_all();
            }
        }
    }
}
