//! Parses one line of JSON into values that borrow from the line.
//!
//! An array or an object stays raw text, which has been checked and is parsed again when its items are wanted. So a line
//! takes no memory for its values, however many it has. Numbers and strings stay raw too, so that only the columns in
//! use are converted, and every float is rounded exactly once. Unlike `serde_json`, this accepts the `NaN` and
//! `Infinity` that Python writes.

use std::borrow::Cow;

use indicatif::HumanBytes;

use crate::batch::import::RowError;
use crate::limits::{NESTING, ROW_BYTES, TENSOR_VALUES};

/// A line's own members are kept in a list, so they have a lower limit than its values.
const MAX_MEMBERS: usize = 1 << 18;

pub(super) type Member<'a> = (Cow<'a, str>, Json<'a>);

/// Each text is as the line has it, with quotes, escapes and brackets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Json<'a> {
    Null,
    Bool(bool),
    Integer(&'a str),
    Float(&'a str),
    String(&'a str),
    Array(&'a str),
    Object(&'a str),
}

impl<'a> Json<'a> {
    /// pandas writes this for a missing value of any type.
    pub const NAN: Json<'static> = Json::Float("NaN");

    pub fn raw_text(self) -> &'a str {
        match self {
            Self::Null => "null",
            Self::Bool(true) => "true",
            Self::Bool(false) => "false",
            Self::Integer(text) | Self::Float(text) | Self::String(text) | Self::Array(text) | Self::Object(text) => {
                text
            }
        }
    }

    /// The value's kind, or the value itself if it is short.
    pub fn describe(self) -> String {
        const MAX_SHOWN: usize = 48;
        let kind = match self {
            Self::Null | Self::Bool(_) => return self.raw_text().to_owned(),
            Self::Array(_) => return "an array".to_owned(),
            Self::Object(_) => return "an object".to_owned(),
            Self::Integer(_) | Self::Float(_) => "number",
            Self::String(_) => "string",
        };
        Some(self.raw_text())
            .filter(|text| text.len() <= MAX_SHOWN)
            .map_or(format!("a long {kind}"), |text| format!("the {kind} {text}"))
    }

    /// The whole number that this is. `3.0` counts, because pandas writes integers so in a column that has a null.
    pub fn integer<T: std::str::FromStr>(self) -> Option<T> {
        match self {
            Self::Integer(text) => text.parse().ok(),
            Self::Float(text) => text.strip_suffix(".0")?.parse().ok(),
            _ => None,
        }
    }

    /// `None` for an integer that a float would round, because it is probably an id or a hash.
    pub fn float(self) -> Option<f64> {
        const ALWAYS_EXACT_DIGITS: usize = 15;
        match self {
            Self::Integer(text) if text.len() > ALWAYS_EXACT_DIGITS => {
                text.parse().ok().filter(|float: &f64| format!("{float:.0}") == text)
            }
            Self::Integer(text) | Self::Float(text) => text.parse().ok(),
            _ => None,
        }
    }
}

/// The items of a [`Json::Array`].
pub(super) fn items(array: &str) -> impl Iterator<Item = Json<'_>> {
    let mut parser = Parser { text: array, at: 1, values: 0 };
    std::iter::from_fn(move || parser.skip_separator().and_then(|()| parser.value(0).ok()))
}

/// The members of a [`Json::Object`]. If a key is repeated, its last value should count, as in Python and JavaScript.
pub(super) fn members(object: &str) -> impl Iterator<Item = Member<'_>> {
    let mut parser = Parser { text: object, at: 1, values: 0 };
    std::iter::from_fn(move || parser.skip_separator().and_then(|()| Some((parser.key().ok()?, parser.value(0).ok()?))))
}

/// The number that `text` is, if it is nothing else.
pub(super) fn number(text: &str) -> Option<Json<'_>> {
    let mut parser = Parser { text, at: 0, values: 0 };
    parser.number().ok().filter(|_| parser.rest().is_empty())
}

/// Checks a line, which must hold an object, and returns its members. `bytes` is `None` for a line that is longer than
/// the limit.
pub(super) fn line<'a>(bytes: Option<&'a [u8]>) -> Result<Vec<Member<'a>>, RowError> {
    let too_long = || format!("it is longer than the limit for a row, {}", HumanBytes(ROW_BYTES as u64));
    let bytes = bytes.ok_or_else(|| RowError::new("row_too_large", too_long()))?;
    let text = simdutf8::compat::from_utf8(bytes).map_err(|error| {
        let at = error.valid_up_to();
        RowError::new("invalid_utf8", format!("it is not valid UTF-8: byte {at} is {:#04x}", bytes[at]))
    })?;
    let (mut parser, mut members) = (Parser { text, at: 0, values: 1 }, Vec::new());
    let mut add_member = |parser: &mut Parser<'a>| {
        members.push((parser.key()?, parser.value(1)?));
        let too_many = || RowError::new("row_too_large", format!("it has more than {MAX_MEMBERS} keys, the limit"));
        (members.len() <= MAX_MEMBERS).then_some(()).ok_or_else(too_many)
    };
    let other = match parser.peek() {
        Some(b'{') => parser.list("}", &mut add_member).map(|()| None)?,
        _ => Some(parser.value(0)?),
    };
    match (parser.peek(), other) {
        (Some(_), _) => Err(parser.expected("the end of the line")),
        (None, None) => Ok(members),
        (None, Some(other)) => {
            Err(RowError::new("invalid_json", format!("it is {}, not a JSON object", other.describe())))
        }
    }
}

/// Appends the unescaped text of a [`Json::String`]. Returns `None` if it has an unpaired surrogate, which is not a
/// character.
pub(super) fn unescape(quoted: &str, into: &mut Vec<u8>) -> Option<()> {
    let mut rest = &quoted.as_bytes()[1..quoted.len() - 1];
    while let Some(at) = memchr::memchr(b'\\', rest) {
        into.extend_from_slice(&rest[..at]);
        rest = &rest[at..];
        if let Some(byte) = simple_escape(rest[1]) {
            into.push(byte);
            rest = &rest[2..];
            continue;
        }
        let first = take_unicode_escape(&mut rest)?;
        let c = char::from_u32(first.into())
            .or_else(|| char::decode_utf16([first, take_unicode_escape(&mut rest)?]).next()?.ok())?;
        into.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
    }
    into.extend_from_slice(rest);
    Some(())
}

fn simple_escape(letter: u8) -> Option<u8> {
    match letter {
        b'"' | b'\\' | b'/' => Some(letter),
        b'n' => Some(b'\n'),
        b't' => Some(b'\t'),
        b'r' => Some(b'\r'),
        b'b' => Some(0x08),
        b'f' => Some(0x0c),
        _ => None,
    }
}

/// Takes `\uXXXX` from the start of `bytes`.
fn take_unicode_escape(bytes: &mut &[u8]) -> Option<u16> {
    let (digits, rest) = bytes.strip_prefix(b"\\u")?.split_first_chunk::<4>()?;
    *bytes = rest;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    values: usize,
}

impl<'a> Parser<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// Skips white space, and returns the byte after it.
    fn peek(&mut self) -> Option<u8> {
        self.at += self.rest().iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n')).count();
        self.rest().first().copied()
    }

    /// Inlining turns the comparison of a constant word into a few instructions.
    #[inline(always)]
    fn take(&mut self, word: &str) -> bool {
        let is_next = self.rest().starts_with(word.as_bytes());
        self.at += if is_next { word.len() } else { 0 };
        is_next
    }

    #[inline(always)]
    fn take_token(&mut self, token: &str) -> bool {
        self.peek();
        self.take(token)
    }

    #[cold]
    fn expected(&self, what: &str) -> RowError {
        let column = self.text[..self.at].chars().count() + 1;
        let found = self.text[self.at..].chars().next().map_or("the end of the line".into(), |c| format!("`{c}`"));
        RowError::new(
            "invalid_json",
            format!("it is not valid JSON: expected {what} at column {column}, found {found}"),
        )
    }

    fn value(&mut self, depth: usize) -> Result<Json<'a>, RowError> {
        self.values += 1;
        if self.values > TENSOR_VALUES {
            return Err(RowError::new("row_too_large", format!("it has more than {TENSOR_VALUES} values, the limit")));
        }
        let (first, start) = (self.peek(), self.at);
        Ok(match first {
            Some(b'[' | b'{') if depth > NESTING => {
                return Err(RowError::new("nested_too_deep", crate::source::columns::too_deep()));
            }
            Some(b'[') => {
                self.list("]", |parser| parser.value(depth + 1).map(drop))?;
                Json::Array(&self.text[start..self.at])
            }
            Some(b'{') => {
                self.list("}", |parser| parser.key().and_then(|_| parser.value(depth + 1)).map(drop))?;
                Json::Object(&self.text[start..self.at])
            }
            Some(b'"') => Json::String(self.string()?),
            Some(b'n') if self.take("null") => Json::Null,
            Some(b't') if self.take("true") => Json::Bool(true),
            Some(b'f') if self.take("false") => Json::Bool(false),
            _ => self.number()?,
        })
    }

    /// Parses the items between the current bracket and `close`.
    #[inline(always)]
    fn list(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<(), RowError>) -> Result<(), RowError> {
        self.at += 1;
        let mut is_first = true;
        while !self.take_token(close) {
            if !std::mem::take(&mut is_first) && !self.take(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            item(self)?;
        }
        Ok(())
    }

    /// Moves to the next item of a list that has been checked. `None` at its end.
    fn skip_separator(&mut self) -> Option<()> {
        self.take_token(",");
        self.peek().filter(|byte| !matches!(byte, b']' | b'}')).map(drop)
    }

    /// Parses a member's name and the colon after it.
    fn key(&mut self) -> Result<Cow<'a, str>, RowError> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a key in double quotes"));
        }
        let quoted = self.string()?;
        if !self.take_token(":") {
            return Err(self.expected("`:`"));
        }
        if !quoted.contains('\\') {
            return Ok(quoted[1..quoted.len() - 1].into());
        }
        let mut key = Vec::new();
        let key = unescape(quoted, &mut key).and_then(|()| String::from_utf8(key).ok());
        key.map(Cow::from).ok_or_else(|| RowError::new("invalid_utf8", "a key has half of a surrogate pair"))
    }

    fn string(&mut self) -> Result<&'a str, RowError> {
        let start = self.at;
        self.at += 1;
        loop {
            let rest = self.rest();
            self.at += memchr::memchr2(b'"', b'\\', rest).unwrap_or_else(|| rest.trim_ascii_end().len());
            match self.rest() {
                [b'"', ..] => break,
                [b'\\', letter, ..] if simple_escape(*letter).is_some() => self.at += 2,
                mut escape @ [b'\\', ..] => {
                    take_unicode_escape(&mut escape).ok_or_else(|| self.expected("a known escape"))?;
                    self.at = self.text.len() - escape.len();
                }
                _ => return Err(self.expected("a closing `\"`")),
            }
        }
        self.at += 1;
        let quoted = &self.text[start..self.at];
        // The compiler vectorizes taking the minimum, but not a search.
        if quoted.bytes().fold(u8::MAX, u8::min) < b' ' {
            self.at = start + quoted.bytes().take_while(|&byte| byte >= b' ').count();
            return Err(self.expected("an escape for the control character"));
        }
        Ok(quoted)
    }

    fn number(&mut self) -> Result<Json<'a>, RowError> {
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

    fn digits(&mut self, what: &str) -> Result<(), RowError> {
        let len = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += len;
        if len == 0 { Err(self.expected(what)) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn object<'a>(members: impl Iterator<Item = Member<'a>>) -> Option<Value> {
        members.map(|(key, value)| Some((key.to_string(), to_serde(value)?))).collect::<Option<_>>().map(Value::Object)
    }

    fn to_serde(json: Json) -> Option<Value> {
        Some(match json {
            Json::String(quoted) => {
                let mut text = Vec::new();
                unescape(quoted, &mut text)?;
                String::from_utf8(text).unwrap().into()
            }
            Json::Array(array) => Value::Array(items(array).map(to_serde).collect::<Option<_>>()?),
            Json::Object(text) => object(members(text))?,
            scalar => serde_json::from_str(scalar.raw_text()).ok()?,
        })
    }

    #[test]
    fn mutated_lines_are_accepted_and_refused_as_by_serde_json() {
        const LINE: &str =
            r#"{"a":[1,-2.50,3e+2,0,[],{}], "b\u00e9":"x\n\"\\\/é\ud83d\ude00\b", "c":{"d":null,"e":true},"a":false}"#;
        const BYTES: &[u8] = b"{}[]\",:\\ \t-+.eE019uDdnf\x01\xc3\xa9";
        let mut random = fastrand::Rng::with_seed(7);
        let mut accepted = 0;
        for _ in 0..20_000 {
            let mut bytes = LINE.as_bytes().to_vec();
            for _ in 0..random.usize(1..3) {
                let at = random.usize(..bytes.len());
                let new = random.choice(BYTES).copied().filter(|_| random.u8(..4) > 0);
                bytes.splice(at..at + random.usize(..2), new);
            }
            let ours = line(Some(&bytes)).ok().and_then(|members| object(members.into_iter()));
            let theirs = serde_json::from_slice::<Value>(&bytes).ok().filter(Value::is_object);
            assert_eq!(ours, theirs, "{}", String::from_utf8_lossy(&bytes));
            accepted += usize::from(ours.is_some());
        }
        assert!((1_000..19_000).contains(&accepted), "{accepted} lines were valid");
    }

    #[test]
    fn nesting_past_the_limit_is_refused_without_recursing() {
        let nested = |depth| format!("{{\"a\":{}{}}}", "[".repeat(depth), "]".repeat(depth));
        assert!(line(Some(nested(NESTING).as_bytes())).is_ok());
        for depth in [NESTING + 1, 1_000_000] {
            assert_eq!(line(Some(nested(depth).as_bytes())).unwrap_err().reason, "nested_too_deep");
        }
    }
}
