//! What `verify` found, as `--json` prints it.

use std::fmt::{self, Display};

use serde::Serialize;

use super::user_code::NotRecomputed;
use crate::job::folder::file_path;

#[derive(Default, Serialize)]
pub struct VerifyReport {
    pub ok: bool,
    /// The number of data files whose checksum was checked.
    pub files: usize,
    pub bytes: u64,
    /// The scratch files of passes whose checksums were checked, and the parts that got the same keys when signed again.
    #[serde(skip_serializing_if = "is_zero")]
    pub scratch_files: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub signed_again: usize,
    /// Parts that were computed again, and agreed.
    pub recomputed: Vec<String>,
    /// Parts that were computed again, but could not be compared.
    pub inconclusive: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_recomputed: Vec<NotRecomputed>,
    pub problems: Vec<FileProblem>,
}

#[derive(Serialize)]
pub struct FileProblem {
    pub kind: ProblemKind,
    /// Relative to the output folder. For an unreadable input it is the input's name.
    pub file: String,
    pub cause: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ProblemKind {
    Missing,
    Stale,
    Foreign,
    /// The file was read, and its contents are wrong.
    Damaged,
    /// Reading an input or an output failed, so nothing is known of its contents.
    Unreadable,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl VerifyReport {
    pub(in crate::job) fn add(&mut self, kind: ProblemKind, file: impl Into<String>, cause: impl Display) {
        self.problems.push(FileProblem { kind, file: file.into(), cause: cause.to_string() });
    }

    /// Adds a problem of the data file `name`.
    pub(in crate::job) fn add_for_output(&mut self, kind: ProblemKind, name: &str, cause: impl Display) {
        self.add(kind, file_path(name), cause);
    }
}

impl Display for ProblemKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Missing => "missing",
            Self::Stale => "stale",
            Self::Foreign => "foreign",
            Self::Damaged => "damaged",
            Self::Unreadable => "unreadable",
        })
    }
}
