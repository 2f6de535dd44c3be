//! What makes two rows duplicates.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// Each method gives a row some keys of a fixed size. Two rows match if they have a key in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "method", rename_all = "lowercase")]
pub enum Method {
    /// One key: the 128-bit hash of the row's bytes.
    Exact,
    /// A key for each band of the row's signature.
    MinHash(MinHash),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MinHash {
    /// The words of a shingle.
    pub ngram: usize,
    pub bands: usize,
    /// The hash functions of a band.
    pub band_size: usize,
    pub seed: u64,
}

impl Method {
    pub fn keys_per_row(self) -> usize {
        match self {
            Self::Exact => 1,
            Self::MinHash(minhash) => minhash.bands,
        }
    }

    /// The size of a key, in 32-bit values. At 64 bits, a hundred million rows would already have a chance of one in
    /// twenty that two unrelated bands share a key.
    pub fn key_len(self) -> usize {
        match self {
            Self::Exact => 4,
            Self::MinHash(_) => 3,
        }
    }

    pub fn bytes_per_row(self) -> usize {
        self.keys_per_row() * self.key_len() * size_of::<u32>()
    }
}

impl MinHash {
    /// FineWeb's settings.
    pub const DEFAULT: Self = Self { ngram: 5, bands: 14, band_size: 8, seed: 1 };
    pub const MAX_NGRAM: usize = 64;
    /// The limit on `bands` × `band_size`. RefinedWeb used 9,000.
    pub const MAX_HASHES: usize = 16_384;
}

impl Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact => f.write_str("exact"),
            Self::MinHash(MinHash { ngram, bands, band_size, seed }) => {
                write!(f, "minhash, {bands} bands of {band_size} over {ngram}-grams, seed {seed}")
            }
        }
    }
}
