//! Loads a tokenizer: `file` finds and reads it, and [`parse`] tells its format from its first bytes and its name.

mod config;
mod crayon;
mod file;
mod json;
mod tiktoken;

use std::path::Path;

pub use self::config::{TemplateFile, TokenizerConfig};
pub use self::crayon::compile_vocabulary;
pub use self::file::{TokenizerFile, TokenizerFileError};
use super::loaded::Tokenizer;
use super::patterns::Pattern;
use super::trie::{self, Trie};
use crate::error::{BoxedError, Error, Result};
use crate::plan::Pins;
use crate::store::{is_lfs_pointer, is_outage};

#[derive(Clone, Copy)]
pub struct ParseOptions {
    /// Whether a special token's text in a row gives that token, rather than being ordinary text.
    pub match_special: bool,
    /// The pre-tokenizer for `.tiktoken` ranks, which have none of their own.
    pub pattern: Option<Pattern>,
}

/// Parses the contents of the file called `name`. The error says what is wrong with them.
pub fn parse(name: &str, file: &[u8], options: ParseOptions) -> Result<Tokenizer, BoxedError> {
    if file.starts_with(trie::MAGIC) || name.ends_with(".dat") {
        return Ok(Tokenizer::from_trie(Trie::from_dat(file)?));
    }
    if is_lfs_pointer(file) {
        return Err("it is a Git LFS pointer; fetch the file itself with `git lfs pull`".into());
    }
    let is_json = matches!(file.trim_ascii_start().first(), Some(b'{' | b'['));
    if is_json || name.ends_with(".json") {
        let text = simdutf8::compat::from_utf8(file)?;
        let tokenizer =
            if text.trim_start().starts_with('[') { None } else { json::parse(text, options.match_special)? };
        return tokenizer.map_or_else(|| crayon::parse(text).map(Tokenizer::from_trie), Ok);
    }
    if name.ends_with(".tiktoken") || options.pattern.is_some() || tiktoken::starts_like_ranks(file) {
        let pattern = options.pattern.ok_or("ranks need a split pattern: add one, such as `pattern = \"cl100k\"`")?;
        return Ok(tiktoken::parse(file, pattern)?);
    }
    Err("it is no tokenizer.json, .tiktoken, or Crayon .dat or .json; for a SentencePiece .model, use its tokenizer.json".into())
}

/// The text that each token stands for, by id. `name` is a path or a Hub name.
pub fn decoded_vocabulary(name: &str) -> Result<Vec<Vec<u8>>> {
    let file = TokenizerFile::read(name, Path::new(name), None, &mut Pins::new()).map_err(|error| {
        let kind = if is_outage(&error.cause) { Error::unavailable } else { Error::usage };
        kind(error.title).caused_by(error.cause)
    })?;
    // Ranks load only with a pattern. Nothing is encoded here, so any pattern will do.
    let options = ParseOptions { match_special: false, pattern: Some(Pattern::Gpt2) };
    let tokenizer = parse(&file.name, &file.bytes, options)
        .map_err(|error| Error::usage(format!("cannot load {}", file.name)).caused_by(error))?;
    Ok(tokenizer.decoded_vocabulary())
}

#[cfg(test)]
mod tests;
