//! Computes each row's keys. [`sign`] does so on the CPU, and a [`DeviceSigner`] on a GPU, with the same results.
//!
//! Outputs store keys, so the definition below may never change. A key is a few 32-bit values, and all its bits are
//! uniformly distributed.
//!
//! - **Exact.** The key is XXH3-128 of the row's bytes, with seed 0.
//! - **MinHash.** The shingles are the 64-bit hashes of the row's n-grams, from [`crate::ngrams`]. A row of fewer than
//!   `ngram` words is one shingle, and a row with no word is the low half of its exact hash. The signature holds the
//!   minimum of each hash function over the shingles. A band's key is a 96-bit hash of its index and its minima.
//!
//! ```python
//! def mix(x):  # The finalizer of SplitMix64.
//!     x %= 2**64
//!     x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
//!     x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
//!     return x ^ x >> 31
//!
//! def polynomial_hash(values, base):
//!     return mix(functools.reduce(lambda total, value: (total * base + value) % 2**64, values, 0))
//!
//! def exact_key(text):
//!     return [xxhash.xxh3_128_intdigest(text.encode()) >> shift & 0xFFFFFFFF for shift in (0, 32, 64, 96)]
//!
//! def minhash_keys(text, words, ngram, bands, band_size, seed):  # `words` are those of `text`, in lower case.
//!     hashes = [polynomial_hash(map(ord, word), 0x9E3779B97F4A7C15) for word in words]
//!     starts = range(max(len(words) - ngram, 0) + 1)
//!     shingles = [polynomial_hash(hashes[start : start + ngram], 0xBB67AE8584CAA73B) for start in starts]
//!     if not words:
//!         shingles = [xxhash.xxh3_128_intdigest(text.encode()) % 2**64]
//!     draws = (mix(seed + i * 0x9E3779B97F4A7C15) % 2**32 for i in itertools.count(1))
//!     for band in range(bands):
//!         x, y = mix(2 * band + 1), mix(2 * band + 2)
//!         for _ in range(band_size):
//!             a, b, c = next(draws) | 1, next(draws) | 1, next(draws)
//!             minimum = min((a * (shingle % 2**32) + b * (shingle >> 32) + c) % 2**32 for shingle in shingles)
//!             x, y = mix(x + minimum), mix(y + minimum)
//!         yield [x % 2**32, x >> 32, y % 2**32]
//! ```
//!
//! A minimum has 32 bits, and fewer in a long row. So with a `band_size` of 1, unrelated rows of a large corpus share
//! keys by chance. None of these hashes is cryptographic: text can be constructed to collide.

mod device;
mod minhash;

use twox_hash::XxHash3_128;

pub use self::device::DeviceSigner;
use self::minhash::MinHasher;
use super::Method;
use crate::batch::HostColumn;
use crate::cancel::Cancel;
use crate::error::Result;

/// Fills `keys` with those of the rows that `signed` marks, row after row.
pub fn sign(method: Method, text: &HostColumn, signed: &[bool], keys: &mut [u32], cancel: &Cancel) -> Result<()> {
    let mut rows = marked_rows(signed).zip(keys.chunks_exact_mut(method.keys_per_row() * method.key_len()));
    match method {
        Method::Exact => rows.try_for_each(|(row, key)| {
            key.copy_from_slice(&exact_key(text.row(row)));
            cancel.check()
        }),
        Method::MinHash(settings) => {
            let mut hasher = MinHasher::new(settings);
            rows.try_for_each(|(row, keys)| hasher.sign(text.text(row)?, keys, cancel))
        }
    }
}

fn marked_rows(marks: &[bool]) -> impl Iterator<Item = usize> {
    (0..marks.len()).filter(|&row| marks[row])
}

fn exact_key(bytes: &[u8]) -> [u32; 4] {
    let hash = XxHash3_128::oneshot(bytes);
    [0, 32, 64, 96].map(|shift| (hash >> shift) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values were computed in Python, from the definition.
    #[test]
    fn exact_keys_are_those_of_earlier_releases() {
        assert_eq!(exact_key(b""), [0x468d497f, 0x6001c324, 0x014798d8, 0x99aa06d3]);
        assert_eq!(
            exact_key("Größe, 42 漢字!".repeat(100).as_bytes()),
            [0x20aeaa70, 0xa001f2ca, 0xc0d1c225, 0x379a289f]
        );
    }
}
