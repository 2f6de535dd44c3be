//! The table from two adjacent symbols to the symbol that they merge into.

use std::hint::select_unpredictable;

use crate::tokenizer::cpu::simd;

const SYMBOL_BITS: u32 = 21;

/// Larger than every symbol, so it is the worst rank.
pub const NO_MERGE: u32 = (1 << SYMBOL_BITS) - 1;

/// Stands at both ends of a sequence of symbols, and merges with nothing.
pub const SENTINEL: u32 = NO_MERGE - 1;

/// The symbols below this are single bytes.
pub const BYTES: u32 = 256;

/// Cuckoo hashing starts to fail when the table is half full.
const ENTRIES_PER_PAIR: f64 = 2.3;
const MAX_EVICTIONS: usize = 500;
const EMPTY: u64 = u64::MAX;

/// A cuckoo hash table. A pair is in one of two entries, so a lookup has no branch and several can be in flight.
pub struct MergeTable {
    /// Each packs the left, the right and the merged symbol.
    entries: Vec<u64>,
    /// A direct table for the pairs of two single bytes, which are what most words start as.
    byte_pairs: Vec<u32>,
}

impl MergeTable {
    pub fn with_capacity(pairs: usize) -> Self {
        let entries = vec![EMPTY; (pairs as f64 * ENTRIES_PER_PAIR) as usize + 16];
        Self { entries, byte_pairs: vec![NO_MERGE; (BYTES * BYTES) as usize] }
    }

    #[inline(always)]
    pub fn prefetch(&self, left: u32, right: u32) {
        for position in self.positions(pack(left, right)) {
            simd::prefetch(&self.entries[position]);
        }
    }

    /// Like [`MergeTable::get`], but faster for symbols that are likely to be single bytes.
    #[inline(always)]
    pub fn get_initial(&self, left: u32, right: u32) -> u32 {
        if (left | right) < BYTES { self.byte_pairs[(left * BYTES + right) as usize] } else { self.get(left, right) }
    }

    #[inline(always)]
    pub fn get(&self, left: u32, right: u32) -> u32 {
        let pair = pack(left, right);
        let [first, second] = self.positions(pair);
        let (first, second) = (self.entries[first], self.entries[second]);
        let entry = select_unpredictable(first >> SYMBOL_BITS == pair, first, second);
        select_unpredictable(entry >> SYMBOL_BITS == pair, entry as u32 & NO_MERGE, NO_MERGE)
    }

    /// The pair must not be in the table yet.
    pub fn insert(&mut self, left: u32, right: u32, merged: u32) {
        if (left | right) < BYTES {
            self.byte_pairs[(left * BYTES + right) as usize] = merged;
        }
        self.insert_entry(pack(left, right) << SYMBOL_BITS | u64::from(merged));
    }

    fn insert_entry(&mut self, mut entry: u64) {
        let mut evicted_from = usize::MAX;
        for _ in 0..MAX_EVICTIONS {
            let [first, second] = self.positions(entry >> SYMBOL_BITS);
            let prefers_second =
                first == evicted_from || (self.entries[first] != EMPTY && self.entries[second] == EMPTY);
            evicted_from = if prefers_second { second } else { first };
            entry = std::mem::replace(&mut self.entries[evicted_from], entry);
            if entry == EMPTY {
                return;
            }
        }
        let larger = vec![EMPTY; self.entries.len() + self.entries.len() / 8];
        let old = std::mem::replace(&mut self.entries, larger).into_iter().filter(|&old| old != EMPTY);
        old.chain([entry]).for_each(|entry| self.insert_entry(entry));
    }

    #[inline(always)]
    fn positions(&self, pair: u64) -> [usize; 2] {
        let position =
            |multiplier: u64| ((u128::from(pair.wrapping_mul(multiplier)) * self.entries.len() as u128) >> 64) as usize;
        [position(0x9E37_79B9_7F4A_7C15), position(0xD6E8_FEB8_6659_FD93)]
    }
}

#[inline(always)]
fn pack(left: u32, right: u32) -> u64 {
    u64::from(left) << SYMBOL_BITS | u64::from(right)
}
