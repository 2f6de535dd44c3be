//! One row's messages and tools.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use memchr::memmem;
use minijinja::Value;

use super::message::Message;
use super::values::ValueColumn;

pub struct Conversation {
    messages: Vec<Arc<Message>>,
    tools: Option<Value>,
}

/// Whether one of the first rows of `array` is a conversation that has a message of each of these `roles`.
pub fn holds_conversations(array: &ArrayRef, roles: &[&str]) -> bool {
    const TRIED_ROWS: usize = 100;
    let first = array.slice(0, array.len().min(TRIED_ROWS));
    let Ok(column) = ValueColumn::of_lists(&first) else { return false };
    let mut rows = (0..first.len()).filter_map(|row| Conversation::new(&column.items(row).ok()??, None, false).ok());
    rows.any(|conversation| roles.iter().all(|wanted| conversation.roles().any(|role| role == *wanted)))
}

impl Conversation {
    /// The error is the rest of a sentence that starts "column `messages`".
    pub fn new(messages: &[Value], tools: Option<Vec<Value>>, parses_arguments: bool) -> Result<Self, String> {
        if messages.is_empty() {
            return Err("has no messages".into());
        }
        let message = |(value, number)| {
            Message::new(value, parses_arguments).map_err(|cause| format!("has a message {number} that {cause}"))
        };
        let messages = messages.iter().zip(1..).map(message).map(|it| it.map(Arc::new)).collect::<Result<_, _>>()?;
        Ok(Self { messages, tools: tools.map(Value::from_object) })
    }

    pub fn has_tools(&self) -> bool {
        self.tools.is_some()
    }

    /// The variables that differ from row to row.
    pub(super) fn variables(&self) -> impl Iterator<Item = (&'static str, Value)> {
        let messages: Vec<Value> = self.messages.iter().cloned().map(Value::from_dyn_object).collect();
        [("messages", Value::from_object(messages))].into_iter().chain(self.tools.clone().map(|tools| ("tools", tools)))
    }

    pub fn roles(&self) -> impl ExactSizeIterator<Item = &str> {
        self.messages.iter().map(|message| message.role())
    }

    /// Walks all of its values once.
    pub fn measure(&self, is_sought: impl Fn(&str) -> bool) -> Measure {
        let mut measure = Measure::default();
        for message in &self.messages {
            let mut has_match = false;
            let visit = &mut |value: &Value| {
                measure.add(value);
                has_match = has_match || value.as_str().is_some_and(&is_sought);
            };
            message.values().for_each(|value| for_each_value(value, visit));
            measure.matching_messages += u64::from(has_match);
        }
        self.tools.iter().for_each(|tools| for_each_value(tools, &mut |value| measure.add(value)));
        measure
    }

    /// How many messages have text or a tool call that the rendered `text` lacks.
    pub fn count_left_out(&self, text: &str) -> usize {
        // Messages are mostly printed in order, so each search starts where the last one ended.
        let mut from = 0;
        let mut is_printed = |words: &str| {
            let later = memmem::find(&text.as_bytes()[from..], words.as_bytes());
            from += later.unwrap_or(0);
            later.is_some() || text.contains(words)
        };
        self.messages.iter().filter(|message| !message.is_printed(&mut is_printed)).count()
    }

    /// The number, from 1, of the first message that has no content. Many templates fail on one.
    pub fn first_without_content(&self) -> Option<usize> {
        self.messages.iter().position(|message| message.get("content").is_none()).map(|index| index + 1)
    }
}

#[derive(Default)]
pub struct Measure {
    pub(super) values: u64,
    pub(super) string_bytes: u64,
    /// The messages that have a sought string anywhere in them.
    pub matching_messages: u64,
}

impl Measure {
    fn add(&mut self, value: &Value) {
        self.values += 1;
        self.string_bytes += value.as_str().map_or(0, str::len) as u64;
    }
}

fn for_each_value(value: &Value, visit: &mut impl FnMut(&Value)) {
    visit(value);
    // A list gives its indices as keys.
    let children = value.as_object().and_then(|object| object.try_iter_pairs());
    children.into_iter().flatten().for_each(|(_, child)| for_each_value(&child, visit));
}
