//! Decides which parts a run does, and commits their output so that the dataset holds every row exactly once.
//!
//! An [output folder](folder) holds data files, a commit [`record`] for each part, and a [`claim`] that says which
//! pipeline owns it. A [`run`](mod@run) goes through these steps:
//!
//! 1. It loads the job's [`state`]: the [`inventory`] of the output folder, the list of [`inputs`], and the pipeline
//!    [planned](planning) against the claim. Their comparison is the dataset's [`status`].
//! 2. It makes the [`work_list`] of the pending parts in its [`shard`], and claims the folder.
//! 3. [`gc`] removes outputs that were overwritten or pruned.
//! 4. It does the [`passes`] that [`dedup`] stages and a [`mix`] need, as far as they are ready.
//! 5. [`work`] gives each part to the engine, and [`commit`] publishes its files. A global [`shuffle`] then makes the data files.
//! 6. It writes the [`manifest`], and [`gc`] removes the records that are of no more use.
//!
//! If a value does not fit the schema, [`widening`] plans the job anew, and the run goes on from step 2.
//!
//! No step takes a lock, and any number of processes may do all this at once. `docs/commit-protocol.md` explains why
//! that is safe.

mod checksum;
mod claim;
mod commit;
mod completion;
mod damage_mark;
mod data_file;
mod dedup;
mod dry_run;
mod failed_audit;
mod failpoint;
mod first_files;
mod folder;
mod gc;
mod input_pool;
mod inputs;
mod inventory;
mod json;
mod manifest;
mod megatron_lists;
mod memory;
mod mix;
mod name_list;
mod open_files;
mod options;
mod overlap;
mod parallel;
mod passes;
mod pending;
mod planning;
mod progress;
mod readers;
mod record;
mod record_store;
mod report;
mod run;
mod runner;
mod schema_changes;
mod schema_source;
mod shard;
mod shuffle;
mod state;
mod status;
#[cfg(feature = "python")]
mod stream;
mod survey;
mod training_set;
mod upstream_names;
mod upstream_warnings;
mod verify;
mod warnings;
mod widening;
mod work;
mod work_list;

pub use dedup::{ClusterSummary, Duplicates, Example, ExampleInput, RowName, SourceColumn};
pub use dry_run::dry_run;
pub use input_pool::InputPool;
pub use inputs::InputFiles;
pub use manifest::Manifest;
pub use mix::MixedInput;
pub use options::Options;
pub use overlap::overlap_warning;
pub use passes::estimate::PassEstimate;
pub use planning::plan;
pub use record::Counts;
pub use report::{PassReport, Report, Unreadable};
pub use run::{RunFailure, run};
pub use shard::Shard;
#[cfg(feature = "python")]
pub use stream::Stream;
pub use survey::schema_of_all;
pub use training_set::TrainingSet;
pub use verify::{VerifyReport, verify};
pub use warnings::stage_warnings;
