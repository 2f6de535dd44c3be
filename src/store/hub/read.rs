//! Ranged reads of one file. They share one call to the resolver, until the URL that it gave expires.

use std::fmt;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use reqwest::{Response, StatusCode, Url};
use tokio::sync::Mutex;

use super::client::{Request, broken, header, host};
use super::path::HubPath;
use super::recent::Recent;
use super::resolve::{Resolved, resolve, resolver_url};
use super::retry::{Backoff, Failure, outage};
use crate::cancel::Cancel;
use crate::store::remote::{fill_in_parallel, wait};

/// A refusal usually means that the URL has expired. One that outlasts this many new URLs has another cause.
const RENEWALS: u32 = 2;

/// A server may answer a range with the whole file. Up to this size it costs little to skip to the range.
const MAX_BYTES_WITHOUT_RANGES: u64 = 16 << 20;

/// Where a file's bytes were last said to be. It stays locked while the resolver is asked, so only one read asks.
type SharedUrl = Arc<Mutex<Option<Arc<Url>>>>;

pub struct RangeReader {
    /// Its commit is known, so its bytes cannot change.
    file: HubPath,
    size: u64,
    url: SharedUrl,
}

impl RangeReader {
    pub fn open(file: &HubPath, size: u64) -> io::Result<Self> {
        // A file is opened for its schema, for its row groups and for each part. A signed URL takes over a kilobyte,
        // which is too much to keep for every file of a large dataset.
        static URLS: Recent<SharedUrl, 1024> = Recent::new();
        Ok(Self { file: file.clone(), size, url: URLS.get_or_insert(resolver_url(file)?, SharedUrl::default()) })
    }

    pub(super) fn resolved(file: &HubPath, resolved: &Resolved) -> Self {
        let url = Arc::new(Mutex::new(Some(Arc::new(resolved.url.clone()))));
        Self { file: file.at(&resolved.commit), size: resolved.size, url }
    }

    pub fn read_into(&self, offset: u64, into: &mut [u8]) -> io::Result<()> {
        wait(&self.file.cancel, fill_in_parallel(offset, into, |range, consume| self.stream_range(range, consume)))
    }

    /// Passes the whole file to `consume` as it arrives.
    pub fn stream(&self, cancel: &Cancel, consume: impl FnMut(&[u8])) -> io::Result<()> {
        wait(cancel, self.stream_range(0..self.size, consume))
    }

    pub(super) fn read_all(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.size as usize)?;
        self.stream(&self.file.cancel, |more| bytes.extend_from_slice(more))?;
        Ok(bytes)
    }

    /// Passes exactly the bytes of `range` to `consume`. After a failure it asks for those that are left.
    async fn stream_range(&self, mut range: Range<u64>, mut consume: impl FnMut(&[u8])) -> io::Result<()> {
        let (mut backoff, mut renewals, mut refused) = (Backoff::patient(), 0, None);
        while !range.is_empty() {
            let (url, start) = (self.url_other_than(refused.take()).await?, range.start);
            let outcome = self.attempt(&url, &mut range, &mut consume).await;
            if range.start > start {
                (backoff, renewals) = (Backoff::patient(), 0);
            }
            match outcome {
                Ok(()) => {}
                Err(Failure::Final(_)) if renewals < RENEWALS => (renewals, refused) = (renewals + 1, Some(url)),
                Err(failure) => backoff.pause_or_fail(failure).await?,
            }
        }
        Ok(())
    }

    /// The shared URL. The resolver is asked only if there is none, or if no other read has replaced `refused` yet.
    async fn url_other_than(&self, refused: Option<Arc<Url>>) -> io::Result<Arc<Url>> {
        let mut shared = self.url.lock().await;
        if let Some(url) = shared.as_ref().filter(|url| !refused.is_some_and(|refused| Arc::ptr_eq(url, &refused))) {
            return Ok(url.clone());
        }
        tracing::debug!(file = ?self.file.to_string(), "asking the Hub where a file is");
        let resolved = resolve(&self.file, Backoff::patient()).await?;
        Ok(shared.insert(Arc::new(resolved.url)).clone())
    }

    /// Advances `range` past the bytes that it passes on.
    async fn attempt(&self, url: &Url, range: &mut Range<u64>, consume: &mut impl FnMut(&[u8])) -> Result<(), Failure> {
        let wanted = format!("bytes={}-{}", range.start, range.end - 1);
        let mut response = Request { range: Some(wanted), ..Request::get(&self.file, url) }.send().await?;
        let mut at = self.first_offset(&response, range)?;
        while !range.is_empty() {
            let cut = || Failure::Transient { cause: format!("{} sent too few bytes", host(url)), pause: None };
            let bytes = response.chunk().await.map_err(broken)?.ok_or_else(cut)?;
            let within = |offset: u64| offset.saturating_sub(at).min(bytes.len() as u64) as usize;
            let useful = &bytes[within(range.start)..within(range.end)];
            consume(useful);
            range.start += useful.len() as u64;
            at += bytes.len() as u64;
        }
        Ok(())
    }

    /// The offset at which the response's body starts. Fails unless the response is of this file and has the range.
    fn first_offset(&self, response: &Response, range: &Range<u64>) -> io::Result<u64> {
        let server = host(response.url());
        let is_partial = response.status() == StatusCode::PARTIAL_CONTENT;
        let is_right = match is_partial {
            true => header(response, "content-range").and_then(start_and_size) == Some((range.start, self.size)),
            false => response.content_length().is_none_or(|size| size == self.size),
        };
        if !is_right || header(response, "content-encoding").is_some_and(|encoding| encoding != "identity") {
            return Err(outage(format!("{server} did not send bytes {range:?} of a file of {} bytes", self.size)));
        }
        if !is_partial && range.start > 0 && self.size > MAX_BYTES_WITHOUT_RANGES {
            return Err(outage(format!("{server} does not serve byte ranges; download the file, and give its path")));
        }
        Ok(if is_partial { range.start } else { 0 })
    }
}

/// Parses a `Content-Range`, such as `bytes 10-19/100`.
fn start_and_size(header: &str) -> Option<(u64, u64)> {
    let (range, size) = header.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, size.parse().ok()?))
}

/// Leaves out the URL, which is signed.
impl fmt::Debug for RangeReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.fmt(f)
    }
}
