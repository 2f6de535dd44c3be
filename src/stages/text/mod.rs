//! The ops that read text.

pub mod fasttext;
pub mod tokenize;
