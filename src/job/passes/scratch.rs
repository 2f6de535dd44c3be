//! The format of the files in which one pass leaves its results for the next.
//!
//! A scratch file is a list of sections, and a section is a list of frames. A later task reads only the sections that
//! it needs, so each frame and each entry of the index has a checksum of its own. Numbers are little-endian `u64`s, and
//! checksums are XXH3-64, seeded with the offset at which they are stored.
//!
//! ```text
//! frame:  checksum of the payload, its length, the payload
//! index:  for the start of each section, and the end of the last: checksum of the offset, the offset
//! ```
//!
//! The index ends the file. The format's version is that of the record which names the file.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use twox_hash::XxHash3_64;

use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::job::checksum::{ChecksumWriter, SealedFile};
use crate::store::{Entry, Location, Object, TempFile};

/// The size of a frame's header, and of an entry of the index.
const HEADER_BYTES: u64 = 16;
/// How much a reader reads at once, from a disk and from a server.
const LOCAL_READ_BYTES: u64 = 256 << 10;
const REMOTE_READ_BYTES: u64 = 1 << 20;

pub struct ScratchWriter {
    file: ChecksumWriter,
    /// Where each section starts. The last one is being written.
    starts: Vec<u64>,
    offset: u64,
}

impl ScratchWriter {
    pub fn new(file: TempFile) -> Self {
        Self { file: ChecksumWriter::new(file), starts: vec![0], offset: 0 }
    }

    pub fn write_frame(&mut self, payload: &[u8]) -> Result<()> {
        self.write_header(payload, payload.len() as u64)?;
        self.offset += payload.len() as u64;
        self.file.write(payload)
    }

    pub fn end_section(&mut self) {
        self.starts.push(self.offset);
    }

    /// Call this after the end of the last section. Also returns the number of sections.
    pub fn seal(mut self, name: String) -> Result<(SealedFile, usize)> {
        let starts = std::mem::take(&mut self.starts);
        starts.iter().try_for_each(|&start| self.write_header(&start.to_le_bytes(), start))?;
        Ok((self.file.seal(name)?, starts.len() - 1))
    }

    fn write_header(&mut self, checked: &[u8], number: u64) -> Result<()> {
        let checksum = XxHash3_64::oneshot_with_seed(self.offset, checked);
        self.offset += HEADER_BYTES;
        self.file.write([checksum, number].map(u64::to_le_bytes).as_flattened())
    }
}

/// A scratch file that has been committed.
#[derive(Clone)]
pub struct ScratchFile {
    pub entry: Entry,
    pub sections: usize,
    /// What has to be removed for its task to be done again. `None` for a file of another job, which this one must leave alone.
    pub record: Option<Location>,
}

impl ScratchFile {
    pub fn name(&self) -> &str {
        self.entry.location.file_name()
    }

    /// Starts to read the frames of consecutive sections.
    pub fn frames(&self, sections: Range<usize>) -> Result<Frames> {
        self.frames_in_reads_of(sections, if self.is_remote() { REMOTE_READ_BYTES } else { LOCAL_READ_BYTES })
    }

    pub fn frames_in_reads_of(&self, sections: Range<usize>, read_bytes: u64) -> Result<Frames> {
        let object = self.entry.open().map_err(|error| self.unreadable(error))?;
        let index_bytes = (self.sections as u64 + 1) * HEADER_BYTES;
        let index = self.entry.size.checked_sub(index_bytes).filter(|_| sections.end <= self.sections);
        let index = index.ok_or_else(|| self.damaged())?;
        let [first, last] = [sections.start, sections.end].map(|section| index + section as u64 * HEADER_BYTES);
        let entries = object.read(first..last + HEADER_BYTES).map_err(|error| self.unreadable(error))?;
        let mut offsets = Vec::new();
        for (mut entry, place) in entries.chunks(HEADER_BYTES as usize).zip((first..).step_by(HEADER_BYTES as usize)) {
            let (checksum, offset) = (entry.get_u64_le(), entry.get_u64_le());
            if checksum != XxHash3_64::oneshot_with_seed(place, &offset.to_le_bytes()) {
                return Err(self.damaged());
            }
            offsets.push(offset);
        }
        let unread = offsets[0]..offsets[sections.len()];
        let mut frames = Frames { file: self.clone(), object, unread, read_bytes, buffer: Bytes::new() };
        frames.fill(0)?;
        Ok(frames)
    }

    pub fn section(&self, section: usize) -> Result<Frames> {
        self.frames(section..section + 1)
    }

    /// Reads the whole file, and fails if any of its checksums is wrong.
    pub fn check(&self, cancel: &Cancel) -> Result<()> {
        self.frames(0..self.sections)?.try_for_each(|frame| frame.and_then(|_| cancel.check()))
    }

    /// The error for contents that cannot be right. It withdraws the file's record, or every rerun would fail alike.
    pub fn damaged(&self) -> Error {
        let advice = match self.withdraw() {
            _ if self.record.is_none() => "Remove it, and run the pipeline of that output again.".to_owned(),
            Ok(()) => "Run the pipeline again, and it is made anew.".to_owned(),
            Err(error) => format!("Remove it, and the next run makes it anew ({error})."),
        };
        Error::output(format!("{} is damaged", self.entry.location)).with_line(advice)
    }

    /// Removes its record, so that the next run does its task again.
    pub fn withdraw(&self) -> Result<()> {
        self.record.as_ref().map_or(Ok(()), Location::remove)
    }

    pub fn is_remote(&self) -> bool {
        !matches!(self.entry.location, Location::Local(_))
    }

    pub fn check_present(&self) -> Result<()> {
        self.entry.location.lookup()?.map(drop).ok_or_else(|| self.gone())
    }

    fn gone(&self) -> Error {
        let cause = "it is gone, as when it was found damaged, or another run has made the passes anew; run again";
        Error::io("read", &self.entry.location, io::Error::new(ErrorKind::NotFound, cause))
    }

    /// The store takes every file that is read for an input, which `on_error = "skip"` would go on without.
    fn unreadable(&self, error: Error) -> Error {
        match error {
            Error::Input { .. } if matches!(self.entry.location.lookup(), Ok(None)) => self.gone(),
            Error::Input { file, cause } => Error::Io { action: "read", path: file, cause },
            other => other,
        }
    }
}

/// The payloads of some frames, each after its checksum has been checked.
pub struct Frames {
    file: ScratchFile,
    object: Arc<Object>,
    unread: Range<u64>,
    read_bytes: u64,
    /// The first bytes of `unread`.
    buffer: Bytes,
}

impl Frames {
    /// What a reader holds, unless one frame is larger.
    pub const BUFFER_BYTES: usize = REMOTE_READ_BYTES as usize;

    pub fn file(&self) -> &ScratchFile {
        &self.file
    }

    fn read_frame(&mut self) -> Result<Bytes> {
        let offset = self.unread.start;
        let mut header = self.take_bytes(HEADER_BYTES)?;
        let (checksum, len) = (header.get_u64_le(), header.get_u64_le());
        let payload = self.take_bytes(len)?;
        if checksum == XxHash3_64::oneshot_with_seed(offset, &payload) { Ok(payload) } else { Err(self.file.damaged()) }
    }

    fn take_bytes(&mut self, len: u64) -> Result<Bytes> {
        if len > self.unread.end - self.unread.start {
            return Err(self.file.damaged());
        }
        if (self.buffer.len() as u64) < len {
            self.fill(len)?;
        }
        self.unread.start += len;
        Ok(self.buffer.split_to(len as usize))
    }

    fn fill(&mut self, at_least: u64) -> Result<()> {
        let len = at_least.max(self.read_bytes);
        let range = self.unread.start..self.unread.end.min(self.unread.start + len);
        if !range.is_empty() {
            self.buffer = self.object.read(range).map_err(|error| self.file.unreadable(error))?;
        }
        Ok(())
    }
}

impl Iterator for Frames {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Result<Bytes>> {
        (!self.unread.is_empty()).then(|| self.read_frame())
    }
}
