//! Runs one I/O call for each of many files at once.

use std::sync::OnceLock;
use std::thread;

use parking_lot::Mutex;
use rayon::prelude::*;

use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::panics::catch_panic;

/// The calls mostly wait for a disk or a server, so there are more threads than cores.
pub(super) const MAX_THREADS: usize = 32;
const MIN_ITEMS_PER_THREAD: usize = 4;

/// Maps `items` in order. After a failure or a cancellation it starts no further call.
pub fn try_map<T: Sync, R: Send>(
    items: &[T],
    cancel: &Cancel,
    call: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    try_map_on((items.len() / MIN_ITEMS_PER_THREAD).min(MAX_THREADS), items, cancel, call)
}

/// [`try_map`] on a given number of threads.
pub fn try_map_on<T: Sync, R: Send>(
    threads: usize,
    items: &[T],
    cancel: &Cancel,
    call: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let call = |item| cancel.check().and_then(|()| call(item));
    let results = if threads < 2 {
        items.iter().map(call).collect()
    } else {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        let pool = pool.map_err(|error| Error::io("start", "threads", error))?;
        pool.install(|| items.par_iter().map(call).collect())
    };
    // A call that keeps its errors as results may have kept the cancellation, which is no fault of its file.
    cancel.check().and(results)
}

/// [`try_map`] for a call that cannot fail, or whose errors the caller wants for each item.
pub fn map<T: Sync, R: Send>(items: &[T], cancel: &Cancel, call: impl Fn(&T) -> R + Sync) -> Result<Vec<R>> {
    try_map(items, cancel, |item| Ok(call(item)))
}

/// [`try_map`] for a call that gives nothing back.
pub fn try_for_each<T: Sync>(items: &[T], cancel: &Cancel, call: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    try_map(items, cancel, call).map(drop)
}

/// Gives each of so many `threads` one item after another, and a state of its own. It is for long calls that use a thread pool themselves, where a
/// waiting thread of that pool would start on a further item. The first error stops the others, through `cancel`.
pub fn try_for_each_in_turn<T: Sync, S: Default>(
    threads: usize,
    items: &[T],
    cancel: &Cancel,
    call: impl Fn(&S, &T) -> Result<()> + Sync,
) -> Result<()> {
    let (items, first_error) = (Mutex::new(items.iter()), OnceLock::new());
    let fail = |error| {
        _ = first_error.set(error);
        cancel.set_failed(true);
    };
    let work = || {
        let state = S::default();
        std::iter::from_fn(|| items.lock().next()).try_for_each(|item| cancel.check().and_then(|()| call(&state, item)))
    };
    thread::scope(|scope| {
        for _ in 0..threads {
            let thread = || catch_panic(work).map_err(Error::internal).flatten().unwrap_or_else(fail);
            if let Err(error) = thread::Builder::new().spawn_scoped(scope, thread) {
                return fail(Error::io("start", "a thread", error));
            }
        }
    });
    cancel.set_failed(false);
    first_error.into_inner().map_or(Ok(()), Err)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn no_call_starts_after_a_cancellation() {
        for items in [3, 1000] {
            let (cancel, calls) = (Cancel::default(), AtomicUsize::new(0));
            let outcome = map(&vec![(); items], &cancel, |()| {
                cancel.request();
                calls.fetch_add(1, Ordering::Relaxed);
            });
            assert!(matches!(outcome, Err(Error::Cancelled)));
            assert!(calls.into_inner() <= MAX_THREADS.min(items - 1));
        }
    }
}
