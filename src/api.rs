//! The library's public types. They wrap the inner ones, so that those stay free to change.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;

use crate::cancel::Cancel;
use crate::pipeline::{PipelineFile, ReadOptions};
use crate::{error, job};

/// A pipeline file, ready to run.
pub struct Pipeline {
    file: PipelineFile,
    options: job::Options,
}

// It could hold a Python interpreter, so the compiler does not derive these. One from `load` never does.
impl UnwindSafe for Pipeline {}
impl RefUnwindSafe for Pipeline {}

impl Pipeline {
    /// Reads a pipeline's TOML file. Mistakes that only its input can show are reported by [`Pipeline::run`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let file = PipelineFile::read(path.as_ref(), ReadOptions::default()).map_err(Error::new)?;
        Ok(Self { file, options: job::Options::default() })
    }

    /// Chooses the device, written as for `--device`: `"auto"` (the default), `"cpu"`, `"hip:0,1"`, `"cuda"`.
    pub fn with_device(mut self, device: &str) -> Result<Self, Error> {
        self.options.resources.device = device.parse().map_err(|cause| Error::new(error::Error::usage(cause)))?;
        Ok(self)
    }

    /// Does what `rocpipe run` does, and prints nothing.
    ///
    /// As with the command, an input that cannot be read is an error even under `on_error = "skip"`. The other inputs
    /// are done all the same, and [`Error::report`] counts them.
    pub fn run(&self) -> Result<Report, Error> {
        let warnings = parking_lot::Mutex::new(Vec::new());
        let warn = |message: &str| warnings.lock().push(message.to_owned());
        let outcome = job::run(&self.file, &self.options, &warn, &Cancel::default());
        let warnings = warnings.into_inner();
        let (inner, report) = match outcome {
            Ok(report) => match report.unreadable.first() {
                None => return Ok(Report::new(report, warnings)),
                Some(input) => (input.error.clone(), Some(report)),
            },
            Err(failure) => (failure.error, failure.report.map(|report| *report)),
        };
        Err(Error { inner, report: report.map(|report| Box::new(Report::new(report, warnings))) })
    }
}

/// What a run did. The fields mean what those of `rocpipe run --json` do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    pub device: String,
    pub files_done: u64,
    /// Files that were already up to date.
    pub files_skipped: u64,
    pub rows_in: u64,
    pub rows_out: u64,
    /// The number of rows that were left out, for each reason.
    pub rows_dropped: BTreeMap<String, u64>,
    pub tokens: u64,
    pub seconds: f64,
    /// What the command would have printed as warnings.
    pub warnings: Vec<String>,
}

impl Report {
    fn new(report: job::Report, warnings: Vec<String>) -> Self {
        Self {
            device: report.device,
            files_done: report.files_done as u64,
            files_skipped: report.files_skipped as u64,
            rows_in: report.rows_in,
            rows_out: report.rows_out,
            rows_dropped: report.rows_dropped,
            tokens: report.tokens,
            seconds: report.seconds,
            warnings,
        }
    }
}

/// Why a pipeline could not be loaded or run. Its `source()` is the lower-level error, if there was one.
#[derive(Debug)]
pub struct Error {
    inner: error::Error,
    report: Option<Box<Report>>,
}

impl Error {
    fn new(inner: error::Error) -> Self {
        Self { inner, report: None }
    }

    /// The status that the command would exit with: 2 for a wrong pipeline, 1 for a failed run.
    pub fn exit_code(&self) -> u8 {
        self.inner.exit_code()
    }

    /// What the run committed despite the error. `None` if it failed before it could start on any file.
    pub fn report(&self) -> Option<&Report> {
        self.report.as_deref()
    }
}

// The source is a trait object, so the compiler does not derive these. They hold because an error never changes.
impl UnwindSafe for Error {}
impl RefUnwindSafe for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.inner.source()
    }
}
