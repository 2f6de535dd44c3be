//! Parses a JSON text into a tree of the caller's type, with the values that Python's `json.loads` gives.

use super::parse::{Parser, Value, unescape};
use super::value::Json;
use crate::batch::import::RowError;

/// One value, whose children have been built already.
pub enum JsonNode<'a, T> {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    String(&'a str),
    Array(Vec<T>),
    /// In the order of the text. A key may be repeated.
    Object(Vec<(T, T)>),
}

/// The error's detail is a sentence that starts with "it".
pub fn parse_json<T>(text: &str, build: fn(JsonNode<T>) -> T) -> Result<T, RowError> {
    tree(Parser::default().document(text).map_err(|error| *error)?, build)
}

fn tree<T>(value: Value, build: fn(JsonNode<T>) -> T) -> Result<T, RowError> {
    let too_large = || RowError::new("wrong_type", "it has an integer of more than 128 bits");
    Ok(match value.json {
        Json::Null => build(JsonNode::Null),
        Json::True | Json::False => build(JsonNode::Bool(value.json == Json::True)),
        Json::Integer(text) => build(JsonNode::Integer(text.parse().map_err(|_| too_large())?)),
        Json::Float(_) => build(JsonNode::Float(value.json.float().unwrap_or(f64::NAN))),
        Json::String(quoted) => {
            let text = unescape(quoted).ok_or_else(|| RowError::new("invalid_utf8", "it has half of a surrogate pair"));
            build(JsonNode::String(&text?))
        }
        Json::Array(_) => {
            let mut items = Vec::new();
            value.for_each_child(|_, item| items.push(tree(item, build)));
            build(JsonNode::Array(items.into_iter().collect::<Result<_, _>>()?))
        }
        Json::Object(_) => {
            let mut members = Vec::new();
            value.for_each_child(|key, value| {
                members.push(tree(value, build).map(|value| (build(JsonNode::String(key)), value)));
            });
            build(JsonNode::Object(members.into_iter().collect::<Result<_, _>>()?))
        }
    })
}
