//! The ops.

pub mod tokenize;
