//! Text classification with supervised fastText models.
//!
//! A text's features are its words, their character n-grams, and its word n-grams. Each feature has a vector, and an
//! output layer turns the mean of those vectors into a probability for each label.
//!
//! `file` reads a `.bin` or `.ftz` file, and a [`Model`] arranges its contents for speed: the `dictionary` of words,
//! the hashing of `ngrams`, a `matrix` of vectors and the `output` layer. All threads share the model. Each has its own
//! [`Classifier`], which defines the result, and `gpu` computes the same on a device. `writer` makes model files.
//!
//! - Joulin, Grave, Bojanowski and Mikolov (2016), "Bag of Tricks for Efficient Text Classification": the classifier.
//! - Bojanowski, Grave, Joulin and Mikolov (2017), "Enriching Word Vectors with Subword Information": character n-grams.
//! - Joulin, Grave, Bojanowski, Douze, Jégou and Mikolov (2016), "FastText.zip: Compressing text classification
//!   models": the quantization and pruning of `.ftz` files.

mod classifier;
mod dictionary;
mod file;
mod gpu;
mod matrix;
mod model;
mod ngrams;
mod output;
mod sum;
mod tree;
pub mod writer;

pub use classifier::{Classification, Classifier};
pub use gpu::GpuModel;
pub use model::Model;
pub use output::Prediction;
