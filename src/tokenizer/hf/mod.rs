//! The Hugging Face `tokenizers` crate as an engine, for every `tokenizer.json` that our own engines do not cover.
//!
//! The crate needs a hundred bytes or more for each byte of text. So a long row is encoded in segments, between [`cuts`]
//! that cannot change its ids, and each segment reserves its [`scratch`] memory first.

mod cut_rule;
mod cuts;
mod regex;
mod scratch;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use tokenizers::DecoderWrapper;

use self::cuts::Cuts;
use super::encoder::RowOutcome;
use super::token_text;
use crate::cancel::Cancel;
use crate::error::{BoxedError, Error, Result};
use crate::memory::{Budget, Reservation, return_freed_memory};
use crate::panics::catch_panic;

/// About what the crate keeps for each thread: a cache of 10,000 words, whose size cannot be set from here.
pub const CACHE_BYTES: usize = 2 << 20;

/// A row is cut at the first place after this many bytes. Such a segment needs about 4 MiB, and at most 11.
const SEGMENT_BYTES: usize = 32 << 10;

/// The crate encodes text of this size in a fraction of a second. A longer segment gets a thread of its own.
const MAX_INLINE_BYTES: usize = 512 << 10;

/// The allocator keeps freed memory for the thread that used it. More than an ordinary segment needs is returned to the
/// system, because another thread will reserve it next.
const MAX_KEPT_BYTES: usize = 16 << 20;

/// How often the wait for that thread checks the stop flag.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct HfEngine {
    tokenizer: Arc<tokenizers::Tokenizer>,
    cuts: Cuts,
    reason: String,
}

/// A text's ids, or why the crate cannot encode it.
type RowIds = Result<Vec<u32>, String>;

impl HfEngine {
    /// `reason` says why our own engines cannot run this file.
    pub fn load(json: &str, match_special: bool, reason: String) -> Result<Self, BoxedError> {
        let loaded = catch_panic(|| tokenizers::Tokenizer::from_bytes(json));
        let mut tokenizer = loaded.map_err(|cause| format!("`tokenizers` fails on it: {cause}"))??;
        tokenizer.with_padding(None).with_truncation(None)?;
        tokenizer.set_encode_special_tokens(!match_special);
        Ok(Self { cuts: Cuts::new(&tokenizer), tokenizer: Arc::new(tokenizer), reason })
    }

    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// One more than the largest id.
    pub fn vocab_size(&self) -> usize {
        let ids = [false, true].into_iter().flat_map(|with_added| self.tokenizer.get_vocab(with_added).into_values());
        ids.max().map_or(0, |id| id as usize + 1)
    }

    pub fn token_to_id(&self, text: &str) -> Option<u32> {
        self.tokenizer.token_to_id(text)
    }

    /// Their texts, in the order of their ids.
    pub fn special_tokens(&self) -> Vec<String> {
        let added = BTreeMap::from_iter(self.tokenizer.get_added_tokens_decoder());
        added.into_values().filter(|token| token.special).map(|token| token.content).collect()
    }

    /// Appends the ids of one row. The crate refuses text that needs an unknown token which the vocabulary lacks.
    pub fn encode(
        &self,
        text: &str,
        ids: &mut Vec<u32>,
        memory: Option<&Budget>,
        cancel: &Cancel,
    ) -> Result<RowOutcome> {
        let row_start = ids.len();
        // A later segment starts with a little of the one before, whose ids are left out.
        let (mut start, mut repeated_ids) = (0, 0);
        let failure = loop {
            cancel.check()?;
            let cut = self.cuts.find(&self.tokenizer, text, start + SEGMENT_BYTES);
            let segment = &text[start..cut.as_ref().map_or(text.len(), |cut| cut.end)];
            let reserved =
                memory.map_or(Ok(Ok(None)), |memory| scratch::reserve(&self.tokenizer, segment, memory, cancel));
            let reservation = match reserved? {
                Ok(reservation) => reservation,
                Err(cause) => break RowOutcome::NeedsMemory(cause),
            };
            match self.encode_segment(segment, reservation, cancel)? {
                Ok(segment_ids) => ids.extend(segment_ids.iter().skip(repeated_ids)),
                Err(cause) => break RowOutcome::Unencodable(cause),
            }
            let Some(cut) = cut else { return Ok(RowOutcome::Encoded { unknown_bytes: 0 }) };
            (start, repeated_ids) = (cut.next_start, cut.repeated_ids);
        };
        ids.truncate(row_start);
        Ok(failure)
    }

    /// Nothing can interrupt the crate. So a long segment is encoded on a detached thread, and after a request to stop
    /// this call returns without it. That thread owns its copy of the text, and touches no file.
    fn encode_segment(&self, text: &str, reservation: Option<Reservation>, cancel: &Cancel) -> Result<RowIds> {
        if text.len() <= MAX_INLINE_BYTES {
            return Ok(encode_within(&self.tokenizer, text, reservation));
        }
        let (sender, receiver) = mpsc::channel();
        let (tokenizer, copy) = (Arc::clone(&self.tokenizer), text.to_owned());
        // Sending fails only if the caller has stopped waiting.
        let encode = move || drop(sender.send(encode_within(&tokenizer, &copy, reservation)));
        let started = thread::Builder::new().name("tokenizers".into()).spawn(encode);
        started.map_err(|error| Error::io("start", "a thread for a long row", error))?;
        tracing::debug!(bytes = text.len(), "the `tokenizers` crate is encoding a long row on its own thread");
        loop {
            match receiver.recv_timeout(POLL_INTERVAL) {
                Ok(ids) => return Ok(ids),
                Err(RecvTimeoutError::Timeout) => cancel.check()?,
                Err(error) => return Err(Error::internal("the thread for a long row gave no ids").caused_by(error)),
            }
        }
    }

    /// The bytes of `text` that each of its tokens starts and ends at.
    pub fn offsets(&self, text: &str) -> Result<Vec<(usize, usize)>, String> {
        let encoding = catch_panic(|| self.tokenizer.encode(text, false))?.map_err(|error| error.to_string())?;
        Ok(encoding.get_offsets().to_vec())
    }

    /// Each token's id and the text that it stands for, in no order.
    pub fn decoded_tokens(&self) -> Vec<(u32, Vec<u8>)> {
        let is_byte_level = matches!(self.tokenizer.get_decoder(), Some(DecoderWrapper::ByteLevel(_)));
        let decode = |token: &str| match token_text::decode_byte_level(token, &mut Vec::new()) {
            Some(bytes) if is_byte_level => bytes.to_vec(),
            _ => token_text::decode_sentencepiece(token),
        };
        self.tokenizer.get_vocab(true).iter().map(|(token, &id)| (id, decode(token))).collect()
    }
}

/// Encodes `text`, and then gives up the memory that was reserved for it.
fn encode_within(tokenizer: &tokenizers::Tokenizer, text: &str, reservation: Option<Reservation>) -> RowIds {
    let ids = encode_whole(tokenizer, text);
    if reservation.as_ref().is_some_and(|reservation| reservation.bytes() > MAX_KEPT_BYTES) {
        return_freed_memory();
    }
    ids
}

fn encode_whole(tokenizer: &tokenizers::Tokenizer, text: &str) -> RowIds {
    let encoding = catch_panic(|| tokenizer.encode_fast(text, false))?.map_err(|error| error.to_string())?;
    Ok(encoding.get_ids().to_vec())
}
