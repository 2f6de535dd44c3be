//! Comparisons.
//!
//! An operator that can give null does so for NaN. Everything else here follows DuckDB, in which NaN equals itself and is
//! above every number.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_arith::boolean::and_kleene;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Datum, ListArray, new_empty_array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_ord::cmp;
use arrow_ord::ord::{DynComparator, make_comparator};
use arrow_row::{RowConverter, SortField};
use arrow_schema::DataType::{self, Boolean, Float32, Float64, List, Null};
use arrow_schema::{ArrowError, SortOptions};
use arrow_select::nullif::nullif;
use foldhash::HashSet;

use super::{Call, Definition};
use crate::sql::cast::cast;
use crate::sql::coerce::{Purpose, common_type, mismatch, unify};
use crate::sql::expr::{Bound, Expr, Node};
use crate::sql::kernel::{Computed, valid_rows};
use crate::sql::source::Mistake;
use crate::sql::types;

pub const FUNCTIONS: &[Definition] = &[
    (&["="], "a, b", |call| comparison(call, EQUAL)),
    (&["<>"], "a, b", |call| comparison(call, (cmp::neq, Ordering::is_ne))),
    (&["<"], "a, b", |call| comparison(call, (cmp::lt, Ordering::is_lt))),
    (&["<="], "a, b", |call| comparison(call, AT_MOST)),
    (&[">"], "a, b", |call| comparison(call, (cmp::gt, Ordering::is_gt))),
    (&[">="], "a, b", |call| comparison(call, (cmp::gt_eq, Ordering::is_ge))),
    (&["BETWEEN"], "value, low, high", between),
    (&["IN"], "value, …", is_in),
    (&["IS DISTINCT FROM"], "a, b", is_distinct),
    (&["nullif"], "value, other", null_if),
    (&["least"], "value, …", |call| extreme(call, Extreme::Min)),
    (&["greatest"], "value, …", |call| extreme(call, Extreme::Max)),
];

/// Arrow's kernel, which takes no lists, and the orders of two lists for which the comparison holds.
type Comparison = (fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>, fn(Ordering) -> bool);

const EQUAL: Comparison = (cmp::eq, Ordering::is_eq);
const AT_MOST: Comparison = (cmp::lt_eq, Ordering::is_le);

#[derive(Clone, Copy)]
pub enum Extreme {
    Min,
    Max,
}

impl Extreme {
    /// The order that a better value has to a worse one.
    pub fn order(self) -> Ordering {
        if let Self::Min = self { Ordering::Less } else { Ordering::Greater }
    }
}

/// Casts values to the type in which they are compared.
pub fn comparable(values: Vec<Expr>) -> Bound<Vec<Expr>> {
    let (values, data_type) = unify(values, Purpose::Comparison)?;
    check_ordered(&values[0])?;
    values.into_iter().map(|value| value.cast(if data_type == Null { &Boolean } else { &data_type })).collect()
}

pub fn check_ordered(value: &Expr) -> Bound<()> {
    if types::is_ordered(&value.data_type) { Ok(()) } else { Err(value.is_not("a value that can be compared")) }
}

fn comparison(call: Call, comparison: Comparison) -> Bound {
    let call = Call { args: comparable(call.args)?, ..call };
    call.apply(Boolean, move |args, _| Ok(Arc::new(compare(&args[0], &args[1], comparison)?)))
}

fn between(call: Call) -> Bound {
    Call { args: comparable(call.args)?, ..call }.apply(Boolean, |args, _| {
        Ok(Arc::new(and_kleene(&compare(&args[1], &args[0], AT_MOST)?, &compare(&args[0], &args[2], AT_MOST)?)?))
    })
}

fn is_distinct(call: Call) -> Bound {
    Call { args: comparable(call.args)?, ..call }.apply(Boolean, |args, _| {
        let order = comparator(&args[0], &args[1])?;
        Ok(Arc::new(BooleanArray::from(BooleanBuffer::collect_bool(args[0].len(), |row| order(row, row).is_ne()))))
    })
}

fn is_in(call: Call) -> Bound {
    let mut items = comparable(call.args)?;
    let value = Box::new(items.remove(0));
    let constants = ValueSet::new(&value.data_type, items.iter().filter_map(Expr::as_constant))
        .map_err(|error| Mistake::new(&call.span, "this list cannot be searched", error.to_string()))?;
    items.retain(|item| item.as_constant().is_none());
    Ok(Expr::new(Node::In { value, constants, others: items }, Boolean, call.span))
}

/// The result has the type of the first argument, whatever the type in which the two are compared.
fn null_if(mut call: Call) -> Bound {
    let (value, other) = (call.args.remove(0), call.args.remove(0));
    let common = common_type(value.operand(), other.operand(), Purpose::Comparison)
        .ok_or_else(|| mismatch(&value.data_type, &other, Purpose::Comparison))?;
    let (result, other) = (value.data_type.clone(), other.cast(&common)?);
    check_ordered(&other)?;
    Call { args: vec![value, other], ..call }.apply(result, move |args, _| {
        let order = comparator(&cast(&args[0], &common)?, &args[1])?;
        let is_equal = |row: Option<usize>| row.is_some_and(|row| order(row, row).is_eq());
        Ok(nullif(&args[0], &Vec::from_iter(valid_rows(args).map(is_equal)).into())?)
    })
}

/// Nulls are ignored.
fn extreme(call: Call, extreme: Extreme) -> Bound {
    let (args, data_type) = unify(call.args, Purpose::Choice)?;
    check_ordered(&args[0])?;
    Call { args, ..call }.apply(data_type, move |args, _| {
        args[1..].iter().try_fold(args[0].clone(), |best, next| {
            let order = comparator(next, &best)?;
            let is_better = |row| next.is_valid(row) && (best.is_null(row) || order(row, row) == extreme.order());
            let sources = Vec::from_iter((0..best.len()).map(|row| (usize::from(is_better(row)), row)));
            Ok(arrow_select::interleave::interleave(&[&best, next], &sources)?)
        })
    })
}

/// SQL's `=`, for arrays of one type.
pub fn equal(a: &ArrayRef, b: &ArrayRef) -> Computed<BooleanArray> {
    compare(a, b, EQUAL)
}

fn compare(a: &ArrayRef, b: &ArrayRef, (kernel, holds): Comparison) -> Computed<BooleanArray> {
    if !a.data_type().is_nested() {
        return Ok(kernel(&without_nan(a), &without_nan(b))?);
    }
    let order = comparator(a, b)?;
    let results = BooleanBuffer::collect_bool(a.len(), |row| holds(order(row, row)));
    Ok(BooleanArray::new(results, NullBuffer::union(a.nulls(), b.nulls())))
}

/// Orders a value of `a` against one of `b`. Null equals null, and is above every value.
pub fn comparator(a: &ArrayRef, b: &ArrayRef) -> Computed<DynComparator> {
    if a.data_type().is_null() {
        return Ok(Box::new(|_, _| Ordering::Equal));
    }
    Ok(make_comparator(&canonical(a), &canonical(b), SortOptions::default().nulls_last())?)
}

/// Arrow orders floats by their bits. This gives the two zeros one form, and all NaNs another.
fn canonical(values: &ArrayRef) -> ArrayRef {
    match values.data_type() {
        Float32 => {
            let canonical = |value: f32| if value.is_nan() { f32::NAN } else { value + 0.0 };
            Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(canonical))
        }
        Float64 => {
            let canonical = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
            Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(canonical))
        }
        List(_) => {
            let (item, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::new(item, offsets, canonical(&items), nulls))
        }
        _ => values.clone(),
    }
}

/// Like [`canonical`], but a NaN that is not in a list becomes null.
fn without_nan(values: &ArrayRef) -> ArrayRef {
    match values.data_type() {
        Float32 => {
            let number = |value: f32| (!value.is_nan()).then_some(value + 0.0);
            Arc::new(values.as_primitive::<Float32Type>().unary_opt::<_, Float32Type>(number))
        }
        Float64 => {
            let number = |value: f64| (!value.is_nan()).then_some(value + 0.0);
            Arc::new(values.as_primitive::<Float64Type>().unary_opt::<_, Float64Type>(number))
        }
        _ => canonical(values),
    }
}

/// The constants of an `IN` list, hashed so that a row takes the same time however many there are.
pub struct ValueSet {
    converter: RowConverter,
    keys: HashSet<Box<[u8]>>,
    has_null: bool,
}

impl ValueSet {
    fn new<'a>(data_type: &DataType, constants: impl Iterator<Item = &'a ArrayRef>) -> Result<Self, ArrowError> {
        let empty = new_empty_array(data_type);
        let arrays: Vec<&dyn Array> = constants.map(|value| value as &dyn Array).chain([empty.as_ref()]).collect();
        let values = without_nan(&arrow_select::concat::concat(&arrays)?);
        let (converter, has_null) =
            (RowConverter::new(vec![SortField::new(data_type.clone())])?, values.null_count() > 0);
        let keys = converter.convert_columns(&[values])?.iter().map(|key| key.data().into()).collect();
        Ok(Self { converter, keys, has_null })
    }

    /// SQL's `IN`: null for a null, and for a value that is not found if the list has a null.
    pub fn contains(&self, values: &ArrayRef) -> Computed<BooleanArray> {
        let values = without_nan(values);
        let keys = self.converter.convert_columns(std::slice::from_ref(&values))?;
        let found = BooleanBuffer::collect_bool(values.len(), |row| self.keys.contains(keys.row(row).data()));
        let are_known = self.has_null.then(|| NullBuffer::new(found.clone()));
        Ok(BooleanArray::new(found, NullBuffer::union(values.nulls(), are_known.as_ref())))
    }
}
