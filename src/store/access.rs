//! Looking up, listing, reading and removing what is at a [`Location`] now.
//!
//! Other processes change the same folders, so a file that is absent, or that vanishes during a call, is not an error.

use std::{fs, io};

use super::entry::Entry;
use super::failure::{io_error, unless_missing};
use super::location::{HUB_IS_READ_ONLY, Location};
use super::{hub, local, s3};
use crate::cancel::Cancel;
use crate::error::Result;

impl Location {
    pub fn lookup(&self) -> Result<Option<Entry>> {
        let entry = match self {
            Self::Local(path) => local::metadata(path).map(|found| Some(Entry::local(self.clone(), &found?))),
            Self::S3(key) => s3::head(key),
            Self::Hub(path) => hub::head(path),
        };
        entry.map_err(|error| io_error("look up", self, error))
    }

    /// Every file below this folder, hidden ones included, with its relative name. The order is arbitrary.
    pub fn list(&self, cancel: &Cancel) -> Result<Vec<(String, Entry)>> {
        self.finish_listing(match self {
            Self::Local(path) => local::list(path, cancel),
            Self::S3(key) => s3::list(&key.with_cancel(cancel)),
            Self::Hub(path) => hub::list(&path.with_cancel(cancel)),
        })
    }

    /// The names that [`Self::list`] gives. On a file system this saves a system call for each file.
    pub fn list_names(&self, cancel: &Cancel) -> Result<Vec<String>> {
        match self {
            Self::Local(path) => self.finish_listing(local::list_names(path, cancel)),
            Self::S3(_) | Self::Hub(_) => Ok(self.list(cancel)?.into_iter().map(|(name, _)| name).collect()),
        }
    }

    /// Reads the whole of a small file.
    pub fn contents(&self) -> Result<Option<Vec<u8>>> {
        let bytes = match self {
            Self::Local(path) => unless_missing(fs::read(path)),
            Self::S3(key) => s3::get(key),
            Self::Hub(path) => hub::get(path),
        };
        bytes.map_err(|error| io_error("read", self, error))
    }

    pub fn remove(&self) -> Result<()> {
        let removed = match self {
            Self::Local(path) => unless_missing(fs::remove_file(path)).map(drop),
            Self::S3(key) => s3::delete(key),
            Self::Hub(_) => Err(io::Error::other(HUB_IS_READ_ONLY)),
        };
        removed.map_err(|error| io_error("remove", self, error))
    }

    /// The memory that each open output file at this location holds, apart from what its `UploadLimit` covers.
    pub fn write_buffer_bytes(&self) -> usize {
        match self {
            Self::Local(_) | Self::Hub(_) => 0,
            Self::S3(_) => s3::FIRST_UPLOAD_PART_BYTES,
        }
    }

    fn finish_listing<T>(&self, listed: io::Result<Vec<T>>) -> Result<Vec<T>> {
        let files = listed.map_err(|error| io_error("list", self, error))?;
        tracing::debug!(folder = ?self.to_string(), files = files.len(), "listed a folder");
        Ok(files)
    }
}
