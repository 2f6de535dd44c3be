//! Our GPU engine. Its threads divide the work by byte, not by row; docs/gpu-tokenizer.md explains the method.
//!
//! A [`GpuTokenizer`] takes a batch's `text` through `rewrite` (the normalizer), `added` (the added tokens),
//! `pre_tokenizer` or `metaspace`, and `model`; or through `greedy` alone for a trie. `long_pieces` has the CPU engine
//! encode what is too long for the model's kernel, and `rows` then packs the tokens into a column. Any kernel may leave
//! a whole row to the CPU engine: `host_rows` encodes those, and `rows` splices their ids in.
//!
//! `automaton` and `bert_split` build the pre-tokenizer's table, `rules` the normalizer's, and `merges` and `tables` the
//! model's. `resources` keeps them alive. `support` says which tokenizers can run here.

mod added;
mod automaton;
mod bert_split;
mod greedy;
mod host_rows;
mod long_pieces;
mod merges;
mod metaspace;
mod model;
mod pre_tokenizer;
mod resources;
mod rewrite;
mod rows;
mod rules;
mod self_test;
mod spaces;
mod steps;
mod support;
mod tables;
mod text;
mod unigram_sample;

pub use self::self_test::self_test_cases;
pub use self::steps::GpuTokenizer;
pub use self::support::check_support;
