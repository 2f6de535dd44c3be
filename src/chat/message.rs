//! One message, in the form that `transformers` gives to a template.

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectExt, ValueKind};

use super::printed::{dict, list};
use super::trace;
use super::values::{from_json, list_items, parse_if_text};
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

/// So much of a message's end is looked for in the rendered text.
const SOUGHT_CHARS: usize = 24;

/// A message's fields, none of which is null. It tells the [`trace`] when its content is read.
#[derive(Debug)]
pub struct Message(Vec<(Value, Value)>);

impl Message {
    /// The error is the rest of a sentence that starts "a message that".
    pub fn new(value: &Value, parses_arguments: bool) -> Result<Self, String> {
        let fields = value.as_object().filter(|_| value.kind() == ValueKind::Map).and_then(|map| map.try_iter_pairs());
        let fields = fields.ok_or_else(|| format!("is a {}, and not an object with a `role`", value.kind()))?;
        let mut message = Self(fields.filter(|(_, value)| !value.is_none()).collect());
        if message.get("role").is_none() {
            message.convert_sharegpt()?;
        }
        let calls = message.0.iter_mut().find(|(key, _)| parses_arguments && key.as_str() == Some("tool_calls"));
        if let Some((_, calls)) = calls {
            let not_json = |error: RowError| format!("has a call whose `arguments` cannot be parsed: {}", error.detail);
            *calls = parse_arguments(calls).map_err(not_json)?;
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

    pub fn role(&self) -> &str {
        self.get("role").and_then(Value::as_str).unwrap_or_default()
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().map(|(_, value)| value)
    }

    /// Whether `is_printed` holds for the end of its text and for the name of each tool that it calls. A message that
    /// has nothing to print probably has its text under another key.
    pub fn is_printed(&self, mut is_printed: impl FnMut(&str) -> bool) -> bool {
        let (content, calls) = (self.get("content"), self.get("tool_calls"));
        let field = |value: &Value, key| value.get_attr(key).ok().filter(|found| !found.is_undefined());
        let parts = content.and_then(list_items).into_iter().flatten().filter_map(|part| field(&part, "text"));
        let calls = calls.and_then(list_items).into_iter().flatten();
        let names = calls.filter_map(|call| field(&field(&call, "function").unwrap_or(call), "name"));
        let mut texts = content.cloned().into_iter().chain(parts).chain(names).peekable();
        texts.peek().is_some() && texts.all(|text| text.as_str().is_none_or(|text| is_printed(last_words(text))))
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

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.iter().find(|(name, _)| name.as_str() == Some(key)).map(|(_, value)| value)
    }

    fn take(&mut self, key: &str) -> Option<Value> {
        let index = self.0.iter().position(|(name, _)| name.as_str() == Some(key))?;
        Some(self.0.remove(index).1)
    }
}

/// Templates trim text, escape it and cut reasoning off its start, but none of that changes its last words.
fn last_words(text: &str) -> &str {
    let text = text.trim_end_matches(|c: char| !c.is_alphanumeric());
    let words = text.char_indices().rev().take(SOUGHT_CHARS).take_while(|&(_, c)| c.is_alphanumeric() || c == ' ');
    text[words.last().map_or(text.len(), |(start, _)| start)..].trim_start()
}

/// `calls` with objects in place of the `arguments` that are JSON text, as OpenAI writes them.
fn parse_arguments(calls: &Value) -> Result<Value, RowError> {
    if let Some(items) = list_items(calls) {
        return items.map(|call| parse_arguments(&call)).collect::<Result<_, _>>().map(list);
    }
    let Some(fields) = calls.as_object().and_then(|call| call.try_iter_pairs()) else { return Ok(calls.clone()) };
    let parse = |(key, value): (Value, Value)| match (key.as_str(), value.as_str()) {
        (Some("arguments"), Some("")) => Ok((key, dict(Vec::new()))),
        (Some("arguments"), Some(text)) => Ok((key, from_json(text)?)),
        (Some("function"), _) => Ok((key, parse_arguments(&value)?)),
        _ => Ok((key, value)),
    };
    fields.map(parse).collect::<Result<_, _>>().map(dict)
}

/// `calls` is one `{ name, arguments }`, or a list of them.
fn tool_calls(calls: Value) -> Result<Value, String> {
    let not_json = |error: RowError| format!("is a `{FUNCTION_CALL}`, but {}", error.detail);
    let calls = parse_if_text(calls).map_err(not_json)?;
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
            trace::content_read(|| self.role() == ASSISTANT);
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
