//! Words and their n-grams, as 64-bit hashes. The ops that compare rows by their words are built on these.
//!
//! A word is a run of letters, marks and digits, lowercased. The marks of emoji are in no word. In scripts that are
//! written without spaces, each character is a word. [`characters`] holds that rule as a table. A [`WordHasher`] applies
//! it on the CPU, and [`WordKernels`] do so on a GPU, with the same results. [`hash`] defines the hashes.
//!
//! Fingerprints and stored results depend on the table and on the hashes, so neither may change between releases.

mod characters;
mod device;
mod hash;
pub mod self_test;
mod words;

pub use device::WordKernels;
pub use hash::{mix, ngram_hash, ngram_hashes};
pub use words::WordHasher;
