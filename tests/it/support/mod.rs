//! What all tests share: a scratch folder, the binary, and Parquet through the stock reader and writer.

mod command;
pub mod data;
mod scratch;

use std::path::PathBuf;

pub use command::{Outcome, Rocpipe};
pub use scratch::Scratch;

/// The path in an environment variable that an ignored test needs.
pub fn needed(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("this test needs {variable}; see .ci/run")).into()
}

/// The binary under test. `ROCPIPE_TEST_BINARY` names another build of it, such as an optimised one.
pub fn binary() -> String {
    std::env::var("ROCPIPE_TEST_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_rocpipe").to_owned())
}

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(path)
}
