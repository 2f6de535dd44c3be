//! What a `python` stage needs of Python. The wheel's extension module implements it, and the plain binary has none.

use std::path::PathBuf;
use std::time::Duration;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;

use super::Arguments;
use crate::error::BoxedError;

/// It lives as long as one command.
pub trait Interpreter: Send + Sync {
    /// Imports the function. A pipeline is planned several times, and each time one stage gets the same function.
    fn import(&self, request: &FunctionRequest) -> Result<Box<dyn Function>, ImportMistake>;
}

pub struct FunctionRequest {
    /// Tells the stages of a pipeline apart.
    pub stage: usize,
    /// The pipeline's folder, in which modules are looked for too.
    pub folder: PathBuf,
    pub module: Module,
    pub name: String,
    /// Whether it is one of `rocpipe.models`, which take a device and report the one that they chose.
    pub is_model: bool,
    pub args: Arguments,
    pub outputs: SchemaRef,
    /// How many calls may run at once.
    pub concurrency: usize,
}

pub enum Module {
    File(PathBuf),
    Dotted(String),
}

pub struct ImportMistake {
    /// The stage's key that it is about.
    pub key: String,
    pub title: String,
    pub hint: String,
}

pub trait Function: Send + Sync {
    /// The source code that decides its results. `None` if Python cannot find it.
    fn source(&self) -> Option<&[u8]>;

    /// Makes the instance of a class, unless that is done. A model runs on `device`, which is written as for
    /// `--device`, and returns the name of the one that it took.
    fn start(&self, device: &str) -> Result<Option<String>, CallError>;

    /// Queues a call. Calls begin in the order in which they were queued.
    fn submit(&self, rows: RecordBatch) -> Result<Box<dyn Call>, CallError>;
}

/// Dropping it withdraws a call that has not begun.
pub trait Call {
    /// `None` if it has not ended within `timeout`.
    fn wait(&self, timeout: Duration) -> Option<Result<Returned, CallError>>;
}

pub struct Returned {
    /// For each output, a value for each row, of whatever type the function gave.
    pub columns: Vec<ArrayRef>,
    /// The rows that were longer than a model takes.
    pub rows_cut: u64,
}

pub enum CallError {
    Raised {
        exception: BoxedError,
        traceback: String,
    },
    /// What is wrong with the result, as the rest of a sentence that starts with the function's name.
    WrongResult(String),
    /// Why a model cannot be loaded as its `args` ask.
    WrongArgs(String),
    /// The command is ending.
    Closed,
}
