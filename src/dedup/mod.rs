//! Finds the clusters of duplicates in a corpus. It knows nothing of files or jobs.
//!
//! A [`Method`] gives each row some [`keys`]. A [`Matcher`] finds the [`Link`]s between rows that share a key, and
//! [`Clusters`] joins those into connected components and picks the row that each keeps. Both hold to a given memory,
//! and spill the rest.

mod clusters;
pub mod keys;
mod matcher;
mod method;
mod partitions;

pub use clusters::{Clusters, Member, Ranks};
pub use matcher::{Link, Matcher};
pub use method::{Method, MinHash};
