//! The connection to a bucket: its settings, its retries, and errors that are safe to print.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{HttpError, HttpErrorKind};
use object_store::path::Path;
use object_store::{ClientConfigKey, Error, RetryConfig};
use parking_lot::Mutex;

use super::listing::KeyEscaping;
use crate::store::s3_key::S3Key;

/// The library's default of 30 s covers a whole request, and is too short for 8 MiB on a crowded link.
const REQUEST_TIMEOUT: &str = "5m";

/// The library retries an error status, but not every broken connection. We can, because our requests are idempotent.
const RECONNECTS: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// Variables whose values never appear in a message, even if a server repeats them.
const SECRETS: &[&str] =
    &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_TOKEN", "AWS_SSE_CUSTOMER_KEY_BASE64"];

pub type Bucket = Arc<AmazonS3>;

/// The client for the key's bucket, and the key as the library names it.
pub fn connect(key: &S3Key) -> io::Result<(Bucket, Path)> {
    Ok((bucket(&key.bucket)?, Path::parse(&key.path).map_err(io::Error::other)?))
}

/// Whether the library can name the key in a request. It cannot name `a//b` or `a/../b`, which S3 allows.
pub fn can_request(key: &S3Key) -> bool {
    Path::parse(&key.path).is_ok_and(|path| path.as_ref() == key.path)
}

fn bucket(name: &str) -> io::Result<Bucket> {
    static OPEN: Mutex<BTreeMap<String, Bucket>> = Mutex::new(BTreeMap::new());
    let mut open = OPEN.lock();
    if let Some(bucket) = open.get(name) {
        return Ok(bucket.clone());
    }
    let bucket = Arc::new(settings()?.with_bucket_name(name).build().map_err(to_io_error)?);
    open.insert(name.to_owned(), bucket.clone());
    Ok(bucket)
}

fn settings() -> io::Result<AmazonS3Builder> {
    let variable = |name| std::env::var(name).ok();
    // We delete one object at a time, and not every server has the bulk request that the library would use for it.
    let mut builder = AmazonS3Builder::from_env().with_disable_bulk_delete(true).with_http_connector(KeyEscaping);
    if variable("AWS_TIMEOUT").is_none() {
        builder = builder.with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), REQUEST_TIMEOUT);
    }
    // An explicit `http://` endpoint needs no further permission, as in AWS's own tools.
    let endpoint = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
    let endpoint = endpoint.iter().find_map(|key| builder.get_config_value(key));
    if endpoint.as_ref().is_some_and(|url| url.starts_with("http://")) && variable("AWS_ALLOW_HTTP").is_none() {
        builder = builder.with_allow_http(true);
    }
    let is_valid = |url: &str| reqwest::Url::parse(url).is_ok_and(|url| url.has_host() && url.password().is_none());
    if endpoint.is_some_and(|url| !is_valid(&url)) {
        return Err(io::Error::other("the S3 endpoint must be a URL such as https://host:9000, with no password"));
    }
    if let Some(attempts) = variable("AWS_MAX_ATTEMPTS") {
        let attempts: usize = attempts.parse().map_err(|_| io::Error::other("AWS_MAX_ATTEMPTS is not a number"))?;
        builder = builder.with_retry(RetryConfig { max_retries: attempts.saturating_sub(1), ..RetryConfig::default() });
    }
    Ok(builder)
}

/// Repeats `request` after a broken connection.
pub async fn retrying<T, F: Future<Output = Result<T, Error>>>(request: impl Fn() -> F) -> io::Result<T> {
    let mut backoff = Backoff::default();
    loop {
        match request().await {
            Ok(answer) => return Ok(answer),
            Err(error) => backoff.pause_or_fail(error).await?,
        }
    }
}

/// Exponential backoff between the attempts of one request.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    /// Waits before the next attempt, or returns `error` if there should be none.
    pub async fn pause_or_fail(&mut self, error: Error) -> io::Result<()> {
        if self.failures == RECONNECTS || !is_broken_connection(&error) {
            return Err(to_io_error(error));
        }
        tracing::debug!(cause = %to_io_error(error), "repeating an S3 request after a broken connection");
        tokio::time::sleep(FIRST_PAUSE * (1 << self.failures)).await;
        self.failures += 1;
        Ok(())
    }
}

fn causes(error: &Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
}

fn is_broken_connection(error: &Error) -> bool {
    let http = causes(error).find_map(|cause| cause.downcast_ref::<HttpError>());
    http.is_some_and(|http| http.kind() != HttpErrorKind::Connect)
}

/// Keeps only the redacted text. The library's error is not kept as a source, because it may quote a secret.
fn to_io_error(error: Error) -> io::Error {
    // When the library resumes a cut answer by itself, it wraps that request's error in a generic one.
    let mut wrapped = causes(&error).filter_map(|cause| cause.downcast_ref::<Error>());
    let (kind, hint) = match wrapped.find(|error| !matches!(error, Error::Generic { .. })).unwrap_or(&error) {
        Error::NotFound { .. } => (ErrorKind::NotFound, ""),
        Error::AlreadyExists { .. } => (ErrorKind::AlreadyExists, ""),
        Error::Precondition { .. } => (ErrorKind::UnexpectedEof, ""),
        Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => {
            (ErrorKind::PermissionDenied, "; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and the bucket's policy")
        }
        _ => (ErrorKind::Other, ""),
    };
    let secrets = SECRETS.iter().filter_map(|name| std::env::var(name).ok());
    io::Error::new(kind, redact(&error.to_string(), secrets) + hint)
}

/// A server's XML answer may quote the signed request, so only its code is kept.
fn redact(message: &str, secrets: impl Iterator<Item = String>) -> String {
    let (summary, answer) = message.split_at(message.find('<').unwrap_or(message.len()));
    let code = answer.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map_or("", |(code, _)| code);
    let shown = format!("{summary}{code}").trim_end_matches([' ', ':', '\n']).to_owned();
    secrets.filter(|secret| !secret.is_empty()).fold(shown, |shown, secret| shown.replace(&secret, "[hidden]"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_that_vanishes_before_a_read_is_resumed_is_missing() {
        let missing = Error::NotFound { path: "key".into(), source: "404".into() };
        assert_eq!(to_io_error(Error::Generic { store: "S3", source: missing.into() }).kind(), ErrorKind::NotFound);
    }

    #[test]
    fn messages_keep_the_code_and_lose_the_secrets() {
        let answer = "403 for KEY1: <?xml?><Error><Code>SignatureDoesNotMatch</Code><Token>t0k</Token></Error>";
        let secrets = ["KEY1", ""].map(String::from);
        assert_eq!(redact(answer, secrets.into_iter()), "403 for [hidden]: SignatureDoesNotMatch");
    }
}
