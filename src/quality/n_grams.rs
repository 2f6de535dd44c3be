//! Finds repeated runs of words. Few n-grams of real text repeat, so a cheap [`sieve`] removes most of the others
//! before the rest go into a hash table. An n-gram is named by the index of its first word.

use std::cmp::Reverse;
use std::hash::{Hash, Hasher};

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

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
            for &first in some {
                let tally = found.entry(NGram { words, first, n: n as u32 }).or_insert((0, Reverse(first)));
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
    let start = |first| mix(words.window(words.span(first, 0).start));
    sieve(&mut for_any_size, start, |first| words.span(first, smallest).len() < WINDOW, cancel)?;

    let repeated_chars = |&n: &usize| {
        let fitting = for_any_size.partition_point(|&first| first as usize + n <= words.count());
        let mut candidates = for_any_size[..fitting].to_vec();
        sieve(&mut candidates, |first| sketch(words, first, n), |_| false, cancel)?;
        let mut seen = HashSet::with_capacity(candidates.len().min(MAX_FIRST_CAPACITY));
        let (mut next, mut chars) = (0, 0);
        for some in candidates.chunks(N_GRAMS_PER_CHECK) {
            cancel.check()?;
            for &first in some {
                if first >= next && !seen.insert(words.joined(first, n)) {
                    chars += char_count(words.joined(first, n));
                    next = first + n as u32;
                }
            }
        }
        Ok(chars)
    };
    sizes.iter().map(repeated_chars).collect()
}

/// Removes most of the candidates whose hash no other has, unless they are exempt. The loops have no branch that
/// depends on the text, which makes them several times faster than a hash table.
fn sieve(
    candidates: &mut Vec<u32>,
    hash: impl Fn(u32) -> u64,
    is_exempt: impl Fn(u32) -> bool,
    cancel: &Cancel,
) -> Result<()> {
    // Each cell has 32 buckets: a bit for "hit once" and one for "hit again". About 1 lone hash in 25 gets through.
    let mut cells = vec![[0u32; 2]; candidates.len() * 3 / 4 + 1];
    let cell_count = cells.len() as u64;
    let bucket = |first| {
        let hash = hash(first);
        ((((hash >> 32) * cell_count) >> 32) as usize, 1 << (hash % 32))
    };
    for some in candidates.chunks(N_GRAMS_PER_CHECK) {
        cancel.check()?;
        for (cell, bit) in some.iter().map(|&first| bucket(first)) {
            let [once, again] = &mut cells[cell];
            *again |= *once & bit;
            *once |= bit;
        }
    }
    let mut kept = 0;
    for index in 0..candidates.len() {
        let first = candidates[index];
        let (cell, bit) = bucket(first);
        candidates[kept] = first;
        kept += usize::from((cells[cell][1] & bit != 0) | is_exempt(first));
    }
    candidates.truncate(kept);
    Ok(())
}

/// A quick hash of an n-gram's length and last bytes, which is equal for n-grams whose joined words are.
#[inline]
fn sketch(words: &Words, first: u32, n: usize) -> u64 {
    let span = words.span(first, n);
    let len = span.len().min(WINDOW);
    mix(words.window(span.end - len) << (8 * (WINDOW - len))).wrapping_add(span.len() as u64)
}

#[inline]
fn mix(bytes: u128) -> u64 {
    // The constants are the first digits of pi.
    let product = u128::from(bytes as u64 ^ 0x243F_6A88_85A3_08D3) * ((bytes >> 64) ^ 0x1319_8A2E_0370_7344);
    (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xA409_3822_299F_31D1).rotate_left(5)
}

fn char_count(utf8: &[u8]) -> u32 {
    utf8.iter().filter(|&&byte| byte & 0xC0 != 0x80).count() as u32
}

/// Equal to another if their words are, one for one.
struct NGram<'a> {
    words: &'a Words,
    first: u32,
    n: u32,
}

impl NGram<'_> {
    fn joined(&self) -> &[u8] {
        self.words.joined(self.first, self.n as usize)
    }

    fn word_lengths(&self) -> impl Iterator<Item = u32> {
        self.words.boundaries(self.first, self.n as usize).array_windows().map(|[start, end]| end - start)
    }
}

impl Hash for NGram<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.joined());
        self.word_lengths().for_each(|len| state.write_u32(len));
    }
}

impl PartialEq for NGram<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.joined() == other.joined() && self.word_lengths().eq(other.word_lengths())
    }
}

impl Eq for NGram<'_> {}
