//! An expression's text, and where each of its characters is written in the pipeline file.

use std::ops::Range;

use crate::plan::{Table, TomlDocument};

/// A range of bytes in the text of an expression.
pub type Span = Range<usize>;

pub struct Mistake {
    pub span: Span,
    pub title: String,
    pub hint: String,
}

impl Mistake {
    pub fn new(span: &Span, title: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { span: span.clone(), title: title.into(), hint: hint.into() }
    }
}

pub struct Source<'a> {
    pub sql: String,
    document: &'a TomlDocument<'a>,
    /// For each byte of `sql`, the bytes of the file that spell its character. The closing quote comes last.
    places: Vec<Range<u32>>,
}

impl<'a> Source<'a> {
    /// Reads the string under the required `key`, and adds it to the settings.
    pub fn read(table: &Table<'a>, key: &str) -> Option<Self> {
        let (item, document) = (table.required_item(key)?, table.document());
        let value: String = item.unrecorded()?;
        let file = document.text();
        let mut rest = &file[item.span().start..];
        let has_escapes = rest.starts_with('"');
        rest = match rest.strip_prefix("'''").or(rest.strip_prefix("\"\"\"")) {
            Some(lines) => lines.strip_prefix('\n').or(lines.strip_prefix("\r\n")).unwrap_or(lines),
            None => &rest[1..],
        };

        let (mut sql, mut places) = (String::new(), Vec::new());
        let place = |rest: &str, len: usize| (file.len() - rest.len()) as u32..(file.len() - rest.len() + len) as u32;
        for c in value.chars() {
            while has_escapes && matches!(rest.as_bytes(), [b'\\', next, ..] if next.is_ascii_whitespace()) {
                // A backslash at the end of a line removes the white space after it.
                rest = rest[1..].trim_ascii_start();
            }
            let len = match rest.as_bytes() {
                [b'\\', b'x', ..] if has_escapes => 4,
                [b'\\', b'u', ..] if has_escapes => 6,
                [b'\\', b'U', ..] if has_escapes => 10,
                [b'\\', ..] if has_escapes => 2,
                [b'\r', b'\n', ..] if c == '\n' => 2,
                _ => c.len_utf8(),
            };
            // A file means the same whether its lines end in CRLF or in LF.
            if !(c == '\r' && rest.starts_with('\r')) {
                sql.push(c);
                places.resize(sql.len(), place(rest, len));
            }
            rest = &rest[len..];
        }
        places.push(place(rest, 1));
        table.record(key, serde_json::Value::from(sql.as_str()));
        Some(Self { sql, document, places })
    }

    /// Where a part of the expression is in the file.
    pub fn place(&self, span: &Span) -> Range<usize> {
        let last = span.end.saturating_sub(1).max(span.start);
        self.places[span.start].start as usize..self.places[last].end as usize
    }

    /// Returns the value, or else reports the mistake.
    pub fn report<T>(&self, result: Result<T, Mistake>) -> Option<T> {
        result.map_err(|Mistake { span, title, hint }| self.document.mistake(self.place(&span), title, hint)).ok()
    }
}

/// The start of an expression or a value, on one line, for a message.
pub fn excerpt(text: &str) -> String {
    const MAX_CHARS: usize = 80;
    let mut chars = text.chars().map(|c| if c == '\n' { ' ' } else { c });
    let start: String = chars.by_ref().take(MAX_CHARS).collect();
    if chars.next().is_some() { start + "…" } else { start }
}
