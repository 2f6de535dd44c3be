//! Turns text into token ids, for any stage that needs them. The words are those of Hugging Face `tokenizers`.
//!
//! [`TokenizerFile::read`] finds a file on disk or on the Hub, and [`parse`] makes a [`Tokenizer`] of it, which all
//! threads share. On the CPU, each thread gets a [`RowEncoder`] from [`Tokenizer::encoder`], and may finish its rows
//! with a [`PostProcessor`]. On a GPU, [`Tokenizer::on_gpu`] gives a [`GpuTokenizer`], which encodes a whole column.
//!
//! A [`TokenizerConfig`] has what `transformers` keeps beside the file, and [`TokenOffsets`] places tokens in their text.
//!
//! The loader chooses the engine, and the ids do not depend on it. A file that it recognizes becomes a `spec::Spec`,
//! which `cpu` and `gpu` both run. Any other goes to the `tokenizers` crate, through `hf`.

mod cpu;
mod encoder;
mod gpu;
mod hf;
mod index;
mod load;
mod loaded;
mod normalizer;
mod offsets;
mod patterns;
mod post_processor;
mod samples;
mod spec;
mod special_text;
mod split;
mod token_text;
mod trie;
mod unicode;
mod vocab;

pub use self::encoder::{RowEncoder, RowOutcome};
pub use self::gpu::{GpuTokenizer, self_test_cases};
pub use self::load::{
    ParseOptions, TemplateFile, TokenizerConfig, TokenizerFile, TokenizerFileError, compile_vocabulary,
    decoded_vocabulary, parse,
};
pub use self::loaded::{DEFAULT_UNK, Tokenizer, TokenizerFormat};
pub use self::offsets::TokenOffsets;
pub use self::patterns::{PATTERN_NAMES, Pattern};
pub use self::post_processor::PostProcessor;
pub use self::special_text::SpecialText;
pub use self::vocab::MAX_VOCAB_SIZE;
