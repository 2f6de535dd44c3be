//! The Hub's API for a repository: the commit of a revision, and the files below a folder.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::Arc;

use reqwest::{Response, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::client::{self, Request, broken, host};
use super::path::{HubPath, invalid, is_commit};
use super::recent::Recent;
use super::retry::{Backoff, outage};
use crate::store::entry::Entry;
use crate::store::failure::unless_missing;
use crate::store::remote::wait;
use crate::store::slash_path;

#[derive(Deserialize)]
struct RepoInfo {
    sha: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum TreeEntry {
    File(TreeFile),
    Directory,
}

#[derive(Deserialize)]
struct TreeFile {
    path: Box<str>,
    size: u64,
    /// The Git hash of the file, or of its LFS pointer.
    oid: Box<str>,
    lfs: Option<LfsPointer>,
}

#[derive(Deserialize)]
struct LfsPointer {
    oid: Box<str>,
}

impl TreeFile {
    /// What the resolver gives as the file's ETag. A hash that is masked would make all files look alike.
    fn content_id(&self) -> &str {
        let sha256 = self.lfs.as_ref().map(|lfs| &lfs.oid);
        sha256.filter(|hash| hash.bytes().all(|byte| byte.is_ascii_hexdigit())).unwrap_or(&self.oid)
    }
}

/// Fixes an input's commit: the one in `pins` if there is one, and else the revision's present one. Also returns the
/// pin to store.
pub fn pin(input: &HubPath, pins: &BTreeMap<String, String>) -> io::Result<(HubPath, (String, String))> {
    let key = input.repo.pin_key("input");
    let commit = pins.get(&key).map_or_else(|| commit(input), |commit| Ok(commit.clone()))?;
    Ok((input.at(&commit), (key, commit)))
}

/// Every file below `folder`, with its relative name.
pub fn list(folder: &HubPath) -> io::Result<Vec<(String, Entry)>> {
    // A run lists its inputs again when it ends, and a commit's files cannot have changed by then.
    static LISTINGS: Recent<Arc<[TreeFile]>, 16> = Recent::new();
    let folder = folder.at(&commit(folder)?);
    let url = api_url(&folder, "tree", &folder.path, "recursive=true&expand=false")?;
    let files = match LISTINGS.get(&url) {
        Some(files) => files,
        None => LISTINGS.get_or_insert(url.clone(), fetch_pages(&folder, url)?.into()),
    };
    let named = |file: &TreeFile| {
        let path = folder.with_path(&*file.path);
        let name = path.relative_to(&folder).filter(|name| slash_path::is_plain(name)).map(str::to_owned);
        let name = name.ok_or_else(|| outage(format!("the Hub lists `{}`, which is not in the folder", file.path)))?;
        Ok((name, Entry::on_hub(path, file.size, file.content_id())))
    };
    files.iter().map(named).collect()
}

fn commit(path: &HubPath) -> io::Result<String> {
    if is_commit(path.repo.version()) {
        return Ok(path.repo.version().to_owned());
    }
    // Without `expand`, the answer would also name every file of the repository.
    let url = api_url(path, "revision", "", "expand=sha")?;
    let no_repo = || invalid(format!("{} has no such repository; check the name", host(&url)));
    let (RepoInfo { sha }, _) = unless_missing(fetch(path, &url))?.ok_or_else(no_repo)?;
    if is_commit(&sha) { Ok(sha) } else { Err(outage(format!("{} names no commit; is it a Hub?", host(&url)))) }
}

/// A folder that does not exist has no files. A later page that is missing is an error.
fn fetch_pages(folder: &HubPath, first: Url) -> io::Result<Vec<TreeFile>> {
    let Some(mut page) = unless_missing(fetch::<Vec<TreeEntry>>(folder, &first))? else { return Ok(Vec::new()) };
    let (mut files, mut visited) = (Vec::new(), HashSet::from([first]));
    loop {
        let (entries, next) = page;
        files.extend(entries.into_iter().filter_map(|entry| match entry {
            TreeEntry::File(file) => Some(file),
            TreeEntry::Directory => None,
        }));
        let Some(next) = next else { return Ok(files) };
        if !visited.insert(next.clone()) {
            return Err(outage(format!("the pages of the listing from {} go round in a circle", host(&next))));
        }
        page = unless_missing(fetch(folder, &next))?.ok_or_else(|| outage("a page of the listing is missing"))?;
    }
}

fn api_url(path: &HubPath, route: &str, folder: &str, query: &str) -> io::Result<Url> {
    let (repo, kinds) = (&path.repo, format!("{}s", path.repo.kind.noun()));
    let components = ["api", &kinds].into_iter().chain(repo.name.split('/')).chain([route, repo.version(), folder]);
    let mut url = client::url(components)?;
    url.set_query(Some(query));
    Ok(url)
}

/// A JSON answer, and the URL of its next page.
fn fetch<T: DeserializeOwned>(subject: &HubPath, url: &Url) -> io::Result<(T, Option<Url>)> {
    let attempt = async || {
        let response = Request::get(subject, url).send().await?;
        let next = next_page(&response)?;
        Ok((response.bytes().await.map_err(broken)?, next))
    };
    let (body, next) = wait(&subject.cancel, Backoff::patient().run(attempt))?;
    let unexpected = |error| outage(format!("{} does not answer as the Hub does: {error}", host(url)));
    Ok((serde_json::from_slice(&body).map_err(unexpected)?, next))
}

/// The target of the header `Link: <URL>; rel="next"`.
fn next_page(response: &Response) -> io::Result<Option<Url>> {
    let headers = response.headers().get_all("link").iter().map(|header| String::from_utf8_lossy(header.as_bytes()));
    let links = headers.collect::<Vec<_>>().join(",");
    let is_next = |parameters: &str| parameters.split([';', ',']).any(|one| one.trim().replace('"', "") == "rel=next");
    let next = links.split('<').filter_map(|link| link.split_once('>')).find(|(_, parameters)| is_next(parameters));
    next.map(|(target, _)| response.url().join(target).map_err(|_| outage("a listing's next page has no URL")))
        .transpose()
}
