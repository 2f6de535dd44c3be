//! A section of a scratch file that has a byte string for some of a part's rows.
//!
//! Each entry is the row's index in its part and the value's length, as little-endian `u32`s, and then the value. Rows
//! ascend, and no entry spans two frames.

use bytes::{Buf, Bytes};

use super::scratch::Frames;
use crate::error::Result;

pub fn append(entries: &mut Vec<u8>, row: u32, value: &[u8]) {
    entries.extend([row, value.len() as u32].map(u32::to_le_bytes).as_flattened());
    entries.extend(value);
}

pub struct RowValues {
    frames: Frames,
    /// The rest of the frame that is being read.
    entries: Bytes,
    /// The entry of the first row that has not been passed.
    next: Option<(u32, Bytes)>,
}

impl RowValues {
    pub fn new(frames: Frames) -> Result<Self> {
        let mut values = Self { frames, entries: Bytes::new(), next: None };
        values.advance()?;
        Ok(values)
    }

    /// `row` must not be less than in the last call.
    pub fn get(&mut self, row: u32) -> Result<Option<&Bytes>> {
        while self.next.as_ref().is_some_and(|(next, _)| *next < row) {
            self.advance()?;
        }
        Ok(self.next.as_ref().filter(|(next, _)| *next == row).map(|(_, value)| value))
    }

    fn advance(&mut self) -> Result<()> {
        self.next = None;
        while self.entries.is_empty() {
            let Some(frame) = self.frames.next() else { return Ok(()) };
            self.entries = frame?;
        }
        match (self.entries.try_get_u32_le(), self.entries.try_get_u32_le()) {
            (Ok(row), Ok(len)) if len as usize <= self.entries.len() => {
                self.next = Some((row, self.entries.split_to(len as usize)));
                Ok(())
            }
            _ => Err(self.frames.file().damaged()),
        }
    }
}
