//! The two [passes](super::passes) of a global shuffle.
//!
//! ```text
//! inputs ─► scatter ─► each part's rows, sorted by key ─► write ─► a data file for each range of keys
//! ```
//!
//! `scatter` does what `write` does in other jobs: it takes each part through the stages, and commits it with a record.
//! But the part's rows go to one [`scattered`] file. Once all are there, the [`status`] knows the data files, and each
//! [`gather`]s its range of keys from every part.
//!
//! A data file depends on a digest of all rows of its split. The scattered files are as large as the dataset, so [`gc`]
//! removes them when that is complete. Their records stay, and tell a later run whether anything has changed.

mod estimate;
pub mod gather;
pub mod gc;
mod left_out;
mod range_reader;
pub mod scattered;
mod status;
pub mod verify;

pub use estimate::estimate;
pub use left_out::{LeftOut, mark_left_out};
pub use status::{Gathered, ShuffleStatus};
