//! The ops that read text.

pub mod blocklist;
pub mod chat;
pub mod decontaminate;
pub mod dedup;
pub mod fasttext;
pub mod quality;
pub mod tokenize;
