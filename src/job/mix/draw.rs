//! Chooses the documents of one input that fill its quota of tokens.
//!
//! After the whole epochs, documents are taken by increasing key, until one no longer fits. The gap that is left can be as
//! large as that document, which a small quota cannot afford. So it is filled with the next documents that fit. Or else the
//! document is taken, and the excess is given back from the last ones before it: whichever comes closer.

use crate::error::Result;
use crate::sink::{ALL_KEYS, Draws, Keys};

/// About so many documents on each side of the first that does not fit are looked at. The result depends on it.
const NEIGHBOURS: f64 = 4096.0;
/// A range of keys with more documents than this is divided again, instead of being loaded.
const MAX_LOADED: f64 = 250_000.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Document {
    pub key: u64,
    pub tokens: u64,
}

/// Returns the draws, and the tokens that they take. `sums` has the tokens of so many `documents` in equal ranges of keys,
/// and `visit` gives those in any range.
pub fn fill(
    quota: u64,
    documents: u64,
    sums: &[u64],
    visit: impl Fn(&Keys, &mut (dyn FnMut(Document) + Send)) -> Result<()>,
) -> Result<(Draws, u64)> {
    let available = sums.iter().sum::<u64>().max(1);
    let mut draws = Draws { whole_epochs: quota / available, ..Draws::default() };
    let (mut keys, mut sums, mut wanted) = (ALL_KEYS, sums.to_vec(), quota % available);
    if wanted == 0 {
        return Ok((draws, quota));
    }
    let documents_in = |keys: u128| keys as f64 / ALL_KEYS.end as f64 * documents as f64;
    // Each round narrows `keys`, and takes all documents before them.
    loop {
        let width = (keys.end - keys.start).div_ceil(sums.len() as u128);
        let (last, margin) =
            (count_that_fit(sums.iter().copied(), wanted), (NEIGHBOURS / documents_in(width)) as usize);
        let (first, end) = (last.saturating_sub(margin), sums.len().min(last + margin + 1));
        wanted -= sums[..first].iter().sum::<u64>();
        keys = keys.start + first as u128 * width..keys.end.min(keys.start + end as u128 * width);
        if documents_in(keys.end - keys.start) <= MAX_LOADED {
            break;
        }
        let width = (keys.end - keys.start).div_ceil(sums.len() as u128);
        sums.fill(0);
        visit(&keys, &mut |document| {
            sums[((u128::from(document.key) - keys.start) / width) as usize] += document.tokens
        })?;
    }
    let mut near = Vec::new();
    visit(&keys, &mut |document| near.push(document))?;
    near.sort_unstable();

    let (taken, others) = near.split_at(count_that_fit(near.iter().map(|document| document.tokens), wanted));
    let gap = wanted - taken.iter().map(|document| document.tokens).sum::<u64>();
    let (&too_long, later) = others.split_first().expect("the range has more tokens than are wanted");
    let (added, short) = first_fit(later.iter(), gap);
    let (returned, excess) = first_fit(taken.iter().rev(), too_long.tokens - gap);
    draws.threshold = too_long.key;
    // An input that has a share gets at least one document.
    if short <= excess && short < quota {
        draws.exceptions.extend(added);
        Ok((draws, quota - short))
    } else {
        draws.exceptions.extend(returned.into_iter().chain([too_long.key]));
        Ok((draws, quota + excess))
    }
}

/// How many of the first `amounts` add up to at most `room`.
fn count_that_fit(amounts: impl Iterator<Item = u64>, room: u64) -> usize {
    amounts.scan(room, |room, amount| room.checked_sub(amount).map(|left| *room = left)).count()
}

/// The keys of the documents that still fit when their turn comes, and the room that they leave.
fn first_fit<'a>(documents: impl Iterator<Item = &'a Document>, mut room: u64) -> (Vec<u64>, u64) {
    let fits = |document: &&Document| {
        document.tokens > 0 && room.checked_sub(document.tokens).map(|left| room = left).is_some()
    };
    (documents.filter(fits).map(|document| document.key).collect(), room)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Returns the tokens that a plain loop finds taken, and the most documents that were loaded at once.
    fn taken(documents: &[Document], ranges: usize, quota: u64) -> (u64, usize) {
        let (mut sums, last_visited) = (vec![0; ranges], Cell::new(0));
        documents.iter().for_each(|it| sums[((u128::from(it.key) * ranges as u128) >> 64) as usize] += it.tokens);
        let visit = |keys: &Keys, each: &mut (dyn FnMut(Document) + Send)| {
            last_visited.set(documents.iter().filter(|it| keys.contains(&it.key.into())).map(|&it| each(it)).count());
            Ok(())
        };
        let (draws, reported) = fill(quota, documents.len() as u64, &sums, visit).unwrap();
        let taken = documents.iter().map(|document| draws.copies(document.key) * document.tokens).sum();
        assert_eq!(reported, taken);
        (taken, last_visited.get())
    }

    /// One in fifty is a hundred times as long as the others.
    fn documents(count: usize, random: &mut fastrand::Rng) -> Vec<Document> {
        let longest = |index: usize| if index.is_multiple_of(50) { 100_000 } else { 1000 };
        (0..count).map(|index| Document { key: random.u64(..), tokens: random.u64(..longest(index)) }).collect()
    }

    #[test]
    fn long_documents_do_not_upset_the_total() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let documents = documents(random.usize(1000..10_000), &mut random);
            let available: u64 = documents.iter().map(|document| document.tokens).sum();
            for quota in [100_000, available - 1, available, available + 1, random.u64(100_000..3 * available)] {
                assert!(taken(&documents, 256, quota).0.abs_diff(quota) < 500, "{quota} of {available}");
            }
        }
    }

    #[test]
    fn a_large_input_is_never_loaded_whole() {
        let documents = documents(1_200_000, &mut fastrand::Rng::with_seed(2));
        let (taken, loaded) = taken(&documents, 4, 700_000_000);
        assert_eq!(taken, 700_000_000);
        assert!(loaded < 100_000, "{loaded}");
    }

    #[test]
    fn a_quota_below_every_length_still_takes_a_document() {
        assert_eq!(taken(&[Document { key: 5, tokens: 90 }, Document { key: u64::MAX, tokens: 80 }], 256, 10).0, 90);
    }
}
