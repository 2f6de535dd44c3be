//! Runs the model alone, for a GPU, which has already normalized and cut the text.

use super::CpuEngine;
use super::lists::IdLists;
use super::model::{ModelTables, WordScratch};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::tokenizer::spec::SubwordSpec;

/// One thread's state for encoding single words, with no cache.
pub struct WordEncoder<'a> {
    spec: &'a SubwordSpec,
    model: &'a ModelTables,
    scratch: WordScratch,
    ids: IdLists,
}

impl<'a> WordEncoder<'a> {
    /// `spec` is the engine's own.
    pub fn new(engine: &'a CpuEngine, spec: &'a SubwordSpec) -> Self {
        Self { spec, model: engine.model(spec), scratch: WordScratch::default(), ids: IdLists::default() }
    }

    /// The word has its spaces written as the vocabulary writes them. Only cancelling makes it fail.
    pub fn encode(&mut self, word: &str, cancel: &Cancel) -> Result<&[u32]> {
        let Self { spec, model, scratch, ids } = self;
        ids.clear();
        model.encode_words(&spec.vocab, std::iter::once(word), scratch, ids, cancel)?;
        Ok(&ids.items)
    }
}
