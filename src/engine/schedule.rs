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

/// Lends each open part's reader `R` to one worker at a time. A turn ends with [`Schedule::opened`],
/// [`Schedule::give_back`] or [`Schedule::close`].
pub(super) struct Schedule<R> {
    parts: usize,
    max_open: usize,
    /// What readers may keep between chunks, all together. Any one reader may keep more.
    max_held: usize,
    state: Mutex<State<R>>,
    changed: Condvar,
}

struct State<R> {
    started: usize,
    open: usize,
    idle: VecDeque<R>,
    held: usize,
    /// Readers that have not begun, each with the bytes that it will hold.
    waiting: VecDeque<(R, usize)>,
}

impl<R> Schedule<R> {
    pub fn new(parts: usize, max_open: usize, max_held: usize) -> Self {
        let state = State { started: 0, open: 0, idle: VecDeque::new(), held: 0, waiting: VecDeque::new() };
        Self { parts, max_open, max_held, state: Mutex::new(state), changed: Condvar::new() }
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
            let held = state.held;
            let fits = |(_, bytes): &mut (R, usize)| held == 0 || held + *bytes <= self.max_held;
            if let Some((reader, bytes)) = state.waiting.pop_front_if(fits) {
                state.held += bytes;
                return Ok(Some(Turn::Read(reader)));
            }
            if let Some(reader) = state.idle.pop_front() {
                return Ok(Some(Turn::Read(reader)));
            }
            wait(&self.changed, &mut state, cancel)?;
        }
    }

    pub fn opened(&self, reader: R, held_bytes: usize) {
        self.state.lock().waiting.push_back((reader, held_bytes));
        self.changed.notify_one();
    }

    pub fn give_back(&self, reader: R) {
        self.state.lock().idle.push_back(reader);
        self.changed.notify_one();
    }

    /// For a part that has no more to read.
    pub fn close(&self, held_bytes: usize) {
        let mut state = self.state.lock();
        state.open -= 1;
        state.held -= held_bytes;
        self.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_begins_only_when_its_memory_is_free() {
        let (schedule, cancel) = (Schedule::new(2, 2, 100), Cancel::default());
        let next = || schedule.next(&cancel).unwrap();
        for name in ["a", "b"] {
            assert!(matches!(next(), Some(Turn::Open(_))));
            schedule.opened(name, 150);
        }
        assert!(matches!(next(), Some(Turn::Read("a"))));
        schedule.give_back("a");
        assert!(matches!(next(), Some(Turn::Read("a"))));
        schedule.close(150);
        assert!(matches!(next(), Some(Turn::Read("b"))));
        schedule.close(150);
        assert!(next().is_none());
    }
}
