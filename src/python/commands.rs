//! `run`, `check`, `preview` and `stream`, with their keywords.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use serde::Serialize;

use super::interpreter::PythonInterpreter;
use super::task::{Event, Reporter};
use crate::cancel::Cancel;
use crate::check::check;
use crate::cli::logging;
use crate::engine::{Observer, Resources};
use crate::error::{Error, Result};
use crate::job::{self, RunFailure, Stream, Unreadable};
use crate::pipeline::{PipelineFile, ReadOptions};
use crate::preview::{PreviewOptions, preview};
use crate::size::parse_size;

/// `_command.Request`, which has checked the keywords' types.
#[derive(FromPyObject)]
pub struct Request {
    command: String,
    /// The pipeline's file, or the text of its dict.
    pipeline: OsString,
    is_dict: bool,
    functions: Py<PyAny>,
    device: String,
    pub threads: Option<NonZeroUsize>,
    memory: Option<String>,
    device_memory: Option<String>,
    slots: Option<NonZeroUsize>,
    input: Vec<String>,
    output: Option<String>,
    shard: Option<String>,
    pass_: Option<String>,
    overwrite: bool,
    prune: bool,
    force: bool,
    pub progress: bool,
    rows: usize,
    examples: usize,
    html: Option<PathBuf>,
    split: Option<String>,
}

/// A command that fails may have a report too, as JSON.
pub struct Outcome {
    pub report: Option<String>,
    pub error: Option<Error>,
}

impl Outcome {
    fn new(report: &impl Serialize, error: Option<Error>) -> Result<Self> {
        let text = serde_json::to_string(report);
        Ok(Self { report: Some(text.map_err(|it| Error::internal("cannot encode the result").caused_by(it))?), error })
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self { report: None, error: Some(error) }
    }
}

impl Request {
    pub fn run(self, reporter: &Reporter, cancel: &Cancel) -> Result<Outcome> {
        logging::install(0)?;
        let options = self.job_options()?;
        // The reader of a stream may change the working folder before all files are opened.
        let working_folder = match self.command.as_str() {
            "stream" => std::env::current_dir().map_err(|error| Error::io("find", "the working folder", error))?,
            _ => PathBuf::new(),
        };
        let read = ReadOptions {
            working_folder,
            input: self.input,
            output: self.output,
            needs_no_output: matches!(self.command.as_str(), "preview" | "stream"),
            interpreter: Some(Arc::new(PythonInterpreter(self.functions))),
        };
        let pipeline = match self.is_dict {
            true => PipelineFile::from_dict(self.pipeline.to_string_lossy().into_owned(), read)?,
            false => PipelineFile::read(&read.working_folder.join(&self.pipeline), read)?,
        };
        let unreadable = |inputs| Unreadable::summary(inputs).map(Error::output);
        match self.command.as_str() {
            "run" => match job::run(&pipeline, &options, reporter, cancel) {
                Ok(report) => Outcome::new(&report, unreadable(&report.unreadable)),
                Err(RunFailure { error, report: Some(report) }) => Outcome::new(&report, Some(error)),
                Err(RunFailure { error, report: None }) => Err(error),
            },
            "check" => {
                let report = check(&pipeline, &options, &|warning| reporter.warn(warning))?;
                Outcome::new(&report, report.errors().next().map(Error::output))
            }
            "preview" => {
                let options = PreviewOptions { resources: options.resources, rows: self.rows, examples: self.examples };
                let preview = preview(&pipeline, &options, reporter, cancel)?;
                let page = preview.page();
                page.warnings.iter().for_each(|warning| reporter.warn(warning));
                if let Some(path) = &self.html {
                    page.write_html(path)?;
                }
                Outcome::new(&preview, page.errors.first().cloned())
            }
            "stream" => {
                let stream = Stream::plan(&pipeline, &options, self.split.as_deref(), reporter, cancel)?;
                let sender = reporter.sender.clone();
                let send = move |event| sender.send(event).map_err(|_| Error::Cancelled);
                send(Event::Schema(stream.schema()))?;
                let report = stream.run(Arc::new(move |batch| send(Event::Batch(batch))), reporter, cancel)?;
                Outcome::new(&report, unreadable(&report.unreadable))
            }
            other => Err(Error::internal(format!("there is no command `{other}`"))),
        }
    }

    fn job_options(&self) -> Result<job::Options> {
        let resources = Resources {
            device: keyword("device", &self.device, str::parse)?,
            threads: self.threads.map(usize::from),
            memory: self.memory.as_ref().map(|size| keyword("memory", size, parse_size)).transpose()?,
            device_memory: self
                .device_memory
                .as_ref()
                .map(|it| keyword("device_memory", it, parse_size))
                .transpose()?,
            slots: self.slots.map(usize::from),
        };
        let shard = self.shard.as_ref().map(|shard| keyword("shard", shard, str::parse)).transpose()?;
        let &Self { overwrite, prune, force, .. } = self;
        Ok(job::Options { resources, shard, pass: self.pass_.clone(), overwrite, prune, force })
    }
}

fn keyword<T>(name: &str, text: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<T> {
    parse(text).map_err(|cause| Error::usage(format!("{name}={text:?} cannot be used: {cause}")))
}
