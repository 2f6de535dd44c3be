//! What all tests share: a scratch folder, the binary, and Parquet files read and written by the `parquet` crate.

mod command;
pub mod data;
pub mod hub;
mod scratch;

use std::path::PathBuf;

pub use command::{Outcome, Rocpipe, succeed_at_once};
pub use scratch::Scratch;

/// Returns the path in an environment variable that an ignored test needs, and fails the test if it is not set.
pub fn needed(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("this test needs {variable}; see docs/testing.md")).into()
}

/// The binary under test. `ROCPIPE_TEST_BINARY` names another build of it, such as an optimised one.
pub fn binary() -> String {
    std::env::var("ROCPIPE_TEST_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_rocpipe").to_owned())
}

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Runs a Python script of the repository that drives the binary itself, which it gets as its first argument.
#[track_caller]
pub fn python_test(script: &str, args: &[&str]) {
    Scratch::new().python(&repository(script), &[&[&*binary()], args].concat());
}
