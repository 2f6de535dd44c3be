//! Asks the Hub's resolver about one file. The Hub limits how often that may be done.

use std::io;

use reqwest::header::HeaderMap;
use reqwest::{Method, Response, Url};

use super::client::{self, Request, host, redirect};
use super::path::{HubPath, is_commit, is_safe_name};
use super::read::RangeReader;
use super::retry::{Backoff, Failure, outage};
use crate::store::entry::Entry;
use crate::store::failure::unless_missing;
use crate::store::remote::wait;

pub struct Resolved {
    pub commit: String,
    /// The SHA-256 of a large file or the Git hash of a small one, as in a listing. It names the blob in the cache.
    pub content_id: String,
    pub size: u64,
    /// Where the bytes are. For a large file this is a signed URL on a CDN, which expires.
    pub url: Url,
}

pub fn head(file: &HubPath) -> io::Result<Option<Entry>> {
    let resolved = resolve_if_present(file)?;
    Ok(resolved.map(|resolved| Entry::on_hub(file.at(&resolved.commit), resolved.size, &resolved.content_id)))
}

pub fn get(file: &HubPath) -> io::Result<Option<Vec<u8>>> {
    resolve_if_present(file)?.map(|resolved| RangeReader::resolved(file, &resolved).read_all()).transpose()
}

fn resolve_if_present(file: &HubPath) -> io::Result<Option<Resolved>> {
    if file.path.is_empty() { Ok(None) } else { unless_missing(wait(&file.cancel, resolve(file, Backoff::patient()))) }
}

pub fn resolver_url(file: &HubPath) -> io::Result<Url> {
    client::url(file.repo.page().split('/').chain(["resolve", file.repo.version()]).chain(file.path.split('/')))
}

pub async fn resolve(file: &HubPath, backoff: Backoff) -> io::Result<Resolved> {
    let url = resolver_url(file)?;
    backoff.run(async || attempt(file, &url).await).await
}

async fn attempt(file: &HubPath, url: &Url) -> Result<Resolved, Failure> {
    // The Hub describes a file in its redirect. The CDN does not, and its URLs may be signed for GET alone.
    let mut headers = HeaderMap::new();
    let is_enough = |response: &Response| {
        let from_hub = response.headers().iter().filter(|(name, _)| name.as_str().starts_with("x-"));
        headers.extend(from_hub.map(|(name, value)| (name.clone(), value.clone())));
        headers.contains_key("x-repo-commit") && headers.contains_key("x-linked-size")
    };
    let response = Request { method: Method::HEAD, ..Request::get(file, url) }.send_until(is_enough).await?;
    let header = |name: &str| headers.get(name).or(response.headers().get(name))?.to_str().ok();
    let lacks = |what: &str| outage(format!("{} names no {what} for the file; is it a Hub?", host(url)));

    let commit = header("x-repo-commit").filter(|commit| is_commit(commit)).ok_or_else(|| lacks("commit"))?;
    let size = header("x-linked-size").or(header("content-length")).and_then(|size| size.parse().ok());
    let etag = header("x-linked-etag").or(header("etag")).map(|etag| etag.trim_start_matches("W/").trim_matches('"'));
    Ok(Resolved {
        commit: commit.to_owned(),
        content_id: etag.filter(|etag| is_safe_name(etag)).ok_or_else(|| lacks("ETag"))?.to_owned(),
        size: size.ok_or_else(|| lacks("size"))?,
        url: redirect(&response).unwrap_or_else(|| response.url().clone()),
    })
}
