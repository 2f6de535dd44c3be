//! When a request to the Hub is repeated, and how long it waits first.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::header::HeaderMap;

/// With the pauses below, these span half a minute unless the Hub names its own times.
const RETRIES: u32 = 8;
/// A Hub that has never answered is probably out of this machine's reach, and that is reported soon.
const RETRIES_WITHOUT_CONTACT: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// The Hub counts requests over five minutes, so it has no reason to ask for a much longer wait.
const LONGEST_REQUESTED_PAUSE: Duration = Duration::from_secs(600);

/// How one attempt at a request failed.
pub enum Failure {
    /// Another attempt would fail too.
    Final(io::Error),
    /// A busy server or a broken connection. `pause` is how long the server asked us to wait.
    Transient { cause: String, pause: Option<Duration> },
    /// No server has answered this process yet.
    NoContact(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Final(error)
    }
}

/// An error that is no mistake of the user's, so that the same command may work later.
pub fn outage(cause: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::HostUnreachable, cause.into())
}

/// Whether `error` is such that the same command may work later.
pub fn is_outage(error: &io::Error) -> bool {
    error.kind() == ErrorKind::HostUnreachable
}

/// Exponential backoff between the attempts of one request.
pub struct Backoff {
    failures: u32,
    retries: u32,
}

impl Backoff {
    pub fn patient() -> Self {
        Self { failures: 0, retries: RETRIES }
    }

    pub fn single_attempt() -> Self {
        Self { failures: 0, retries: 0 }
    }

    pub async fn run<T>(mut self, attempt: impl AsyncFn() -> Result<T, Failure>) -> io::Result<T> {
        loop {
            match attempt().await {
                Ok(answer) => return Ok(answer),
                Err(failure) => self.pause_or_fail(failure).await?,
            }
        }
    }

    /// Waits before the next attempt, or returns an error if there should be none.
    pub async fn pause_or_fail(&mut self, failure: Failure) -> io::Result<()> {
        let (cause, requested, retries) = match failure {
            Failure::Final(error) => return Err(error),
            Failure::Transient { cause, pause } => (cause, pause, self.retries),
            Failure::NoContact(cause) => (cause, None, self.retries.min(RETRIES_WITHOUT_CONTACT)),
        };
        if self.failures >= retries {
            return Err(outage(cause));
        }
        let pause = requested.unwrap_or(LONGEST_PAUSE.min(FIRST_PAUSE * (1 << self.failures)));
        if requested.is_some() && starts_a_wait(pause) {
            tracing::warn!("{cause}; waiting {} s as it asks", pause.as_secs());
        } else {
            tracing::debug!(cause, ?pause, "repeating a request to the Hub");
        }
        tokio::time::sleep(pause).await;
        self.failures += 1;
        Ok(())
    }
}

/// Every thread meets a rate limit at about the same time. This is true for the first, so that only one reports it.
fn starts_a_wait(pause: Duration) -> bool {
    static WAIT_ENDS: Mutex<Option<Instant>> = Mutex::new(None);
    let (mut ends, now) = (WAIT_ENDS.lock(), Instant::now());
    let is_first = ends.is_none_or(|ends| ends <= now);
    if is_first {
        *ends = Some(now + pause);
    }
    is_first
}

/// The wait that an answer asks for. `RateLimit: "api";r=0;t=55` means that no request remains for 55 seconds, and as
/// that is rounded, one more is added.
pub fn requested_pause(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let limit = |name: &str| {
        header("ratelimit")?.split([';', ',']).find_map(|field| field.trim().strip_prefix(name)?.parse::<u32>().ok())
    };
    let until_reset = limit("t=").filter(|_| limit("r=") == Some(0)).map(|seconds| u64::from(seconds) + 1);
    let seconds = until_reset.or_else(|| header("retry-after")?.trim().parse().ok())?;
    Some(Duration::from_secs(seconds).min(LONGEST_REQUESTED_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_rate_limit_decides_the_pause_and_otherwise_retry_after_does() {
        let pause = |headers: &[(&str, &str)]| {
            let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            requested_pause(&headers.collect()).map(|pause| pause.as_secs())
        };
        assert_eq!(pause(&[("ratelimit", "\"resolvers\";r=0;t=271"), ("retry-after", "3")]), Some(272));
        assert_eq!(pause(&[("ratelimit", "\"api\"; r=12; t=271"), ("retry-after", "3")]), Some(3));
        assert_eq!(pause(&[("ratelimit", "\"api\";r=12;t=271")]), None);
        assert_eq!(pause(&[("retry-after", "18446744073709551615")]), Some(600));
        assert_eq!(pause(&[("retry-after", "soon")]), None);
    }
}
