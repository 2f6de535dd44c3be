//! What two texts have in common, by the shingles of MinHash.

use foldhash::HashSet;

use crate::dedup::MinHash;
use crate::ngrams::{WordHasher, ngram_hashes};

pub struct Overlap<'a> {
    /// The Jaccard similarity of the two sets of shingles.
    pub similarity: f64,
    /// The first text's longest run of shingles that the second has too.
    pub passage: Option<&'a str>,
}

impl<'a> Overlap<'a> {
    pub fn new(a: &'a str, b: &str, ngram: usize) -> Self {
        let in_order = shingles(a, ngram);
        let (of_a, of_b) = (HashSet::from_iter(in_order.iter().copied()), HashSet::from_iter(shingles(b, ngram)));
        let shared = of_a.intersection(&of_b).count();
        let similarity = match of_a.len() + of_b.len() - shared {
            // Rows that have no word are compared by their bytes.
            0 => f64::from(a == b),
            all => shared as f64 / all as f64,
        };
        let (mut start, mut longest) = (0, 0..0);
        for (index, shingle) in in_order.iter().enumerate() {
            if !of_b.contains(shingle) {
                start = index + 1;
            } else if index + 1 - start > longest.len() {
                longest = start..index + 1;
            }
        }
        let passage = (!longest.is_empty()).then(|| {
            let passage = &a[after_words(a, longest.start)..after_words(a, longest.end - 1 + ngram)];
            passage.trim_start_matches(|c: char| !c.is_alphanumeric())
        });
        Self { similarity, passage }
    }
}

/// The chance that two rows of this similarity agree in some band.
pub fn match_chance(similarity: f64, MinHash { bands, band_size, .. }: MinHash) -> f64 {
    1.0 - (1.0 - similarity.powf(band_size as f64)).powf(bands as f64)
}

/// A text of fewer than `ngram` words is one shingle.
fn shingles(text: &str, ngram: usize) -> Vec<u64> {
    let mut words = Vec::new();
    WordHasher::hash_all(text, &mut words);
    ngram_hashes(&words, ngram.min(words.len()).max(1)).collect()
}

/// The byte at which the first `count` words end, or the text's end if it has fewer.
fn after_words(text: &str, count: usize) -> usize {
    let (mut hasher, mut words) = (WordHasher::default(), Vec::new());
    // The hasher gives a word once it has seen the character after it.
    let end = text.char_indices().find(|&(_, c)| {
        hasher.push(c.encode_utf8(&mut [0; 4]), &mut words);
        words.len() >= count
    });
    end.map_or(text.len(), |(at, _)| at)
}
