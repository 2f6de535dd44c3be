//! Builds an Arrow array from JSON values, a row at a time.

use std::sync::Arc;

use arrow_array::builder::{BooleanBuilder, Float64Builder, Int64Builder, UInt64Builder};
use arrow_array::{ArrayRef, LargeBinaryArray, ListArray, StructArray};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_schema::{DataType, Field};

use super::infer::JSON_TEXT;
use super::parse::{Json, member, unescape};
use crate::batch::import::{Fault, list_item};

/// Each kind is the widest of its family. The import narrows it to the planned type.
pub(super) enum Builder {
    Bool(BooleanBuilder),
    Signed(Int64Builder),
    Unsigned(UInt64Builder),
    Float(Float64Builder),
    Text { extents: Extents, bytes: Vec<u8>, as_json: bool },
    List { extents: Extents, items: Box<Builder> },
    Struct { nulls: NullBufferBuilder, members: Vec<(String, Builder)> },
}

pub(super) struct Extents {
    lengths: Vec<usize>,
    nulls: NullBufferBuilder,
}

impl Extents {
    fn new() -> Self {
        Self { lengths: Vec::new(), nulls: NullBufferBuilder::new(0) }
    }

    fn push(&mut self, len: Option<usize>) {
        self.lengths.push(len.unwrap_or(0));
        self.nulls.append(len.is_some());
    }
}

impl Builder {
    /// A type that JSON lacks, such as a timestamp, is read from strings.
    pub fn new(field: &Field) -> Self {
        if let Some((item, _)) = list_item(field.data_type()) {
            return Self::List { extents: Extents::new(), items: Box::new(Self::new(item)) };
        }
        match field.data_type() {
            DataType::Boolean => Self::Bool(BooleanBuilder::new()),
            signed if signed.is_signed_integer() => Self::Signed(Int64Builder::new()),
            unsigned if unsigned.is_unsigned_integer() => Self::Unsigned(UInt64Builder::new()),
            float if float.is_floating() => Self::Float(Float64Builder::new()),
            DataType::Struct(fields) => {
                let members = fields.iter().map(|field| (field.name().clone(), Self::new(field))).collect();
                Self::Struct { nulls: NullBufferBuilder::new(0), members }
            }
            _ => {
                let as_json = field.extension_type_name() == Some(JSON_TEXT);
                Self::Text { extents: Extents::new(), bytes: Vec::new(), as_json }
            }
        }
    }

    /// Always appends one value, with a null in place of what does not fit.
    pub fn append(&mut self, value: &Json) -> Result<(), Fault> {
        let fits = match (&mut *self, value) {
            (_, Json::Null) => false,
            (Self::Bool(values), Json::Bool(value)) => Some(*value).map(|value| values.append_value(value)).is_some(),
            (Self::Signed(values), _) => integer(value).map(|value| values.append_value(value)).is_some(),
            (Self::Unsigned(values), _) => integer(value).map(|value| values.append_value(value)).is_some(),
            (Self::Float(values), _) => float(value).map(|value| values.append_value(value)).is_some(),
            (Self::Text { extents, bytes, as_json: true }, _) => {
                bytes.extend_from_slice(value.spelling().as_bytes());
                extents.push(Some(value.spelling().len()));
                true
            }
            (Self::Text { extents, bytes, .. }, Json::String(quoted)) => return append_text(quoted, extents, bytes),
            (Self::List { extents, items }, Json::Array(array)) => {
                extents.push(Some(array.0.len()));
                return all(array.0.iter().map(|item| items.append(item)));
            }
            (Self::Struct { nulls, members }, Json::Object(object)) => {
                nulls.append_non_null();
                let appended = all(members.iter_mut().map(|(key, values)| values.append(member(&object.0, key))));
                let is_lost =
                    |(key, value): &&(_, Json)| *value != Json::Null && members.iter().all(|(name, _)| name != key);
                return appended.and(object.0.iter().find(is_lost).map_or(Ok(()), |(key, _)| Err(unknown_key(key))));
            }
            _ => false,
        };
        if !fits {
            self.append_null();
        }
        if fits || *value == Json::Null { Ok(()) } else { Err(mismatch(value, self.expected())) }
    }

    pub fn append_null(&mut self) {
        match self {
            Self::Bool(values) => values.append_null(),
            Self::Signed(values) => values.append_null(),
            Self::Unsigned(values) => values.append_null(),
            Self::Float(values) => values.append_null(),
            Self::Text { extents, .. } | Self::List { extents, .. } => extents.push(None),
            Self::Struct { nulls, members } => {
                nulls.append_null();
                members.iter_mut().for_each(|(_, values)| values.append_null());
            }
        }
    }

    /// Text comes as binary, because the import validates it in any case.
    pub fn finish(self) -> ArrayRef {
        let field = |name: &str, values: &ArrayRef| Arc::new(Field::new(name, values.data_type().clone(), true));
        match self {
            Self::Bool(mut values) => Arc::new(values.finish()),
            Self::Signed(mut values) => Arc::new(values.finish()),
            Self::Unsigned(mut values) => Arc::new(values.finish()),
            Self::Float(mut values) => Arc::new(values.finish()),
            Self::Text { extents: Extents { lengths, mut nulls }, bytes, .. } => {
                Arc::new(LargeBinaryArray::new(OffsetBuffer::from_lengths(lengths), bytes.into(), nulls.finish()))
            }
            Self::List { extents: Extents { lengths, mut nulls }, items } => {
                let (offsets, items) = (OffsetBuffer::from_lengths(lengths), items.finish());
                Arc::new(ListArray::new(field("element", &items), offsets, items, nulls.finish()))
            }
            Self::Struct { mut nulls, members } => {
                let (keys, columns): (Vec<_>, Vec<_>) =
                    members.into_iter().map(|(key, values)| (key, values.finish())).unzip();
                let fields = keys.iter().zip(&columns).map(|(key, values)| field(key, values)).collect();
                Arc::new(StructArray::new(fields, columns, nulls.finish()))
            }
        }
    }

    fn expected(&self) -> &'static str {
        match self {
            Self::Bool(_) => "a boolean",
            Self::Signed(_) => "a signed 64-bit integer",
            Self::Unsigned(_) => "an unsigned 64-bit integer",
            Self::Float(_) => "a 64-bit float",
            Self::Text { .. } => "a string",
            Self::List { .. } => "an array",
            Self::Struct { .. } => "an object",
        }
    }
}

pub(super) fn mismatch(found: &Json, expected: &str) -> Fault {
    Fault::new("wrong_type", format!("has {} where {expected} is expected", found.kind()))
}

fn unknown_key(key: &str) -> Fault {
    Fault::new("unknown_key", format!("has a key `{key}` that its type lacks; list the fields to keep in `columns`"))
}

/// The first fault, after running every step.
fn all(steps: impl Iterator<Item = Result<(), Fault>>) -> Result<(), Fault> {
    steps.reduce(Result::and).unwrap_or(Ok(()))
}

fn append_text(quoted: &str, extents: &mut Extents, bytes: &mut Vec<u8>) -> Result<(), Fault> {
    let start = bytes.len();
    let len = unescape(quoted, bytes).map(|()| bytes.len() - start);
    extents.push(len);
    bytes.truncate(start + len.unwrap_or(0));
    len.map(drop).ok_or_else(|| Fault::new("invalid_utf8", "has half of a surrogate pair, which is not valid in UTF-8"))
}

/// `3.0` counts, as pandas writes integers so in a column that has a null.
fn integer<T: std::str::FromStr>(value: &Json) -> Option<T> {
    match value {
        Json::Integer(text) => text.parse().ok(),
        Json::Float(text) => text.strip_suffix(".0")?.parse().ok(),
        _ => None,
    }
}

/// A 64-bit integer that would be rounded is probably an id or a hash, and does not count.
fn float(value: &Json) -> Option<f64> {
    let is_rounded = |whole: u64| whole as f64 as u128 != u128::from(whole);
    match value {
        Json::Integer(text) if text.trim_start_matches('-').parse().is_ok_and(is_rounded) => None,
        Json::Integer(text) | Json::Float(text) => text.parse().ok(),
        _ => None,
    }
}
