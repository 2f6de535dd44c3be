//! Gets the whole of a model's file through the cache, as `hf_hub_download` does.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};

use super::cache::HubCache;
use super::env::is_offline;
use super::path::{HubPath, invalid};
use super::read::RangeReader;
use super::resolve::resolve;
use super::retry::{Backoff, is_outage};
use crate::store::failure::unless_missing;
use crate::store::remote::wait;

/// Returns the commit that the file's revision resolves to, and the file at that commit.
///
/// `pins` remembers that commit, so that the repository's other files and a resumed run get the same one.
pub fn download(file: &HubPath, pins: &mut BTreeMap<String, String>) -> io::Result<(String, Vec<u8>)> {
    if file.path.is_empty() {
        return Err(invalid("it is a repository; add the name of a file in it"));
    }
    let key = file.repo.pin_key("hub");
    let (commit, bytes) = fetch(&pins.get(&key).map_or_else(|| file.clone(), |commit| file.at(commit)))?;
    pins.insert(key, commit.clone());
    Ok((commit, bytes))
}

/// Like [`download`], for a file that a repository may lack. It is for after another of its files, which pins the commit.
pub fn download_if_present(file: &HubPath, pins: &mut BTreeMap<String, String>) -> io::Result<Option<Vec<u8>>> {
    let (cache, commit) = (HubCache::of(&file.repo), pins.get(&file.repo.pin_key("hub")).cloned().unwrap_or_default());
    // Offline, `transformers` too takes a file that is not in the cache to be absent.
    if cache.lacks(&commit, &file.path) || (is_offline() && !cache.has(&commit, &file.path)) {
        return Ok(None);
    }
    let found = unless_missing(download(file, pins))?;
    if found.is_none() {
        drop(cache.write_absence(&commit, &file.path));
    }
    Ok(found.map(|(_, bytes)| bytes))
}

fn fetch(file: &HubPath) -> io::Result<(String, Vec<u8>)> {
    let (cache, revision) = (HubCache::of(&file.repo), file.repo.version());
    let cached_commit = cache.commit(revision).filter(|commit| cache.has(commit, &file.path));
    let cached = || cached_commit.clone().and_then(|commit| cache.read(&commit, &file.path).map(|all| (commit, all)));
    if (is_offline() || cached_commit.as_deref() == Some(revision))
        && let Some(found) = cached()
    {
        return Ok(found);
    }
    if is_offline() {
        let folder = cache.folder().display();
        return Err(invalid(format!("HF_HUB_OFFLINE is set, and {folder} does not have {}", file.path)));
    }

    // With a copy at hand there is no reason to wait for the Hub. So a node with no network or no token can run from a
    // cache that another has filled.
    let backoff = if cached_commit.is_some() { Backoff::single_attempt() } else { Backoff::patient() };
    let resolved = match wait(&file.cancel, resolve(file, backoff)) {
        Err(error) if is_outage(&error) || error.kind() == ErrorKind::PermissionDenied => {
            let Some(found) = cached() else { return Err(error) };
            tracing::warn!("using the cached copy of {}: {error}", file.url_at(&found.0));
            return Ok(found);
        }
        other => other?,
    };
    tracing::debug!(file = ?file.to_string(), commit = resolved.commit, "resolved a file on the Hub");

    // A cache that cannot be written only costs the next run a download, so errors in writing it are ignored.
    let bytes = match cache.read(&resolved.commit, &file.path) {
        Some(bytes) => bytes,
        None => {
            let bytes =
                cache.read_blob(&resolved).map_or_else(|| RangeReader::resolved(file, &resolved).read_all(), Ok)?;
            drop(cache.write(&resolved, &file.path, &bytes));
            bytes
        }
    };
    if revision != resolved.commit {
        drop(cache.write_commit(revision, &resolved.commit));
    }
    Ok((resolved.commit, bytes))
}
