//! The extension module `rocpipe._native`. The package in `python/rocpipe/` is its only user, and has the public names.
//!
//! A [`task`] runs one of the [`commands`] on threads of its own, while Python polls it and so sees Ctrl-C.
//! [`interpreter`] lets `python` stages call back, and [`tokenizer`] serves `rocpipe.models`.

mod commands;
mod interpreter;
mod task;
mod tokenizer;

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::sync::Arc;

use pyo3::prelude::*;

use self::interpreter::PythonInterpreter;
use crate::{cli, panics};

/// For the same reason as the binary's. It serves only Rust's allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    // The hook belongs to this module's own copy of Rust's runtime, so no other module is affected.
    panics::silence_caught_panics();
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<task::Task>()?;
    module.add_class::<tokenizer::ModelTokenizer>()?;
    module.add_function(wrap_pyfunction!(keep_stdout_for_results, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)
}

/// Makes the command's result go to the present stdout, whatever becomes of descriptor 1 afterwards.
#[pyfunction]
fn keep_stdout_for_results() -> PyResult<()> {
    _ = cli::print::RESULT_STREAM.set(std::io::stdout().as_fd().try_clone_to_owned()?.into());
    Ok(())
}

/// Runs the `rocpipe` command, and returns its exit status.
#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>, functions: Py<PyAny>) -> u8 {
    let status = py.detach(|| cli::main(arguments, Some(Arc::new(PythonInterpreter(functions)))));
    // An `ExitCode` can only be compared.
    (0..=u8::MAX).find(|&number| ExitCode::from(number) == status).unwrap_or(1)
}
