//! Turns the rows of a column into the values that a template sees.
//!
//! JSON text keeps all that it says: the order of its keys, its nulls, and whether a number is an integer. An Arrow
//! struct has every field that any row has, so its null fields are left out.

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Decimal128Array, Float64Array, StringViewArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field};
use minijinja::Value;
use minijinja::value::{ValueIter, ValueKind};

use super::printed::{as_float, dict, float, list};
use crate::batch::import::{self, RowError};
use crate::source::{JsonNode, parse_json};

pub struct ValueColumn {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Null,
    Bool(BooleanArray),
    /// This type holds both signed and unsigned integers.
    Integer(Decimal128Array),
    Float(Float64Array),
    Text(StringViewArray),
    Json(StringViewArray),
    List(OffsetBuffer<i64>, Box<ValueColumn>),
    Struct(Vec<(Value, ValueColumn)>),
    Map(OffsetBuffer<i32>, Box<[ValueColumn; 2]>),
}

impl ValueColumn {
    /// For a column whose rows are lists. Strings there can only be JSON.
    pub fn of_lists(array: &ArrayRef) -> Result<Self, ArrowError> {
        Self::new(array, true)
    }

    fn new(array: &ArrayRef, is_json: bool) -> Result<Self, ArrowError> {
        let cast = |to: DataType| arrow_cast::cast(array, &to);
        let child = |field: &Field, array| Self::new(array, import::is_json(field));
        let values = match array.data_type() {
            DataType::Null => Values::Null,
            DataType::Dictionary(_, values) => return Self::new(&cast(values.as_ref().clone())?, is_json),
            DataType::Boolean => Values::Bool(array.as_boolean().clone()),
            integer if integer.is_integer() => {
                Values::Integer(cast(DataType::Decimal128(38, 0))?.as_primitive::<Decimal128Type>().clone())
            }
            number if number.is_numeric() => {
                Values::Float(cast(DataType::Float64)?.as_primitive::<Float64Type>().clone())
            }
            DataType::Struct(fields) => {
                let columns = fields.iter().zip(array.as_struct().columns());
                let named = columns.map(|(field, array)| Ok((Value::from(field.name()), child(field, array)?)));
                Values::Struct(named.collect::<Result<_, ArrowError>>()?)
            }
            DataType::Map(..) => {
                let (map, (key, value)) = (array.as_map(), array.as_map().entries_fields());
                Values::Map(map.offsets().clone(), [child(key, map.keys())?, child(value, map.values())?].into())
            }
            lists if let Some((item, _)) = import::list_item(lists) => {
                let lists = cast(DataType::LargeList(item.clone().into()))?.as_list::<i64>().clone();
                Values::List(lists.offsets().clone(), child(item, lists.values())?.into())
            }
            _ if is_json => Values::Json(cast(DataType::Utf8View)?.as_string_view().clone()),
            _ => Values::Text(cast(DataType::Utf8View)?.as_string_view().clone()),
        };
        Ok(Self { nulls: array.logical_nulls(), values })
    }

    /// The items of a row, or `None` for a null. Writers store lists whose items differ as JSON text: the whole list, or
    /// each item. The error's detail is a sentence that starts with "it".
    pub fn items(&self, row: usize) -> Result<Option<Vec<Value>>, RowError> {
        let whole = match self.get(row)? {
            empty if empty.as_str() == Some("") => return Ok(None),
            value => parse_if_text(value)?,
        };
        match list_items(&whole) {
            Some(items) => items.map(parse_if_text).collect::<Result<_, _>>().map(Some),
            // pandas writes NaN for a missing value of any type.
            None if whole.is_none() || as_float(&whole).is_some_and(f64::is_nan) => Ok(None),
            None => Err(RowError::new("wrong_type", format!("it is a {}, and not a list", whole.kind()))),
        }
    }

    fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    fn get(&self, row: usize) -> Result<Value, RowError> {
        Ok(match &self.values {
            _ if self.is_null(row) => Value::from(()),
            Values::Null => Value::from(()),
            Values::Bool(values) => values.value(row).into(),
            Values::Integer(values) => integer(values.value(row)),
            Values::Float(values) => float(values.value(row)),
            Values::Text(texts) => texts.value(row).into(),
            Values::Json(texts) if texts.value(row).is_empty() => Value::from(()),
            Values::Json(texts) => from_json(texts.value(row))?,
            Values::List(offsets, items) => {
                let items = (offsets[row]..offsets[row + 1]).map(|item| items.get(item as usize));
                list(items.collect::<Result<Vec<_>, _>>()?)
            }
            Values::Struct(fields) => {
                let present = fields.iter().filter(|(_, column)| !column.is_null(row));
                let pairs = present.map(|(name, column)| Ok((name.clone(), column.get(row)?)));
                dict(pairs.collect::<Result<Vec<_>, _>>()?)
            }
            Values::Map(offsets, columns) => {
                let pair = |entry: i32| Ok((columns[0].get(entry as usize)?, columns[1].get(entry as usize)?));
                dict((offsets[row]..offsets[row + 1]).map(pair).collect::<Result<Vec<_>, _>>()?)
            }
        })
    }
}

pub fn parse_if_text(value: Value) -> Result<Value, RowError> {
    value.as_str().map(from_json).unwrap_or(Ok(value))
}

pub fn from_json(text: &str) -> Result<Value, RowError> {
    parse_json(text, |node| match node {
        JsonNode::Null => Value::from(()),
        JsonNode::Bool(value) => value.into(),
        JsonNode::Integer(value) => integer(value),
        JsonNode::Float(value) => float(value),
        JsonNode::String(text) => text.into(),
        JsonNode::Array(items) => list(items),
        JsonNode::Object(members) => dict(members),
    })
}

fn integer(value: i128) -> Value {
    i64::try_from(value).map_or(value.into(), Value::from)
}

/// `None` unless `value` is a list.
pub fn list_items(value: &Value) -> Option<ValueIter> {
    value.try_iter().ok().filter(|_| value.kind() == ValueKind::Seq)
}
