//! Merges a run of symbols in place. A merged symbol is its own rank, so the lowest symbol goes first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::pairs::{NO_MERGE, Pairs};
use crate::stages::tokenize::cpu::simd::{self, Simd, Task};

/// The longest run that is merged by scanning: a bit of a `u64` for each symbol and for each end.
pub const MAX_SCANNED: usize = 62;

/// Stands at both ends of a run, and merges with nothing.
const EDGE: u32 = NO_MERGE - 1;

pub fn merge(pairs: &Pairs, symbols: &mut Vec<u32>) {
    match symbols.len() {
        0..=1 => {}
        2..=14 => simd::dispatch(Scan::<16> { pairs, symbols }),
        15..=30 => simd::dispatch(Scan::<32> { pairs, symbols }),
        31..=MAX_SCANNED => simd::dispatch(Scan::<64> { pairs, symbols }),
        _ => merge_by_heap(pairs, symbols),
    }
}

/// Finds each merge as the minimum of `N` candidates, which takes a few vector instructions.
struct Scan<'a, const N: usize> {
    pairs: &'a Pairs,
    symbols: &'a mut Vec<u32>,
}

impl<const N: usize> Task for Scan<'_, N> {
    type Output = ();

    #[inline(always)]
    fn run(self, _: impl Simd) {
        let Self { pairs, symbols } = self;
        let len = symbols.len();
        let mut run = [EDGE; N];
        run[1..=len].copy_from_slice(symbols);
        // The rank above the place, so that of equal ranks the leftmost is the least.
        let candidate = |merged: u32, place: usize| merged * N as u32 + place as u32;
        let mut candidates = [u32::MAX; N];
        for place in 1..len {
            candidates[place] = candidate(pairs.get(run[place], run[place + 1]), place);
        }

        let mut alive = u64::MAX >> (MAX_SCANNED - len);
        loop {
            let best = candidates.iter().fold(u32::MAX, |best, &other| best.min(other));
            let (merged, place) = (best / N as u32, best as usize % N);
            if merged >= NO_MERGE {
                break;
            }
            let later = alive & (!1 << place);
            let absorbed = later.trailing_zeros() as usize % N;
            let next = (later & (later - 1)).trailing_zeros() as usize % N;
            let previous = (63 - (alive & !(u64::MAX << place)).leading_zeros()) as usize % N;
            alive ^= 1 << absorbed;
            run[place] = merged;
            candidates[absorbed] = u32::MAX;
            candidates[previous] = candidate(pairs.get(run[previous], merged), previous);
            candidates[place] = candidate(pairs.get(merged, run[next]), place);
        }

        alive ^= 1 | 2 << len;
        symbols.truncate(alive.count_ones() as usize);
        for symbol in symbols {
            *symbol = run[alive.trailing_zeros() as usize % N];
            alive &= alive - 1;
        }
    }
}

fn merge_by_heap(pairs: &Pairs, symbols: &mut Vec<u32>) {
    symbols.insert(0, EDGE);
    symbols.push(EDGE);
    let mut next: Vec<usize> = (1..=symbols.len()).collect();
    let mut previous: Vec<usize> = (0..symbols.len()).map(|place| place.saturating_sub(1)).collect();
    let candidate = |symbols: &[u32], left: usize, right: usize| match pairs.get(symbols[left], symbols[right]) {
        NO_MERGE => None,
        merged => Some(Reverse((merged, left))),
    };
    let mut heap: BinaryHeap<_> = (1..symbols.len()).filter_map(|right| candidate(symbols, right - 1, right)).collect();
    while let Some(best @ Reverse((merged, place))) = heap.pop() {
        let absorbed = next[place];
        // One of the two may have merged otherwise since.
        if candidate(symbols, place, absorbed) != Some(best) {
            continue;
        }
        symbols[place] = merged;
        symbols[absorbed] = EDGE;
        next[place] = next[absorbed];
        previous[next[place]] = place;
        heap.extend(candidate(symbols, previous[place], place));
        heap.extend(candidate(symbols, place, next[place]));
    }
    symbols.retain(|&symbol| symbol != EDGE);
}
