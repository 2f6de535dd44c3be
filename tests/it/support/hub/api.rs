//! The routes of the Hub and of its CDN.
//!
//! `org/renamed` redirects to `org/open`. A repository whose name has `gated` or `private` in it needs the token.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::TOKEN;
use super::http::{Request, Response};

/// The real Hub's pages have 1,000 entries.
const PAGE_ENTRIES: usize = 3;

pub type Files = BTreeMap<String, Vec<u8>>;

#[derive(Default)]
pub struct Repo {
    pub refs: BTreeMap<String, String>,
    pub commits: BTreeMap<String, Files>,
}

#[derive(Default)]
pub struct Api {
    /// By `models/OWNER/NAME` or `datasets/OWNER/NAME`.
    pub repos: BTreeMap<String, Repo>,
    pub cdn: String,
    /// Changing this makes every signed URL expire.
    pub signature: usize,
}

/// Stands in for a SHA of this many digits.
pub fn hash(bytes: &[u8], digits: usize) -> String {
    format!("{:032x}", twox_hash::XxHash3_128::oneshot(bytes)).repeat(2)[..digits].to_owned()
}

/// As on the Hub, small text files are kept in Git and the others on the CDN.
fn is_lfs(path: &str) -> bool {
    ![".json", ".jsonl", ".md"].iter().any(|suffix| path.ends_with(suffix))
}

fn refusal(status: u16, code: &str) -> Response {
    Response::new(status).with("x-error-code", code).with_body(json!({ "error": code }).to_string())
}

impl Api {
    pub fn hub(&self, request: &Request) -> Response {
        let components = request.components();
        let components: Vec<&str> = components.iter().map(String::as_str).collect();
        let (kind, owner, name, route, rest) = match components[..] {
            ["api", "resolve-cache", kind, owner, name, ref rest @ ..] => (kind, owner, name, "resolve-cache", rest),
            ["api", kind, owner, name] => (kind, owner, name, "revision", &["main"][..]),
            ["api", kind, owner, name, route @ ("revision" | "tree"), ref rest @ ..] => {
                (kind, owner, name, route, rest)
            }
            ["datasets", owner, name, "resolve", ref rest @ ..] => ("datasets", owner, name, "resolve", rest),
            [owner, name, "resolve", ref rest @ ..] => ("models", owner, name, "resolve", rest),
            _ => return Response::new(404),
        };
        if name == "renamed" {
            return Response::new(307).with("location", request.url.as_str().replace("renamed", "open"));
        }
        let has_token = request.headers.get("authorization") == Some(&format!("Bearer {TOKEN}"));
        let id = format!("{kind}/{owner}/{name}");
        let Some(repo) = self.repos.get(&id).filter(|_| has_token || !name.contains("private")) else {
            return refusal(if has_token { 404 } else { 401 }, "RepoNotFound");
        };
        let commit = repo.refs.get(rest[0]).map_or(rest[0], String::as_str);
        let Some(files) = repo.commits.get(commit) else { return refusal(404, "RevisionNotFound") };
        let path = rest[1..].join("/");
        match (route, files.get(&path)) {
            ("revision", _) => {
                Response::new(200).with_body(json!({ "id": format!("{owner}/{name}"), "sha": commit }).to_string())
            }
            ("tree", _) => tree(request, files, &path),
            _ if name.contains("gated") && !has_token => refusal(401, "GatedRepo"),
            (_, None) => refusal(404, "EntryNotFound").with("x-repo-commit", commit),
            ("resolve-cache", Some(bytes)) => content(request, bytes).with("etag", format!("\"{}\"", hash(bytes, 40))),
            (_, Some(bytes)) if is_lfs(&path) => Response::new(302)
                .with("x-repo-commit", commit)
                .with("x-linked-etag", format!("\"{}\"", hash(bytes, 64)))
                .with("x-linked-size", bytes.len())
                .with("location", format!("{}/{}?signature={}", self.cdn, hash(bytes, 64), self.signature)),
            (_, Some(bytes)) => {
                let escaped = percent_encoding::utf8_percent_encode(&path, percent_encoding::NON_ALPHANUMERIC);
                Response::new(307)
                    .with("x-repo-commit", commit)
                    .with("x-linked-etag", format!("\"{}\"", hash(bytes, 40)))
                    .with("location", format!("/api/resolve-cache/{id}/{commit}/{escaped}"))
                    .with_body("Temporary Redirect")
            }
        }
    }

    pub fn cdn(&self, request: &Request) -> Response {
        if request.method != "GET" || request.parameter("signature") != Some(self.signature.to_string()) {
            return Response::new(403);
        }
        let mut all = self.repos.values().flat_map(|repo| repo.commits.values()).flat_map(Files::values);
        all.find(|bytes| hash(bytes, 64) == request.url.path()[1..])
            .map_or(Response::new(404), |it| content(request, it))
    }
}

fn content(request: &Request, bytes: &[u8]) -> Response {
    let range = request.headers.get("range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-'));
    let Some((first, last)) = range else { return Response::new(200).with_body(bytes) };
    let (first, last): (usize, usize) = (first.parse().unwrap(), last.parse().unwrap());
    let last = last.min(bytes.len() - 1);
    let response = Response::new(206).with("content-range", format!("bytes {first}-{last}/{}", bytes.len()));
    response.with_body(&bytes[first..=last])
}

fn tree(request: &Request, files: &Files, folder: &str) -> Response {
    let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
    let below = files.keys().filter(|path| path.starts_with(&prefix));
    let with_folders = below.flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..at]).chain([&**path]));
    let is_recursive = request.parameter("recursive").as_deref() == Some("true");
    let is_listed = |path: &&str| path.strip_prefix(&prefix).is_some_and(|name| is_recursive || !name.contains('/'));
    let paths: BTreeSet<&str> = with_folders.filter(is_listed).collect();
    if paths.is_empty() && !folder.is_empty() {
        return refusal(404, "EntryNotFound");
    }
    let start: usize = request.parameter("cursor").map_or(0, |cursor| cursor.parse().unwrap());
    let page: Value =
        paths.iter().skip(start).take(PAGE_ENTRIES).map(|path| tree_entry(path, files.get(*path))).collect();
    let response = Response::new(200).with_body(page.to_string());
    if start + PAGE_ENTRIES >= paths.len() {
        return response;
    }
    let mut next = request.url.clone();
    next.set_query(Some(&format!("expand=false&recursive={is_recursive}&cursor={}", start + PAGE_ENTRIES)));
    response.with("link", format!("<{next}>; rel=\"next\""))
}

fn tree_entry(path: &str, bytes: Option<&Vec<u8>>) -> Value {
    let Some(bytes) = bytes else {
        return json!({ "type": "directory", "oid": hash(path.as_bytes(), 40), "size": 0, "path": path });
    };
    let mut entry = json!({ "type": "file", "oid": hash(bytes, 40), "size": bytes.len(), "path": path });
    if is_lfs(path) {
        entry["lfs"] = json!({ "oid": hash(bytes, 64), "size": bytes.len(), "pointerSize": 133 });
    }
    entry
}
