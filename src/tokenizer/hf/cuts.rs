//! Finds the places where a long row can be cut without changing its ids.

use tokenizers::Tokenizer;

use super::cut_rule::{self, CONTEXT_LETTERS, CutRule};
use super::encode_whole;
use crate::panics::catch_panic;

/// How much text on each side of a cut is encoded to confirm it.
const CHECKED_BYTES: usize = 48;

/// How far the search moves on after a cut that was not confirmed.
const RETRY_BYTES: usize = 4 << 10;

pub(super) struct Cuts {
    rules: Vec<CutRule>,
}

pub(super) struct Cut {
    /// Where the segment before the cut ends.
    pub end: usize,
    /// Where the next segment starts, which is a few letters earlier. Whatever a tokenizer does at the start of a text,
    /// such as adding a space, then falls on those letters.
    pub next_start: usize,
    /// The number of ids that those letters give.
    pub repeated_ids: usize,
}

impl Cuts {
    pub fn new(tokenizer: &Tokenizer) -> Self {
        // A damaged normalizer can make the crate panic. Rows are then left whole, and report it.
        Self { rules: catch_panic(|| cut_rule::rules(tokenizer)).unwrap_or_default() }
    }

    /// The first cut at or after the offset `from`.
    pub fn find(&self, tokenizer: &Tokenizer, text: &str, mut from: usize) -> Option<Cut> {
        while from < text.len() && !self.rules.is_empty() {
            from = text.ceil_char_boundary(from);
            let separators = text[from..].match_indices(cut_rule::SEPARATORS);
            let end =
                separators.map(|(at, _)| from + at).find(|&at| self.rules.iter().any(|rule| rule.allows(text, at)))?;
            if let Some(cut) = confirm(tokenizer, text, end) {
                return Some(cut);
            }
            from = end + RETRY_BYTES;
        }
        None
    }
}

/// Checks that the text around a cut gives the same ids in two segments as in one. The rules leave two things to this
/// check: that the repeated letters can be encoded alone, and that the post-processor leaves the ids as they are.
fn confirm(tokenizer: &Tokenizer, text: &str, end: usize) -> Option<Cut> {
    let (next_start, _) = text[..end].char_indices().nth_back(CONTEXT_LETTERS - 1)?;
    let from = text.floor_char_boundary(end.saturating_sub(CHECKED_BYTES));
    let to = text.ceil_char_boundary(end + CHECKED_BYTES);
    let [whole, before, repeated, after] =
        [from..to, from..end, next_start..end, next_start..to].map(|range| encode_whole(tokenizer, &text[range]).ok());
    let repeated = repeated?;
    let is_same = whole?.strip_prefix(&before?[..])? == after?.strip_prefix(&repeated[..])?;
    is_same.then_some(Cut { end, next_start, repeated_ids: repeated.len() })
}
