//! A command that runs in the background, and the events by which Python follows it.

use std::error::Error as _;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_pyarrow::ToPyArrow;
use arrow_schema::SchemaRef;
use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::commands::{Outcome, Request};
use crate::batch::BatchCounts;
use crate::cancel::Cancel;
use crate::cli::run::ProgressDisplay;
use crate::engine::{Observer, cores};
use crate::error::{Error, Result, printable};
use crate::panics::catch_panic;

/// That of a main thread, on which the command plans.
const STACK_BYTES: usize = 8 << 20;

pub enum Event {
    Warning(String),
    Schema(SchemaRef),
    Batch(RecordBatch),
    End(Outcome),
}

#[pyclass(frozen)]
pub struct Task {
    /// `None` once the task is told to stop, which makes every send fail.
    events: Mutex<Option<Receiver<Event>>>,
    cancel: Cancel,
    thread: JoinHandle<()>,
}

#[pymethods]
impl Task {
    #[new]
    fn start(request: Request) -> PyResult<Self> {
        // With room for one event, a batch is ready when the reader returns, and a slow reader holds the workers up.
        let ((sender, events), cancel) = (mpsc::sync_channel(1), Cancel::default());
        let reporter = Reporter { sender, progress: request.progress.then(ProgressDisplay::new) };
        let stop = cancel.clone();
        let thread = thread::Builder::new().name("rocpipe".into()).spawn(move || {
            let outcome = run_in_own_pool(request, &reporter, &stop).unwrap_or_else(Outcome::from);
            let Reporter { sender, progress } = reporter;
            drop(progress);
            _ = sender.send(Event::End(outcome));
        })?;
        Ok(Self { events: Mutex::new(Some(events)), cancel, thread })
    }

    /// The next event's kind and value, or `None` if there is none within `seconds`.
    fn poll(&self, py: Python, seconds: f64) -> PyResult<Option<(&'static str, Py<PyAny>)>> {
        let timeout = Duration::from_secs_f64(seconds);
        let event = match py.detach(|| self.events.lock().as_ref().map(|events| events.recv_timeout(timeout))) {
            Some(Ok(event)) => event,
            Some(Err(RecvTimeoutError::Timeout)) => return Ok(None),
            Some(Err(RecvTimeoutError::Disconnected)) | None => Event::End(Error::Cancelled.into()),
        };
        Ok(Some(match event {
            Event::Warning(text) => ("warning", printable(&text).into_py_any(py)?),
            Event::Schema(schema) => ("schema", schema.to_pyarrow(py)?.unbind()),
            Event::Batch(batch) => ("batch", batch.to_pyarrow(py)?.unbind()),
            Event::End(Outcome { report, error: None }) => ("done", report.into_py_any(py)?),
            Event::End(Outcome { report, error: Some(error) }) => {
                let cause = error.source().and_then(|source| source.downcast_ref::<PyErr>());
                let cause = cause.map(|cause| cause.clone_ref(py).into_value(py));
                ("failed", (error.to_string(), error.exit_code(), report, cause).into_py_any(py)?)
            }
        }))
    }

    fn stop(&self, py: Python) {
        self.cancel.request();
        py.detach(|| drop(self.events.lock().take()));
    }

    fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }
}

/// Unlike the global pool, this one obeys `threads` in every call, and its threads end with the task.
fn run_in_own_pool(request: Request, reporter: &Reporter, cancel: &Cancel) -> Result<Outcome> {
    let threads = request.threads.map_or(cores(), |threads| threads.get().min(cores()));
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES);
    let work = |pool: &rayon::ThreadPool| pool.install(|| catch_panic(|| request.run(reporter, cancel)));
    let outcome = builder.build_scoped(rayon::ThreadBuilder::run, work);
    outcome.map_err(|error| Error::io("start", "threads", error))?.map_err(Error::internal)?
}

pub struct Reporter {
    pub sender: SyncSender<Event>,
    progress: Option<ProgressDisplay>,
}

impl Observer for Reporter {
    fn begin_pass(&self, name: &str, number: usize, of: usize) {
        self.progress.iter().for_each(|progress| progress.begin_pass(name, number, of));
    }

    fn start(&self, device: &str, parts: usize, stored_bytes: u64) {
        self.progress.iter().for_each(|progress| progress.start(device, parts, stored_bytes));
    }

    fn advance(&self, stored_bytes: u64, counts: &BatchCounts) {
        self.progress.iter().for_each(|progress| progress.advance(stored_bytes, counts));
    }

    fn warn(&self, message: &str) {
        // It fails only if the task is stopping.
        _ = self.sender.send(Event::Warning(message.to_owned()));
    }
}
