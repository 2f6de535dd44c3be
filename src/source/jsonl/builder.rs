//! Builds an Arrow array from JSON values, a row at a time.

use std::sync::Arc;

use arrow_array::builder::{BooleanBuilder, Float64Builder, Int64Builder, UInt64Builder};
use arrow_array::{ArrayRef, LargeBinaryArray, ListArray, NullArray, StructArray};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_schema::{DataType, Field};
use smallvec::{SmallVec, smallvec};

use super::block::max_list_values;
use super::keys::KeyIndex;
use super::parse::{self, Value};
use super::text::TextBuffer;
use super::value::Json;
use crate::batch::import::{Drift, FieldUse, RowError, is_json, json_field, list_item, type_name, without_dictionary};
use crate::error::Error;

/// A value that a builder could not take.
pub(super) struct ValueError {
    /// The keys that lead to it.
    pub path: Vec<String>,
    pub error: RowError,
    /// Whether a wider type would hold it, and the field may have one.
    pub is_drift: bool,
}

impl ValueError {
    pub fn mismatch(found: Json, expected: &str, is_drift: bool) -> Box<Self> {
        Self::new("wrong_type", format!("has {}, but its type is {expected}", found.describe()), is_drift)
    }

    fn new(reason: &'static str, detail: impl Into<String>, is_drift: bool) -> Box<Self> {
        Box::new(Self { path: Vec::new(), error: RowError::new(reason, detail), is_drift })
    }

    pub fn sentence(&self) -> String {
        let Self { path, error: RowError { detail, .. }, .. } = self;
        if path.is_empty() { detail.clone() } else { format!("column `{}` {detail}", path.join(".")) }
    }

    pub fn into_drift(self, file: &str, line: u64) -> Error {
        let message = format!("on line {line}, {}", self.sentence());
        Drift::error(file, self.path, message)
    }

    /// The one of two outcomes to report. A row that is bad in any case is no reason to widen a type.
    #[inline]
    pub fn worse(first: Appended, second: Appended) -> Appended {
        match (first, second) {
            (Err(first), Err(second)) if first.is_drift && !second.is_drift => Err(second),
            (first, second) => first.and(second),
        }
    }
}

pub(super) type Appended = Result<(), Box<ValueError>>;

pub(super) struct ColumnBuilder<'a> {
    field: &'a Field,
    uses: FieldUse<'a>,
    values: Values<'a>,
}

/// Each variant builds the widest type of its family. The import then narrows it to the planned type.
enum Values<'a> {
    Null(usize),
    Bool(BooleanBuilder),
    Signed(Int64Builder),
    Unsigned(UInt64Builder),
    Float(Float64Builder),
    Text { rows: Ends<i64>, bytes: TextBuffer, as_json: bool },
    List { rows: Ends<i32>, items: Box<ColumnBuilder<'a>>, values_per_item: usize },
    Struct { nulls: NullBufferBuilder, members: Vec<ColumnBuilder<'a>>, index: KeyIndex },
}

/// The offsets of strings or lists, and which of them are null.
struct Ends<T> {
    offsets: Vec<T>,
    nulls: NullBufferBuilder,
}

impl<T: arrow_array::OffsetSizeTrait> Ends<T> {
    fn new(rows: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(T::zero());
        Self { offsets, nulls: NullBufferBuilder::new(0) }
    }

    #[inline]
    fn push(&mut self, len: Option<usize>) {
        self.offsets.push(self.offsets[self.offsets.len() - 1] + T::usize_as(len.unwrap_or(0)));
        self.nulls.append(len.is_some());
    }
}

impl<'a> ColumnBuilder<'a> {
    /// Has room for `rows` values. A type that JSON lacks, such as a timestamp, is read from strings.
    pub fn new(field: &'a Field, uses: FieldUse<'a>, rows: usize) -> Self {
        let values = match without_dictionary(field.data_type()) {
            DataType::Null | DataType::Map(..) => Values::Null(0),
            DataType::Boolean => Values::Bool(BooleanBuilder::with_capacity(rows)),
            signed if signed.is_signed_integer() => Values::Signed(Int64Builder::with_capacity(rows)),
            unsigned if unsigned.is_unsigned_integer() => Values::Unsigned(UInt64Builder::with_capacity(rows)),
            float if float.is_floating() => Values::Float(Float64Builder::with_capacity(rows)),
            DataType::Struct(fields) => {
                let mut index = KeyIndex::default();
                fields.iter().for_each(|field| _ = index.push(field.name()));
                let members = fields.iter().map(|field| Self::new(field, uses.child(field.name()), rows)).collect();
                Values::Struct { nulls: NullBufferBuilder::new(0), members, index }
            }
            list if let Some((item, _)) = list_item(list) => Values::List {
                rows: Ends::new(rows),
                items: Box::new(Self::new(item, uses, 0)),
                values_per_item: width(item),
            },
            _ => Values::Text { rows: Ends::new(rows), bytes: TextBuffer::default(), as_json: is_json(field) },
        };
        Self { field, uses, values }
    }

    /// The text so far, if this builds strings.
    pub fn text(&mut self) -> Option<&mut TextBuffer> {
        if let Values::Text { bytes, .. } = &mut self.values { Some(bytes) } else { None }
    }

    /// Appends exactly one value, even on an error. What does not fit the type becomes null.
    pub fn append(&mut self, parsed: &Value) -> Appended {
        let (value, uses, is_pinned) = (parsed.json, self.uses, self.uses.is_pinned());
        // A pinned number may be written as a string.
        let number = match value {
            Json::String(quoted) if is_pinned => parse::number(&quoted[1..quoted.len() - 1]).unwrap_or(value),
            _ => value,
        };
        let appended = match (&mut self.values, value) {
            (_, Json::Null) => None,
            (Values::Bool(values), Json::True | Json::False) => {
                Some(value == Json::True).map(|value| values.append_value(value))
            }
            (Values::Signed(values), _) => number.integer().map(|value| values.append_value(value)),
            (Values::Unsigned(values), _) => number.integer().map(|value| values.append_value(value)),
            (Values::Float(values), _) => number.float().map(|value| values.append_value(value)),
            (Values::Text { rows, bytes, as_json: false }, Json::String(quoted)) => {
                return append_text(quoted, rows, bytes);
            }
            (Values::Text { rows, bytes, as_json }, _) if *as_json || (is_pinned && value != Json::NAN) => {
                bytes.push(value.raw_text());
                rows.push(Some(value.raw_text().len()));
                Some(())
            }
            (Values::List { rows, items, values_per_item }, Json::Array(array)) => {
                let most = max_list_values(array.len()) / *values_per_item;
                let (mut len, mut outcome) = (0, Ok(()));
                parsed.for_each_child(
                    #[inline(always)]
                    |_, item| {
                        if len < most {
                            outcome = ValueError::worse(std::mem::replace(&mut outcome, Ok(())), items.append(&item));
                        }
                        len += 1;
                    },
                );
                rows.push(Some(len.min(most)));
                let detail = "has a long list of objects that each lack most of the keys";
                return if len <= most {
                    outcome
                } else {
                    Err(ValueError::new("row_too_large", detail, uses.may_be_json()))
                };
            }
            (Values::Struct { nulls, members, index }, Json::Object(_)) => {
                nulls.append_non_null();
                return append_members(parsed, members, index, uses);
            }
            _ => None,
        };
        appended.map_or_else(|| self.append_in_place_of(value), Ok)
    }

    /// Appends a null for a value that is one, or that does not fit.
    fn append_in_place_of(&mut self, value: Json) -> Appended {
        self.append_null();
        let nan_is_null = self.uses.is_pinned() || matches!(self.values, Values::Text { .. });
        if value == Json::Null || (value == Json::NAN && nan_is_null) {
            return Ok(());
        }
        // A stage takes any type of number, so its field may go from integers to floats.
        let is_wider_number = matches!(self.values, Values::Signed(_) | Values::Unsigned(_))
            && matches!(value, Json::Integer(_) | Json::Float(_));
        let is_first_value = matches!(self.field.data_type(), DataType::Null);
        let is_drift = self.uses.may_be_json() || (!self.uses.is_pinned() && (is_wider_number || is_first_value));
        Err(ValueError::mismatch(value, &type_name(self.field), is_drift))
    }

    pub fn append_null(&mut self) {
        match &mut self.values {
            Values::Null(len) => *len += 1,
            Values::Bool(values) => values.append_null(),
            Values::Signed(values) => values.append_null(),
            Values::Unsigned(values) => values.append_null(),
            Values::Float(values) => values.append_null(),
            Values::Text { rows, .. } => rows.push(None),
            Values::List { rows, .. } => rows.push(None),
            Values::Struct { nulls, members, .. } => {
                nulls.append_null();
                members.iter_mut().for_each(Self::append_null);
            }
        }
    }

    /// Returns the type of the values, and their array. That holds strings as bytes, because the import validates
    /// their UTF-8 in any case.
    pub fn finish(self) -> (Field, ArrayRef) {
        let name = self.field.name();
        let of_type = |data_type: &DataType| Field::new(name, data_type.clone(), true);
        let held = |field: &Field, values: &ArrayRef| Field::new(field.name(), values.data_type().clone(), true);
        let plain = |values: ArrayRef| (of_type(values.data_type()), values);
        match self.values {
            Values::Null(len) => plain(Arc::new(NullArray::new(len))),
            Values::Bool(mut values) => plain(Arc::new(values.finish())),
            Values::Signed(mut values) => plain(Arc::new(values.finish())),
            Values::Unsigned(mut values) => plain(Arc::new(values.finish())),
            Values::Float(mut values) => plain(Arc::new(values.finish())),
            Values::Text { rows: Ends { offsets, mut nulls }, bytes, as_json } => {
                let values = LargeBinaryArray::new(OffsetBuffer::new(offsets.into()), bytes.finish(), nulls.finish());
                (if as_json { json_field(name) } else { of_type(&DataType::Utf8) }, Arc::new(values))
            }
            Values::List { rows: Ends { offsets, mut nulls }, items, .. } => {
                let ((item, items), offsets) = (items.finish(), OffsetBuffer::new(offsets.into()));
                let values = ListArray::new(held(&item, &items).into(), offsets, items, nulls.finish());
                (of_type(&DataType::List(item.into())), Arc::new(values))
            }
            Values::Struct { mut nulls, members, .. } => {
                let (fields, columns): (Vec<_>, Vec<_>) = members.into_iter().map(Self::finish).unzip();
                let held = fields.iter().zip(&columns).map(|(field, values)| held(field, values)).collect();
                let values = match columns.is_empty() {
                    true => StructArray::new_empty_fields(nulls.len(), nulls.finish()),
                    false => StructArray::new(held, columns, nulls.finish()),
                };
                (of_type(&DataType::Struct(fields.into())), Arc::new(values))
            }
        }
    }
}

/// The number of values that one row of `field` takes, without the items of its lists.
pub(super) fn width(field: &Field) -> usize {
    match field.data_type() {
        DataType::Struct(fields) => fields.iter().map(|field| width(field)).sum::<usize>().max(1),
        _ => 1,
    }
}

fn append_members(object: &Value, members: &mut [ColumnBuilder], index: &KeyIndex, uses: FieldUse) -> Appended {
    let mut values: SmallVec<[Value; 16]> = smallvec![Json::Null.into(); members.len()];
    let (mut likely, mut outcome) = (0, Ok(()));
    object.for_each_child(
        #[inline(always)]
        |key, value| match index.find(key, &mut likely) {
            Some(position) => values[position] = value,
            None if value.json == Json::Null || outcome.is_err() => {}
            None => {
                let detail = format!("has a key `{key}` that its type lacks");
                outcome = Err(ValueError::new("unknown_key", detail, !uses.is_pinned()));
            }
        },
    );
    let appended = members.iter_mut().zip(&values).map(|(member, value)| {
        member.append(value).map_err(|mut error| {
            error.path.insert(0, member.field.name().clone());
            error
        })
    });
    appended.fold(outcome, ValueError::worse)
}

fn append_text(quoted: &str, rows: &mut Ends<i64>, bytes: &mut TextBuffer) -> Appended {
    let len = bytes.push_unescaped(quoted);
    rows.push(len);
    let detail = "has half of a surrogate pair, which is not valid in UTF-8";
    len.map(drop).ok_or_else(|| ValueError::new("invalid_utf8", detail, false))
}
