//! A model that is ready for use. The mean and the output layer are linear, so two steps of them are done at load time.

use rayon::prelude::*;

use super::dictionary::{Dictionary, END_OF_SENTENCE, LABEL_PREFIX};
use super::file::{self, ModelFile};
use super::matrix::Matrix;
use super::ngrams::Ngrams;
use super::output::{Loss, OutputLayer};
use super::sum::VectorSum;
use crate::cancel::Cancel;
use crate::tensor::simd;

/// The output layer is applied to the vectors if that makes them at least this many times narrower. Both forms are in
/// memory meanwhile, so this also bounds the extra memory.
const MIN_NARROWING: usize = 8;

pub struct Model {
    pub(super) dictionary: Dictionary,
    pub(super) ngrams: Ngrams,
    /// The words' vectors, and then the n-grams'. A word's vector includes those of its character n-grams.
    pub(super) vectors: Matrix,
    pub(super) output: OutputLayer,
    labels: Vec<String>,
}

impl Model {
    /// Loads the bytes of a `.bin` or `.ftz` file. An error is a sentence about the file, with the way out.
    pub fn load(bytes: Vec<u8>) -> Result<Self, String> {
        let ModelFile { dictionary, ngrams, vectors, output } = file::read(bytes)?;
        let label = |id| {
            let spelling = String::from_utf8_lossy(dictionary.spellings.get(id));
            spelling.strip_prefix(LABEL_PREFIX).unwrap_or(&spelling).to_owned()
        };
        let labels = (dictionary.words..dictionary.spellings.entries.len()).map(label).collect();
        let mut model = Self { dictionary, ngrams, vectors, output, labels };
        if model.labels.len() * MIN_NARROWING <= model.vectors.width {
            model.apply_output_layer();
        }
        if model.ngrams.max_chars > 0 {
            model.add_ngrams_to_words().map_err(|error| error.to_string())?;
        }
        Ok(model)
    }

    /// Without their `__label__`, the most frequent first.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// The index of a label, given with or without its `__label__`.
    pub fn find_label(&self, name: &str) -> Option<usize> {
        let find = |name: &str| self.labels.iter().position(|label| label == name);
        find(name).or_else(|| find(name.strip_prefix(LABEL_PREFIX)?))
    }

    pub fn loss_name(&self) -> &'static str {
        match self.output.loss {
            Loss::Softmax => "softmax",
            Loss::Hierarchical(_) => "hierarchical softmax",
            Loss::OneVsAll => "one-vs-all",
        }
    }

    /// Whether scores move in steps, so that one rounding can change a score by a whole step.
    pub fn has_stepped_scores(&self) -> bool {
        matches!(self.output.loss, Loss::OneVsAll)
    }

    /// Replaces each vector by its logits, and the output layer by the identity. With two labels and vectors of 100
    /// values, that leaves a fiftieth of the memory and of the additions.
    fn apply_output_layer(&mut self) {
        let labels = self.labels.len();
        let mut logits = Matrix::zeros(self.vectors.rows(), labels);
        let vectors = self.vectors.values().par_chunks(self.vectors.width);
        logits.values_mut().par_chunks_mut(labels).zip(vectors).for_each(|(logits, vector)| {
            for (label, logit) in logits.iter_mut().enumerate() {
                *logit = simd::dot(self.output.weights.row(label), vector) as f32;
            }
        });
        self.vectors = logits;
        self.output.weights = Matrix::zeros(labels, labels);
        self.output.weights.values_mut().iter_mut().step_by(labels + 1).for_each(|weight| *weight = 1.0);
    }

    /// A word of the dictionary always comes with its character n-grams, so one vector can stand for them all.
    fn add_ngrams_to_words(&mut self) -> crate::error::Result<()> {
        let (width, spellings, never) = (self.vectors.width, &self.dictionary.spellings, Cancel::default());
        let (word_vectors, ngram_vectors) = self.vectors.values_mut().split_at_mut(self.dictionary.words * width);
        let add_ngrams = |sum: &mut VectorSum, (id, vector): (usize, &mut [f32])| {
            sum.clear();
            if spellings.get(id) != END_OF_SENTENCE {
                sum.add_char_ngrams(spellings.get(id), &never)?;
            }
            let (totals, features) = sum.finish();
            vector.iter_mut().zip(totals).for_each(|(value, total)| *value += *total as f32);
            Ok(features as u32)
        };
        let new_sum = || VectorSum::new(&self.ngrams, &[], ngram_vectors, width);
        let added = word_vectors.par_chunks_mut(width).enumerate().map_init(new_sum, add_ngrams);
        let added = added.collect::<crate::error::Result<Vec<u32>>>()?;
        self.dictionary.spellings.entries.iter_mut().zip(added).for_each(|(entry, added)| entry.features += added);
        Ok(())
    }
}
