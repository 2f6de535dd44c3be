//! The ops that read text.

pub mod decontaminate;
pub mod tokenize;
