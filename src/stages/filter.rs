//! `filter`: drops the rows whose value fails a condition. Later stages skip them, and the sink leaves them out.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::{ArrowError, DataType, Field};
use half::f16;
use serde::Deserialize;

use crate::batch::{Batch, ColumnId, DType};
use crate::error::{Error, Result};
use crate::plan::{ColumnKind, Placement, Scope, Stage, Table, Verdicts};
use crate::tensor::{BadRowCause, HostValues, InputColumn, Number};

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

struct Filter {
    column: ColumnId,
    name: String,
    /// For a column of the input file, the Arrow type that it is cast to. `None` for a stage's output.
    arrow: Option<DataType>,
    condition: Condition,
    verdicts: Verdicts,
}

/// Arrow could not cast a column to the type in which it is compared.
#[derive(Debug)]
struct CastError {
    column: String,
    error: ArrowError,
}

impl fmt::Display for CastError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "column `{}`: {}", self.column, self.error)
    }
}

impl std::error::Error for CastError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.error)
    }
}

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    table.allow(&[&["op", "column", "min", "max", "equals"][..], &Verdicts::KEYS].concat());
    if table.has("equals") == (table.has("min") || table.has("max")) {
        table.mistake("equals", "a filter needs one condition", "give `min`, `max` or both, or else `equals`");
    }
    let name = Scope::name(table, "column")?;
    let column = scope.any(&name)?;
    let verdicts = Verdicts::read(table, scope, "filter");
    let (value_kind, arrow) = match scope.column(column).kind.clone() {
        ColumnKind::Arrow(field) => {
            let Some((value_kind, read_as)) = classify(field.data_type()) else {
                let title = format!("column `{}` is {}, which cannot be compared", name.value, field.data_type());
                table.mistake("column", title, "use a column of numbers, booleans or text");
                return None;
            };
            (value_kind, Some(read_as))
        }
        ColumnKind::Text => (ValueKind::Text, None),
        kind => {
            let input = InputColumn::named(name.clone(), scope)?;
            let single = (0..input.tensor.rank()).all(|axis| input.may_have(axis, 1));
            let needs = "a filter takes one value a row, such as a `count`, a `_max` or a single score";
            input.require(table, single && matches!(kind, ColumnKind::Tensor(_)), needs)?;
            (ValueKind::Number(input.tensor.dtype), None)
        }
    };
    let condition = Condition::read(table, value_kind)?;
    Some(Box::new(Filter { column, name: name.value, arrow, condition, verdicts: verdicts? }))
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
            wrong(key, "it holds text, so use `equals = \"…\"`");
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

impl Filter {
    /// `place` gives the index of a row's first value and how many it has, or `None` for a null.
    fn apply(
        &self,
        batch: &mut Batch,
        place: impl Fn(usize) -> Option<(usize, usize)>,
        accepts: impl Fn(usize) -> bool,
    ) -> Result<()> {
        for row in 0..batch.rows() {
            if let Some((_, found @ (0 | 2..))) = place(row) {
                let cause = format!("column `{}` has the wrong width: expected 1, found {found}", self.name);
                let BadRowCause { reason, cause } = cause.into();
                batch.mark_bad(row, reason, cause);
            }
        }
        self.verdicts.apply(batch, |row| (!place(row).is_some_and(|(index, _)| accepts(index))).then_some(0))
    }
}

impl Stage for Filter {
    fn run(&self, batch: &mut Batch) -> Result<()> {
        let Some(read_as) = &self.arrow else {
            let column = batch.host(self.column)?;
            let (layout, values) = (&column.layout, HostValues::from(&column));
            if let Condition::Text(text) = &self.condition {
                let place = |row| layout.is_valid(row).then_some((row, 1));
                return self.apply(batch, place, |row| column.row::<u8>(row) == text.as_bytes());
            }
            let place = |row| layout.is_valid(row).then(|| (layout.range(row).start, layout.range(row).len()));
            return self.apply(batch, place, |index| self.condition.accepts(values.get(index)));
        };
        let array = arrow_cast::cast(&batch.arrow(self.column)?, read_as)
            .map_err(|error| Error::input(&batch.origin().file, CastError { column: self.name.clone(), error }))?;
        match array.as_list_opt::<i64>() {
            Some(lists) => {
                let extent = |row| (lists.value_offsets()[row] as usize, lists.value_length(row) as usize);
                let place = |row| lists.is_valid(row).then(|| extent(row));
                self.apply(batch, place, |index| self.condition.accepts_element(lists.values(), index))
            }
            None => self.apply(batch, |row| Some((row, 1)), |index| self.condition.accepts_element(&array, index)),
        }
    }

    fn verdicts(&self) -> Option<&Verdicts> {
        Some(&self.verdicts)
    }

    fn placement(&self) -> Placement {
        Placement::Host("it reads one value a row, and the host keeps track of dropped rows".to_owned())
    }
}
