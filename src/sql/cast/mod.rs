//! `CAST`. Arrow's kernel does the conversions in which it agrees with DuckDB. The others are here and in [`text`].

mod text;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float32Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, ListArray, new_null_array};
use arrow_buffer::NullBuffer;
use arrow_cast::CastOptions;
use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit;

use super::kernel::Computed;
use super::types::{HUGEINT, TEXT, is_scalar, is_time};

pub fn can_cast(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        _ if from == to => true,
        (Null, _) => true,
        (List(from), List(to)) => can_cast(from.data_type(), to.data_type()),
        (&TEXT, other) | (other, &TEXT) => is_scalar(other),
        _ => is_scalar(from) && is_scalar(to) && is_time(from) == is_time(to),
    }
}

/// Converts a stored array to its type in SQL, which changes no value.
pub fn from_stored(stored: &ArrayRef, to: &DataType) -> Computed {
    Ok(arrow_cast::cast_with_options(stored, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// For types that [`can_cast`]. A value that `to` cannot hold becomes null, and so does a list that has one.
pub fn cast(values: &ArrayRef, to: &DataType) -> Computed {
    let (Some(lists), List(item)) = (values.as_list_opt::<i32>(), to) else { return cast_scalars(values, to) };
    let items = cast(lists.values(), item.data_type())?;
    let mut nulls = lists.nulls().cloned();
    if items.logical_null_count() > lists.values().logical_null_count() {
        let is_cast = |index| items.is_valid(index) || lists.values().is_null(index);
        let are_cast = lists.offsets().windows(2).map(|ends| (ends[0] as usize..ends[1] as usize).all(is_cast));
        nulls = NullBuffer::union(nulls.as_ref(), Some(&are_cast.collect()));
    }
    Ok(Arc::new(ListArray::try_new(item.clone(), lists.offsets().clone(), items, nulls)?))
}

/// Like [`cast`], but of a list only the items that cannot be cast become null.
pub fn cast_items(values: &ArrayRef, to: &DataType) -> Computed {
    let (Some(lists), List(item)) = (values.as_list_opt::<i32>(), to) else { return cast_scalars(values, to) };
    let items = cast_items(lists.values(), item.data_type())?;
    Ok(Arc::new(ListArray::try_new(item.clone(), lists.offsets().clone(), items, lists.nulls().cloned())?))
}

fn cast_scalars(values: &ArrayRef, to: &DataType) -> Computed {
    let by_arrow = |values: &dyn Array| Ok(arrow_cast::cast(values, to)?);
    match (values.data_type(), to) {
        (from, _) if from == to => Ok(values.clone()),
        (Null, _) => Ok(new_null_array(to, values.len())),
        (&TEXT, _) => text::parse(values, to),
        (_, &TEXT) => text::format(values),
        (from, _) if is_time(from) => {
            let (from, to) = (ticks_a_day(from), ticks_a_day(to));
            let ticks = arrow_cast::cast(values, &Int64)?;
            by_arrow(
                &ticks.as_primitive::<Int64Type>().unary_opt::<_, Int64Type>(|ticks| rescale_time(ticks, from, to)),
            )
        }
        (Boolean, Decimal128(..)) => by_arrow(&arrow_cast::cast(values, &Int8)?),
        (Decimal128(..), Boolean) => by_arrow(&arrow_cast::cast(values, &Float64)?),
        (&Decimal128(_, scale), Float32 | Float64) => Ok(decimals_to_floats(values, scale as u32, to)),
        // Arrow rounds from one decimal to another, but truncates on the way to an integer.
        (Decimal128(_, 1..), _) if to.is_integer() => by_arrow(&arrow_cast::cast(values, &HUGEINT)?),
        (Float32 | Float64, _) if to.is_integer() || *to == HUGEINT => {
            let doubles = arrow_cast::cast(values, &Float64)?;
            by_arrow(&doubles.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round_ties_even))
        }
        (Float64, Float32) => {
            let narrow = |value: f64| Some(value as f32).filter(|narrow| narrow.is_finite() == value.is_finite());
            Ok(Arc::new(values.as_primitive::<Float64Type>().unary_opt::<_, Float32Type>(narrow)))
        }
        _ => by_arrow(values),
    }
}

/// Divides in the float type, so that the literal 0.1 equals a stored 0.1 of either width. A decimal with more digits
/// than the float has is converted in two parts.
fn decimals_to_floats(values: &ArrayRef, scale: u32, to: &DataType) -> ArrayRef {
    let (decimals, one) = (values.as_primitive::<Decimal128Type>(), 10_i128.pow(scale));
    macro_rules! convert {
        ($float:ty, $arrow:ty) => {
            Arc::new(decimals.unary::<_, $arrow>(|value| {
                match value.unsigned_abs() <= 1 << <$float>::MANTISSA_DIGITS {
                    true => value as $float / one as $float,
                    false => (value / one) as $float + (value % one) as $float / one as $float,
                }
            }))
        };
    }
    if *to == Float32 { convert!(f32, Float32Type) } else { convert!(f64, Float64Type) }
}

const SECONDS_A_DAY: i64 = 86_400;

fn ticks_a_day(time: &DataType) -> i64 {
    match time {
        Timestamp(TimeUnit::Nanosecond, _) => SECONDS_A_DAY * 1_000_000_000,
        Timestamp(..) => SECONDS_A_DAY * 1_000_000,
        _ => 1,
    }
}

/// `from` and `to` are ticks a day. A time goes to the day that it is in, or else to the nearest tick.
fn rescale_time(ticks: i64, from: i64, to: i64) -> Option<i64> {
    match to {
        _ if to >= from => ticks.checked_mul(to / from),
        1 => Some(ticks.div_euclid(from)),
        _ => Some(divide_rounding(ticks.into(), (from / to).into()) as i64),
    }
}

/// A half is rounded away from zero. `divisor` is positive.
pub fn divide_rounding(value: i128, divisor: i128) -> i128 {
    let rest = (value % divisor).abs();
    value / divisor + if rest >= divisor - rest { value.signum() } else { 0 }
}
