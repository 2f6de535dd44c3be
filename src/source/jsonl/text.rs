//! Collects the bytes of a column's strings.

use arrow_buffer::Buffer;

use super::string::{self, SLACK};
use crate::error::Result;
use crate::gpu::{HostBuf, HostPool};

/// The heap is zeroed this far ahead, so that short strings do not each pay for a call.
const GROWTH_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct TextBuffer {
    heap: Vec<u8>,
    /// Takes the place of `heap` after [`TextBuffer::move_to`].
    pooled: Option<HostBuf>,
    len: usize,
}

impl TextBuffer {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Goes on in a pooled buffer, from which a GPU can upload. The text must come from at most `json_bytes` of JSON.
    pub fn move_to(&mut self, pool: &HostPool, json_bytes: usize) -> Result<()> {
        // Unescaping never lengthens text.
        let pooled = self.pooled.insert(pool.take(json_bytes + SLACK)?);
        pooled[..self.len].copy_from_slice(&std::mem::take(&mut self.heap)[..self.len]);
        Ok(())
    }

    pub fn push(&mut self, text: &str) {
        self.room(text.len()).copy_from_slice(text.as_bytes());
        self.len += text.len();
    }

    /// Appends the text of a JSON string, and returns its length. `None` if it has an unpaired surrogate.
    pub fn push_unescaped(&mut self, quoted: &str) -> Option<usize> {
        let escaped = &quoted.as_bytes()[1..quoted.len() - 1];
        string::unescape(escaped, self.room(escaped.len() + SLACK)).inspect(|len| self.len += len)
    }

    fn room(&mut self, bytes: usize) -> &mut [u8] {
        let range = self.len..self.len + bytes;
        if let Some(pooled) = &mut self.pooled {
            return &mut pooled[range];
        }
        if self.heap.len() < range.end {
            self.heap.resize(range.end + GROWTH_BYTES, 0);
        }
        &mut self.heap[range]
    }

    pub fn finish(mut self) -> Buffer {
        self.heap.truncate(self.len);
        self.pooled.map_or_else(|| self.heap.into(), |pooled| pooled.freeze(self.len))
    }
}
