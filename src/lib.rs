//! Turns raw text shards into a training set: filtered, deduplicated, tokenized, shuffled and packed, on a GPU or the CPU.
//!
//! ```no_run
//! let report = rocpipe::Pipeline::load("pipeline.toml")?.with_device("auto")?.run()?;
//! println!("{} tokens in {:.1} s", report.tokens, report.seconds);
//! # Ok::<(), rocpipe::Error>(())
//! ```
//!
//! [`Pipeline`] prints nothing, and installs no panic hook, signal handler or log subscriber. Its log events go to the
//! `tracing` subscriber of your program, if it has one.

mod api;
mod batch;
mod cancel;
mod chat;
mod check;
mod cli;
mod dedup;
mod discovery;
mod engine;
mod error;
mod fasttext;
mod gpu;
mod inspect;
mod interned;
mod job;
mod limits;
mod memory;
mod ngrams;
mod panics;
mod pipeline;
mod plan;
mod preview;
#[cfg(feature = "python")]
mod python;
mod quality;
mod render;
mod sink;
mod size;
mod source;
mod sql;
mod stages;
mod store;
mod tensor;
mod threads;
mod tokenizer;
mod unicode;

pub use api::{Error, Pipeline, Report};

/// Runs the `rocpipe` command with this process's arguments. Unlike [`Pipeline`], it takes over the process's panic
/// hook, signals and logging.
pub fn main() -> std::process::ExitCode {
    cli::main(std::env::args_os().collect(), None)
}
