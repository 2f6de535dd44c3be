//! Runs one I/O call for each of many files at once.

use rayon::prelude::*;

use crate::cancel::Cancel;
use crate::error::{Error, Result};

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
