//! Which part a worker reads next.
//!
//! Workers take turns over many open parts, because the kernel writes to one file serially, and some formats can only
//! be read serially. When few parts are left, all workers share them. So they do if an output holds its parts' rows in memory.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};

use crate::cancel::Cancel;
use crate::error::Result;

pub(super) enum Task<R> {
    /// Open the part with this index. It ends with [`Schedule::opened`], or with [`Schedule::done_reading`].
    Open(usize),
    /// Read one batch. It ends with [`Schedule::give_back`], or with [`Schedule::done_reading`].
    Read(R),
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// Parts with a reader.
    pub reading: usize,
    /// Parts with a writer, which lives on after the part is read.
    pub writing: usize,
    /// The bytes that all readers together keep between batches. A reader that is alone may keep more.
    pub held_bytes: usize,
    /// Whether to open a part only when no reader is free.
    pub keeps_few_open: bool,
}

/// Lends each open part's reader `R` to one worker at a time.
pub(super) struct Schedule<R> {
    parts: usize,
    limits: Limits,
    state: Mutex<State<R>>,
    changed: Condvar,
}

struct State<R> {
    started: usize,
    reading: usize,
    writing: usize,
    held_bytes: usize,
    /// Readers that have not begun, each with the bytes that it will hold.
    waiting: VecDeque<(R, usize)>,
    /// Readers that have begun, and that no worker has now.
    idle: VecDeque<R>,
}

impl<R> Schedule<R> {
    pub fn new(parts: usize, limits: Limits) -> Self {
        let (waiting, idle) = Default::default();
        let state = State { started: 0, reading: 0, writing: 0, held_bytes: 0, waiting, idle };
        Self { parts, limits, state: Mutex::new(state), changed: Condvar::new() }
    }

    /// `None` once every part is read to its end.
    pub fn next(&self, cancel: &Cancel) -> Result<Option<Task<R>>> {
        cancel.check()?;
        let mut state = self.state.lock();
        loop {
            let all_started = state.started == self.parts;
            let has_room = state.reading < self.limits.reading && state.writing < self.limits.writing;
            let has_free_reader = !state.idle.is_empty() || !state.waiting.is_empty();
            if !all_started && has_room && !(self.limits.keeps_few_open && has_free_reader) {
                state.started += 1;
                state.reading += 1;
                state.writing += 1;
                return Ok(Some(Task::Open(state.started - 1)));
            }
            if all_started && state.reading == 0 {
                return Ok(None);
            }
            let held = state.held_bytes;
            let fits = |(_, bytes): &mut (R, usize)| held == 0 || held + *bytes <= self.limits.held_bytes;
            if let Some((reader, bytes)) = state.waiting.pop_front_if(fits) {
                state.held_bytes += bytes;
                return Ok(Some(Task::Read(reader)));
            }
            if let Some(reader) = state.idle.pop_front() {
                return Ok(Some(Task::Read(reader)));
            }
            cancel.wait(&self.changed, &mut state)?;
        }
    }

    pub fn opened(&self, reader: R, held_bytes: usize) {
        self.state.lock().waiting.push_back((reader, held_bytes));
        self.changed.notify_one();
    }

    pub fn give_back(&self, reader: R) {
        let idle = &mut self.state.lock().idle;
        if self.limits.keeps_few_open {
            idle.push_front(reader)
        } else {
            idle.push_back(reader)
        }
        self.changed.notify_one();
    }

    /// Is called once for each part, when it has no more to read.
    pub fn done_reading(&self, held_bytes: usize) {
        let mut state = self.state.lock();
        state.reading -= 1;
        state.held_bytes -= held_bytes;
        self.changed.notify_all();
    }

    /// Is called once for each part, when it is finished or has failed.
    pub fn done_writing(&self) {
        self.state.lock().writing -= 1;
        self.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_begins_only_when_its_memory_is_free() {
        let schedule = Schedule::new(2, Limits { reading: 2, writing: 2, held_bytes: 100, keeps_few_open: false });
        let next = || schedule.next(&Cancel::default()).unwrap();
        for name in ["a", "b"] {
            assert!(matches!(next(), Some(Task::Open(_))));
            schedule.opened(name, 150);
        }
        assert!(matches!(next(), Some(Task::Read("a"))));
        schedule.give_back("a");
        assert!(matches!(next(), Some(Task::Read("a"))));
        schedule.done_reading(150);
        assert!(matches!(next(), Some(Task::Read("b"))));
        schedule.done_reading(150);
        assert!(next().is_none());
    }

    #[test]
    fn a_part_keeps_its_place_until_it_is_written() {
        let schedule = Schedule::new(3, Limits { reading: 2, writing: 2, held_bytes: 0, keeps_few_open: false });
        let next = || schedule.next(&Cancel::default()).unwrap();
        assert!(matches!((next(), next()), (Some(Task::Open(0)), Some(Task::Open(1)))));
        schedule.opened("b", 0);
        schedule.done_reading(0);
        assert!(matches!(next(), Some(Task::Read("b"))));
        schedule.done_writing();
        assert!(matches!(next(), Some(Task::Open(2))));
    }
}
