//! Computes each row's keys. [`sign`] does so on the CPU, and a [`DeviceSigner`] on a GPU, with the same results.
//!
//! Outputs store keys, so their definition may never change. A key is a few 32-bit values, and all its bits are
//! uniformly distributed.
//!
//! - **Exact.** The key is XXH3-128 of the row's bytes, with seed 0.
//! - **MinHash.** The shingles are the 64-bit hashes of the row's n-grams, from [`crate::ngrams`]. A row of fewer than
//!   `ngram` words is one shingle, and a row with no word is the low half of its exact hash. The signature holds the
//!   minimum of each hash function over the shingles. A band's key is a 96-bit hash of its index and its minima.
//!
//! `docs/dedup.md` has the exact definition, in Python.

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
