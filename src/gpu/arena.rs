//! A slot's device memory: a few large blocks, handed out front to back and taken back all at once.

use std::sync::Arc;

use super::memory::{Allocation, Budget, SLACK};
use crate::error::{Error, Result};

/// What both drivers align allocations to, and enough for any vector load.
const ALIGNMENT: usize = 256;

/// Allocating takes the driver's lock, so an arena doubles, from about what a default batch needs.
const SMALLEST_BLOCK: usize = 128 << 20;
const LARGEST_STEP: usize = 1 << 30;

/// Under a limit, a slot takes at most this fraction of it on speculation, so that it cannot starve the others.
const STEPS_IN_A_LIMIT: u64 = 64;

struct Block {
    memory: Allocation,
    used: usize,
}

/// How much of each block was in use at some point.
#[derive(Default)]
pub struct Mark(Vec<usize>);

pub struct Arena {
    budget: Arc<Budget>,
    blocks: Vec<Block>,
    /// Each array is a block of its own size, which is never reused.
    separate: bool,
}

impl Arena {
    pub fn new(budget: &Arc<Budget>, separate: bool) -> Arena {
        Arena { budget: Arc::clone(budget), blocks: Vec::new(), separate }
    }

    /// The address of `bytes` bytes and their slack.
    pub fn allocate(&mut self, bytes: usize) -> Result<u64> {
        if bytes > isize::MAX as usize {
            return Err(self.budget.exhausted(bytes));
        }
        let needed = if self.separate { bytes + SLACK } else { (bytes + SLACK).next_multiple_of(ALIGNMENT) };
        let index = match self.blocks.iter().position(|block| block.memory.bytes - block.used >= needed) {
            Some(index) => index,
            None => self.grow(needed)?,
        };
        let block = &mut self.blocks[index];
        let address = block.memory.address + block.used as u64;
        block.used += needed;
        Ok(address)
    }

    /// Adds a block of at least `needed` bytes, and gives its index.
    fn grow(&mut self, needed: usize) -> Result<usize> {
        let memory = match Allocation::new(&self.budget, needed.max(self.step())) {
            Err(Error::DeviceMemory { .. }) => {
                // Blocks left from earlier batches were too small. A mark may still refer to those in use, by position.
                while self.blocks.pop_if(|block| block.used == 0).is_some() {}
                Allocation::new(&self.budget, needed)?
            }
            other => other?,
        };
        self.blocks.push(Block { memory, used: 0 });
        Ok(self.blocks.len() - 1)
    }

    fn step(&self) -> usize {
        if self.separate {
            return 0;
        }
        let held: usize = self.blocks.iter().map(|block| block.memory.bytes).sum();
        let share = self.budget.limit.map_or(usize::MAX, |limit| (limit / STEPS_IN_A_LIMIT) as usize);
        held.clamp(SMALLEST_BLOCK, LARGEST_STEP).min(share)
    }

    pub fn mark(&self) -> Mark {
        Mark(self.blocks.iter().map(|block| block.used).collect())
    }

    /// Takes back what was allocated since `mark`. Queued work may still use it, as later work runs after that.
    pub fn rewind(&mut self, mark: &Mark) {
        for (index, block) in self.blocks.iter_mut().enumerate() {
            block.used = mark.0.get(index).copied().unwrap_or(0);
        }
        if self.separate {
            self.blocks.truncate(mark.0.len());
        }
    }

    /// Gives every block back to the driver.
    pub fn release(&mut self) {
        self.blocks.clear();
    }
}
