//! What the back ends that use the network share: one runtime, blocking on it, and reads in parallel ranges.

use std::io;
use std::ops::Range;
use std::pin::pin;
use std::sync::OnceLock;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use tokio::runtime::Runtime;

use crate::cancel::Cancel;

/// How often a thread that waits for a request checks for a cancellation.
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// AWS advises ranges of 8 to 16 MB, several at a time, because one connection carries under 100 MB/s.
const RANGE_BYTES: usize = 8 << 20;
const RANGES_AT_ONCE: usize = 8;

pub fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<io::Result<Runtime>> = OnceLock::new();
    let start = || tokio::runtime::Builder::new_multi_thread().thread_name("network").enable_all().build();
    RUNTIME.get_or_init(start).as_ref().map_err(io::Error::other)
}

/// Blocks until `request` is done, or drops it once `cancel` is requested.
pub fn wait<T>(cancel: &Cancel, request: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    runtime()?.block_on(async {
        let mut request = pin!(request);
        loop {
            cancel.check().map_err(io::Error::other)?;
            if let Ok(outcome) = tokio::time::timeout(CANCEL_POLL_INTERVAL, &mut request).await {
                return outcome;
            }
        }
    })
}

/// Takes the bytes of one range, in order.
pub type Consumer<'a> = Box<dyn FnMut(&[u8]) + 'a>;

/// Fills `into` with the bytes at `offset`. `fetch` must pass exactly the bytes of its range to its consumer, or fail.
pub async fn fill_in_parallel<'a, F: Future<Output = io::Result<()>>>(
    offset: u64,
    into: &'a mut [u8],
    fetch: impl Fn(Range<u64>, Consumer<'a>) -> F,
) -> io::Result<()> {
    let ranges = into.chunks_mut(RANGE_BYTES).zip((offset..).step_by(RANGE_BYTES));
    let reads = futures::stream::iter(ranges).map(|(into, start)| {
        let (range, mut filled) = (start..start + into.len() as u64, 0);
        let copy = move |bytes: &[u8]| {
            into[filled..filled + bytes.len()].copy_from_slice(bytes);
            filled += bytes.len();
        };
        fetch(range, Box::new(copy))
    });
    reads.buffer_unordered(RANGES_AT_ONCE).try_collect().await
}
