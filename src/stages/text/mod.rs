//! The ops that read text.

pub mod quality;
pub mod tokenize;
