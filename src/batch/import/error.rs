//! The errors of a conversion: one makes a row bad, one makes the file unreadable, and one asks for a wider schema.

use std::error::Error as StdError;
use std::fmt::{self, Display};

use crate::batch::Batch;
use crate::error::{BoxedError, Error, printable};
use crate::limits::TENSOR_VALUES;

/// What is wrong with one row of one column.
#[derive(Debug)]
pub struct RowError {
    /// The key under which `rows_dropped` counts the row.
    pub reason: &'static str,
    /// The rest of a sentence that starts "column `name`".
    pub detail: String,
}

impl RowError {
    pub fn new(reason: &'static str, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }

    /// The text is made printable here because it is also stored in the list of bad rows.
    pub fn mark_bad(self, batch: &mut Batch, row: usize, column: &str) {
        batch.mark_bad(row, self.reason, printable(&format!("column `{column}` {}", self.detail)));
    }
}

/// Checks the number of values in one row of a tensor column against the limit.
pub(super) fn check_value_count(values: usize) -> Result<(), RowError> {
    if values <= TENSOR_VALUES {
        return Ok(());
    }
    Err(RowError::new("row_too_large", format!("has {values} values, and the limit for a row is {TENSOR_VALUES}")))
}

/// The cause of an [`Error::Input`] in our own words, with the library's error behind it as its `source()`.
#[derive(Debug)]
pub struct WithSource {
    message: String,
    source: BoxedError,
}

impl WithSource {
    /// `message` is made printable here because reports show a cause apart from its error.
    pub fn new(message: &str, source: impl Into<BoxedError>) -> Self {
        Self { message: printable(message), source: source.into() }
    }
}

impl Display for WithSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for WithSource {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&*self.source)
    }
}

/// The cause of an [`Error::Input`] for values that the planned schema cannot hold, but a wider one could.
#[derive(Debug)]
pub struct Drift {
    /// The column, and the struct fields within it.
    pub path: Vec<String>,
    file: String,
    message: String,
}

impl Drift {
    pub fn error(file: &str, path: Vec<String>, message: impl AsRef<str>) -> Error {
        Error::input(file, Self { path, file: printable(file), message: printable(message.as_ref()) })
    }

    pub fn too_many_categories(file: &str, path: Vec<String>) -> Error {
        let message = format!("column `{}` has more categories than its dictionary's keys can count", path.join("."));
        Self::error(file, path, message)
    }

    pub fn with_file(&self) -> String {
        format!("{}: {}", self.file, self.message)
    }

    pub fn of(error: &Error) -> Option<&Self> {
        let Error::Input { cause, .. } = error else { return None };
        cause.downcast_ref()
    }
}

impl Display for Drift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Drift {}

/// The error for a column that cannot be converted at all.
pub(super) fn column_error(batch: &Batch, column: &str, cause: impl Into<BoxedError>) -> Error {
    let cause = cause.into();
    Error::input(&batch.origin().file, WithSource::new(&format!("column `{column}`: {cause}"), cause))
}
