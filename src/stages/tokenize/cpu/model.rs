//! One piece to its ids, by whichever model the tokenizer has.

use super::{bpe, unigram, wordpiece};
use crate::stages::tokenize::index::TokenIndex;
use crate::stages::tokenize::spec::{Cut, METASPACE, Model, Split, Subword};

/// What a [`Model`] needs beside its plain data.
pub enum ModelTables {
    Bpe { merger: Box<bpe::Merger>, whole: TokenIndex },
    WordPiece(wordpiece::Matcher),
    Unigram(unigram::Lattice),
}

/// Buffers that a thread keeps between pieces.
#[derive(Default)]
pub struct Buffers {
    spelt: String,
    bpe: bpe::Buffers,
    unigram: unigram::Buffers,
}

impl ModelTables {
    pub fn new(spec: &Subword) -> Self {
        match &spec.model {
            Model::Bpe(model) => {
                let merger = Box::new(bpe::Merger::new(model, &spec.vocab));
                Self::Bpe { whole: merger.whole_index(&spec.vocab), merger }
            }
            Model::WordPiece(model) => Self::WordPiece(wordpiece::Matcher::new(model, &spec.vocab)),
            Model::Unigram(model) => Self::Unigram(unigram::Lattice::new(model, &spec.vocab)),
        }
    }

    /// Appends the ids of `piece`, first making any of the tokenizer's cuts that the splitter left out.
    pub fn encode(&self, spec: &Subword, piece: &str, buffers: &mut Buffers, ids: &mut Vec<u32>) {
        match spec.split {
            Split::Pattern { .. } | Split::Bert => self.encode_word(spec, piece, buffers, ids),
            Split::Metaspace { cut: Cut::Words, .. } => {
                for word in piece.split_whitespace() {
                    self.encode_spaced(spec, !word.starts_with(METASPACE), word, Cut::BeforeEach, buffers, ids);
                }
            }
            Split::Metaspace { cut, .. } => self.encode_spaced(spec, false, piece, cut, buffers, ids),
        }
    }

    /// Spells the spaces of `text` as SentencePiece does, with one more in front if `prepend`, and encodes that.
    fn encode_spaced(
        &self,
        spec: &Subword,
        prepend: bool,
        text: &str,
        cut: Cut,
        buffers: &mut Buffers,
        ids: &mut Vec<u32>,
    ) {
        let mut spelt = std::mem::take(&mut buffers.spelt);
        spelt.clear();
        push_metaspaced(&mut spelt, prepend, text);
        let mut start = 0;
        if cut == Cut::BeforeEach {
            for (end, _) in spelt.char_indices().skip(1).filter(|&(at, _)| spelt[at..].starts_with(METASPACE)) {
                self.encode_word(spec, &spelt[start..end], buffers, ids);
                start = end;
            }
        }
        self.encode_word(spec, &spelt[start..], buffers, ids);
        buffers.spelt = spelt;
    }

    fn encode_word(&self, spec: &Subword, word: &str, buffers: &mut Buffers, ids: &mut Vec<u32>) {
        match (self, &spec.model) {
            (Self::Bpe { merger, whole }, _) => match whole.get(&spec.vocab, word.as_bytes()) {
                Some(id) => ids.push(id),
                None => merger.encode(word.as_bytes(), &mut buffers.bpe, ids),
            },
            (Self::WordPiece(matcher), _) => matcher.encode(word, ids),
            (Self::Unigram(lattice), Model::Unigram(model)) => {
                lattice.encode(model, &spec.vocab, word, &mut buffers.unigram, ids);
            }
            (Self::Unigram(_), _) => unreachable!("the tables were made from this model"),
        }
    }
}

/// Appends `text` with each space as [`METASPACE`], after one more if `prepend`.
pub fn push_metaspaced(spelt: &mut String, prepend: bool, text: &str) {
    for (index, part) in text.split(' ').enumerate() {
        if index > 0 || prepend {
            spelt.push_str(METASPACE);
        }
        spelt.push_str(part);
    }
}
