//! One row on its way through the rule sets.

use std::borrow::Cow;
use std::cell::OnceCell;

use super::words::Words;
use crate::cancel::Cancel;
use crate::error::Result;

pub struct Document<'text, 'run> {
    text: Cow<'text, str>,
    words: OnceCell<Words>,
    pub cancel: &'run Cancel,
}

impl<'text, 'run> Document<'text, 'run> {
    pub fn new(text: &'text str, cancel: &'run Cancel) -> Self {
        Self { text: text.into(), words: OnceCell::new(), cancel }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// They are found on first use, and again only after the text has changed.
    pub fn words(&self) -> Result<&Words> {
        match self.words.get() {
            Some(words) => Ok(words),
            None => Words::of(&self.text, self.cancel).map(|words| self.words.get_or_init(|| words)),
        }
    }

    pub fn set_text(&mut self, text: String) {
        if text != self.text {
            (self.text, self.words) = (text.into(), OnceCell::new());
        }
    }

    pub fn into_text(self) -> Cow<'text, str> {
        self.text
    }
}
