//! Finds the clusters of duplicates in a corpus. It knows nothing of files or jobs.

pub mod keys;
mod method;

pub use method::{Method, MinHash};
