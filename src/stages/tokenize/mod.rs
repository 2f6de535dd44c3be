//! Text to token ids.
//!
//! `options` reads the stage's keys, and `load` turns the file that they name into a [`tokenizer::Tokenizer`]. One
//! that we recognise is a plain [`spec::Spec`], which `cpu` and `gpu` both run; any other is run by `library`.
//! `stage` takes a batch's rows through the engine.

mod cpu;
mod device;
mod gpu;
mod index;
mod library;
mod load;
mod options;
mod patterns;
mod spec;
mod spelling;
mod stage;
mod tokenizer;
mod trie;
mod unicode;
mod whole_file;

use std::path::Path;
use std::sync::Arc;

pub use self::gpu::self_test;
use self::load::Loaded;
use self::options::Configured;
use self::stage::{Columns, RowEncoder, Tokenize};
use self::tokenizer::{Engine, Tokenizer};
pub use self::whole_file::write_whole;
use crate::batch::{DType, TensorType};
use crate::error::{Error, Result};
use crate::plan::{ColumnKind, Pins, Scope, Stage, Table};

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    table.allow(options::KEYS);
    let text = Scope::name(table, "input").and_then(|name| scope.text(&name));
    let output = Scope::name(table, "output");
    let count_name = table.item("count").and_then(|item| item.located());
    let configured = options::configure(table, &mut scope.pins);

    // The columns are defined even after a mistake, so that later tables are still checked.
    let vocabulary = configured.as_ref().map_or(spec::MAX_VOCABULARY as usize, |found| found.tokenizer.vocabulary);
    let ids = output.and_then(|name| scope.define(&name, ColumnKind::Tokens { vocabulary }));
    let count = count_name.and_then(|name| scope.define(&name, ColumnKind::Tensor(TensorType::scalar(DType::I32))));
    let id_type = if vocabulary <= 1 << u16::BITS { DType::U16 } else { DType::I32 };
    let columns = Columns { text: text?, ids: ids?, id_type, count };

    let Configured { tokenizer, frame, place, commit } = configured?;
    let (engine, reason) = tokenizer.engine_and_reason();
    let mut details = vec![("engine", engine.to_owned()), ("engine_reason", reason), ("tokenizer", place)];
    details.extend(commit.map(|commit| ("commit", commit)));
    let encoder = match &tokenizer.engine {
        Engine::Native(spec) => RowEncoder::Native(Arc::new(cpu::Encoder::new(spec.clone()))),
        Engine::Library(library) => RowEncoder::Library(library.clone()),
    };
    scope.set_vocabulary(columns.ids, move |text| tokenizer.token_id(text));
    Some(Box::new(Tokenize { encoder, frame, columns, details, spare: Default::default() }))
}

/// By id, the text that each token stands for. `spelled` is a path or a Hub name.
pub fn spellings(spelled: &str) -> Result<Vec<Vec<u8>>> {
    let source = load::source::read(spelled, Path::new(spelled), None, &mut Pins::new())
        .map_err(|failure| Error::Usage(format!("{}: {}", failure.title, failure.hint)))?;
    // Ranks load only with a pattern, and any will do where nothing is encoded.
    let options = load::Options { match_special: false, pattern: Some(spec::Pattern::Gpt2) };
    match load::parse(&source.name, &source.bytes, options) {
        Ok(Loaded::Tokenizer(tokenizer)) => Ok(tokenizer.spellings()),
        Ok(Loaded::Trie(trie)) => Ok(Tokenizer::from_trie(trie, options::DEFAULT_UNK).spellings()),
        Err(cause) => Err(Error::Usage(format!("cannot load {}: {cause}", source.name))),
    }
}

/// A Crayon token list as a `.dat` file.
pub struct CompiledVocabulary {
    pub file: Vec<u8>,
    /// Without those that are empty or repeated.
    pub tokens: usize,
}

/// The error says what is wrong with the list.
pub fn compile_vocabulary(json: &str) -> Result<CompiledVocabulary, String> {
    let trie = load::crayon::parse(json)?;
    Ok(CompiledVocabulary { file: trie.to_dat(), tokens: trie.values.iter().filter(|&&id| id >= 0).count() })
}
