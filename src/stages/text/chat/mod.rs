//! The `chat` op: conversations in, token ids and labels out.
//!
//! `options` reads the keys, and loads the tokenizer and the templates. `render` is the stage's step on the host: it makes
//! each conversation's text, and the spans of that which the assistant wrote. A `tokenize` stage then encodes the text,
//! on any device, and `labels` keeps the ids that overlap a span.

mod labels;
mod options;
mod render;
mod variables;

use std::any::Any;
use std::sync::Arc;

use self::labels::Labeller;
use self::options::ChatOptions;
use self::render::Render;
pub use self::render::{MESSAGES_LEFT_OUT, MESSAGES_WITH_SPECIAL_TEXT};
use super::tokenize::{Tokenize, TokenizeColumns};
use crate::batch::import::type_name;
use crate::batch::{Batch, ColumnId, DType, TensorType, import};
use crate::error::Result;
use crate::gpu::{Gpu, Slot};
use crate::plan::{ColumnKind, DeviceStage, HostStep, LabelledTokens, Placement, Scope, Stage, Table};
use crate::tokenizer::{MAX_VOCAB_SIZE, SpecialText, TokenOffsets};

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    table.allow(options::KEYS);
    let messages = list_column(table, scope, "input", false);
    let tools = table.has("tools").then(|| list_column(table, scope, "tools", true));
    let parses_arguments = table.or("parse_arguments", false);
    let options = options::read(table, scope.has("tools"));

    // The columns are defined even after a mistake, so that later tables are still checked.
    let vocabulary = options.as_ref().map_or(MAX_VOCAB_SIZE as usize, |options| options.tokenizer.vocab_size());
    let integers = ColumnKind::Tensor(TensorType::vector(DType::I32, None));
    let ids = Scope::name(table, "output").and_then(|name| scope.define(&name, ColumnKind::Tokens { vocabulary }));
    let labels = table.item("labels").and_then(|item| scope.define(&item.located()?, integers.clone()));
    let text = table.item("text").and_then(|item| scope.define(&item.located()?, ColumnKind::Text));
    let text = text.unwrap_or_else(|| scope.unnamed("rendered text", ColumnKind::Text));
    let spans = scope.unnamed("labelled spans", integers);
    let columns = TokenizeColumns::new(table, scope, Some(text), ids, vocabulary)?;

    let ChatOptions { tokenizer, json, post_processor, templates, source, details, warnings } = options?;
    let special_text = SpecialText::new(tokenizer.special_tokens().to_vec());
    let special_text =
        special_text.map_err(|error| table.mistake("tokenizer", "too many special tokens", error.to_string()));
    let name = scope.column(messages?).name.clone();
    let labeller = labels.map(|labels| {
        let offsets = TokenOffsets::new(&tokenizer, json);
        Labeller { offsets, name: name.clone(), text, spans, ids: columns.ids, labels }
    });
    scope.set_labels(labels.map(|labels| LabelledTokens { ids: columns.ids, labels }));
    let tools = match tools {
        Some(tools) => Some((tools?, scope.column(tools?).name.clone())),
        None => None,
    };
    let spans = labels.map(|_| spans);
    let render = Render {
        messages: (messages?, name),
        tools,
        parses_arguments,
        templates,
        special_text: special_text.ok()?,
        text,
        spans,
    };
    let tokenize = Tokenize::new("chat", tokenizer, source, post_processor, columns, scope);
    Some(Box::new(Chat { render, tokenize, labeller: labeller.map(Arc::new), details, warnings }))
}

/// Looks up the column that `key` names, which must hold lists of objects or their JSON text.
fn list_column(table: &Table, scope: &mut Scope, key: &str, is_optional: bool) -> Option<ColumnId> {
    let name = Scope::name(table, key)?;
    let (id, field) = scope.stored(&name, is_optional)?;
    let item = import::list_item(field.data_type()).map_or(&*field, |(item, _)| item);
    let is_list_of_objects = item != &*field && item.data_type().is_nested();
    if !is_list_of_objects && !import::is_text(item) && !item.data_type().is_null() {
        let hint = format!("it holds {}; expected a list of objects, or its JSON text", type_name(&field));
        table.mistake(
            key,
            format!("column `{}` holds no {}", name.value, if is_optional { key } else { "messages" }),
            hint,
        );
        return None;
    }
    Some(id)
}

/// For a `chat` stage that makes labels, its columns and the text of each token.
pub fn labels_and_vocabulary(stage: &dyn Stage) -> Option<(LabelledTokens, Vec<Vec<u8>>)> {
    let Chat { labeller, tokenize, .. } = (stage as &dyn Any).downcast_ref()?;
    let &Labeller { ids, labels, .. } = labeller.as_deref()?;
    Some((LabelledTokens { ids, labels }, tokenize.tokenizer.decoded_vocabulary()))
}

struct Chat {
    render: Render,
    tokenize: Tokenize,
    labeller: Option<Arc<Labeller>>,
    details: Vec<(&'static str, String)>,
    warnings: Vec<String>,
}

impl Stage for Chat {
    fn host_step(&self) -> Option<&dyn HostStep> {
        Some(&self.render)
    }

    fn run(&self, batch: &mut Batch) -> Result<()> {
        self.tokenize.run(batch)?;
        self.labeller.as_ref().map_or(Ok(()), |labeller| labeller.run(batch))
    }

    fn placement(&self) -> Placement {
        self.tokenize.placement()
    }

    fn on_device(&self, gpu: &Arc<Gpu>) -> Result<Box<dyn DeviceStage>> {
        Ok(Box::new(ChatOnDevice { tokenize: self.tokenize.on_device(gpu)?, labeller: self.labeller.clone() }))
    }

    fn prepare_host(&self) {
        self.tokenize.prepare_host();
    }

    fn added_bytes_per_byte(&self) -> usize {
        // The rendered text is there twice for a moment, and labels once more when they are encoded.
        if self.labeller.is_some() { 4 } else { 2 }
    }

    fn wanted_cache_bytes(&self) -> usize {
        self.tokenize.wanted_cache_bytes()
    }

    fn wants_scratch_memory(&self) -> bool {
        self.tokenize.wants_scratch_memory()
    }

    fn warnings(&self) -> Vec<String> {
        [self.tokenize.warnings(), self.warnings.clone()].concat()
    }

    fn details(&self) -> Vec<(&'static str, String)> {
        [self.tokenize.details(), self.details.clone()].concat()
    }
}

/// Labels are made on the host, which has the text and needs the ids anyway. They take a small part of its time.
struct ChatOnDevice {
    tokenize: Box<dyn DeviceStage>,
    labeller: Option<Arc<Labeller>>,
}

impl DeviceStage for ChatOnDevice {
    fn run(&self, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        self.tokenize.run(batch, slot)?;
        let Some(labeller) = &self.labeller else { return Ok(()) };
        batch.download(labeller.ids, slot)?;
        labeller.run(batch)
    }
}
