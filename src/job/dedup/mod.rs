//! The three [passes](super::passes) of a `dedup` stage.
//!
//! ```text
//! inputs ─► sign ─► keys ─► match ─► links ─► cluster ─► verdicts ─► the next pass that reads the inputs
//! ```
//!
//! - `sign` is a [scan](super::passes::scan). It runs the stages up to `dedup`, and stores the keys of each part in 256 ranges.
//! - [`matching`] has a task for some ranges of keys. It reads those of the whole [`corpus`], which includes the
//!   [`earlier`] outputs that `against` names, and links the rows that share a key.
//! - [`clustering`] is one task. It joins the links into clusters, and writes each part's [`verdicts`], and a [`summary`].
//!
//! A later part depends on a digest of its own verdicts alone. So a new input is signed, `match` and `cluster` run
//! again on the stored keys, and only the parts whose verdicts have changed are written again. [`status`] tells how far
//! one stage is.

pub mod clustering;
mod corpus;
mod earlier;
pub mod estimate;
pub mod matching;
mod status;
mod summary;
mod verdicts;

pub use earlier::EarlierOutputs;
pub use status::DedupStatus;
pub use summary::{ClusterSummary, Duplicates, Example, ExampleInput, RowName, SourceColumn};
