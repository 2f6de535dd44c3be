//! Checksums of data files, computed while a file is written or by reading it back.

use std::hash::Hasher;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use twox_hash::XxHash3_64;

use super::failpoint;
use super::record::RecordedFile;
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::store::{Entry, TempFile};

/// Small enough to stay in a core's cache between the write and the checksum, so that memory is read once.
const BLOCK_BYTES: usize = 256 << 10;

/// Shorter writes are buffered. For longer ones the copy would cost more than the system call that it saves.
const BUFFER_BELOW_BYTES: usize = 32 << 10;

fn to_text(hasher: &XxHash3_64) -> String {
    format!("xxh3:{:016x}", hasher.finish())
}

/// Reads the file and returns its checksum. It fails if the file changes meanwhile, since the result would mean nothing.
pub fn of_file(file: &Entry, cancel: &Cancel) -> Result<String> {
    let object = file.open()?;
    failpoint::reached("opened").map_err(|error| Error::input(&file.location, error))?;
    let mut hasher = XxHash3_64::new();
    object.stream(cancel, |block| hasher.write(block))?;
    file.check_unchanged().map(|()| to_text(&hasher))
}

/// Writes a temporary file and computes its checksum on the way.
pub struct ChecksumWriter {
    file: TempFile,
    hasher: XxHash3_64,
    bytes: u64,
    buffer: Vec<u8>,
    hashing: Duration,
}

/// A file that is durable but not yet published, and its description for the commit record.
pub struct SealedFile {
    pub temp: TempFile,
    pub recorded: RecordedFile,
    /// The time spent on its checksum.
    pub hashing: Duration,
}

impl ChecksumWriter {
    pub fn new(file: TempFile) -> Self {
        Self { file, hasher: XxHash3_64::new(), bytes: 0, buffer: Vec::new(), hashing: Duration::ZERO }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() >= BUFFER_BELOW_BYTES {
            self.flush()?;
            return bytes.chunks(BLOCK_BYTES).try_for_each(|block| self.write_block(block));
        }
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() >= BLOCK_BYTES { self.flush() } else { Ok(()) }
    }

    /// Ends the writing and makes the contents durable. `name` is the file's name in the record.
    pub fn seal(mut self, name: String) -> Result<SealedFile> {
        self.flush()?;
        let identity = self.file.seal()?;
        let temporary = self.file.name().to_owned();
        let recorded = RecordedFile {
            name,
            bytes: self.bytes,
            checksum: to_text(&self.hasher),
            identity,
            temporary,
            contents: None,
        };
        Ok(SealedFile { temp: self.file, recorded, hashing: self.hashing })
    }

    fn flush(&mut self) -> Result<()> {
        let mut buffer = std::mem::take(&mut self.buffer);
        if !buffer.is_empty() {
            self.write_block(&buffer)?;
            buffer.clear();
        }
        self.buffer = buffer;
        Ok(())
    }

    fn write_block(&mut self, block: &[u8]) -> Result<()> {
        // Write first. The kernel has to wait for new pages anyway, which hides the cache misses on `block`, and the
        // checksum then finds it in the cache.
        self.file.write(block)?;
        let began = Instant::now();
        self.hasher.write(block);
        self.hashing += began.elapsed();
        self.bytes += block.len() as u64;
        failpoint::reached("written")
    }
}

/// A shared handle to a [`ChecksumWriter`]. The sink owns one clone as its `Write`, and the job keeps another, with
/// which it takes the writer back for the commit.
#[derive(Clone)]
pub struct SharedWriter(Arc<Mutex<Option<ChecksumWriter>>>);

impl SharedWriter {
    pub fn new(file: TempFile) -> Self {
        Self(Arc::new(Mutex::new(Some(ChecksumWriter::new(file)))))
    }

    /// Takes the writer out. Any later use of a clone fails.
    pub fn into_inner(self) -> Result<ChecksumWriter> {
        self.0.lock().take().ok_or_else(used_after_commit)
    }
}

impl Write for SharedWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.0.lock().as_mut().ok_or_else(used_after_commit).and_then(|file| file.write(bytes));
        written.map(|()| bytes.len()).map_err(io::Error::other)
    }

    /// Nothing needs to reach the store before the file is sealed.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn used_after_commit() -> Error {
    Error::internal("an output was used after its commit began")
}
