//! Finds repeated runs of words. Few n-grams of real text repeat, so a cheap [`sieve`] removes most of the others
//! before the rest are compared by a 64-bit hash. An n-gram is named by the index of its first word.

use std::cmp::Reverse;

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use twox_hash::XxHash3_64;

use super::words::{WINDOW, Words};
use crate::cancel::Cancel;
use crate::error::Result;

const N_GRAMS_PER_CHECK: usize = 1 << 14;
/// A table starts no larger than this, because its many n-grams may all be equal.
const MAX_FIRST_CAPACITY: usize = 1 << 14;

/// For each of `sizes`, which must ascend: how often the commonest n-gram occurs, and its characters without spaces.
/// Of equally common ones it is the first. Both are 0 if the text has fewer than n words.
pub fn commonest(words: &Words, sizes: impl Iterator<Item = usize>, cancel: &Cancel) -> Result<Vec<[u32; 2]>> {
    // An n-gram can repeat only where the shorter ones that it starts with do.
    let mut candidates: Vec<u32> = (0..words.count() as u32).collect();
    let commonest = |n: usize| {
        if words.count() < n {
            return Ok([0, 0]);
        }
        candidates.truncate(candidates.partition_point(|&first| first as usize + n <= words.count()));
        sieve(&mut candidates, |first| sketch(words, first, n), |_| false, cancel)?;
        let mut found = HashMap::with_capacity(candidates.len().min(MAX_FIRST_CAPACITY));
        let mut best = (1, Reverse(0));
        for some in candidates.chunks(N_GRAMS_PER_CHECK) {
            cancel.check()?;
            for (first, key) in with_keys(some, |first| word_for_word_hash(words, first, n)) {
                let tally = found.entry(key).or_insert((0, Reverse(first)));
                tally.0 += 1;
                best = best.max(*tally);
            }
        }
        Ok([best.0, char_count(words.joined(best.1.0, n))])
    };
    sizes.map(commonest).collect()
}

/// For each of `sizes`, the characters of the n-grams that repeat an earlier one.
///
/// The scan moves on by a word, or past a whole n-gram that it has met before. As in datatrove, n-grams are compared
/// with their words joined, so `a bc` repeats `ab c`.
pub fn repeated_chars(words: &Words, sizes: &[usize], cancel: &Cancel) -> Result<Vec<u32>> {
    let Some(&smallest) = sizes.iter().min() else { return Ok(Vec::new()) };
    // Two equal n-grams of any size start with the same window of bytes, unless they are shorter than one.
    let mut for_any_size: Vec<u32> = (0..(words.count() + 1).saturating_sub(smallest) as u32).collect();
    let start = |first| {
        let at = words.span(first, 0).start;
        mix(words.eight_bytes(at), words.eight_bytes(at + 8))
    };
    sieve(&mut for_any_size, start, |first| words.span(first, smallest).len() < WINDOW, cancel)?;

    let repeated_chars = |&n: &usize| {
        let fitting = for_any_size.partition_point(|&first| first as usize + n <= words.count());
        let mut candidates = for_any_size[..fitting].to_vec();
        // In a text that is mostly repeats, another sieve would remove little.
        if candidates.len() < words.count() / 2 {
            sieve(&mut candidates, |first| sketch(words, first, n), |_| false, cancel)?;
        }
        let mut seen = HashSet::with_capacity(candidates.len().min(MAX_FIRST_CAPACITY));
        let (mut next, mut chars) = (0, 0);
        for some in candidates.chunks(N_GRAMS_PER_CHECK) {
            cancel.check()?;
            for (first, key) in with_keys(some, |first| XxHash3_64::oneshot(words.joined(first, n))) {
                if first >= next && !seen.insert(key) {
                    chars += char_count(words.joined(first, n));
                    next = first + n as u32;
                }
            }
        }
        Ok(chars)
    };
    sizes.iter().map(repeated_chars).collect()
}

/// Hashing ahead of the look-ups lets the processor wait for several places of a large table at once.
fn with_keys(n_grams: &[u32], key: impl Fn(u32) -> u64) -> Vec<(u32, u64)> {
    n_grams.iter().map(|&first| (first, key(first))).collect()
}

fn word_for_word_hash(words: &Words, first: u32, n: usize) -> u64 {
    let joined = XxHash3_64::oneshot(words.joined(first, n));
    (1..n).fold(joined, |hash, before| mix(hash, words.span(first, before).len() as u64))
}

/// Removes most of the candidates whose hash no other has, unless they are exempt. The loops have no branch that
/// depends on the text, which makes them several times faster than a hash table.
#[inline(always)]
fn sieve(
    candidates: &mut Vec<u32>,
    hash: impl Fn(u32) -> u64,
    is_exempt: impl Fn(u32) -> bool,
    cancel: &Cancel,
) -> Result<()> {
    // A bucket has a bit for "hit once" and one for "hit again". About 1 lone hash in 32 shares its bucket.
    let mut cells = vec![[0u32; 2]; (candidates.len() + 1).min(u32::MAX as usize / 32)];
    let bucket_count = 32 * cells.len() as u64;
    let mut buckets = Vec::with_capacity(candidates.len());
    for some in candidates.chunks(N_GRAMS_PER_CHECK) {
        cancel.check()?;
        buckets.extend(some.iter().map(|&first| {
            let bucket = (((hash(first) >> 32) * bucket_count) >> 32) as u32;
            let [once, again] = &mut cells[bucket as usize / 32];
            *again |= *once & 1 << (bucket % 32);
            *once |= 1 << (bucket % 32);
            bucket
        }));
    }
    let mut kept = 0;
    for (index, bucket) in buckets.into_iter().enumerate() {
        let (first, [_, again]) = (candidates[index], cells[bucket as usize / 32]);
        candidates[kept] = first;
        kept += usize::from((again >> (bucket % 32) & 1 != 0) | is_exempt(first));
    }
    candidates.truncate(kept);
    Ok(())
}

/// A quick hash of an n-gram's length and its first and last eight bytes, with its words joined.
#[inline(always)]
fn sketch(words: &Words, first: u32, n: usize) -> u64 {
    let span = words.span(first, n);
    let len = span.len().min(8);
    let [head, tail] = [span.start, span.end - len].map(|at| words.eight_bytes(at) << (64 - 8 * len));
    mix(head, tail.wrapping_add(span.len() as u64))
}

#[inline(always)]
fn mix(a: u64, b: u64) -> u64 {
    // The constants are the first digits of pi.
    let product = u128::from(a ^ 0x243F_6A88_85A3_08D3) * u128::from(b ^ 0x1319_8A2E_0370_7344);
    product as u64 ^ (product >> 64) as u64
}

fn char_count(utf8: &[u8]) -> u32 {
    utf8.iter().filter(|&&byte| byte & 0xC0 != 0x80).count() as u32
}
