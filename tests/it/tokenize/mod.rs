//! `tokenize` on the CPU, with the `tokenizers` crate as the oracle.

mod families;
pub mod fixtures;
pub mod harness;
mod hub;
mod huge_rows;
mod options;
pub mod patterns;
pub mod real;
mod sources;
mod special_tokens;
pub mod text;
mod tries;
mod vocabulary;
