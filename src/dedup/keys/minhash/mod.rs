//! MinHash on the CPU: from a row's words to its shingles, its signature and its bands' keys.
//!
//! The signature is that of Broder, "On the resemblance and containment of documents" (1997).

#[cfg(test)]
mod tests;

use twox_hash::XxHash3_128;

use crate::cancel::Cancel;
use crate::dedup::MinHash;
use crate::error::Result;
use crate::ngrams::{WordHasher, mix, ngram_hash, ngram_hashes};
use crate::tensor::simd;

/// A row is taken in parts of at most this size, so that a part's shingles stay in the first-level cache.
const PART_BYTES: usize = 4096;

/// These share one load of the coefficients and minima. Their halves fill half of the AVX2 registers.
const SHINGLES_PER_STEP: usize = 4;

/// What SplitMix64 adds to its state for each draw.
const SPLITMIX_INCREMENT: u64 = 0x9E37_79B9_7F4A_7C15;

/// The coefficients a, b and c of a hash function, which maps a shingle to a·low + b·high + c, modulo 2³².
pub fn coefficients(seed: u64, function: usize) -> [u32; 3] {
    let draw = |nth: u64| mix(seed.wrapping_add(SPLITMIX_INCREMENT.wrapping_mul(3 * function as u64 + nth))) as u32;
    [draw(1) | 1, draw(2) | 1, draw(3)]
}

/// The coefficients of all hash functions, laid out for SIMD.
struct HashFunctions {
    a: Vec<u32>,
    b: Vec<u32>,
    c: Vec<u32>,
}

impl HashFunctions {
    fn new(seed: u64, count: usize) -> Self {
        let [a, b, c] = [0, 1, 2].map(|nth| (0..count).map(|function| coefficients(seed, function)[nth]).collect());
        Self { a, b, c }
    }

    /// Lowers each function's minimum to its least value for these shingles.
    fn lower(&self, signature: &mut [u32], shingles: &[u64]) {
        let (steps, rest) = shingles.as_chunks::<SHINGLES_PER_STEP>();
        simd::vectorized(
            #[inline(always)]
            || {
                for &step in steps {
                    self.step(signature, step);
                }
                for &shingle in rest {
                    self.step(signature, [shingle]);
                }
            },
        );
    }

    #[inline(always)]
    fn step<const N: usize>(&self, signature: &mut [u32], shingles: [u64; N]) {
        for (((minimum, a), b), c) in signature.iter_mut().zip(&self.a).zip(&self.b).zip(&self.c) {
            let mut least = *minimum;
            for shingle in shingles {
                let products = a.wrapping_mul(shingle as u32).wrapping_add(b.wrapping_mul((shingle >> 32) as u32));
                least = least.min(products.wrapping_add(*c));
            }
            *minimum = least;
        }
    }
}

/// Signs one row after another. Its memory does not grow with a row's length.
pub struct MinHasher {
    settings: MinHash,
    functions: HashFunctions,
    signature: Vec<u32>,
    words: Vec<u64>,
    shingles: Vec<u64>,
}

impl MinHasher {
    pub fn new(settings: MinHash) -> Self {
        let count = settings.bands * settings.band_size;
        let functions = HashFunctions::new(settings.seed, count);
        Self { settings, functions, signature: vec![0; count], words: Vec::new(), shingles: Vec::new() }
    }

    /// Fills `keys` with the key of each band.
    pub fn sign(&mut self, text: &str, keys: &mut [u32], cancel: &Cancel) -> Result<()> {
        self.compute_signature(text, cancel)?;
        let bands = self.signature.chunks_exact(self.settings.band_size);
        for (band, (key, minima)) in keys.as_chunks_mut().0.iter_mut().zip(bands).enumerate() {
            *key = band_key(band as u64, minima);
        }
        Ok(())
    }

    fn compute_signature(&mut self, text: &str, cancel: &Cancel) -> Result<()> {
        let ngram = self.settings.ngram;
        let (mut hasher, mut rest, mut has_ngram) = (WordHasher::default(), text, false);
        self.signature.fill(u32::MAX);
        self.words.clear();
        loop {
            cancel.check()?;
            let part;
            (part, rest) = rest.split_at(rest.floor_char_boundary(PART_BYTES));
            hasher.push(part, &mut self.words);
            if rest.is_empty() {
                break;
            }
            has_ngram |= self.words.len() >= ngram;
            self.shingles.extend(ngram_hashes(&self.words, ngram));
            self.absorb_shingles();
            // An n-gram that ends in the next part may start with these words.
            self.words.drain(..self.words.len().saturating_sub(ngram - 1));
        }
        hasher.finish(&mut self.words);
        if has_ngram || self.words.len() >= ngram {
            self.shingles.extend(ngram_hashes(&self.words, ngram));
        } else if self.words.is_empty() {
            self.shingles.push(XxHash3_128::oneshot(text.as_bytes()) as u64);
        } else {
            self.shingles.push(ngram_hash(&self.words));
        }
        self.absorb_shingles();
        Ok(())
    }

    /// Lowers the signature by the pending shingles, and forgets them.
    fn absorb_shingles(&mut self) {
        self.functions.lower(&mut self.signature, &self.shingles);
        self.shingles.clear();
    }
}

/// One chain of `mix` has a state of only 64 bits, so the key comes from two that start apart.
fn band_key(band: u64, minima: &[u32]) -> [u32; 3] {
    let (mut x, mut y) = (mix(2 * band + 1), mix(2 * band + 2));
    for &minimum in minima {
        (x, y) = (mix(x.wrapping_add(minimum.into())), mix(y.wrapping_add(minimum.into())));
    }
    [x as u32, (x >> 32) as u32, y as u32]
}
