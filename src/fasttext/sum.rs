//! Adds up the vectors of features.
//!
//! Features are queued and then added together, so that the processor can load many vectors at once. A queue is summed
//! in `f32` and the queues in `f64`, so that long texts lose no precision.

use super::ngrams::{Ngrams, is_continuation};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::tensor::simd;

/// A queue is added up once it has this many features.
const QUEUE_LEN: usize = 256;

pub struct VectorSum<'a> {
    ngrams: &'a Ngrams,
    word_vectors: &'a [f32],
    ngram_vectors: &'a [f32],
    queued_words: Vec<u32>,
    queued_buckets: Vec<u32>,
    totals: Vec<f64>,
    features: u64,
}

impl<'a> VectorSum<'a> {
    pub fn new(ngrams: &'a Ngrams, word_vectors: &'a [f32], ngram_vectors: &'a [f32], width: usize) -> Self {
        let (queued_words, queued_buckets, totals) = (Vec::new(), Vec::new(), vec![0.0; width]);
        Self { ngrams, word_vectors, ngram_vectors, queued_words, queued_buckets, totals, features: 0 }
    }

    pub fn clear(&mut self) {
        self.queued_words.clear();
        self.queued_buckets.clear();
        self.totals.fill(0.0);
        self.features = 0;
    }

    /// Adds the vector of a word of the dictionary, which stands for `features` features.
    #[inline]
    pub fn add_word(&mut self, id: u32, features: u32) {
        self.queued_words.push(id);
        self.features += u64::from(features);
        if self.queued_words.len() >= QUEUE_LEN {
            self.flush();
        }
    }

    #[inline]
    pub fn add_word_ngram(&mut self, hash: u64) {
        self.queued_buckets.push((hash % u64::from(self.ngrams.buckets)) as u32);
        if self.queued_buckets.len() >= QUEUE_LEN {
            self.flush();
        }
    }

    #[inline]
    pub fn add_char_ngrams(&mut self, word: &[u8], cancel: &Cancel) -> Result<()> {
        if self.ngrams.max_chars == 0 {
            return Ok(());
        }
        self.ngrams.push_prefixes(word, &mut self.queued_buckets);
        for start in (0..word.len()).filter(|&start| !is_continuation(word[start])) {
            self.ngrams.push_from(&word[start..], &mut self.queued_buckets);
            if self.queued_buckets.len() >= QUEUE_LEN {
                cancel.check()?;
                self.flush();
            }
        }
        Ok(())
    }

    /// The sum of the vectors, and the number of features in it.
    pub fn finish(&mut self) -> (&[f64], u64) {
        self.flush();
        (&self.totals, self.features)
    }

    fn flush(&mut self) {
        simd::vectorized(
            #[inline(always)]
            || {
                if let Some(kept) = &self.ngrams.kept {
                    kept.replace_by_rows(&mut self.queued_buckets);
                }
                add_rows(self.word_vectors, &self.queued_words, &mut self.totals);
                add_rows(self.ngram_vectors, &self.queued_buckets, &mut self.totals);
            },
        );
        self.features += self.queued_buckets.len() as u64;
        self.queued_words.clear();
        self.queued_buckets.clear();
    }
}

/// Adds some rows of `vectors`, which is as wide as `totals`.
#[inline(always)]
fn add_rows(vectors: &[f32], rows: &[u32], totals: &mut [f64]) {
    let done = add_columns::<64>(vectors, rows, totals, 0);
    let done = add_columns::<16>(vectors, rows, totals, done);
    let done = add_columns::<4>(vectors, rows, totals, done);
    add_columns::<1>(vectors, rows, totals, done);
}

/// Adds the columns from `first` on, `N` at a time so that their sums stay in registers. Returns the first one left.
#[inline(always)]
fn add_columns<const N: usize>(vectors: &[f32], rows: &[u32], totals: &mut [f64], mut first: usize) -> usize {
    let width = totals.len();
    while first + N <= width {
        let mut sums = [0.0; N];
        for &row in rows {
            let values = &vectors[row as usize * width + first..][..N];
            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        }
        totals[first..].iter_mut().zip(sums).for_each(|(total, sum): (_, f32)| *total += f64::from(sum));
        first += N;
    }
    first
}
