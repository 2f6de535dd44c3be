//! Reading one file.

use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Location;
use super::s3::Key;
use crate::error::{Error, Result};

/// Differs whenever a file's contents do: its size and nanosecond mtime, or its ETag.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Identity(pub(super) String);

impl Identity {
    pub(super) fn local(metadata: &Metadata) -> Self {
        Self(format!("{}@{}.{:09}", metadata.len(), metadata.mtime(), metadata.mtime_nsec()))
    }
}

/// A file as it was listed.
#[derive(Clone, Debug)]
pub struct Entry {
    pub location: Location,
    pub size: u64,
    pub identity: Identity,
    pub(super) modified: SystemTime,
}

impl Entry {
    /// An input that must exist.
    pub fn of(location: &Location) -> Result<Self> {
        let failed = |error| Error::input(location, error);
        match location {
            Location::Local(path) => match fs::metadata(path).map_err(failed)? {
                metadata if metadata.is_file() => Ok(Self::local(location.clone(), &metadata)),
                _ => Err(Error::input(location, "it is not a regular file")),
            },
            Location::S3(key) => key.head().map_err(failed)?.ok_or_else(|| Error::input(location, "it does not exist")),
        }
    }

    pub(super) fn local(location: Location, metadata: &Metadata) -> Self {
        let modified = metadata.modified().unwrap_or_else(|_| SystemTime::now());
        Self { location, size: metadata.len(), identity: Identity::local(metadata), modified }
    }

    pub fn open(&self) -> Result<Arc<Object>> {
        let handle = match &self.location {
            Location::Local(path) => File::open(path).map(Handle::Local),
            Location::S3(key) => Ok(Handle::S3(key.clone())),
        };
        let handle = handle.map_err(|error| Error::input(&self.location, error))?;
        Ok(Arc::new(Object { entry: self.clone(), handle }))
    }

    /// Whether the file is still as it was listed.
    pub fn is_unchanged(&self) -> Result<bool> {
        Ok(self.location.lookup()?.is_some_and(|now| now.identity == self.identity))
    }

    /// The error for an input that is no longer as it was listed.
    pub fn changed(&self) -> Error {
        Error::input(&self.location, "it changed while it was read; run again once it is complete")
    }
}

#[derive(Debug)]
enum Handle {
    Local(File),
    S3(Key),
}

/// An open file. Every failure to read it is an [`Error::Input`].
#[derive(Debug)]
pub struct Object {
    entry: Entry,
    handle: Handle,
}

impl Object {
    pub fn len(&self) -> u64 {
        self.entry.size
    }

    /// Whether each read costs a round trip, so that reads should be few and large.
    pub fn is_remote(&self) -> bool {
        matches!(self.handle, Handle::S3(_))
    }

    /// Fills all of `into`.
    pub fn read_into(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.check_range(&(offset..offset.saturating_add(into.len() as u64)))?;
        let read = match &self.handle {
            Handle::Local(file) => file.read_exact_at(into, offset),
            Handle::S3(key) => key.read_into(&self.entry.identity, offset, into),
        };
        read.map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => self.entry.changed(),
            _ => Error::input(&self.entry.location, error),
        })
    }

    /// A range that the file does not have is refused before anything is allocated.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.check_range(&range)?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_into(range.start, &mut bytes)?;
        Ok(bytes.into())
    }

    fn check_range(&self, range: &Range<u64>) -> Result<()> {
        if range.start <= range.end && range.end <= self.len() {
            return Ok(());
        }
        let cause = format!("it is cut off or damaged: it has {} bytes, but refers to bytes {range:?}", self.len());
        Err(Error::input(&self.entry.location, cause))
    }
}
