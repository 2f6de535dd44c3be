//! Turns pieces into ids, with whichever model the tokenizer has.
//!
//! A piece from `pre_tokenizer` is the unit of caching, and may still hold several of the *words* that the model takes.
//! Those remaining cuts are made here, since only the pieces that the cache misses need them.

use std::mem;

use super::bpe::{BpeScratch, BpeTables};
use super::lists::{IdLists, StringList};
use super::unigram::{UnigramScratch, UnigramTables};
use super::wordpiece::WordPieceTables;
use crate::cancel::{Cancel, TEXT_BYTES_PER_CHECK};
use crate::error::Result;
use crate::tokenizer::spec::{MetaspaceSplit, Model, PreTokenizer, SubwordSpec};
use crate::tokenizer::unicode::is_bert_punctuation;
use crate::tokenizer::vocab::{METASPACE, METASPACE_CHAR, Vocab};

/// The lookup tables that are built from a [`Model`].
pub enum ModelTables {
    Bpe(Box<BpeTables>),
    WordPiece(WordPieceTables),
    Unigram(UnigramTables),
}

/// Buffers that an encoder reuses between calls.
#[derive(Default)]
pub struct ModelScratch {
    words: StringList,
    /// How many words there are up to the end of each piece.
    word_counts: Vec<usize>,
    word_ids: IdLists,
    per_word: WordScratch,
}

#[derive(Default)]
pub struct WordScratch {
    bpe: BpeScratch,
    unigram: UnigramScratch,
}

impl ModelTables {
    pub fn new(spec: &SubwordSpec) -> Self {
        match &spec.model {
            Model::Bpe(model) => Self::Bpe(Box::new(BpeTables::new(model, &spec.vocab))),
            Model::WordPiece(model) => Self::WordPiece(WordPieceTables::new(model, &spec.vocab)),
            Model::Unigram(model) => Self::Unigram(UnigramTables::new(model, &spec.vocab)),
        }
    }

    /// Sets `ids` to one list for each piece.
    pub fn encode(
        &self,
        spec: &SubwordSpec,
        pieces: &StringList,
        scratch: &mut ModelScratch,
        ids: &mut IdLists,
        cancel: &Cancel,
    ) -> Result<()> {
        let ModelScratch { words, word_counts, word_ids, per_word } = scratch;
        ids.clear();
        if let PreTokenizer::ByteLevel { .. } = spec.pre_tokenizer {
            return self.encode_words(&spec.vocab, pieces.iter(), per_word, ids, cancel);
        }
        words.clear();
        for piece in pieces.iter() {
            cut_into_words(spec.pre_tokenizer, piece, words, |_| Ok(()))?;
            word_counts.push(words.len());
        }
        word_ids.clear();
        self.encode_words(&spec.vocab, words.iter(), per_word, word_ids, cancel)?;
        ids.ends.extend(word_counts.drain(..).map(|count| word_ids.ends[..count].last().copied().unwrap_or(0)));
        mem::swap(&mut ids.items, &mut word_ids.items);
        Ok(())
    }

    /// Appends the ids of one piece straight to `ids`. Its words are encoded a block at a time, so that a huge piece is
    /// copied only if it is a single word whose spaces must be replaced.
    pub fn encode_long_piece(
        &self,
        spec: &SubwordSpec,
        piece: &str,
        scratch: &mut ModelScratch,
        ids: &mut Vec<u32>,
        cancel: &Cancel,
    ) -> Result<()> {
        let ModelScratch { words, per_word, .. } = scratch;
        let mut append = |words: &mut dyn Iterator<Item = &str>| {
            let mut lists = IdLists { items: mem::take(ids), ends: Vec::new() };
            lists.close();
            let result = self.encode_words(&spec.vocab, words, per_word, &mut lists, cancel);
            *ids = lists.items;
            result
        };
        if let PreTokenizer::ByteLevel { .. } = spec.pre_tokenizer {
            return append(&mut std::iter::once(piece));
        }
        words.clear();
        cut_into_words(spec.pre_tokenizer, piece, words, |words| {
            if words.text.len() >= TEXT_BYTES_PER_CHECK {
                append(&mut words.iter())?;
                words.clear();
            }
            Ok(())
        })?;
        append(&mut words.iter())
    }

    /// Appends one list to `ids` for each word.
    pub fn encode_words<'a>(
        &self,
        vocab: &Vocab,
        mut words: impl Iterator<Item = &'a str>,
        scratch: &mut WordScratch,
        ids: &mut IdLists,
        cancel: &Cancel,
    ) -> Result<()> {
        match self {
            Self::Bpe(model) => model.encode(vocab, words.map(str::as_bytes), &mut scratch.bpe, ids, cancel),
            Self::WordPiece(model) => {
                words.try_for_each(|word| model.encode(word, &mut ids.items, cancel).map(|()| ids.close()))
            }
            Self::Unigram(model) => words.try_for_each(|word| {
                model.encode(word, &mut scratch.unigram, &mut ids.items, cancel).map(|()| ids.close())
            }),
        }
    }
}

/// Appends the words of a piece to `words`, with spaces written as the vocabulary writes them. `after_word` is called
/// whenever `words` ends with a complete word, and may empty it.
fn cut_into_words(
    pre_tokenizer: PreTokenizer,
    piece: &str,
    words: &mut StringList,
    mut after_word: impl FnMut(&mut StringList) -> Result<()>,
) -> Result<()> {
    match pre_tokenizer {
        PreTokenizer::ByteLevel { .. } => {
            words.push(piece);
            after_word(words)
        }
        PreTokenizer::Bert => {
            piece.split_whitespace().flat_map(|text| text.split_inclusive(is_bert_punctuation)).try_for_each(|text| {
                let word = text.strip_suffix(is_bert_punctuation).unwrap_or(text);
                words.push(word);
                words.push(&text[word.len()..]);
                after_word(words)
            })
        }
        PreTokenizer::Metaspace { split: MetaspaceSplit::Whitespace, .. } => {
            piece.split_whitespace().try_for_each(|word| {
                words.text.push_str(METASPACE);
                push_with_metaspaces(word.strip_prefix(METASPACE).unwrap_or(word), true, words, &mut after_word)
            })
        }
        PreTokenizer::Metaspace { split, .. } => {
            push_with_metaspaces(piece, split == MetaspaceSplit::BeforeEachSpace, words, after_word)
        }
    }
}

fn push_with_metaspaces(
    text: &str,
    cut_at_spaces: bool,
    words: &mut StringList,
    mut after_word: impl FnMut(&mut StringList) -> Result<()>,
) -> Result<()> {
    for (index, between_spaces) in text.split([' ', METASPACE_CHAR]).enumerate() {
        if index > 0 {
            if cut_at_spaces {
                words.close();
                after_word(words)?;
            }
            words.text.push_str(METASPACE);
        }
        words.text.push_str(between_spaces);
    }
    words.close();
    after_word(words)
}
