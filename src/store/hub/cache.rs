//! One repository's folder in the Hub cache: `refs/BRANCH` holds a commit, and `snapshots/COMMIT/FILE` links to
//! `blobs/ETAG`.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::env::{home, path_variable};
use super::path::{Repo, is_commit};
use super::resolve::Resolved;
use crate::store::write_atomically;

pub struct HubCache(PathBuf);

impl HubCache {
    pub fn of(repo: &Repo) -> Self {
        let root = path_variable("HF_HUB_CACHE").or_else(|| path_variable("HUGGINGFACE_HUB_CACHE"));
        let name = format!("{}s--{}", repo.kind.noun(), repo.name.replace('/', "--"));
        Self(root.unwrap_or_else(|| home().join("hub")).join(name))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// The commit that `revision` last resolved to.
    pub fn commit(&self, revision: &str) -> Option<String> {
        if is_commit(revision) {
            return Some(revision.to_owned());
        }
        let text = fs::read_to_string(self.0.join("refs").join(revision)).ok()?;
        Some(text.trim().to_owned()).filter(|commit| is_commit(commit))
    }

    pub fn has(&self, commit: &str, path: &str) -> bool {
        self.snapshot(commit, path).is_file()
    }

    pub fn read(&self, commit: &str, path: &str) -> Option<Vec<u8>> {
        fs::read(self.snapshot(commit, path)).ok()
    }

    /// Whether the Hub has said that this commit has no such file.
    pub fn lacks(&self, commit: &str, path: &str) -> bool {
        self.absence(commit, path).is_file()
    }

    pub fn write_absence(&self, commit: &str, path: &str) -> io::Result<()> {
        write_atomically(&self.absence(commit, path), &[])
    }

    /// The file's contents, if they were downloaded for any commit.
    pub fn read_blob(&self, file: &Resolved) -> Option<Vec<u8>> {
        fs::read(self.0.join(blob(file))).ok().filter(|bytes| bytes.len() as u64 == file.size)
    }

    pub fn write_commit(&self, revision: &str, commit: &str) -> io::Result<()> {
        write_atomically(&self.0.join("refs").join(revision), commit.as_bytes())
    }

    pub fn write(&self, file: &Resolved, path: &str, bytes: &[u8]) -> io::Result<()> {
        let stored = self.0.join(blob(file));
        if !fs::metadata(&stored).is_ok_and(|metadata| metadata.len() == file.size) {
            write_atomically(&stored, bytes)?;
        }
        let link = self.snapshot(&file.commit, path);
        fs::create_dir_all(link.parent().unwrap_or(&link))?;
        let up: PathBuf = path.split('/').map(|_| "..").chain([".."]).collect();
        match symlink(up.join(blob(file)), &link) {
            // Some file systems have no symbolic links.
            Err(_) if !link.is_file() => write_atomically(&link, bytes),
            _ => Ok(()),
        }
    }

    fn absence(&self, commit: &str, path: &str) -> PathBuf {
        self.0.join(".no_exist").join(commit).join(path)
    }

    fn snapshot(&self, commit: &str, path: &str) -> PathBuf {
        self.0.join("snapshots").join(commit).join(path)
    }
}

fn blob(file: &Resolved) -> PathBuf {
    Path::new("blobs").join(&file.content_id)
}
