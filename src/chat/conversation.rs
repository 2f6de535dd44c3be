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

    /// How many messages have a string anywhere in them for which `test` holds.
    pub fn count_messages(&self, test: impl Fn(&str) -> bool) -> usize {
        let has_match = |message: &&Arc<Message>| {
            let mut found = false;
            let test = &mut |value: &Value| found |= value.as_str().is_some_and(&test);
            message.values().for_each(|value| for_each_value(value, test));
            found
        };
        self.messages.iter().filter(has_match).count()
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

    /// The number of its values, and the bytes of its strings.
    pub(super) fn size(&self) -> (usize, usize) {
        let (mut values, mut bytes) = (0, 0);
        let add = &mut |value: &Value| (values, bytes) = (values + 1, bytes + value.as_str().map_or(0, str::len));
        let fields = self.messages.iter().flat_map(|message| message.values());
        fields.chain(&self.tools).for_each(|value| for_each_value(value, add));
        (values, bytes)
    }
}

fn for_each_value(value: &Value, visit: &mut impl FnMut(&Value)) {
    visit(value);
    // A list gives its indices as keys.
    let children = value.as_object().and_then(|object| object.try_iter_pairs());
    children.into_iter().flatten().for_each(|(_, child)| for_each_value(&child, visit));
}
