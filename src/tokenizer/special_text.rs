//! Tells whether a text spells out a special token, such as `<|im_start|>`, that will be encoded as ordinary text.
//!
//! It looks at the text as it is, before any normalizer, so every engine gives the same answer. The kernel
//! `find_special_text` is its twin on a GPU.

use aho_corasick::{AhoCorasick, BuildError};

/// The special tokens that a tokenizer does not match. By default there are none.
#[derive(Default)]
pub struct SpecialText {
    spellings: Vec<String>,
    /// `None` if there are no spellings.
    search: Option<AhoCorasick>,
}

impl SpecialText {
    pub fn new(mut spellings: Vec<String>) -> Result<Self, BuildError> {
        spellings.retain(|spelling| !spelling.is_empty());
        let search = (!spellings.is_empty()).then(|| AhoCorasick::new(&spellings)).transpose()?;
        Ok(Self { spellings, search })
    }

    pub fn spellings(&self) -> &[String] {
        &self.spellings
    }

    pub fn is_in(&self, text: &str) -> bool {
        self.search.as_ref().is_some_and(|search| search.is_match(text))
    }
}
