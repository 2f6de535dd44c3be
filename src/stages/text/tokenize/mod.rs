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
use std::sync::Arc;

pub use self::columns::ROWS_WITH_SPECIAL_TEXT;
use self::columns::TokenizeColumns;
use self::host::Tokenize;
use self::options::TokenizeOptions;
use crate::batch::{DType, TensorType};
use crate::plan::{ColumnKind, Scope, Stage, Table};
use crate::tokenizer::MAX_VOCAB_SIZE;

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    table.allow(options::KEYS);
    let text = Scope::name(table, "input").and_then(|name| scope.text(&name));
    let output = Scope::name(table, "output");
    let count_name = table.item("count").and_then(|item| item.located());
    let options = options::read(table);

    // The columns are defined even after a mistake, so that later tables are still checked.
    let vocabulary = options.as_ref().map_or(MAX_VOCAB_SIZE as usize, TokenizeOptions::vocab_size);
    let ids = output.and_then(|name| scope.define(&name, ColumnKind::Tokens { vocabulary }));
    let count = count_name.and_then(|name| scope.define(&name, ColumnKind::Tensor(TensorType::scalar(DType::I32))));
    let id_type = if vocabulary <= 1 << u16::BITS { DType::U16 } else { DType::I32 };
    let columns = TokenizeColumns { text: text?, ids: ids?, id_type, count };

    let TokenizeOptions { tokenizer, post_processor, end_token_advice, location, commit } = options?;
    let (engine, reason) = tokenizer.engine_and_reason();
    tracing::debug!(tokenizer = location, engine, reason, vocabulary, "loaded a tokenizer");
    let mut details = vec![("engine", engine.to_owned()), ("engine_reason", reason), ("tokenizer", location)];
    details.extend(commit.map(|commit| ("commit", commit)));
    let tokenizer = Arc::new(tokenizer);
    let for_later_stages = Arc::clone(&tokenizer);
    scope.set_vocabulary(columns.ids, move |text| for_later_stages.token_to_id(text));
    let (has_special_text_key, id_buffers) = (table.has("special_text"), Default::default());
    Some(Box::new(Tokenize {
        tokenizer,
        post_processor,
        has_special_text_key,
        columns,
        details,
        end_token_advice,
        id_buffers,
    }))
}

/// The special tokens that `stage` encodes as ordinary text only because that is the default.
pub fn plain_by_default(stage: &dyn Stage) -> &[String] {
    let tokenize = (stage as &dyn Any).downcast_ref::<Tokenize>().filter(|stage| !stage.has_special_text_key);
    tokenize.map_or(&[], |stage| stage.tokenizer.special_text().spellings())
}
