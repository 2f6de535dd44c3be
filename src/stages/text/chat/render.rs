//! The stage's step on the host: each conversation becomes text, and the spans of it that are to be labelled.

use std::collections::BTreeSet;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::labels::NO_LABELS;
use super::options::Templates;
use crate::batch::import::RowError;
use crate::batch::{Batch, ColumnId, DType, HostColumn, LayoutBuilder};
use crate::chat::{Conversation, ValueColumn};
use crate::error::{Error, Result};
use crate::plan::HostStep;
use crate::tokenizer::SpecialText;

/// The summary's count of messages that spell out a special token, and so have that token.
pub const MESSAGES_WITH_SPECIAL_TEXT: &str = "messages_with_special_text";

/// The summary's count of messages whose text or tool calls the template did not print.
pub const MESSAGES_LEFT_OUT: &str = "messages_left_out";

/// The reasons of bad rows.
const NOT_A_CONVERSATION: &str = "not_a_conversation";
const REFUSED: &str = "refused_by_template";

/// A column, and its name for messages.
type Named = (ColumnId, String);

pub struct Render {
    pub messages: Named,
    pub tools: Option<Named>,
    pub parses_arguments: bool,
    pub templates: Templates,
    pub special_text: SpecialText,
    pub text: ColumnId,
    /// Each span's start and end. `None` if the stage makes no labels.
    pub spans: Option<ColumnId>,
}

impl HostStep for Render {
    fn writes(&self) -> Vec<ColumnId> {
        [self.text].into_iter().chain(self.spans).collect()
    }

    fn run(&self, batch: &mut Batch) -> Result<()> {
        let messages = ListColumn::of(batch, &self.messages)?;
        let tools = self.tools.as_ref().map(|tools| ListColumn::of(batch, tools)).transpose()?;
        let mut default = self.templates.default.renderer();
        let mut tool_use = self.templates.tool_use.as_ref().map(|template| template.renderer());
        let mut rendered = RenderedRows::new(batch.rows());
        for row in 0..batch.rows() {
            batch.cancel().check()?;
            let Some(conversation) = conversation(&messages, tools.as_ref(), self.parses_arguments, batch, row) else {
                rendered.push_null();
                continue;
            };
            let renderer = tool_use.as_mut().filter(|_| conversation.has_tools()).unwrap_or(&mut default);
            let measure = conversation.measure(|text| self.special_text.is_in(text));
            let error = match renderer.render(&conversation, &measure) {
                Ok((_, spans)) if self.spans.is_some() && spans.is_empty() => no_turns(&conversation),
                Ok((text, spans)) => {
                    // A long system message in the template can make a short conversation many times its size.
                    batch.check_size(rendered.text.len() + text.len())?;
                    rendered.push(text, &spans);
                    batch.count(MESSAGES_WITH_SPECIAL_TEXT, measure.matching_messages);
                    batch.count(MESSAGES_LEFT_OUT, conversation.count_left_out(text) as u64);
                    continue;
                }
                Err(cause) => refusal(&conversation, &cause.to_string()),
            };
            error.mark_bad(batch, row, messages.name);
            rendered.push_null();
        }
        rendered.put(batch, self.text, self.spans)
    }
}

/// `None` for a row that is dropped, null or bad.
fn conversation(
    messages: &ListColumn,
    tools: Option<&ListColumn>,
    parses_arguments: bool,
    batch: &mut Batch,
    row: usize,
) -> Option<Conversation> {
    let items = messages.items(batch, row)?;
    let tool_items = tools.and_then(|tools| tools.items(batch, row));
    if let Some((column, other)) = tools.zip(tool_items.iter().flatten().find(|tool| tool.kind() != ValueKind::Map)) {
        let detail = format!("has a tool that is a {}, and not an object", other.kind());
        RowError::new(NOT_A_CONVERSATION, detail).mark_bad(batch, row, column.name);
    }
    let conversation = batch.keep()[row].then(|| Conversation::new(&items, tool_items, parses_arguments))?;
    conversation.map_err(|detail| RowError::new(NOT_A_CONVERSATION, detail).mark_bad(batch, row, messages.name)).ok()
}

fn refusal(conversation: &Conversation, cause: &str) -> RowError {
    let remark = conversation.first_without_content().map(|number| format!("; message {number} has no `content`"));
    RowError::new(REFUSED, format!("is refused by the chat template: {cause}{}", remark.unwrap_or_default()))
}

fn no_turns(conversation: &Conversation) -> RowError {
    let roles = Vec::from_iter(BTreeSet::from_iter(conversation.roles())).join(", ");
    RowError::new(NO_LABELS, format!("has no assistant's turn to label; its roles are {roles}"))
}

struct ListColumn<'a> {
    values: ValueColumn,
    name: &'a str,
}

impl<'a> ListColumn<'a> {
    fn of(batch: &Batch, (id, name): &'a Named) -> Result<Self> {
        let values = match batch.is_arrow(*id) {
            true => ValueColumn::of_lists(&batch.arrow(*id)?),
            false => batch.host(*id)?.to_strings().and_then(|strings| ValueColumn::of_lists(&(Arc::new(strings) as _))),
        };
        let unusable =
            |error| Error::input(&batch.origin().file, format!("column `{name}` cannot be rendered: {error}"));
        Ok(Self { values: values.map_err(unusable)?, name })
    }

    /// `None` for a row that is dropped, null or bad.
    fn items(&self, batch: &mut Batch, row: usize) -> Option<Vec<Value>> {
        let items = batch.keep()[row].then(|| self.values.items(row))?;
        let describe = |error: RowError| format!("is not a list of objects: {}", error.detail);
        items
            .map_err(|error| RowError::new(NOT_A_CONVERSATION, describe(error)).mark_bad(batch, row, self.name))
            .ok()?
    }
}

struct RenderedRows {
    text: Vec<u8>,
    text_layout: LayoutBuilder,
    edges: Vec<i32>,
    edge_layout: LayoutBuilder,
}

impl RenderedRows {
    fn new(rows: usize) -> Self {
        let layout = || LayoutBuilder::new(1, rows);
        Self { text: Vec::new(), text_layout: layout(), edges: Vec::new(), edge_layout: layout() }
    }

    fn push(&mut self, text: &str, spans: &[std::ops::Range<usize>]) {
        self.text.extend_from_slice(text.as_bytes());
        self.text_layout.push(&[text.len()]);
        self.edges.extend(spans.iter().flat_map(|span| [span.start as i32, span.end as i32]));
        self.edge_layout.push(&[2 * spans.len()]);
    }

    fn push_null(&mut self) {
        self.text_layout.push_null();
        self.edge_layout.push_null();
    }

    fn put(self, batch: &mut Batch, text: ColumnId, spans: Option<ColumnId>) -> Result<()> {
        // A device uploads from the pool's memory.
        let (layout, mut pooled) = (self.text_layout.finish()?, batch.buffer(self.text.len())?);
        pooled[..self.text.len()].copy_from_slice(&self.text);
        batch.put_host(text, HostColumn::new(layout, DType::U8, pooled.freeze(self.text.len())));
        if let Some(spans) = spans {
            batch.put_host(spans, HostColumn::from_vec(self.edge_layout.finish()?, self.edges));
        }
        Ok(())
    }
}
