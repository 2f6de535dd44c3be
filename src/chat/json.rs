//! The `tojson` filter of `transformers`, which is Python's `json.dumps`.

use std::fmt::Write;

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};

use super::nesting::MAX_DEPTH;
use super::printed::as_float;

/// As in `transformers`, the first argument is `ensure_ascii`, and not Jinja's `indent`.
pub fn tojson(state: &State, value: &Value, ensure_ascii: Option<Value>, options: Kwargs) -> Result<String, Error> {
    let ensure_ascii = ensure_ascii.or(options.get("ensure_ascii")?).is_some_and(|it| it.is_true());
    let indent = options.get::<Option<Value>>("indent")?.as_ref().map(indentation).transpose()?;
    let separators = match options.get::<Option<Vec<String>>>("separators")? {
        Some(given) => given.try_into().map_err(|_| invalid("`separators` must be two strings".into()))?,
        None => [if indent.is_some() { "," } else { ", " }, ": "].map(String::from),
    };
    let sort_keys = options.get::<Option<Value>>("sort_keys")?.is_some_and(|it| it.is_true());
    options.assert_all_used()?;
    let mut writer = Writer { state, text: String::new(), ensure_ascii, indent, separators, sort_keys };
    writer.value(value, 0)?;
    Ok(writer.text)
}

/// `width` is a string, or a number of spaces.
pub fn indentation(width: &Value) -> Result<String, Error> {
    Ok(if width.kind() == ValueKind::String {
        width.to_string()
    } else {
        " ".repeat(u8::try_from(width.clone())?.into())
    })
}

fn invalid(detail: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, detail)
}

struct Writer<'a> {
    state: &'a State<'a, 'a>,
    text: String,
    ensure_ascii: bool,
    indent: Option<String>,
    /// Between items, and after a key.
    separators: [String; 2],
    sort_keys: bool,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        // A list can hold one value many times over, so its text may be far larger than what it cost to make.
        self.state.consume_fuel(1 + value.as_str().map_or(0, |text| text.len() as u64 / 64))?;
        match (value.kind(), as_float(value)) {
            _ if depth > MAX_DEPTH => return Err(invalid("the value is nested too deeply for `tojson`".into())),
            (_, Some(nan)) if nan.is_nan() => self.text.push_str("NaN"),
            (_, Some(f64::INFINITY)) => self.text.push_str("Infinity"),
            (_, Some(f64::NEG_INFINITY)) => self.text.push_str("-Infinity"),
            (_, Some(_)) | (ValueKind::Number, _) => write!(self.text, "{value}")?,
            (ValueKind::None, _) => self.text.push_str("null"),
            (ValueKind::Bool, _) => write!(self.text, "{}", value.is_true())?,
            (ValueKind::String, _) => self.string(value.as_str().unwrap_or_default())?,
            (ValueKind::Seq | ValueKind::Iterable, _) => {
                self.container(['[', ']'], value.try_iter()?.map(|item| (None, item)), depth)?;
            }
            (ValueKind::Map, _) => {
                let mut pairs =
                    Vec::from_iter(value.as_object().and_then(|map| map.try_iter_pairs()).into_iter().flatten());
                if self.sort_keys {
                    pairs.sort_by(|a, b| a.0.cmp(&b.0));
                }
                self.container(['{', '}'], pairs.into_iter().map(|(key, value)| (Some(key), value)), depth)?;
            }
            (other, _) => return Err(invalid(format!("`tojson` cannot write a value that is {other}"))),
        }
        Ok(())
    }

    fn container(
        &mut self,
        [open, close]: [char; 2],
        entries: impl Iterator<Item = (Option<Value>, Value)>,
        depth: usize,
    ) -> Result<(), Error> {
        self.text.push(open);
        let mut is_empty = true;
        for (key, value) in entries {
            if !std::mem::take(&mut is_empty) {
                self.text.push_str(&self.separators[0]);
            }
            self.new_line(depth + 1);
            if let Some(key) = key {
                self.key(&key)?;
            }
            self.value(&value, depth + 1)?;
        }
        if !is_empty {
            self.new_line(depth);
        }
        self.text.push(close);
        Ok(())
    }

    fn key(&mut self, key: &Value) -> Result<(), Error> {
        let quote = if key.kind() == ValueKind::String { "" } else { "\"" };
        self.text.push_str(quote);
        self.value(key, MAX_DEPTH)?;
        self.text.extend([quote, &self.separators[1]]);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(indent) = &self.indent {
            self.text.push('\n');
            self.text.extend(std::iter::repeat_n(indent.as_str(), depth));
        }
    }

    /// `serde_json` escapes the same characters as Python, and in the same way.
    fn string(&mut self, text: &str) -> Result<(), Error> {
        let quoted = serde_json::to_string(text).map_err(|error| invalid(error.to_string()))?;
        if !self.ensure_ascii {
            self.text.push_str(&quoted);
            return Ok(());
        }
        for unit in quoted.encode_utf16() {
            match u8::try_from(unit) {
                Ok(ascii @ ..0x7f) => self.text.push(ascii.into()),
                _ => write!(self.text, "\\u{unit:04x}")?,
            }
        }
        Ok(())
    }
}
