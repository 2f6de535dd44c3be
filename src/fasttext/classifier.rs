//! Classifies text on the CPU. This code defines the result.

use super::dictionary::{END_OF_SENTENCE, WordKind};
use super::model::Model;
use super::ngrams::{EMPTY_HASH, hash, hash_byte, hash_word};
use super::output::Prediction;
use super::sum::VectorSum;
use crate::cancel::Cancel;
use crate::error::Result;

pub struct Classification {
    /// `None` if the model has a vector for nothing in the text, not even for its end.
    pub prediction: Option<Prediction>,
    /// Whether the text has the word `</s>`, after which nothing was read.
    pub stopped_early: bool,
}

/// One thread's working memory, whose size does not depend on the text.
pub struct Classifier<'a> {
    model: &'a Model,
    /// The label whose probability is the score, if not the best one.
    scored: Option<usize>,
    cancel: &'a Cancel,
    sum: VectorSum<'a>,
    /// The hashes of the word n-grams that end with the last word and can still grow, the shortest first.
    open_ngrams: Vec<u64>,
    /// The mean vector of the last text.
    mean: Vec<f32>,
}

impl<'a> Classifier<'a> {
    pub fn new(model: &'a Model, scored: Option<usize>, cancel: &'a Cancel) -> Self {
        let width = model.vectors.width;
        let (word_vectors, ngram_vectors) = model.vectors.values().split_at(model.dictionary.words * width);
        let sum = VectorSum::new(&model.ngrams, word_vectors, ngram_vectors, width);
        Self { model, scored, cancel, sum, open_ngrams: Vec::new(), mean: vec![0.0; width] }
    }

    /// `text` is UTF-8.
    pub fn classify(&mut self, text: &[u8]) -> Result<Classification> {
        self.sum.clear();
        self.open_ngrams.clear();
        let mut stopped_early = false;
        for (word, hash) in (Words { rest: text }) {
            if word == END_OF_SENTENCE {
                stopped_early = true;
                break;
            }
            self.add_word(word, hash)?;
        }
        self.add_word(END_OF_SENTENCE, hash(END_OF_SENTENCE))?;

        let (totals, features) = self.sum.finish();
        self.mean.iter_mut().zip(totals).for_each(|(mean, total)| *mean = (total / features as f64) as f32);
        let prediction = (features > 0).then(|| self.model.output.predict(&self.mean, self.scored));
        Ok(Classification { prediction, stopped_early })
    }

    /// Whether rounding explains that another device gave `found` for `text`.
    pub fn could_give(&mut self, text: &[u8], found: Prediction) -> Result<bool> {
        let Some(best) = self.classify(text)?.prediction else { return Ok(false) };
        let range = |label| self.model.output.probability_range(&self.mean, label);
        let is_tie = range(found.label).end() >= range(best.label).start();
        let (low, high) = range(self.scored.unwrap_or(found.label)).into_inner();
        Ok(is_tie && (low.min(1.0) as f32 - f32::EPSILON..=high as f32 + f32::EPSILON).contains(&found.score))
    }

    #[inline(always)]
    fn add_word(&mut self, word: &[u8], hash: u32) -> Result<()> {
        self.cancel.check()?;
        match self.model.dictionary.kind(word, hash) {
            WordKind::Label => return Ok(()),
            WordKind::Known { id, features } => self.sum.add_word(id, features),
            WordKind::Unknown if word == END_OF_SENTENCE => {}
            WordKind::Unknown => self.sum.add_char_ngrams(word, self.cancel)?,
        }
        let mut shorter = hash_word(0, hash);
        for open in &mut self.open_ngrams {
            shorter = hash_word(std::mem::replace(open, shorter), hash);
            self.sum.add_word_ngram(shorter);
        }
        if self.open_ngrams.len() + 1 < self.model.ngrams.max_words as usize {
            self.open_ngrams.push(shorter);
        }
        Ok(())
    }
}

/// The words of a text, each with its hash.
struct Words<'a> {
    rest: &'a [u8],
}

impl<'a> Iterator for Words<'a> {
    type Item = (&'a [u8], u32);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let text = &self.rest[self.rest.iter().position(|&byte| !is_space(byte))?..];
        let (mut len, mut hash) = (0, EMPTY_HASH);
        while len < text.len() && !is_space(text[len]) {
            hash = hash_byte(hash, text[len]);
            len += 1;
        }
        self.rest = &text[len..];
        Some((&text[..len], hash))
    }
}

/// fastText splits at these bytes only, and not at Unicode's other spaces.
#[inline]
fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r' | 0)
}
