//! Runs the model alone, for a GPU, which has already normalized and cut the text.

use super::CpuEngine;
use super::bpe::BpeScratch;
use super::lists::IdLists;
use super::model::ModelTables;
use super::unigram::UnigramScratch;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::tokenizer::spec::SubwordSpec;

/// One thread's state for encoding single words, with no cache.
pub struct WordEncoder<'a> {
    spec: &'a SubwordSpec,
    model: &'a ModelTables,
    bpe: BpeScratch,
    unigram: UnigramScratch,
    ids: IdLists,
}

impl<'a> WordEncoder<'a> {
    /// `spec` is the engine's own.
    pub fn new(engine: &'a CpuEngine, spec: &'a SubwordSpec) -> Self {
        let (bpe, unigram, ids) = Default::default();
        Self { spec, model: engine.model(spec), bpe, unigram, ids }
    }

    /// The word has its spaces written as the vocabulary writes them. Only cancelling makes it fail.
    pub fn encode(&mut self, word: &str, cancel: &Cancel) -> Result<&[u32]> {
        let Self { spec, model, bpe, unigram, ids } = self;
        ids.clear();
        match model {
            ModelTables::Bpe(model) => model.encode(&spec.vocab, std::iter::once(word.as_bytes()), bpe, ids, cancel)?,
            ModelTables::WordPiece(model) => model.encode(word, &mut ids.items, cancel)?,
            ModelTables::Unigram(model) => model.encode(word, unigram, &mut ids.items, cancel)?,
        }
        Ok(&ids.items)
    }
}
