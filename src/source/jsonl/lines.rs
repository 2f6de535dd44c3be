//! Cuts text into blocks of whole lines, or of whole records if it is an array or indented JSON.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::block::{LONG_LINE, LineBlock, LineOverhead};
use super::framing;
use super::scanner::{Boundary, RecordScanner};
use super::stream::{self, TextStream};
use crate::error::{Error, Result};
use crate::limits::ROW_BYTES;
use crate::source::file::InputFile;
use crate::source::format::describe_non_data;

/// How much is read at a time beyond a block's target, to finish its last line.
const MORE_BYTES: usize = 64 << 10;

/// How much is read at a time up to the target. It is little enough to be in the core's cache when it is searched for
/// line ends, and bounds what is left over when short lines fill a block early.
const STEP_BYTES: usize = 256 << 10;

/// How much text may be looked at to tell JSON Lines from an array or indented JSON.
const FRAMING_BYTES: usize = 1 << 20;

pub(super) struct LineReader {
    input: InputFile,
    text: TextStream,
    overhead: LineOverhead,
    /// The bytes that were read after the last block's last line.
    rest: Vec<u8>,
    /// The offset of `rest` in the file's text. Lines past the limit are not counted.
    offset: u64,
    /// `\n`, or `\r` in a file that has no other line ends.
    line_end: u8,
    lines_ended: u64,
    /// Finds the records, unless the file is JSON Lines.
    scanner: Option<RecordScanner>,
    /// The bytes that have been read from the file, and how many of them earlier blocks have reported.
    consumed: Arc<AtomicU64>,
    reported: u64,
}

impl LineReader {
    pub fn open(input: &InputFile, overhead: LineOverhead) -> Result<Self> {
        let consumed = Arc::new(AtomicU64::new(0));
        let mut text = stream::open(input, consumed.clone()).map_err(|error| read_error(input, error))?;
        let mut rest = Vec::new();
        read_more(input, &mut text, &mut rest, MORE_BYTES)?;
        if let Some(what) = describe_non_data(&rest).filter(|_| !rest.is_empty()) {
            return Err(input.error(what));
        }
        // The last byte could be the first of `\r\n`.
        let ends_with_returns =
            !rest.contains(&b'\n') && rest.split_last().is_some_and(|(_, all)| all.contains(&b'\r'));
        let line_end = if ends_with_returns { b'\r' } else { b'\n' };
        let mut framing = framing::detect(&rest, line_end);
        if framing.is_some() {
            // It may still be JSON Lines whose first lines are long.
            read_more(input, &mut text, &mut rest, FRAMING_BYTES - MORE_BYTES)?;
            framing = framing::detect(&rest, line_end);
        }
        let (input, scanner) = (input.clone(), framing.map(|framing| RecordScanner::new(framing, line_end)));
        Ok(Self { input, text, overhead, rest, offset: 0, line_end, lines_ended: 0, scanner, consumed, reported: 0 })
    }

    /// The offset in the file's text at which the next block starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The memory that the reader keeps between blocks of `target` bytes.
    pub fn held_bytes(&self, target: usize) -> usize {
        self.text.held_bytes + self.rest.len().max(target.min(STEP_BYTES) + MORE_BYTES)
    }

    /// Reads at least one line, and more until their decoded size reaches `target`. `on_long_line` is called before
    /// each further read of a line that has turned out to be long, with its length so far.
    pub fn next(&mut self, target: usize, on_long_line: impl FnMut(usize)) -> Result<Option<LineBlock>> {
        let mut block = LineBlock::new(std::mem::take(&mut self.rest), self.offset);
        let used = match self.scanner.take() {
            None => self.read_lines(&mut block, target, on_long_line),
            Some(mut scanner) => {
                let used = self.read_records(&mut scanner, &mut block, target, on_long_line);
                self.scanner = Some(scanner);
                used
            }
        }?;
        self.rest = block.bytes.split_off(used);
        self.offset = block.offset + used as u64;
        let consumed = self.consumed.load(Ordering::Relaxed);
        block.stored_bytes = consumed - std::mem::replace(&mut self.reported, consumed);
        Ok((block.rows() > 0).then_some(block))
    }

    /// Fills `block` with lines, and returns how many of its bytes they take.
    fn read_lines(&mut self, block: &mut LineBlock, target: usize, mut on_long: impl FnMut(usize)) -> Result<usize> {
        // The current line starts at `start`, and has no end before `searched`.
        let (mut start, mut searched) = (0, 0);
        while !block.is_full(start, target) {
            if let Some(len) = memchr::memchr(self.line_end, &block.bytes[searched..]) {
                self.lines_ended += 1;
                block.push(self.lines_ended, start..searched + len, self.overhead);
                (start, searched) = (searched + len + 1, searched + len + 1);
                continue;
            }
            if block.bytes.len() - start > ROW_BYTES {
                self.skip_long_line(block, start)?;
                break;
            }
            if block.bytes.len() - start > LONG_LINE {
                on_long(block.bytes.len() - start);
            }
            start -= block.drop_blank_start(start);
            searched = block.bytes.len();
            if self.read_toward(block, target)? == 0 {
                block.push(self.lines_ended + 1, start..searched, self.overhead);
                return Ok(searched);
            }
        }
        Ok(start)
    }

    /// Reads to the end of a line that is past the limit, and leaves what follows it at `start`.
    fn skip_long_line(&mut self, block: &mut LineBlock, start: usize) -> Result<()> {
        self.lines_ended += 1;
        block.push_too_long(self.lines_ended, start, self.overhead);
        while read_more(&self.input, &mut self.text, &mut block.bytes, MORE_BYTES)? > 0 {
            if let Some(len) = memchr::memchr(self.line_end, &block.bytes[start..]) {
                block.bytes.drain(start..=start + len);
                break;
            }
            block.bytes.truncate(start);
        }
        Ok(())
    }

    /// Fills `block` with records, and returns how many of its bytes have been scanned.
    fn read_records(
        &mut self,
        scanner: &mut RecordScanner,
        block: &mut LineBlock,
        target: usize,
        mut on_long: impl FnMut(usize),
    ) -> Result<usize> {
        // The current record starts at `start`. Between records, and in one past the limit, there is nothing to keep.
        let (mut start, mut scanned) = (None, 0);
        while scanner.is_in_record() || !block.is_full(scanned, target) {
            let (len, boundary) = scanner.scan(&block.bytes[scanned..]).map_err(|fault| self.input.error(fault))?;
            scanned += len;
            match (boundary, start) {
                (Some(Boundary::Start), _) => start = Some(scanned),
                (Some(Boundary::End), Some(from)) => {
                    block.push(scanner.record_line(), from..scanned, self.overhead);
                    start = None;
                }
                (Some(Boundary::End), None) => return Ok(scanned),
                (None, Some(from)) if scanned - from > ROW_BYTES => {
                    block.push_too_long(scanner.record_line(), from, self.overhead);
                    (start, scanned) = (None, from);
                }
                (None, _) => {
                    match start {
                        Some(from) if scanned - from > LONG_LINE => on_long(scanned - from),
                        None if scanner.is_in_record() => block.bytes.truncate(scanned - len),
                        _ => {}
                    }
                    let dropped = block.drop_blank_start(start.unwrap_or(scanned));
                    start = start.map(|from| from - dropped);
                    scanned = block.bytes.len();
                    if self.read_toward(block, target)? == 0 {
                        scanner.finish().map_err(|fault| self.input.error(fault))?;
                        if let Some(from) = start {
                            block.push(scanner.record_line(), from..scanned, self.overhead);
                        }
                        break;
                    }
                }
            }
        }
        Ok(scanned)
    }

    /// Appends a step of what `block` lacks to reach `target`, and returns its length, which is 0 at the end.
    fn read_toward(&mut self, block: &mut LineBlock, target: usize) -> Result<usize> {
        let missing = block.missing_bytes(block.bytes.len(), target);
        if block.bytes.capacity() - block.bytes.len() < missing + MORE_BYTES {
            // The last line runs past the target. Without room for it, the whole block would be copied.
            block.bytes.reserve(missing + MORE_BYTES + target / 16);
        }
        read_more(&self.input, &mut self.text, &mut block.bytes, missing.min(STEP_BYTES) + MORE_BYTES)
    }
}

/// Appends `wanted` bytes, or fewer at the end of the text, and returns their number.
fn read_more(input: &InputFile, text: &mut TextStream, bytes: &mut Vec<u8>, wanted: usize) -> Result<usize> {
    // `read_to_end` would start with small reads each time, which go through the buffers below instead of past them.
    let (start, mut end) = (bytes.len(), bytes.len());
    bytes.resize(start + wanted, 0);
    while end < bytes.len() {
        match text.reader.read(&mut bytes[end..]).map_err(|error| read_error(input, error))? {
            0 => bytes.truncate(end),
            len => end += len,
        }
    }
    Ok(end - start)
}

fn read_error(input: &InputFile, error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(ours) => ours,
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            input.error_from("it is cut off: its compressed data ends in the middle", error)
        }
        Err(error) => input.error_from(format!("its compressed data is damaged: {error}"), error),
    }
}
