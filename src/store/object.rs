//! Reading one file.

use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Location;
use crate::error::{Error, Result};

/// Differs whenever a file's contents do: its size and nanosecond mtime, or its ETag.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Identity(String);

/// A file as it was listed.
#[derive(Clone, Debug)]
pub struct Entry {
    pub location: Location,
    pub size: u64,
    pub identity: Identity,
}

impl Entry {
    pub fn of(location: &Location) -> Result<Self> {
        let Location::Local(path) = location else { return Err(Error::input(location, "S3 is not available")) };
        let metadata = fs::metadata(path).map_err(|error| Error::input(location, error))?;
        if !metadata.is_file() {
            return Err(Error::input(location, "it is not a regular file"));
        }
        Ok(Self::local(location.clone(), &metadata))
    }

    pub(super) fn local(location: Location, metadata: &Metadata) -> Self {
        let identity = Identity(format!("{}@{}.{:09}", metadata.len(), metadata.mtime(), metadata.mtime_nsec()));
        Self { location, size: metadata.len(), identity }
    }

    pub fn open(&self) -> Result<Arc<Object>> {
        let Location::Local(path) = &self.location else {
            return Err(Error::input(&self.location, "S3 is not available"));
        };
        let file = File::open(path).map_err(|error| Error::input(&self.location, error))?;
        Ok(Arc::new(Object { entry: self.clone(), file }))
    }
}

/// An open file. Every failure to read it is an [`Error::Input`].
#[derive(Debug)]
pub struct Object {
    entry: Entry,
    file: File,
}

impl Object {
    pub fn len(&self) -> u64 {
        self.entry.size
    }

    /// Whether each read costs a round trip, so that reads should be few and large.
    pub fn is_remote(&self) -> bool {
        matches!(self.entry.location, Location::S3 { .. })
    }

    /// Fills all of `into`.
    pub fn read_into(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.check_range(&(offset..offset.saturating_add(into.len() as u64)))?;
        self.file.read_exact_at(into, offset).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => Error::input(&self.entry.location, "it changed while it was read"),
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
