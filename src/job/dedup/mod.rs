//! The three [passes](super::passes) of a `dedup` stage.
//!
//! ```text
//! inputs ─► sign ─► keys ─► match ─► links ─► cluster ─► verdicts ─► the next pass that reads the inputs
//! ```
//!
//! - [`sign`] has a task for each part. It runs the stages up to `dedup`, and writes a [`signed`] part: its rows' keys,
//!   in 256 ranges.
//! - [`matching`] has a task for some ranges of keys. It reads those of the whole [`corpus`], which includes the
//!   [`earlier`] outputs that `against` names, and links the rows that share a key.
//! - [`clustering`] is one task. It joins the links into clusters, and writes each part's [`verdicts`], and a [`summary`].
//!
//! A later part depends on a digest of its own verdicts alone. So a new input is signed, `match` and `cluster` run
//! again on the stored keys, and only the parts whose verdicts have changed are written again. [`status`] tells how far
//! one stage is, [`pass_status`] how far all are, and [`run`] does what is ready.

mod clustering;
mod corpus;
mod earlier;
mod estimate;
mod matching;
mod pass_status;
mod run;
mod sign;
mod signed;
mod status;
mod summary;
mod verdicts;
mod verify;

pub use earlier::EarlierOutputs;
pub use estimate::{PassEstimate, estimate};
pub use pass_status::PassStatus;
pub use run::run_ready_passes;
pub use status::DedupStatus;
pub use summary::{ClusterSummary, Duplicates, Example, ExampleInput, RowName, SourceColumn};
pub use verdicts::PartVerdicts;
pub use verify::{verify_passes, withdraw_part};
