//! One row's messages and tools, in the form that `transformers` gives to a template.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectExt, ValueKind};

use super::trace;
use super::values::{ValueColumn, from_json, list_items};
use crate::batch::import::RowError;

pub const ASSISTANT: &str = "assistant";

/// ShareGPT's speakers, by the role that each has.
const SPEAKERS: [(&str, &[&str]); 4] = [
    ("user", &["human", "user"]),
    (ASSISTANT, &["gpt", "assistant", "chatgpt", "bing", "bard", "model", FUNCTION_CALL]),
    ("system", &["system"]),
    ("tool", &["tool", "observation", "function_response"]),
];
/// The speaker whose value is a tool call, as JSON.
const FUNCTION_CALL: &str = "function_call";

/// The first of these that a message has is its reasoning. `transformers` copies that to the first two.
const REASONING_KEYS: [&str; 3] = ["reasoning_content", "thinking", "reasoning"];

pub struct Conversation {
    messages: Vec<Arc<Message>>,
    tools: Option<Value>,
}

/// Whether one of the first rows of `array` is a conversation.
pub fn holds_conversations(array: &ArrayRef) -> bool {
    const TRIED_ROWS: usize = 100;
    let first = array.slice(0, array.len().min(TRIED_ROWS));
    let Ok(column) = ValueColumn::of_lists(&first) else { return false };
    (0..first.len()).filter_map(|row| column.items(row).ok()?).any(|items| Conversation::new(&items, None).is_ok())
}

impl Conversation {
    /// The error is the rest of a sentence that starts "column `messages`".
    pub fn new(messages: &[Value], tools: Option<Vec<Value>>) -> Result<Self, String> {
        if messages.is_empty() {
            return Err("has no messages".into());
        }
        let message =
            |(value, number)| Message::new(value).map_err(|cause| format!("has a message {number} that {cause}"));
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
        self.messages.iter().map(|message| message.get("role").and_then(Value::as_str).unwrap_or_default())
    }

    /// How many messages have a string anywhere in them for which `test` holds.
    pub fn count_messages(&self, test: impl Fn(&str) -> bool) -> usize {
        let has_match = |message: &&Arc<Message>| {
            let mut found = false;
            let test = &mut |value: &Value| found |= value.as_str().is_some_and(&test);
            message.0.iter().for_each(|(_, value)| for_each_value(value, test));
            found
        };
        self.messages.iter().filter(has_match).count()
    }

    /// The number of its values, and the bytes of its strings.
    pub(super) fn size(&self) -> (usize, usize) {
        let (mut values, mut bytes) = (0, 0);
        let add = &mut |value: &Value| (values, bytes) = (values + 1, bytes + value.as_str().map_or(0, str::len));
        let fields = self.messages.iter().flat_map(|message| &message.0).map(|(_, value)| value);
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

/// A message's fields, none of which is null. It tells the [`trace`] when its content is read.
#[derive(Debug)]
struct Message(Vec<(Value, Value)>);

impl Message {
    /// The error is the rest of a sentence that starts "a message that".
    fn new(value: &Value) -> Result<Self, String> {
        let fields = value.as_object().filter(|_| value.kind() == ValueKind::Map).and_then(|map| map.try_iter_pairs());
        let fields = fields.ok_or_else(|| format!("is a {}, and not an object with a `role`", value.kind()))?;
        let mut message = Self(fields.filter(|(_, value)| !value.is_none()).collect());
        if message.get("role").is_none() {
            message.convert_sharegpt()?;
        }
        if let Some(reasoning) = REASONING_KEYS.iter().find_map(|key| message.get(key)).cloned() {
            let thinking = message.take("thinking").unwrap_or(reasoning.clone());
            message.0.insert(0, ("thinking".into(), thinking));
            if message.get("reasoning_content").is_none() {
                message.0.push(("reasoning_content".into(), reasoning));
            }
        }
        Ok(message)
    }

    fn convert_sharegpt(&mut self) -> Result<(), String> {
        let from = self.take("from").ok_or("has neither `role` nor ShareGPT's `from`")?.to_string();
        let Some((role, _)) =
            SPEAKERS.iter().find(|(_, names)| names.iter().any(|name| name.eq_ignore_ascii_case(&from)))
        else {
            let known = SPEAKERS.map(|(_, names)| names.join(", ")).join(", ");
            return Err(format!("is from `{from}`, which is none of {known}"));
        };
        let mut fields = vec![("role", Value::from(*role))];
        match self.take("value") {
            Some(calls) if from.eq_ignore_ascii_case(FUNCTION_CALL) => {
                fields.extend([("content", "".into()), ("tool_calls", tool_calls(calls)?)]);
            }
            content => fields.extend(content.map(|content| ("content", content))),
        }
        self.0.splice(..0, fields.into_iter().map(|(key, value)| (key.into(), value)));
        Ok(())
    }

    fn get(&self, key: &str) -> Option<&Value> {
        self.0.iter().find(|(name, _)| name.as_str() == Some(key)).map(|(_, value)| value)
    }

    fn take(&mut self, key: &str) -> Option<Value> {
        let index = self.0.iter().position(|(name, _)| name.as_str() == Some(key))?;
        Some(self.0.remove(index).1)
    }
}

/// `calls` is one `{ name, arguments }`, or a list of them.
fn tool_calls(calls: Value) -> Result<Value, String> {
    let not_json = |error: RowError| format!("is a `{FUNCTION_CALL}`, but {}", error.detail);
    let calls = calls.as_str().map_or(Ok(calls.clone()), from_json).map_err(not_json)?;
    let calls = list_items(&calls).map_or_else(|| vec![calls.clone()], Vec::from_iter);
    let call = |function| Value::from_pairs([("type", "function".into()), ("function", function)]);
    Ok(calls.into_iter().map(call).collect())
}

impl Object for Message {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        if key == "content" {
            trace::content_read(|| self.get("role").and_then(Value::as_str) == Some(ASSISTANT));
        }
        self.get(key).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.mapped_key_value_enumerator(|message| Box::new(message.0.iter().cloned()))
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.0.len())
    }
}
