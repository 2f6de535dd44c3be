//! The set of the benchmarks' n-grams. `hip/decontaminate.hip` reads the same arrays.
//!
//! The set keeps the hash of every word of the benchmarks, and an n-gram is a [`Span`] of those. A hash table with linear
//! probing finds an n-gram's first position, and every hit is confirmed word by word.
//!
//! Short items give n-grams of other lengths, and a row has to be tried with each length. So a Bloom filter comes first,
//! which has the first words of every n-gram. Most words of a row cost one read of it, and nothing more.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use crate::ngrams::{ngram_hash, ngram_hashes};

/// A slot has one byte for an n-gram's length.
pub const MAX_NGRAM: usize = u8::MAX as usize;

/// A slot has 32 bits for a position, and their largest value stands for none.
pub const MAX_WORDS: usize = u32::MAX as usize;

/// With four bits set for each, about 1 in 200 of other n-grams passes the filter.
const NGRAMS_PER_FILTER_WORD: usize = 4;

/// The filter and the table may be far larger than the caches, so the memory of this many n-grams is fetched together.
const FETCHED_TOGETHER: usize = 64;

const EMPTY: u64 = 0;

/// Consecutive words of the benchmarks.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: u32,
    pub len: u32,
}

impl Span {
    fn of(self, words: &[u64]) -> &[u64] {
        &words[self.start as usize..][..self.len as usize]
    }

    /// An item's n-grams, or the whole of it if it is shorter.
    fn ngrams(self, ngram: usize) -> impl ExactSizeIterator<Item = Self> {
        let len = self.len.min(ngram as u32);
        (self.start..self.start + (self.len - len) + 1).map(move |start| Self { start, len })
    }
}

pub struct NgramIndex {
    pub words: Vec<u64>,
    /// Has the first [`NgramIndex::shortest`] words of each n-gram.
    pub filter: Vec<u64>,
    /// From the top, a slot has 24 bits of an n-gram's hash, 8 of its length and 32 of its position.
    pub slots: Vec<u64>,
    /// The lengths that n-grams have, from the shortest up. There is at least one.
    pub lengths: Vec<u8>,
}

impl NgramIndex {
    /// `items` are spans of `words`, and none is empty.
    pub fn new(words: Vec<u64>, items: &[Span], ngram: usize) -> Self {
        let mut has_length = [false; MAX_NGRAM + 1];
        has_length[ngram] = true;
        items.iter().for_each(|item| has_length[ngram.min(item.len as usize)] = true);
        let lengths: Vec<u8> = (0..=u8::MAX).filter(|&len| has_length[usize::from(len)]).collect();

        let count: usize = items.iter().map(|item| item.ngrams(ngram).len()).sum();
        let zeros = |len| (0..len).into_par_iter().map(|_| AtomicU64::new(0)).collect();
        let builder = Builder {
            words: &words,
            filter: zeros(count / NGRAMS_PER_FILTER_WORD + 1),
            // A third of the slots stay empty, so that a search soon meets one.
            slots: zeros(count + count / 2 + 1),
            shortest: lengths[0].into(),
        };
        let add = |mut waiting: Vec<Span>, ngram| {
            waiting.push(ngram);
            if waiting.len() == FETCHED_TOGETHER {
                builder.insert_all(&waiting);
                waiting.clear();
            }
            waiting
        };
        let ngrams = items.par_iter().flat_map_iter(|item| item.ngrams(ngram));
        ngrams.fold(Vec::new, add).for_each(|rest| builder.insert_all(&rest));

        // Collecting reuses the memory.
        let plain = |cells: Vec<AtomicU64>| cells.into_iter().map(AtomicU64::into_inner).collect();
        let (filter, slots) = (plain(builder.filter), plain(builder.slots));
        Self { words, filter, slots, lengths }
    }

    pub fn shortest(&self) -> usize {
        self.lengths[0].into()
    }

    pub fn longest(&self) -> usize {
        self.lengths[self.lengths.len() - 1].into()
    }

    /// The first position in the benchmarks of any n-gram that `words` has.
    pub fn first_match(&self, words: &[u64]) -> Option<u32> {
        let (mut hashes, mut first) = (ngram_hashes(words, self.shortest()), None);
        let mut group = [0; FETCHED_TOGETHER];
        for group_start in (0..words.len()).step_by(FETCHED_TOGETHER) {
            let len = group.iter_mut().zip(&mut hashes).map(|(place, hash)| *place = hash).count();
            // This loop does so little that the processor has all its reads under way at once.
            let mut cells = [0; FETCHED_TOGETHER];
            for (cell, &hash) in cells.iter_mut().zip(&group[..len]) {
                *cell = self.filter[place(hash, self.filter.len())];
            }
            for at in (0..len).filter(|&at| filter_bits(group[at]) & !cells[at] == 0) {
                let ngrams = self.lengths.iter().map_while(|&len| words[group_start + at..].get(..len.into()));
                first = ngrams.filter_map(|ngram| self.find(ngram)).chain(first).min();
            }
        }
        first
    }

    fn find(&self, ngram: &[u64]) -> Option<u32> {
        let hash = ngram_hash(ngram);
        let probed = probe(hash, self.slots.len()).map(|at| self.slots[at]);
        probed.take_while(|&slot| slot != EMPTY).find(|&slot| holds(slot, hash, ngram, &self.words)).map(position)
    }
}

/// The index while threads fill it. The order of the slots depends on their timing, but no answer does.
struct Builder<'a> {
    words: &'a [u64],
    filter: Vec<AtomicU64>,
    slots: Vec<AtomicU64>,
    shortest: usize,
}

impl Builder<'_> {
    fn insert_all(&self, ngrams: &[Span]) {
        let mut hashes = [(0, 0); FETCHED_TOGETHER];
        for (hashes, ngram) in hashes.iter_mut().zip(ngrams) {
            let words = ngram.of(self.words);
            *hashes = (ngram_hash(&words[..self.shortest]), ngram_hash(words));
        }
        // An atomic update waits for its memory alone, but plain reads overlap.
        for &(start_hash, hash) in &hashes[..ngrams.len()] {
            let cells =
                [&self.filter[place(start_hash, self.filter.len())], &self.slots[place(hash, self.slots.len())]];
            std::hint::black_box(cells.map(|cell| cell.load(Relaxed)));
        }
        for (&ngram, &(start_hash, hash)) in ngrams.iter().zip(&hashes) {
            self.filter[place(start_hash, self.filter.len())].fetch_or(filter_bits(start_hash), Relaxed);
            self.insert(ngram, hash);
        }
    }

    fn insert(&self, ngram: Span, hash: u64) {
        let words = ngram.of(self.words);
        let new = u64::from(tag(hash, words)) << 32 | u64::from(ngram.start);
        for slot in probe(hash, self.slots.len()).map(|at| &self.slots[at]) {
            let Err(old) = slot.fetch_update(Relaxed, Relaxed, |old| (old == EMPTY).then_some(new)) else { return };
            if holds(old, hash, words, self.words) {
                // The two differ only in their positions.
                slot.fetch_min(new, Relaxed);
                return;
            }
        }
    }
}

/// Scales a hash to an index below `len`. That uses its high bits, which leaves the low ones for tags and the filter.
fn place(hash: u64, len: usize) -> usize {
    ((u128::from(hash) * len as u128) >> 64) as usize
}

fn probe(hash: u64, slots: usize) -> impl Iterator<Item = usize> {
    let first = place(hash, slots);
    (first..slots).chain(0..first)
}

fn filter_bits(hash: u64) -> u64 {
    1 << (hash & 63) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63) | 1 << (hash >> 18 & 63)
}

/// The upper half of an n-gram's slot.
fn tag(hash: u64, ngram: &[u64]) -> u32 {
    (hash as u32) << 8 | ngram.len() as u32
}

fn position(slot: u64) -> u32 {
    slot as u32
}

/// Whether `slot` is that of `ngram`, which has this hash. `words` are the benchmarks'.
fn holds(slot: u64, hash: u64, ngram: &[u64], words: &[u64]) -> bool {
    (slot >> 32) as u32 == tag(hash, ngram) && words[position(slot) as usize..].starts_with(ngram)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An n-gram's hash is a polynomial, so another with the same hash is easy to make.
    #[test]
    fn an_equal_hash_is_not_a_match() {
        let (ngram, other) = ([1, 5], [0, 5 + 0xBB67_AE85_84CA_A73B]);
        assert_eq!(ngram_hash(&ngram), ngram_hash(&other));
        let index = NgramIndex::new(ngram.to_vec(), &[Span { start: 0, len: 2 }], 2);
        assert_eq!((index.first_match(&ngram), index.first_match(&other)), (Some(0), None));
    }
}
