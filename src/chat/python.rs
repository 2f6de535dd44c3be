//! What `transformers` gives a template, and the places where Jinja in Python differs from `minijinja`.

use std::borrow::Cow;
use std::fmt::Write;

use chrono::NaiveDate;
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value};

use super::json::{indentation, tojson};
use super::printed::as_float;
use crate::quality::{is_space, split_lines};

pub const STRFTIME_NOW: &str = "strftime_now";

pub fn add_to(environment: &mut Environment) {
    environment.set_unknown_method_callback(call_method);
    environment.add_function("raise_exception", |message: Cow<str>| {
        Err::<Value, _>(Error::new(ErrorKind::InvalidOperation, message.into_owned()))
    });
    environment.add_filter("tojson", tojson);
    environment.add_filter("trim", |text: Cow<str>, chars: Option<&str>| {
        Value::from(text.trim_matches(|c| chars.map_or_else(|| is_space(c), |chars| chars.contains(c))))
    });
    environment.add_filter("indent", indent);
    environment
        .add_test("sequence", |value: &Value| value.is_undefined() || (is_collection(value) && value.len().is_some()));
    environment.add_test("iterable", is_collection);
    environment.add_test("float", |value: &Value| as_float(value).is_some());
    environment.add_test("number", |value: &Value| minijinja::tests::is_number(value) || as_float(value).is_some());
}

/// The time of day is always midnight, so that every run of a job renders the same text.
pub fn set_date(environment: &mut Environment, date: NaiveDate) {
    environment.add_function(STRFTIME_NOW, move |format: &str| {
        let mut text = String::new();
        let written = write!(text, "{}", date.and_time(Default::default()).format(format));
        let unknown = |_| Error::new(ErrorKind::InvalidOperation, format!("`{format}` is not a format for a date"));
        written.map(|()| text).map_err(unknown)
    });
}

fn is_collection(value: &Value) -> bool {
    use ValueKind::{Iterable, Map, Seq, String, Undefined};
    matches!(value.kind(), Undefined | String | Seq | Map | Iterable)
}

fn indent(
    text: &str,
    width: Option<Value>,
    first: Option<bool>,
    blank: Option<bool>,
    named: Kwargs,
) -> Result<String, Error> {
    let indentation = width.or(named.get("width")?).map_or(Ok(" ".repeat(4)), |width| indentation(&width))?;
    let (first, blank) = (first.or(named.get("first")?) == Some(true), blank.or(named.get("blank")?) == Some(true));
    let indented = |(index, line): (usize, &str)| {
        let is_indented = if index == 0 { first } else { blank || !line.is_empty() };
        format!("{}{line}", if is_indented { &indentation[..] } else { "" })
    };
    Ok(Vec::from_iter(split_lines(&format!("{text}\n")).enumerate().map(indented)).join("\n"))
}

fn call_method(state: &mut State, value: &Value, method: &str, args: &[Value]) -> Result<Value, Error> {
    match (value.as_str(), method, args) {
        (Some(text), "strip", []) => Ok(text.trim_matches(is_space).into()),
        (Some(text), "lstrip", []) => Ok(text.trim_start_matches(is_space).into()),
        (Some(text), "rstrip", []) => Ok(text.trim_end_matches(is_space).into()),
        (Some(text), "splitlines", []) => Ok(split_lines(text).collect()),
        _ => minijinja_contrib::pycompat::unknown_method_callback(state, value, method, args),
    }
}
