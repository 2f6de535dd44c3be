//! `+ - * / // %`, on numbers and dates.

use std::sync::Arc;

use arrow_arith::numeric;
use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_array::{Array, ArrayRef, Datum, Decimal128Array};
use arrow_schema::ArrowError;
use arrow_schema::DataType::{self, Date32, Decimal128, Float32, Float64, Int32, Int64, Null};

use super::{Call, Definition, Parameter};
use crate::sql::coerce::{Purpose, common_type, mismatch};
use crate::sql::expr::{Bound, Expr};
use crate::sql::kernel::{Computed, Failure, valid_rows};
use crate::sql::source::Mistake;
use crate::sql::types::{self, HUGEINT, MAX_DIGITS, TEXT};

pub const FUNCTIONS: &[Definition] = &[
    (&["+"], "a, b", |call| operator(call, (numeric::add, i128::checked_add))),
    (&["-"], "a, b", |call| operator(call, (numeric::sub, i128::checked_sub))),
    (&["*"], "a, b", |call| operator(call, (numeric::mul, i128::checked_mul))),
    (&["/"], "a, b", |call| operator(call, (numeric::div, i128::checked_div))),
    (&["//"], "a, b", |call| operator(call, (numeric::div, i128::checked_div))),
    (&["%"], "a, b", |call| operator(call, (numeric::rem, i128::checked_rem))),
];

/// Arrow's kernel, and the operation on one pair of integers or unscaled decimals.
type Operator = (fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>, fn(i128, i128) -> Option<i128>);

/// The most digits that DuckDB holds in 64 bits. It does not widen a product of two such decimals beyond that.
const SHORT_DIGITS: u8 = 18;

fn operator(call: Call, operator: Operator) -> Bound {
    if matches!(call.name, "+" | "-") && call.args.iter().any(|arg| arg.data_type == Date32) {
        return date_operator(call, operator);
    }
    if let Some(text) = call.args.iter().find(|arg| arg.data_type == TEXT && call.name == "+") {
        return Err(Mistake {
            hint: "join text with `||`, or cast it to a number".to_owned(),
            ..text.is_not("a number")
        });
    }
    // `NULL` takes the type of the other operand.
    let other = call.args.iter().map(|arg| arg.data_type.clone()).find(DataType::is_numeric).unwrap_or(Int64);
    let call = call.map_args(|arg| if arg.data_type == Null { arg.cast(&other) } else { Ok(arg) })?;
    let call = call.takes(&[Parameter::Number])?;
    let result = result_type(&call)?;
    if call.has_null_constant() {
        return Ok(Expr::null(&result, call.span));
    }
    // Dividing floats by zero gives infinity or NaN, but not with `//`, nor if they only stand in for wide decimals.
    let are_exact = call.args.iter().all(|arg| !arg.data_type.is_floating());
    let refuses_zero = result.is_floating() && (call.name == "//" || (call.name == "%" && are_exact));
    let is_decimal_product = call.name == "*" && matches!(result, Decimal128(..));
    let call = call.map_args(|arg| if is_decimal_product { Ok(arg) } else { arg.cast(&result) })?;
    call.try_apply(result.clone(), Failure::Arithmetic, move |args, _| {
        if !refuses_zero {
            return compute(args, &result, operator);
        }
        let is_zero = arrow_arith::boolean::not(arrow_cast::cast(&args[1], &DataType::Boolean)?.as_boolean())?;
        Ok(arrow_select::nullif::nullif(&compute(args, &result, operator)?, &is_zero)?)
    })
}

fn result_type(call: &Call) -> Bound<DataType> {
    let (a, b) = (&call.args[0], &call.args[1]);
    let common = common_type(a.operand(), b.operand(), Purpose::Arithmetic)
        .ok_or_else(|| mismatch(&a.data_type, b, Purpose::Arithmetic))?;
    let digits = types::digits(&a.data_type).zip(types::digits(&b.data_type)).filter(|_| !common.is_integer());
    let Some(((a_whole, a_scale), (b_whole, b_scale))) = digits.filter(|_| common != HUGEINT) else {
        return Ok(if call.name == "/" && common != Float32 { Float64 } else { common });
    };
    let (whole, scale) = (a_whole.max(b_whole), a_scale.max(b_scale));
    Ok(match call.name {
        "+" | "-" => types::decimal(whole + 1, scale),
        "%" if whole + scale <= MAX_DIGITS => common,
        "*" => {
            let (whole, scale) = (a_whole + b_whole, a_scale + b_scale);
            if scale > MAX_DIGITS {
                let title = format!("the product would have {scale} digits after its point");
                return Err(Mistake::new(&call.span, title, "cast an operand to DOUBLE"));
            }
            let is_short = (a_whole + a_scale).max(b_whole + b_scale) <= SHORT_DIGITS && scale < SHORT_DIGITS;
            types::decimal(if is_short { whole.min(SHORT_DIGITS - scale) } else { whole }, scale)
        }
        _ => Float64,
    })
}

/// A date plus or minus a number of days, or the days between two dates.
fn date_operator(call: Call, operator: Operator) -> Bound {
    let are_dates = [0, 1].map(|index| call.args[index].data_type == Date32);
    let (result, days) = match (call.name, are_dates) {
        ("-", [true, true]) => (Int64, Int64),
        (_, [true, false]) | ("+", [false, true]) => (Date32, Int32),
        _ => return Err(call.args[1].is_not("a number of days")),
    };
    let call = call.map_args(|arg| match arg.data_type {
        Date32 => Ok(arg),
        _ => Parameter::Integer.convert(arg)?.cast(&Int32),
    })?;
    call.try_apply(result.clone(), Failure::Arithmetic, move |args, _| {
        let operands = [arrow_cast::cast(&args[0], &days)?, arrow_cast::cast(&args[1], &days)?];
        Ok(arrow_cast::cast(&compute(&operands, &days, operator)?, &result)?)
    })
}

fn compute(args: &[ArrayRef], result: &DataType, (kernel, exact): Operator) -> Computed {
    // Arrow's kernel fails as a whole if one row overflows, and has other rules for the digits of decimals.
    if !matches!(result, Decimal128(..))
        && let Ok(values) = kernel(&args[0], &args[1])
    {
        return Ok(values);
    }
    let (a, b) = (unscaled(&args[0])?, unscaled(&args[1])?);
    from_unscaled(valid_rows(args).map(|row| exact(a.value(row?), b.value(row?))).collect(), result)
}

/// Integers, or the digits of decimals without their point.
pub fn unscaled(values: &ArrayRef) -> Computed<Decimal128Array> {
    let decimals = if values.data_type().is_integer() { &arrow_cast::cast(values, &HUGEINT)? } else { values };
    Ok(decimals.as_primitive::<Decimal128Type>().clone())
}

/// The reverse of [`unscaled`]. A value that `to` cannot hold becomes null.
pub fn from_unscaled(values: Decimal128Array, to: &DataType) -> Computed {
    match *to {
        Decimal128(digits, _) => Ok(Arc::new(values.null_if_overflow_precision(digits).with_data_type(to.clone()))),
        _ => Ok(arrow_cast::cast(&values.with_data_type(HUGEINT), to)?),
    }
}
