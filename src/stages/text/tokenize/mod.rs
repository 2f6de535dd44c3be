//! The `tokenize` op: a text column in, a column of token ids out.
//!
//! `options` reads the stage's keys and loads the tokenizer that they name. `host` runs it on the CPU and `device` on a
//! GPU, and both write the `columns`. The tokenizers themselves are in [`crate::tokenizer`].

mod columns;
mod device;
mod host;
mod id_buffers;
mod options;

use std::any::Any;

pub use self::columns::{ROWS_CUT, ROWS_WITH_SPECIAL_TEXT, TokenizeColumns};
pub use self::host::Tokenize;
use self::options::TokenizeOptions;
pub use self::options::{
    TokenizerSource, check_revision, loaded, max_text_tokens, parse_tokenizer, read_tokenizer_file,
};
use crate::plan::{ColumnKind, Scope, Stage, Table};
use crate::tokenizer::MAX_VOCAB_SIZE;

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    Some(Box::new(build_for("tokenize", table, scope)?))
}

/// `op` is the one that messages name.
pub fn build_for(op: &'static str, table: &Table, scope: &mut Scope) -> Option<Tokenize> {
    table.allow(options::KEYS);
    let text = Scope::name(table, "input").and_then(|name| scope.text(&name));
    let output = Scope::name(table, "output");
    let options = options::read(table);

    // The columns are defined even after a mistake, so that later tables are still checked.
    let vocabulary = options.as_ref().map_or(MAX_VOCAB_SIZE as usize, TokenizeOptions::vocab_size);
    let ids = output.and_then(|name| scope.define(&name, ColumnKind::Tokens { vocabulary }));
    let columns = TokenizeColumns::new(table, scope, text, ids, vocabulary)?;

    let TokenizeOptions { tokenizer, post_processor, end_token_advice, source } = options?;
    let stage = Tokenize::new(op, tokenizer, source, post_processor, columns, scope);
    Some(Tokenize { has_special_text_key: table.has("special_text"), end_token_advice, ..stage })
}

/// The special tokens that `stage` encodes as ordinary text only because that is the default.
pub fn plain_by_default(stage: &dyn Stage) -> &[String] {
    let tokenize = (stage as &dyn Any).downcast_ref::<Tokenize>().filter(|stage| !stage.has_special_text_key);
    tokenize.map_or(&[], |stage| stage.tokenizer.special_text().spellings())
}
