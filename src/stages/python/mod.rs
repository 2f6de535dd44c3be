//! The `python` op: a user's function, or one of `rocpipe.models`, as a stage.
//!
//! [`options`] reads the stage's keys and imports the function, [`model`] pins a model, and [`columns`] converts what
//! the function takes and gives. The calls themselves run on threads of the [`Interpreter`](crate::plan::Interpreter),
//! so a worker that waits for one can still stop at once.

mod columns;
mod model;
mod options;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use arrow_array::ArrayRef;

use self::columns::{Inputs, OutputColumn};
pub use self::options::build;
use super::text::tokenize::ROWS_CUT;
use crate::batch::Batch;
use crate::error::{Error, Result};
use crate::gpu::{Vendor, has_card};
use crate::plan::{Call, CallError, Function, Placement, Stage};

const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(50);

struct PythonStage {
    function: Box<dyn Function>,
    /// The function as the pipeline names it.
    name: String,
    inputs: Inputs,
    outputs: Vec<OutputColumn>,
    batch_rows: usize,
    /// The size of a row's results in the last call.
    result_bytes_per_row: AtomicUsize,
    /// Set once a model has started.
    model_device: OnceLock<ModelDevice>,
}

struct ModelDevice {
    name: String,
    has_passed_over_card: bool,
}

impl Stage for PythonStage {
    fn start(&self, device: &str) -> Result<()> {
        if let Some(name) = self.function.start(device).map_err(|error| self.failure("cannot start", error))? {
            let has_passed_over_card = device == "auto" && name == "cpu" && Vendor::ALL.into_iter().any(has_card);
            _ = self.model_device.set(ModelDevice { name, has_passed_over_card });
        }
        Ok(())
    }

    fn run(&self, batch: &mut Batch) -> Result<()> {
        let kept: Vec<u32> = (0..batch.rows() as u32).filter(|&row| batch.keep()[row as usize]).collect();
        self.check_size(batch, kept.len())?;
        // All calls are queued at once, so that the function never waits for this thread between two of them.
        let (rows, mut calls) = (self.inputs.gather(batch, &kept)?, Vec::new());
        for (start, chunk) in (0..).step_by(self.batch_rows).zip(kept.chunks(self.batch_rows)) {
            let call = self.function.submit(rows.slice(start, chunk.len()));
            calls.push((call.map_err(|error| self.failure(&failed_on(batch, chunk), error))?, chunk));
        }
        let mut results = vec![Vec::new(); self.outputs.len()];
        for (call, chunk) in calls {
            let columns = self.finish(&*call, chunk, batch)?;
            let bytes: usize = columns.iter().map(|column| column.get_buffer_memory_size()).sum();
            // A small array's size is mostly padding.
            self.result_bytes_per_row.store(bytes / chunk.len().max(64), Ordering::Relaxed);
            self.check_size(batch, kept.len())?;
            results.iter_mut().zip(columns).for_each(|(result, column)| result.push(column));
        }

        let bad_before = batch.bad_rows().len();
        self.outputs.iter().zip(results).try_for_each(|(output, chunks)| output.put(&chunks, batch))?;
        // The fault is the function's and not the input's, so `on_error` must not drop the row.
        match batch.bad_rows()[bad_before..].first() {
            Some(bad) => {
                let when = format!("failed on {}, {}", batch.origin().file, bad.place);
                Err(self.failure(&when, CallError::WrongResult(format!("gave a wrong value: {}", bad.cause))))
            }
            None => Ok(()),
        }
    }

    fn skip(&self, batch: &mut Batch) -> Result<()> {
        self.outputs.iter().try_for_each(|output| output.put_nulls(batch))
    }

    fn runs_user_code(&self) -> bool {
        true
    }

    fn placement(&self) -> Placement {
        Placement::Host("Python is called from the host".to_owned())
    }

    fn warnings(&self) -> Vec<String> {
        let slow = self.model_device.get().filter(|device| device.has_passed_over_card);
        let why = "since PyTorch cannot use this machine's GPU; install its ROCm or CUDA build";
        Vec::from_iter(slow.map(|_| format!("`{}` runs on the CPU, {why}", self.name)))
    }

    fn details(&self) -> Vec<(&'static str, String)> {
        let device = self.model_device.get().map(|device| ("model_device", device.name.clone()));
        [("function", self.name.clone())].into_iter().chain(device).collect()
    }
}

impl PythonStage {
    /// Has the engine split a batch whose results would be too large, as soon as that can be foreseen. Calls that were
    /// made by then are made again.
    fn check_size(&self, batch: &Batch, rows: usize) -> Result<()> {
        batch.check_size(self.result_bytes_per_row.load(Ordering::Relaxed).saturating_mul(rows))
    }

    /// Waits for the call on these `rows`, and gives its results their declared types.
    fn finish(&self, call: &dyn Call, rows: &[u32], batch: &mut Batch) -> Result<Vec<ArrayRef>> {
        let returned = loop {
            batch.cancel().check()?;
            if let Some(returned) = call.wait(CANCEL_POLL_INTERVAL) {
                break returned;
            }
        };
        let converted = returned.and_then(|returned| {
            batch.count(ROWS_CUT, returned.rows_cut);
            let columns = self.outputs.iter().zip(&returned.columns).map(|(output, values)| output.convert(values));
            columns.collect::<Result<_, _>>().map_err(CallError::WrongResult)
        });
        converted.map_err(|error| self.failure(&failed_on(batch, rows), error))
    }

    fn failure(&self, when: &str, error: CallError) -> Error {
        match error {
            CallError::Raised { exception, traceback } => {
                let failure = Error::function(format!("`{}` {when}", self.name)).caused_by(exception);
                traceback.lines().fold(failure, Error::with_line)
            }
            CallError::WrongResult(fault) => Error::function(format!("`{}` {when}: it {fault}", self.name)),
            CallError::WrongArgs(cause) => Error::usage(format!("`{}` {when} with these `args`: {cause}", self.name)),
            CallError::Closed => Error::Cancelled,
        }
    }
}

fn failed_on(batch: &Batch, rows: &[u32]) -> String {
    let origin = batch.origin();
    let [first, last] = [rows[0], rows[rows.len() - 1]].map(|row| origin.place(row as usize));
    let range = if rows.len() == 1 { first } else { format!("{first} to {last}") };
    format!("failed on {}, {range}", origin.file)
}
