//! Reading one file.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use rustix::buffer::spare_capacity;
use rustix::io::{pread, retry_on_intr};

use super::entry::Entry;
use super::failure::input_error;
use super::hub::{self, RangeReader};
use super::location::Location;
use super::s3;
use super::s3_key::S3Key;
use crate::cancel::Cancel;
use crate::error::{Error, Result};

/// Small enough that a block is still in the core's cache when its consumer reads it.
const STREAM_BLOCK_BYTES: u64 = 256 << 10;

impl Entry {
    /// Looks up an input file that must exist.
    pub fn of(location: &Location) -> Result<Self> {
        let failed = |error| input_error(location, error);
        let absent = || Error::input(location, "it does not exist");
        match location {
            Location::Local(path) => match fs::metadata(path).map_err(failed)? {
                metadata if metadata.is_file() => Ok(Self::local(location.clone(), &metadata)),
                _ => Err(Error::input(location, "it is not a regular file")),
            },
            Location::S3(key) => s3::head(key).map_err(failed)?.ok_or_else(absent),
            Location::Hub(path) => hub::head(path).map_err(failed)?.ok_or_else(absent),
        }
    }

    pub fn open(&self) -> Result<Arc<Object>> {
        let backend = match &self.location {
            Location::Local(path) => File::open(path).map(Backend::Local),
            Location::S3(key) => Ok(Backend::S3(key.clone())),
            Location::Hub(path) => RangeReader::open(path, self.size).map(Backend::Hub),
        };
        let backend = backend.map_err(|error| input_error(&self.location, error))?;
        Ok(Arc::new(Object { entry: self.clone(), backend }))
    }

    /// Whether the file still has the identity that it was listed with.
    pub fn is_unchanged(&self) -> Result<bool> {
        // An entry on the Hub is of one commit, which cannot change.
        if matches!(self.location, Location::Hub(_)) {
            return Ok(true);
        }
        Ok(self.location.lookup()?.is_some_and(|now| now.identity == self.identity))
    }

    pub fn check_unchanged(&self) -> Result<()> {
        if self.is_unchanged()? { Ok(()) } else { Err(self.changed()) }
    }

    /// The error for a file that has changed since it was listed.
    pub fn changed(&self) -> Error {
        Error::input(&self.location, "it changed while it was read; run again once it is complete")
    }
}

#[derive(Debug)]
enum Backend {
    Local(File),
    S3(S3Key),
    Hub(RangeReader),
}

/// An open file. Every failure to read it is an [`Error::Input`].
#[derive(Debug)]
pub struct Object {
    entry: Entry,
    backend: Backend,
}

impl Object {
    pub fn len(&self) -> u64 {
        self.entry.size
    }

    /// Whether each read costs a network round trip, so that reads should be few and large.
    pub fn is_remote(&self) -> bool {
        !matches!(self.backend, Backend::Local(_))
    }

    /// Fills all of `into`.
    pub fn read_into(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.check_range(&(offset..offset.saturating_add(into.len() as u64)))?;
        let read = match &self.backend {
            Backend::Local(file) => file.read_exact_at(into, offset),
            Backend::S3(key) => s3::read_into(key, &self.entry.identity, offset, into),
            Backend::Hub(reader) => reader.read_into(offset, into),
        };
        read.map_err(|error| self.read_error(error))
    }

    /// Reads a range into a new buffer. A range beyond the file's end is refused before anything is allocated.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.check_range(&range)?;
        let len = (range.end - range.start) as usize;
        if let Backend::Local(file) = &self.backend {
            return read_new(file, range.start, len).map(Bytes::from).map_err(|error| self.read_error(error));
        }
        let mut bytes = vec![0; len];
        self.read_into(range.start, &mut bytes)?;
        Ok(bytes.into())
    }

    /// Passes the whole file to `consume` in order, and holds only a small block of it at a time.
    pub fn stream(&self, cancel: &Cancel, mut consume: impl FnMut(&[u8])) -> Result<()> {
        if let Backend::S3(key) = &self.backend {
            let streamed = s3::stream(&key.with_cancel(cancel), &self.entry.identity, self.len(), consume);
            return streamed.map_err(|error| self.read_error(error));
        }
        if let Backend::Hub(reader) = &self.backend {
            return reader.stream(cancel, consume).map_err(|error| self.read_error(error));
        }
        let mut buffer = vec![0; STREAM_BLOCK_BYTES.min(self.len()) as usize];
        for offset in (0..self.len()).step_by(STREAM_BLOCK_BYTES as usize) {
            cancel.check()?;
            let block = &mut buffer[..STREAM_BLOCK_BYTES.min(self.len() - offset) as usize];
            self.read_into(offset, block)?;
            consume(block);
        }
        Ok(())
    }

    fn read_error(&self, error: io::Error) -> Error {
        match error.kind() {
            // The range was checked against the listed size, so the file has shrunk or was replaced.
            ErrorKind::UnexpectedEof => self.entry.changed(),
            _ => input_error(&self.entry.location, error),
        }
    }

    fn check_range(&self, range: &Range<u64>) -> Result<()> {
        if range.start <= range.end && range.end <= self.len() {
            return Ok(());
        }
        let cause = format!("it is cut off or damaged: it has {} bytes, but refers to bytes {range:?}", self.len());
        Err(Error::input(&self.entry.location, cause))
    }
}

/// Reads without zeroing the buffer first, which would take a third as long as the read.
fn read_new(file: &File, offset: u64, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len);
    while bytes.len() < len {
        let at = offset + bytes.len() as u64;
        if retry_on_intr(|| pread(file, spare_capacity(&mut bytes), at))? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
    }
    bytes.truncate(len);
    Ok(bytes)
}
