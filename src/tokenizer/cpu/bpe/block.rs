//! Merges a block of up to 62 symbols. A merged symbol's number is its rank, so the lowest result is the next merge.
//!
//! Each merge waits for two lookups in a table that is too large for the processor's cache. So many [`Block`]s take
//! turns: one makes a merge and prefetches what its next merge needs, while the others make theirs.

use super::merge_table::{MergeTable, NO_MERGE, SENTINEL};
use crate::tokenizer::cpu::simd::{self, Simd, SimdTask};

const POSITIONS: usize = u64::BITS as usize;

/// One position at each end holds a sentinel.
pub const MAX_SYMBOLS: usize = POSITIONS - 2;

/// Enough blocks to hide the wait for memory, and few enough to stay in the L1 cache.
pub const BLOCKS_AT_ONCE: usize = 48;

#[derive(Clone)]
#[repr(C, align(64))]
pub struct Block {
    symbols: [u32; POSITIONS],
    /// What each symbol and the next would merge into, times [`POSITIONS`], plus its position. So the smallest
    /// candidate is the leftmost of the best rank.
    candidates: [u32; POSITIONS],
    /// A bit for each position that holds a symbol or a sentinel.
    occupied: u64,
    /// The positions of the previous symbol, the symbol just merged and the next one. The candidates of the first two
    /// have not been looked up yet.
    last_merge: [usize; 3],
    len: usize,
}

impl Default for Block {
    fn default() -> Self {
        Self {
            symbols: [SENTINEL; POSITIONS],
            candidates: [u32::MAX; POSITIONS],
            occupied: 0,
            last_merge: [0; 3],
            len: 0,
        }
    }
}

impl Block {
    /// Replaces the contents with at most [`MAX_SYMBOLS`] symbols.
    #[inline]
    pub fn load(&mut self, symbols: impl Iterator<Item = u32>) {
        let mut len = 0;
        symbols.for_each(|symbol| {
            len += 1;
            self.symbols[len] = symbol;
        });
        self.symbols[len + 1] = SENTINEL;
        self.len = len;
        self.occupied = u64::MAX >> (MAX_SYMBOLS - len);
    }

    /// Appends the symbols that are left.
    #[inline]
    pub fn unload(&self, symbols: &mut Vec<u32>) {
        let mut positions = self.occupied ^ (1 | 2 << self.len);
        symbols.extend((0..positions.count_ones()).map(|_| {
            let position = positions.trailing_zeros() as usize;
            positions &= positions - 1;
            self.symbols[position % POSITIONS]
        }));
    }

    /// Makes the first merge, if there is one.
    #[inline(always)]
    fn start(&mut self, table: &MergeTable) -> bool {
        self.candidates = [u32::MAX; POSITIONS];
        let mut best = u32::MAX;
        for position in 1..self.len.min(MAX_SYMBOLS) {
            self.candidates[position] =
                candidate(table.get_initial(self.symbols[position], self.symbols[position + 1]), position);
            best = best.min(self.candidates[position]);
        }
        self.merge(table, best)
    }

    /// Makes the next merge, if there is one.
    #[inline(always)]
    fn step(&mut self, simd: impl Simd, table: &MergeTable) -> bool {
        let (previous, position, next) =
            (self.last_merge[0] % POSITIONS, self.last_merge[1] % POSITIONS, self.last_merge[2] % POSITIONS);
        // This comes before the stores below, because a vector load after them would have to wait.
        let best = simd.min(&self.candidates);
        let left = candidate(table.get(self.symbols[previous], self.symbols[position]), previous);
        let right = candidate(table.get(self.symbols[position], self.symbols[next]), position);
        self.candidates[previous] = left;
        self.candidates[position] = right;
        self.merge(table, best.min(left).min(right))
    }

    #[inline(always)]
    fn merge(&mut self, table: &MergeTable, best: u32) -> bool {
        let (symbol, position) = (best / POSITIONS as u32, best as usize % POSITIONS);
        if symbol >= NO_MERGE {
            return false;
        }
        let later = self.occupied & (!1 << position);
        let absorbed = later.trailing_zeros() as usize % POSITIONS;
        let next = (later & (later - 1)).trailing_zeros() as usize % POSITIONS;
        let previous = (self.occupied & !(u64::MAX << position) | 1).ilog2() as usize;
        self.occupied ^= 1 << absorbed;
        self.symbols[position] = symbol;
        self.last_merge = [previous, position, next];
        for stale in [previous, position, absorbed] {
            self.candidates[stale] = u32::MAX;
        }
        table.prefetch(self.symbols[previous], symbol);
        table.prefetch(symbol, self.symbols[next]);
        true
    }
}

#[inline(always)]
fn candidate(symbol: u32, position: usize) -> u32 {
    symbol * POSITIONS as u32 + position as u32
}

/// Makes every possible merge in up to [`BLOCKS_AT_ONCE`] blocks.
pub fn merge_all(table: &MergeTable, blocks: &mut [Block]) {
    simd::dispatch(MergeInTurn { table, blocks });
}

struct MergeInTurn<'a> {
    table: &'a MergeTable,
    blocks: &'a mut [Block],
}

impl SimdTask for MergeInTurn<'_> {
    type Output = ();

    #[inline(always)]
    fn run(self, simd: impl Simd) {
        let mut active = 0u64;
        for (index, block) in self.blocks.iter_mut().enumerate() {
            active |= u64::from(block.start(self.table)) << index;
        }
        while active != 0 {
            let mut waiting = active;
            while waiting != 0 {
                let index = waiting.trailing_zeros() as usize;
                active ^= u64::from(!self.blocks[index].step(simd, self.table)) << index;
                waiting &= waiting - 1;
            }
        }
    }
}
