//! Runs the same work on several threads, until it is done or one of them fails.

use std::sync::OnceLock;
use std::thread;

use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::panics::catch_panic;

/// Returns the first error, which stops the other threads through `cancel`.
pub fn run_on_threads(threads: usize, cancel: &Cancel, work: impl Fn() -> Result<()> + Sync) -> Result<()> {
    let first_error = OnceLock::new();
    let fail = |error| {
        _ = first_error.set(error);
        cancel.set_failed(true);
    };
    let worker = || catch_panic(&work).map_err(Error::internal).flatten().unwrap_or_else(fail);
    thread::scope(|scope| {
        for _ in 0..threads {
            if let Err(error) = thread::Builder::new().name("worker".into()).spawn_scoped(scope, worker) {
                return fail(Error::io("start", "a worker thread", error));
            }
        }
    });
    cancel.set_failed(false);
    first_error.into_inner().map_or(Ok(()), Err)
}
