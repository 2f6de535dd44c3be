//! `mode = "best_fit"`: whole documents, chosen to fill each row.
//!
//! A document longer than a row is cut into full rows and a remainder. Remainders and shorter documents wait in a
//! window, as sequences. Once the window is full, a row takes the oldest sequence, and then the longest that still fits,
//! until none does. Starting from the oldest keeps the rows roughly in the order of their documents.
//!
//! The window's size affects the result, so it is fixed and does not depend on `--memory`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::error::Result;
use crate::sink::documents::Sequence;

/// The window holds as many tokens as this many rows.
const WINDOW_ROWS: usize = 256;
/// Bounds on the window that keep its memory small, for very long rows and for very short documents.
const WINDOW_TOKENS: usize = 4 << 20;
const WINDOW_SEQUENCES: usize = 1 << 15;
/// The least window, whatever those bounds say.
const LEAST_WINDOW_ROWS: usize = 2;

/// About what a waiting sequence costs besides its values: its entries in two maps, and an allocation.
const SEQUENCE_OVERHEAD: usize = 300;

/// The most memory that the window takes for rows of `length` tokens.
pub fn window_bytes(length: usize, token_bytes: usize) -> usize {
    let tokens = WINDOW_TOKENS.min(WINDOW_ROWS * length).max(LEAST_WINDOW_ROWS * length) + length;
    tokens * token_bytes + WINDOW_SEQUENCES.min(tokens) * SEQUENCE_OVERHEAD
}

pub struct BestFit {
    length: usize,
    /// By order of arrival.
    waiting: BTreeMap<u64, Sequence>,
    /// The same sequences by length. Of equal ones, the oldest is last.
    by_length: BTreeSet<(usize, Reverse<u64>)>,
    waiting_tokens: usize,
    arrivals: u64,
    /// The sequences that arrived before this one are detached.
    detached: u64,
    row: Vec<Sequence>,
}

impl BestFit {
    pub fn new(length: usize) -> Self {
        let (waiting, by_length, row) = Default::default();
        Self { length, waiting, by_length, waiting_tokens: 0, arrivals: 0, detached: 0, row }
    }

    /// Gives `each` the rows that this document completes.
    pub fn push(&mut self, mut document: Sequence, each: &mut impl FnMut(&[Sequence]) -> Result<()>) -> Result<()> {
        while document.tokens >= self.length {
            each(&[document.take_front(self.length)])?;
        }
        if document.tokens > 0 {
            self.wait(document);
        }
        while self.window_is_full() {
            self.fill_from_oldest(each)?;
        }
        Ok(())
    }

    pub fn detach(&mut self) {
        self.waiting.range_mut(self.detached..).for_each(|(_, sequence)| sequence.detach());
        self.detached = self.arrivals;
    }

    pub fn finish(mut self, each: &mut impl FnMut(&[Sequence]) -> Result<()>) -> Result<()> {
        while !self.waiting.is_empty() {
            self.fill_from_oldest(each)?;
        }
        Ok(())
    }

    fn window_is_full(&self) -> bool {
        let enough_tokens = self.waiting_tokens >= WINDOW_TOKENS.min(WINDOW_ROWS * self.length);
        self.waiting_tokens >= LEAST_WINDOW_ROWS * self.length
            && (enough_tokens || self.waiting.len() >= WINDOW_SEQUENCES)
    }

    fn wait(&mut self, sequence: Sequence) {
        self.waiting_tokens += sequence.tokens;
        self.by_length.insert((sequence.tokens, Reverse(self.arrivals)));
        self.waiting.insert(self.arrivals, sequence);
        self.arrivals += 1;
    }

    fn remove(&mut self, arrival: u64) -> Option<Sequence> {
        let sequence = self.waiting.remove(&arrival)?;
        self.by_length.remove(&(sequence.tokens, Reverse(arrival)));
        self.waiting_tokens -= sequence.tokens;
        Some(sequence)
    }

    fn remove_longest_within(&mut self, room: usize) -> Option<Sequence> {
        let &(_, Reverse(arrival)) = self.by_length.range(..=(room, Reverse(0))).next_back()?;
        self.remove(arrival)
    }

    fn fill_from_oldest(&mut self, each: &mut impl FnMut(&[Sequence]) -> Result<()>) -> Result<()> {
        let (mut next, mut room) = (self.waiting.keys().next().copied().and_then(|it| self.remove(it)), self.length);
        while let Some(sequence) = next {
            room -= sequence.tokens;
            self.row.push(sequence);
            next = self.remove_longest_within(room);
        }
        each(&self.row)?;
        self.row.clear();
        Ok(())
    }
}
