//! Functions of numbers and of dates.

use std::sync::Arc;

use arrow_arith::temporal::{DatePart, date_part};
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type};
use arrow_array::{ArrayRef, BooleanArray, Float64Array};
use arrow_schema::DataType::{self, Boolean, Date32, Decimal128, Float64, Int64, Null, Timestamp, UInt64};

use super::Parameter::{Double, Integer, Number};
use super::arithmetic::{from_unscaled, unscaled};
use super::{Call, Definition};
use crate::sql::cast::{cast, divide_rounding};
use crate::sql::expr::{Bound, Expr};
use crate::sql::kernel::Failure;
use crate::sql::types::{self, HUGEINT};

pub const FUNCTIONS: &[Definition] = &[
    (&["PLUS"], "x", |call| Ok(Expr { literal: None, ..call.takes(&[Number])?.args.remove(0) })),
    (&["NEGATE"], "x", |call| keeping_type(call, |x| -x, i128::checked_neg)),
    (&["abs"], "x", |call| keeping_type(call, f64::abs, i128::checked_abs)),
    (&["round"], "x, [digits]", round),
    (&["floor"], "x", |call| to_whole(call, f64::floor, i128::div_euclid)),
    (&["ceil", "ceiling"], "x", |call| to_whole(call, f64::ceil, |value, one| -(-value).div_euclid(one))),
    (&["sqrt"], "x", |call| of_double(call, f64::sqrt)),
    (&["exp"], "x", |call| of_double(call, f64::exp)),
    (&["ln"], "x", |call| of_double(call, f64::ln)),
    (&["log10", "log"], "x", |call| of_double(call, f64::log10)),
    (&["log2"], "x", |call| of_double(call, f64::log2)),
    (&["pow", "power"], "x, y", power),
    (&["isnan"], "x", |call| test(call, f64::is_nan)),
    (&["isinf"], "x", |call| test(call, f64::is_infinite)),
    (&["isfinite"], "x", |call| test(call, f64::is_finite)),
    (&["year"], "date", |call| part(call, DatePart::Year)),
    (&["month"], "date", |call| part(call, DatePart::Month)),
    (&["day"], "date", |call| part(call, DatePart::Day)),
    (&["hour"], "timestamp", |call| part(call, DatePart::Hour)),
    (&["minute"], "timestamp", |call| part(call, DatePart::Minute)),
];

fn doubles(values: &ArrayRef) -> &Float64Array {
    values.as_primitive()
}

/// Maps the first argument to `result`, with `float` if that is a float type, and else with `exact` on unscaled values.
fn map_number(
    call: Call,
    result: DataType,
    float: impl Fn(f64) -> f64 + Send + Sync + 'static,
    exact: impl Fn(i128) -> Option<i128> + Send + Sync + 'static,
) -> Bound {
    call.try_apply(result.clone(), Failure::Arithmetic, move |args, _| match result.is_floating() {
        true => Ok(arrow_cast::cast(&doubles(&cast(&args[0], &Float64)?).unary::<_, Float64Type>(&float), &result)?),
        false => from_unscaled(unscaled(&args[0])?.unary_opt::<_, Decimal128Type>(&exact), &result),
    })
}

fn keeping_type(call: Call, float: fn(f64) -> f64, exact: fn(i128) -> Option<i128>) -> Bound {
    let call = call.takes(&[Number])?;
    let result = call.args[0].data_type.clone();
    map_number(call, result, float, exact)
}

/// `divide` is given an unscaled decimal, and the unscaled form of 1.
fn to_whole(call: Call, float: fn(f64) -> f64, divide: fn(i128, i128) -> i128) -> Bound {
    let call = call.takes(&[Number])?;
    let (result, scale) = match call.args[0].data_type.clone() {
        float if float.is_floating() => (float, 0),
        decimal @ Decimal128(digits, scale) if decimal != HUGEINT => (Decimal128(digits, 0), scale),
        _ => (Float64, 0),
    };
    map_number(call, result, float, move |value| Some(divide(value, 10_i128.pow(scale as u32))))
}

/// A half is rounded away from zero.
fn round(call: Call) -> Bound {
    let mut call = call.takes(&[Number, Integer])?;
    let places = call.constant_integer(1, "number of digits")?.unwrap_or(0).clamp(-1000, 1000);
    call.args.truncate(1);
    let (result, scale) = match call.args[0].data_type.clone() {
        Decimal128(digits, scale) => (Decimal128(digits, places.clamp(0, scale.into()) as i8), scale.into()),
        UInt64 => (HUGEINT, 0),
        unsigned if unsigned.is_unsigned_integer() => (Int64, 0),
        other => (other, 0),
    };
    let factor = 10_f64.powf(places.abs() as f64);
    let float = move |x: f64| match places {
        _ if !x.is_finite() => x,
        0.. => Some((x * factor).round() / factor).filter(|rounded| rounded.is_finite()).unwrap_or(x),
        _ => Some((x / factor).round() * factor).filter(|rounded| rounded.is_finite()).unwrap_or(0.0),
    };
    map_number(call, result, float, move |value| match 10_i128.checked_pow((scale - places).max(0) as u32) {
        Some(step) => divide_rounding(value, step).checked_mul(10_i128.pow((-places).max(0) as u32)),
        None => Some(0),
    })
}

fn of_double(call: Call, function: fn(f64) -> f64) -> Bound {
    call.takes(&[Double])?
        .apply(Float64, move |args, _| Ok(Arc::new(doubles(&args[0]).unary::<_, Float64Type>(function))))
}

fn power(call: Call) -> Bound {
    call.takes(&[Double])?.apply(Float64, |args, _| {
        Ok(Arc::new(arrow_arith::arity::binary::<_, _, _, Float64Type>(
            doubles(&args[0]),
            doubles(&args[1]),
            f64::powf,
        )?))
    })
}

fn test(call: Call, holds: fn(f64) -> bool) -> Bound {
    call.takes(&[Double])?
        .apply(Boolean, move |args, _| Ok(Arc::new(BooleanArray::from_unary(doubles(&args[0]), holds))))
}

/// The part of a time with a zone is that in UTC.
fn part(call: Call, part: DatePart) -> Bound {
    let call = call.map_args(|time| match time.data_type {
        Date32 | Null => time.cast(&Date32),
        Timestamp(unit, _) => time.cast(&types::timestamp(unit, false)),
        _ => Err(time.is_not("a date or a timestamp")),
    })?;
    call.try_apply(Int64, Failure::Arithmetic, move |args, _| {
        Ok(arrow_cast::cast(&date_part(&args[0], part)?, &Int64)?)
    })
}
