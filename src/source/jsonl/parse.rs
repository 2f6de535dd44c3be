//! Parses one line of JSON into values that borrow from the line.
//!
//! Numbers and strings stay raw text, so that only the columns in use are converted, and every float is rounded exactly
//! once. The first few thousand values within arrays and objects are noted as they are checked. Any others are parsed
//! again when they are wanted, so a line takes little memory however many values it has.

use std::borrow::Cow;

use indicatif::HumanBytes;

use super::string;
use super::value::Json;
use crate::batch::import::RowError;
use crate::limits::{NESTING, ROW_BYTES, TENSOR_VALUES};

/// A line's own members are kept in a list, so they have a lower limit than its values.
const MAX_MEMBERS: usize = 1 << 18;

/// The most values within a line's arrays and objects that get a [`Node`]. They take under half a megabyte.
pub(super) const MAX_NESTED_NODES: usize = 8192;

/// A member of an object, or an item of an array. The nodes of the values within it follow it.
struct Node<'a> {
    /// Empty for an item.
    key: Cow<'a, str>,
    json: Json<'a>,
    descendants: usize,
}

/// A value, and the way to those within it.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    pub json: Json<'a>,
    /// All the values within it, or none.
    noted: Members<'a>,
}

impl<'a> From<Json<'a>> for Value<'a> {
    fn from(json: Json<'a>) -> Self {
        Self { json, noted: Members(&[]) }
    }
}

impl<'a> Value<'a> {
    /// Visits the members of an object, or the items of an array with empty keys. If a key is repeated, its last value
    /// should count, as in Python and JavaScript.
    #[inline(always)]
    pub fn for_each_child(self, mut visit: impl FnMut(&str, Value<'a>)) {
        match self.json {
            Json::Array(text) | Json::Object(text) if self.noted.0.is_empty() && text.len() > 2 => {
                let mut parser = Parser { at: 1, ..Parser::new(text) };
                while let Some((key, json)) = parser.next_child() {
                    visit(&key, json.into());
                }
            }
            _ => {
                for (key, value) in self.noted {
                    visit(key, value);
                }
            }
        }
    }
}

/// The keys and values of a line's object.
#[derive(Clone, Copy)]
pub(super) struct Members<'a>(&'a [Node<'a>]);

impl<'a> Iterator for Members<'a> {
    type Item = (&'a str, Value<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (node, later) = self.0.split_first()?;
        let within;
        (within, self.0) = later.split_at(node.descendants);
        Some((&node.key, Value { json: node.json, noted: Members(within) }))
    }
}

/// The number that `text` is, if it is nothing else.
pub(super) fn number(text: &str) -> Option<Json<'_>> {
    let mut parser = Parser::new(text);
    parser.number().ok().filter(|_| parser.rest().is_empty())
}

/// The error is boxed so that results stay small.
type Parsed<T> = Result<T, Box<RowError>>;

#[cold]
fn fail<T>(reason: &'static str, detail: impl Into<String>) -> Parsed<T> {
    Err(RowError::new(reason, detail).into())
}

/// Parses one line after another, and reuses its memory for them.
#[derive(Default)]
pub(super) struct Parser<'a> {
    text: &'a str,
    at: usize,
    values: usize,
    nodes: Vec<Node<'a>>,
    /// How many more nested values may get a node.
    room: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, ..Self::default() }
    }

    /// Checks a line, which must hold an object. `bytes` is `None` for a line that is longer than the limit.
    pub fn line(&mut self, bytes: Option<&'a [u8]>) -> Parsed<Members<'_>> {
        let Some(bytes) = bytes else {
            let limit = HumanBytes(ROW_BYTES as u64);
            return fail("row_too_large", format!("it is longer than the limit for a row, {limit}"));
        };
        self.text = simdutf8::compat::from_utf8(bytes).or_else(|error| {
            let at = error.valid_up_to();
            fail("invalid_utf8", format!("it is not valid UTF-8: byte {at} is {:#04x}", bytes[at]))
        })?;
        (self.at, self.values, self.room) = (0, 1, MAX_NESTED_NODES);
        self.nodes.clear();
        let mut members = 0;
        let add_member = |parser: &mut Self| {
            parser.note_child(true, 1)?;
            members += 1;
            match members {
                ..=MAX_MEMBERS => Ok(()),
                _ => fail("row_too_large", format!("it has more than {MAX_MEMBERS} keys, the limit")),
            }
        };
        let other = match self.peek() {
            Some(b'{') => self.list(b'}', add_member).map(|()| None)?,
            _ => Some(self.value(0)?),
        };
        match (self.peek(), other) {
            (Some(_), _) => self.expected("the end of the line"),
            (None, None) => Ok(Members(&self.nodes)),
            (None, Some(other)) => fail("invalid_json", format!("it is {}, not a JSON object", other.describe())),
        }
    }

    /// Checks a text that may hold a value of any kind.
    pub fn document(&mut self, text: &'a str) -> Parsed<Value<'_>> {
        (self.text, self.at, self.values, self.room) = (text, 0, 0, MAX_NESTED_NODES);
        self.nodes.clear();
        let json = self.value(0)?;
        if self.peek().is_some() { self.expected("the end") } else { Ok(Value { json, noted: Members(&self.nodes) }) }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// Skips white space, and returns the byte after it.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Inlining turns the comparison of a constant word into a few instructions.
    #[inline(always)]
    fn take(&mut self, word: &str) -> bool {
        let is_next = self.rest().starts_with(word.as_bytes());
        self.at += if is_next { word.len() } else { 0 };
        is_next
    }

    #[inline(always)]
    fn take_token(&mut self, token: u8) -> bool {
        let is_next = self.peek() == Some(token);
        self.at += usize::from(is_next);
        is_next
    }

    #[cold]
    fn expected<T>(&self, what: &str) -> Parsed<T> {
        let column = self.text[..self.at].chars().count() + 1;
        let found = self.text[self.at..].chars().next().map_or("the end of the line".into(), |c| format!("`{c}`"));
        fail("invalid_json", format!("it is not valid JSON: expected {what} at column {column}, found {found}"))
    }

    #[inline(always)]
    fn value(&mut self, depth: usize) -> Parsed<Json<'a>> {
        self.values += 1;
        if self.values > TENSOR_VALUES {
            return fail("row_too_large", format!("it has more than {TENSOR_VALUES} values, the limit"));
        }
        Ok(match self.peek() {
            Some(b'"') => Json::String(self.string()?),
            Some(b'[') => Json::Array(self.container(false, depth)?),
            Some(b'{') => Json::Object(self.container(true, depth)?),
            Some(b'n') if self.take("null") => Json::Null,
            Some(b't') if self.take("true") => Json::True,
            Some(b'f') if self.take("false") => Json::False,
            _ => self.number()?,
        })
    }

    /// Parses a member or an item, and adds its node before those of the values within it.
    #[inline(always)]
    fn note_child(&mut self, has_key: bool, depth: usize) -> Parsed<()> {
        let index = self.nodes.len();
        self.nodes.push(Node { key: "".into(), json: Json::Null, descendants: 0 });
        if has_key {
            match self.plain_key() {
                Some(key) => self.nodes[index].key = key.into(),
                None => self.nodes[index].key = self.key()?,
            }
        }
        self.nodes[index].json = self.value(depth)?;
        self.nodes[index].descendants = self.nodes.len() - index - 1;
        Ok(())
    }

    /// Parses an array or an object, and returns its text.
    fn container(&mut self, is_object: bool, depth: usize) -> Parsed<&'a str> {
        if depth > NESTING {
            return fail("nested_too_deep", crate::source::columns::too_deep());
        }
        let (start, first_node) = (self.at, self.nodes.len());
        match is_object {
            true => self.list(b'}', |parser| parser.nested_child(true, depth + 1))?,
            false => self.list(b']', |parser| parser.nested_child(false, depth + 1))?,
        }
        if self.room == 0 {
            self.nodes.truncate(first_node);
        }
        Ok(&self.text[start..self.at])
    }

    #[inline(always)]
    fn nested_child(&mut self, has_key: bool, depth: usize) -> Parsed<()> {
        if self.room == 0 {
            if has_key && self.plain_key().is_none() {
                self.key()?;
            }
            return self.value(depth).map(drop);
        }
        self.room -= 1;
        self.note_child(has_key, depth)
    }

    /// Parses the items between the current bracket and `close`.
    #[inline(always)]
    fn list(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        self.at += 1;
        let mut is_first = true;
        while !self.take_token(close) {
            if !std::mem::take(&mut is_first) && !self.take(",") {
                return self.expected(&format!("`,` or `{}`", char::from(close)));
            }
            item(self)?;
        }
        Ok(())
    }

    /// Parses the next child of the text, which is an array or an object that has been checked. `None` at its end.
    fn next_child(&mut self) -> Option<(Cow<'a, str>, Json<'a>)> {
        self.take_token(b',');
        self.peek().filter(|byte| !matches!(byte, b']' | b'}'))?;
        let key = if self.text.starts_with('{') {
            self.plain_key().map(Cow::from).or_else(|| self.key().ok())?
        } else {
            "".into()
        };
        Some((key, self.value(0).ok()?))
    }

    /// As [`Parser::key`], if the name is short, has no escapes, and the colon follows it at once.
    #[inline(always)]
    fn plain_key(&mut self) -> Option<&'a str> {
        self.peek().filter(|&byte| byte == b'"')?;
        let start = self.at + 1;
        let end = start + string::find_plain_end(&self.rest()[1..])?;
        self.text.as_bytes().get(end + 1).filter(|&&byte| byte == b':')?;
        self.at = end + 2;
        Some(&self.text[start..end])
    }

    /// Parses a member's name and the colon after it.
    fn key(&mut self) -> Parsed<Cow<'a, str>> {
        if self.peek() != Some(b'"') {
            return self.expected("a key in double quotes");
        }
        let key = unescape(self.string()?);
        if !self.take_token(b':') {
            return self.expected("`:`");
        }
        key.map_or_else(|| fail("invalid_utf8", "a key has half of a surrogate pair"), Ok)
    }

    /// Returns the string with its quotes.
    #[inline(always)]
    fn string(&mut self) -> Parsed<&'a str> {
        let start = self.at;
        self.at += 1;
        match string::find_plain_end(self.rest()).map_or_else(|| string::find_end(self.rest()), Ok) {
            Ok(len) => self.at += len + 1,
            Err(fault) => {
                self.at += fault.at;
                return self.expected(fault.expected);
            }
        }
        Ok(&self.text[start..self.at])
    }

    #[inline(always)]
    fn number(&mut self) -> Parsed<Json<'a>> {
        let start = self.at;
        let is_negative = self.take("-");
        if self.take("Infinity") || (!is_negative && self.take("NaN")) {
            return Ok(Json::Float(&self.text[start..self.at]));
        }
        if !self.take("0") {
            self.digits("a value")?;
        }
        let whole = self.at;
        if self.take(".") {
            self.digits("a digit")?;
        }
        if self.take("e") || self.take("E") {
            _ = self.take("+") || self.take("-");
            self.digits("a digit")?;
        }
        let text = &self.text[start..self.at];
        Ok(if self.at == whole { Json::Integer(text) } else { Json::Float(text) })
    }

    #[inline(always)]
    fn digits(&mut self, what: &str) -> Parsed<()> {
        let len = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += len;
        if len == 0 { self.expected(what) } else { Ok(()) }
    }
}

/// `None` if the string has half of a surrogate pair.
pub(super) fn unescape(quoted: &str) -> Option<Cow<'_, str>> {
    let escaped = &quoted[1..quoted.len() - 1];
    if !escaped.contains('\\') {
        return Some(escaped.into());
    }
    let mut text = vec![0; escaped.len() + string::SLACK];
    let len = string::unescape(escaped.as_bytes(), &mut text)?;
    text.truncate(len);
    String::from_utf8(text).ok().map(Cow::from)
}
