//! The temporary file behind [`Buckets`](super::Buckets).
//!
//! The file is an array of equal pages. Each page names the one after it, so a list of any length needs no index in
//! memory, and the pages of a list that is no longer needed are reused.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytemuck::{Pod, Zeroable};

use crate::error::Error;

pub fn spill_error(folder: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::io("use a temporary file in", folder.display(), error)
}

/// Creates a file with no name, which is gone once it is closed.
pub fn spill_file(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    tempfile::tempfile_in(folder)
}

pub(super) const HEADER_BYTES: usize = size_of::<Header>();

/// Ends the list of free pages.
const NO_PAGE: u64 = u64::MAX;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    next: u64,
    /// The bytes of the block from this page on. A block that is longer than a page goes on in the next.
    remaining: u64,
}

/// A linked list of pages, by their offsets. `end` is reserved and still empty, so that appending is a single write.
#[derive(Clone, Copy)]
pub(super) struct Chain {
    first: u64,
    end: u64,
}

impl Chain {
    pub fn is_empty(&self) -> bool {
        self.first == self.end
    }
}

pub(super) struct SpillFile {
    file: File,
    len: u64,
    first_free: u64,
    /// The page that is being read or written.
    page: Vec<u8>,
}

impl SpillFile {
    pub fn create(folder: &Path, page_bytes: usize) -> io::Result<Self> {
        Ok(Self { file: spill_file(folder)?, len: 0, first_free: NO_PAGE, page: vec![0; page_bytes] })
    }

    pub fn new_chain(&mut self) -> io::Result<Chain> {
        self.allocate().map(|page| Chain { first: page, end: page })
    }

    pub fn append(&mut self, chain: &mut Chain, block: &[u8]) -> io::Result<()> {
        let mut remaining = block.len();
        for part in block.chunks(self.page.len() - HEADER_BYTES) {
            let header = Header { next: self.allocate()?, remaining: remaining as u64 };
            self.page[..HEADER_BYTES].copy_from_slice(bytemuck::bytes_of(&header));
            self.page[HEADER_BYTES..][..part.len()].copy_from_slice(part);
            self.file.write_all_at(&self.page, chain.end)?;
            chain.end = header.next;
            remaining -= part.len();
        }
        Ok(())
    }

    /// Reads the first block of `chain`, which must have one, and moves the start of `chain` past it.
    pub fn read_first(&mut self, chain: &mut Chain, block: &mut Vec<u8>) -> io::Result<()> {
        block.clear();
        loop {
            self.file.read_exact_at(&mut self.page, chain.first)?;
            let (header, data) = self.page.split_at(HEADER_BYTES);
            let Header { next, remaining } = bytemuck::pod_read_unaligned(header);
            let remaining = remaining as usize;
            block.reserve_exact(remaining);
            block.extend_from_slice(&data[..remaining.min(data.len())]);
            chain.first = next;
            if remaining <= data.len() {
                return Ok(());
            }
        }
    }

    pub fn free(&mut self, chain: Chain) -> io::Result<()> {
        self.file.write_all_at(bytemuck::bytes_of(&Header { next: self.first_free, remaining: 0 }), chain.end)?;
        self.first_free = chain.first;
        Ok(())
    }

    fn allocate(&mut self) -> io::Result<u64> {
        if self.first_free == NO_PAGE {
            let page = self.len;
            self.len += self.page.len() as u64;
            return Ok(page);
        }
        let mut header = Header::zeroed();
        self.file.read_exact_at(bytemuck::bytes_of_mut(&mut header), self.first_free)?;
        Ok(std::mem::replace(&mut self.first_free, header.next))
    }

    #[cfg(test)]
    pub fn bytes(&self) -> u64 {
        self.len
    }
}
