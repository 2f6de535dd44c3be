//! `mode = "concat"`: the stream of tokens, cut every `length`.

use crate::error::Result;
use crate::sink::documents::Sequence;

pub struct Concat {
    length: usize,
    /// The row that is not full yet.
    row: Vec<Sequence>,
    tokens: usize,
    /// How many of the row's first sequences are [detached](Sequence::detach).
    detached: usize,
}

impl Concat {
    pub fn new(length: usize) -> Self {
        Self { length, row: Vec::new(), tokens: 0, detached: 0 }
    }

    /// The tokens that it takes to reach the end of a row.
    pub fn missing(&self) -> usize {
        (self.length - self.tokens) % self.length
    }

    /// Gives `each` the rows that this document completes.
    pub fn push(&mut self, mut document: Sequence, each: &mut impl FnMut(&[Sequence]) -> Result<()>) -> Result<()> {
        while self.tokens + document.tokens >= self.length {
            self.row.push(document.take_front(self.length - self.tokens));
            each(&self.row)?;
            self.row.clear();
            (self.tokens, self.detached) = (0, 0);
        }
        self.tokens += document.tokens;
        self.row.extend((document.tokens > 0).then_some(document));
        Ok(())
    }

    pub fn detach(&mut self) {
        self.row[self.detached..].iter_mut().for_each(Sequence::detach);
        self.detached = self.row.len();
    }

    /// The last row, which is short or empty.
    pub fn remainder(self) -> Vec<Sequence> {
        self.row
    }
}
