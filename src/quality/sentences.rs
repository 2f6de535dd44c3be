//! Sentences: after a word that is `.`, `!` or `?`, the next word that is not punctuation starts one.

use super::chars::{PUNCTUATION, is, is_space};
use super::splitter::split_chunk;
use crate::cancel::Cancel;
use crate::error::Result;

/// Follows the words of a text in order.
#[derive(Default)]
pub struct SentenceState {
    has_ended: bool,
}

impl SentenceState {
    /// Whether `word` starts a sentence other than the first.
    pub fn starts_sentence(&mut self, word: &str) -> bool {
        self.has_ended |= matches!(word, "." | "!" | "?");
        self.has_ended && !word.chars().all(|character| is(character, PUNCTUATION)) && self.letters_start_sentence()
    }

    /// Like [`SentenceState::starts_sentence`], for a word that is known to be letters.
    pub fn letters_start_sentence(&mut self) -> bool {
        std::mem::take(&mut self.has_ended)
    }
}

/// Together they are the whole text. A text with no words is one sentence.
pub fn split_sentences<'a>(text: &'a str, cancel: &Cancel) -> Result<Vec<&'a str>> {
    let (mut sentences, mut state, mut start) = (Vec::new(), SentenceState::default(), 0);
    for chunk in text.split(is_space) {
        cancel.check()?;
        split_chunk(chunk, &mut |word| {
            if state.starts_sentence(word) {
                let end = word.as_ptr().addr() - text.as_ptr().addr();
                sentences.push(&text[start..end]);
                start = end;
            }
        });
    }
    sentences.push(&text[start..]);
    Ok(sentences)
}
