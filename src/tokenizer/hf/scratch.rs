//! Estimates and reserves the memory that the `tokenizers` crate needs while it encodes a text.

use indicatif::HumanBytes;
use tokenizers::{NormalizedString, Normalizer, Tokenizer};

use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::{Budget, Reservation};
use crate::panics::catch_panic;

// The memory for each byte of normalized text, each token and each piece. With these the estimate was above the measured
// peak for GPT-2, Llama 3, Mistral and T5, on a megabyte each of prose, digits, base64, ideographs and one word.
const PER_BYTE: usize = 96;
const PER_TOKEN: usize = 112;
const PER_PIECE: usize = 128;

/// The worst case, in which every byte is a piece and a token.
const MOST_PER_BYTE: usize = PER_BYTE + PER_TOKEN + PER_PIECE;

/// A text up to this size needs too little to be worth taking the budget's lock.
const UNCOUNTED_BYTES: usize = 1 << 10;

/// A longer text is measured in blocks of this size.
const BLOCK_BYTES: usize = 64 << 10;

/// Waits until there is memory to encode `text`. The inner error says that there never will be, and gives the way out.
pub(super) fn reserve(
    tokenizer: &Tokenizer,
    text: &str,
    memory: &Budget,
    cancel: &Cancel,
) -> Result<Result<Option<Reservation>, String>> {
    let bytes = match text.len() {
        ..=UNCOUNTED_BYTES => return Ok(Ok(None)),
        len @ ..=BLOCK_BYTES => (len * MOST_PER_BYTE).min(memory.total()),
        _ => estimate(tokenizer, text, memory.total(), cancel)?,
    };
    if bytes <= memory.total() {
        return Ok(Ok(Some(memory.reserve(bytes, cancel)?)));
    }
    // The other shares of `--memory` do not grow quite in proportion.
    let factor = (bytes + bytes / 4).div_ceil(memory.total().max(1));
    let [text, needed, allowed] = [text.len(), bytes, memory.total()].map(|bytes| HumanBytes(bytes as u64));
    Ok(Err(format!(
        "the `tokenizers` crate needs about {needed} for {text} of its text that cannot be cut without changing the ids, \
         and --memory leaves it {allowed}; run again with {factor} times the --memory"
    )))
}

fn estimate(tokenizer: &Tokenizer, text: &str, limit: usize, cancel: &Cancel) -> Result<usize> {
    let normalized = sum_over_blocks(text, limit / PER_BYTE, cancel, |block| normalized_len(tokenizer, block))?;
    // Counting tokens takes as long as encoding, so it is done only if the worst case would hold up other threads.
    if normalized * MOST_PER_BYTE <= limit / 4 {
        return Ok(normalized * MOST_PER_BYTE);
    }
    let for_tokens = |block: &str| {
        let encoding = catch_panic(|| tokenizer.encode(block, false)).ok()?.ok()?;
        let pieces = encoding.get_word_ids().last().copied().flatten().map_or(0, |last| last as usize + 1);
        Some(encoding.len() * PER_TOKEN + pieces * PER_PIECE)
    };
    let for_tokens = |block: &str| for_tokens(block).unwrap_or(block.len() * (PER_TOKEN + PER_PIECE));
    let for_bytes = normalized * PER_BYTE;
    Ok(for_bytes + sum_over_blocks(text, limit.saturating_sub(for_bytes), cancel, for_tokens)?)
}

/// Once the sum passes `limit`, the rest is extrapolated, so that a refusal is quick.
fn sum_over_blocks(text: &str, limit: usize, cancel: &Cancel, measure: impl Fn(&str) -> usize) -> Result<usize> {
    let (mut sum, mut done) = (0, 0);
    while done < text.len() && sum <= limit {
        cancel.check()?;
        let end = text.floor_char_boundary(done + BLOCK_BYTES);
        sum += measure(&text[done..end]);
        done = end;
    }
    Ok((sum as u128 * text.len() as u128 / done as u128) as usize)
}

/// The longer of a text and its normalized form, which with NFKC can be eleven times as long.
fn normalized_len(tokenizer: &Tokenizer, text: &str) -> usize {
    let Some(normalizer) = tokenizer.get_normalizer() else { return text.len() };
    let mut normalized = NormalizedString::from(text);
    // A failure is reported when the text is encoded.
    let _ = catch_panic(|| normalizer.normalize(&mut normalized));
    normalized.len().max(text.len())
}
