//! Values from the data that print as they do in Python, where `minijinja` would print them in another way.

use std::fmt::{self, Write};
use std::sync::{Arc, LazyLock};

use minijinja::Value;
use minijinja::value::{DynObject, Enumerator, Object, ObjectRepr};
use regex_syntax::hir::ClassUnicode;

use crate::unicode::char_set;

pub fn list(items: Vec<Value>) -> Value {
    Value::from_object(Container(Arc::new(items).into()))
}

/// A repeated key keeps its first place and its last value.
pub fn dict(pairs: Vec<(Value, Value)>) -> Value {
    let map = Value::from_pairs(pairs);
    map.as_object().map_or(map.clone(), |map| Value::from_object(Container(map.clone())))
}

/// Whether `value` is a [`list`] or a [`dict`].
pub fn is_data(value: &Value) -> bool {
    value.downcast_object_ref::<Container>().is_some()
}

pub fn float(value: f64) -> Value {
    if value == 0.0 || (1e-4..1e16).contains(&value.abs()) { value.into() } else { Value::from_object(OddFloat(value)) }
}

pub fn as_float(value: &Value) -> Option<f64> {
    match value.downcast_object_ref::<OddFloat>() {
        Some(OddFloat(odd)) => Some(*odd),
        None if value.is_number() && !value.is_integer() => value.clone().try_into().ok(),
        None => None,
    }
}

/// A float that Python prints with an exponent, or as `nan`. Templates print such values and test their type. Arithmetic
/// on one is an error.
#[derive(Debug)]
struct OddFloat(f64);

impl Object for OddFloat {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{:e}", self.0).to_lowercase();
        match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
            Some((digits, exponent)) => write!(f, "{digits}e{exponent:+03}"),
            None => f.write_str(&text),
        }
    }
}

/// A list or a map. Python escapes more characters in its strings.
#[derive(Debug)]
struct Container(DynObject);

impl Object for Container {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        self.0.repr()
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.get_value(key)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        self.0.get_value_by_str(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.0.enumerate()
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        self.0.enumerator_len()
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_map = self.0.repr() == ObjectRepr::Map;
        f.write_char(if is_map { '{' } else { '[' })?;
        for (index, (key, value)) in self.0.try_iter_pairs().into_iter().flatten().enumerate() {
            f.write_str(if index > 0 { ", " } else { "" })?;
            if is_map {
                write_item(&key, f)?;
                f.write_str(": ")?;
            }
            write_item(&value, f)?;
        }
        f.write_char(if is_map { '}' } else { ']' })
    }
}

/// Python's `repr`.
fn write_item(value: &Value, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    static UNPRINTABLE: LazyLock<ClassUnicode> = LazyLock::new(|| char_set(r"[\p{C}\p{Z}]").expect("it is a class"));
    let is_unprintable = |c: char| {
        let ranges = UNPRINTABLE.ranges();
        ranges.get(ranges.partition_point(|range| range.end() < c)).is_some_and(|range| range.start() <= c)
    };
    let Some(text) = value.as_str() else { return write!(f, "{value}") };
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    f.write_char(quote)?;
    for c in text.chars() {
        match u32::from(c) {
            _ if c == quote || matches!(c, '\\' | '\n' | '\r' | '\t') => write!(f, "{}", c.escape_default())?,
            _ if c == ' ' || !is_unprintable(c) => f.write_char(c)?,
            code @ ..=0xff => write!(f, "\\x{code:02x}")?,
            code @ ..=0xffff => write!(f, "\\u{code:04x}")?,
            code => write!(f, "\\U{code:08x}")?,
        }
    }
    f.write_char(quote)
}
