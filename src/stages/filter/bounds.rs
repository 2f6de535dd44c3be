//! The condition of a filter that has `column`: `min` and `max`, or `equals`.

use std::cmp::Ordering;
use std::fmt;
use std::iter::successors;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field};
use half::f16;
use serde::Deserialize;

use super::advice;
use crate::batch::import::WithSource;
use crate::batch::{Batch, ColumnId, DType, import};
use crate::error::{Error, Result};
use crate::plan::{ColumnKind, Scope, Table, Verdicts};
use crate::tensor::{BadRowCause, HostValues, Number};

/// Whether a column is compared with text or with numbers.
#[derive(Clone, Copy, PartialEq)]
enum ValueKind {
    Text,
    Number(DType),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number, a string, true or false")]
enum Literal {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
}

enum Condition {
    Text(String),
    Within { min: Number, max: Number },
}

pub struct Bounds {
    column: ColumnId,
    name: String,
    /// For a column of the input file, the Arrow type that it is cast to. `None` for a stage's output.
    arrow: Option<DataType>,
    condition: Condition,
    /// What to write instead, for the message about a row that turns out to have several values.
    list_advice: String,
}

impl Bounds {
    pub const KEYS: [&str; 4] = ["column", "min", "max", "equals"];

    pub fn read(table: &Table, scope: &mut Scope) -> Option<Self> {
        if table.has("equals") == (table.has("min") || table.has("max")) {
            let hint = "give `where`, or a `column` with `min`, `max` or both, or else with `equals`";
            table.mistake("equals", "a filter needs one condition", hint);
            Self::KEYS.iter().any(|key| table.has(key)).then_some(())?;
        }
        if table.item("equals").is_some_and(|item| item.is_list()) {
            table.mistake("equals", "`equals` takes one value", advice::for_values(table));
            return None;
        }
        let name = Scope::name(table, "column")?;
        let column = scope.any(&name)?;
        let refuse = |problem: String, hint: String| {
            table.mistake("column", format!("column `{}` {problem}", name.value), hint);
            None
        };
        let several = |what: &dyn fmt::Display| format!("is {what}, and `column` takes one value a row");
        let (value_kind, arrow, depth) = match &scope.column(column).kind {
            ColumnKind::Arrow(field) => {
                let lists = successors(Some(field.as_ref()), |list| Some(import::list_item(list.data_type())?.0));
                let (depth, innermost) = lists.enumerate().last()?;
                let (found, innermost) = (import::type_name(field), innermost.data_type());
                match classify(field.data_type()) {
                    Some((value_kind, read_as)) => (value_kind, Some(read_as), depth),
                    None if classify(innermost).is_some() => {
                        return refuse(several(&found), advice::for_lists(table, depth));
                    }
                    None => {
                        let hint = match field.data_type() {
                            DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => advice::for_values(table),
                            _ => "use a column of numbers, booleans or text".to_owned(),
                        };
                        return refuse(format!("is {found}, which cannot be compared"), hint);
                    }
                }
            }
            ColumnKind::Text | ColumnKind::Stored { .. } => (ValueKind::Text, None, 0),
            ColumnKind::Tokens { .. } => return refuse(several(&"a list of tokens"), advice::for_tokens(table)),
            ColumnKind::Tensor(tensor) if scope.has_several_values(column) => {
                return refuse(several(tensor), advice::for_lists(table, tensor.rank()));
            }
            ColumnKind::Tensor(tensor) => (ValueKind::Number(tensor.dtype), None, tensor.rank()),
        };
        let condition = Condition::read(table, value_kind)?;
        Some(Self { column, name: name.value, arrow, condition, list_advice: advice::for_lists(table, depth) })
    }

    /// `place` gives the index of a row's first value and how many it has, or `None` for a null.
    fn apply(
        &self,
        batch: &mut Batch,
        verdicts: &Verdicts,
        place: impl Fn(usize) -> Option<(usize, usize)>,
        accepts: impl Fn(usize) -> bool,
    ) -> Result<()> {
        for row in 0..batch.rows() {
            if let Some((_, found @ (0 | 2..))) = place(row) {
                let (name, advice) = (&self.name, &self.list_advice);
                let cause = format!("column `{name}` has the wrong width: expected 1, found {found}; {advice}");
                let BadRowCause { reason, cause } = cause.into();
                batch.mark_bad(row, reason, cause);
            }
        }
        verdicts.apply(batch, |row| (!place(row).is_some_and(|(index, _)| accepts(index))).then_some(0))
    }

    pub fn judge(&self, batch: &mut Batch, verdicts: &Verdicts) -> Result<()> {
        let Some(read_as) = &self.arrow else {
            let column = batch.host(self.column)?;
            let (layout, values) = (&column.layout, HostValues::from(&column));
            if let Condition::Text(text) = &self.condition {
                let place = |row| layout.is_valid(row).then_some((row, 1));
                return self.apply(batch, verdicts, place, |row| column.row::<u8>(row) == text.as_bytes());
            }
            let place = |row| layout.is_valid(row).then(|| (layout.range(row).start, layout.range(row).len()));
            return self.apply(batch, verdicts, place, |index| self.condition.accepts(values.get(index)));
        };
        let array = arrow_cast::cast(&batch.arrow(self.column)?, read_as).map_err(|error| {
            Error::input(&batch.origin().file, WithSource::new(&format!("column `{}`: {error}", self.name), error))
        })?;
        match array.as_list_opt::<i64>() {
            Some(lists) => {
                let extent = |row| (lists.value_offsets()[row] as usize, lists.value_length(row) as usize);
                let place = |row| lists.is_valid(row).then(|| extent(row));
                self.apply(batch, verdicts, place, |index| self.condition.accepts_element(lists.values(), index))
            }
            None => {
                self.apply(batch, verdicts, |row| Some((row, 1)), |index| self.condition.accepts_element(&array, index))
            }
        }
    }
}

/// How a field is compared, and the widest Arrow type of its kind. Each row of a list must hold exactly one value.
fn classify(data_type: &DataType) -> Option<(ValueKind, DataType)> {
    let number = |dtype, read_as| Some((ValueKind::Number(dtype), read_as));
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Some((ValueKind::Text, DataType::Utf8View)),
        DataType::Boolean => number(DType::Bool, DataType::Int64),
        DataType::UInt64 => number(DType::U64, DataType::UInt64),
        DataType::Float16 => number(DType::F16, DataType::Float64),
        DataType::Float32 => number(DType::F32, DataType::Float64),
        other if other.is_integer() => number(DType::I64, DataType::Int64),
        other if other.is_numeric() => number(DType::F64, DataType::Float64),
        DataType::Dictionary(_, values) => classify(values),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, 1) => {
            let (value_kind, read_as) = classify(item.data_type()).filter(|(_, read_as)| !read_as.is_nested())?;
            Some((value_kind, DataType::LargeList(Arc::new(Field::new_list_field(read_as, true)))))
        }
        _ => None,
    }
}

impl Condition {
    fn read(table: &Table, value_kind: ValueKind) -> Option<Self> {
        let wrong = |key: &str, hint: &str| table.mistake(key, format!("`{key}` does not suit this column"), hint);
        let ValueKind::Number(dtype) = value_kind else {
            let key = ["equals", "min", "max"].into_iter().find(|key| table.has(key))?;
            if let ("equals", Literal::Text(text)) = (key, table.optional(key)?) {
                return Some(Self::Text(text));
            }
            wrong(key, "it holds text, so use `equals = \"…\"`, or a SQL condition under `where`");
            return None;
        };
        let bound = |key| {
            let number = table.optional::<Literal>(key)?.for_column(dtype);
            if number.is_none() {
                wrong(key, if dtype == DType::Bool { "it holds true or false" } else { "it holds numbers" });
            }
            number
        };
        let equals = bound("equals");
        let min = bound("min").or(equals).unwrap_or(Number::Float(f64::NEG_INFINITY));
        let max = bound("max").or(equals).unwrap_or(Number::Float(f64::INFINITY));
        if !at_most(min, max) {
            table.mistake("max", "no value can pass this filter", "`max` is below `min`");
        }
        Some(Self::Within { min, max })
    }

    fn accepts(&self, value: Number) -> bool {
        matches!(*self, Self::Within { min, max } if at_most(min, value) && at_most(value, max))
    }

    /// For an array of a type that [`classify`] gives.
    fn accepts_element(&self, array: &ArrayRef, index: usize) -> bool {
        array.is_valid(index)
            && match (self, array.data_type()) {
                (Self::Text(text), _) => array.as_string_view().value(index) == text,
                (_, DataType::Int64) => {
                    self.accepts(Number::Integer(array.as_primitive::<Int64Type>().value(index).into()))
                }
                (_, DataType::UInt64) => {
                    self.accepts(Number::Integer(array.as_primitive::<UInt64Type>().value(index).into()))
                }
                _ => self.accepts(Number::Float(array.as_primitive::<Float64Type>().value(index))),
            }
    }
}

impl Literal {
    /// The literal as a number, rounded as the column's values were, so that a stored 0.1 is within `max = 0.1`.
    fn for_column(&self, dtype: DType) -> Option<Number> {
        match (self, dtype) {
            (&Self::Bool(value), DType::Bool) => Some(Number::Integer(value.into())),
            (Self::Bool(_) | Self::Text(_), _) | (_, DType::Bool) => None,
            (&Self::Integer(value), _) => Some(Number::Integer(value.into())),
            (Self::Float(value), _) if value.is_nan() => None,
            (&Self::Float(value), DType::F16) => Some(Number::Float(f16::from_f64(value).into())),
            (&Self::Float(value), DType::F32) => Some(Number::Float((value as f32).into())),
            (&Self::Float(value), _) => Some(Number::Float(value)),
        }
    }
}

/// `a <= b`, exactly, also for integers that `f64` cannot hold. False with a NaN.
fn at_most(a: Number, b: Number) -> bool {
    let whole = |number| match number {
        Number::Integer(value) => value,
        Number::Float(value) => value as i128,
    };
    match a.to_f64().partial_cmp(&b.to_f64()) {
        Some(Ordering::Equal) => whole(a) <= whole(b),
        order => order == Some(Ordering::Less),
    }
}
