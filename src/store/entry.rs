//! What a listing says about one file.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::hub::HubPath;
use super::location::Location;

/// A cheap stand-in for a file's contents: its size and nanosecond mtime, on S3 its ETag, and on the Hub its
/// content hash.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Identity(pub(super) Box<str>);

impl Identity {
    pub(super) fn local(metadata: &Metadata) -> Self {
        Self(format!("{}@{}.{:09}", metadata.len(), metadata.mtime(), metadata.mtime_nsec()).into())
    }
}

/// A file as it was when it was listed.
#[derive(Clone, Debug)]
pub struct Entry {
    pub location: Location,
    pub size: u64,
    pub identity: Identity,
    pub(super) modified: SystemTime,
    /// 0 unless the file is local.
    pub(super) inode: u64,
}

impl Entry {
    pub(super) fn local(location: Location, metadata: &Metadata) -> Self {
        let modified = metadata.modified().unwrap_or_else(|_| SystemTime::now());
        Self { location, size: metadata.len(), identity: Identity::local(metadata), modified, inode: metadata.ino() }
    }

    /// `file` must have its commit.
    pub(super) fn on_hub(file: HubPath, size: u64, content_id: &str) -> Self {
        let (location, identity) = (Location::Hub(file), Identity(content_id.into()));
        Self { location, size, identity, modified: SystemTime::UNIX_EPOCH, inode: 0 }
    }

    /// Whether the file was not written again between the two listings. Equal identities do not show that: equal bytes
    /// give an equal ETag, and a coarse clock may give two files one mtime.
    pub fn is_same_version(&self, other: &Self) -> bool {
        // An S3 listing may have fractions of a second, which the answer to a HEAD request lacks.
        let second = |entry: &Self| entry.modified.duration_since(SystemTime::UNIX_EPOCH).ok().map(|age| age.as_secs());
        self.identity == other.identity && self.inode == other.inode && second(self) == second(other)
    }
}
