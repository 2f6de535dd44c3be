//! The first lines of a file, from which its columns are inferred and checked.
//!
//! Many files are sampled at once while a job is planned, so a large sample is streamed and never held whole.

use std::ops::ControlFlow;

use super::block::{LineBlock, LineOverhead};
use super::lines::LineReader;
use super::observed::{ObservedRows, too_many_keys};
use super::parse::Parser;
use crate::error::Result;
use crate::limits::ROW_BYTES;
use crate::plan::InputRules;
use crate::source::file::InputFile;
use crate::source::reader::ROW_OVERHEAD;
use crate::source::throttle::Permit;

/// A sample of up to this size is kept in memory. A larger one is read in blocks of this size each time it is visited.
pub(super) const BLOCK_BYTES: usize = 256 << 10;

pub(super) struct LineSample<'a> {
    pub input: &'a InputFile,
    bytes: usize,
    /// A small sample, once it has been read.
    cached: Option<LineBlock>,
    /// Taken at the first long line, so that only one thread at a time holds such a line.
    permit: Option<Permit>,
}

impl<'a> LineSample<'a> {
    /// The sample has the lines that start within the first `bytes` of text, where each earlier line counts for
    /// [`ROW_OVERHEAD`] more than its length. Inferred schemas depend on this rule, and so do fingerprints.
    pub fn new(input: &'a InputFile, bytes: usize) -> Self {
        Self { input, bytes, cached: None, permit: None }
    }

    /// Summarizes the values that `rules` need. The error says why the lines cannot be used.
    pub fn observe(&mut self, rules: &InputRules, max_bytes: usize) -> Result<ObservedRows> {
        let (mut rows, mut first_error) = (ObservedRows::within(max_bytes), None);
        self.for_each_line(|number, line| {
            match Parser::default().line(line) {
                Ok(members) => rows.add(members, rules),
                Err(error) => _ = first_error.get_or_insert_with(|| format!("line {number}: {}", error.detail)),
            }
            ControlFlow::Continue(())
        })?;
        match first_error {
            Some(error) if rows.is_empty() => Err(self.input.error(error)),
            _ if rows.row.keys.has_more => Err(self.input.error(too_many_keys())),
            _ => Ok(rows),
        }
    }

    /// Calls `visit` with each line's number, and its bytes unless it is longer than the limit.
    pub fn for_each_line(&mut self, mut visit: impl FnMut(u64, Option<&[u8]>) -> ControlFlow<()>) -> Result<()> {
        if self.bytes > BLOCK_BYTES {
            return self.stream(visit);
        }
        if self.cached.is_none() {
            self.cached = self.read_block(&mut LineReader::open(self.input, LineOverhead::MINIMAL)?, self.bytes)?;
        }
        _ = self.cached.iter().flat_map(LineBlock::lines).try_for_each(|(number, line)| visit(number, line));
        Ok(())
    }

    fn stream(&mut self, mut visit: impl FnMut(u64, Option<&[u8]>) -> ControlFlow<()>) -> Result<()> {
        let mut reader = LineReader::open(self.input, LineOverhead::MINIMAL)?;
        // A line is in the sample if it starts before this offset, which each line moves down by its overhead.
        let (mut end, mut remaining) = (None, self.bytes);
        while remaining > 0
            && let Some(block) = self.read_block(&mut reader, remaining.min(BLOCK_BYTES))?
        {
            let end = end.get_or_insert(block.offset.saturating_add(self.bytes as u64));
            for ((number, line), offset) in block.lines().zip(block.line_offsets()) {
                if offset >= *end || visit(number, line).is_break() {
                    return Ok(());
                }
                // The offsets leave out a line that is past the limit.
                *end = end.saturating_sub(if line.is_some() { ROW_OVERHEAD } else { ROW_BYTES as u64 });
            }
            remaining = end.saturating_sub(reader.offset()) as usize;
        }
        Ok(())
    }

    fn read_block(&mut self, reader: &mut LineReader, bytes: usize) -> Result<Option<LineBlock>> {
        // The last block is gone, and with it the long line that a permit was for.
        self.permit = None;
        reader.next(bytes, |_| _ = self.permit.get_or_insert_with(Permit::exclusive))
    }
}
