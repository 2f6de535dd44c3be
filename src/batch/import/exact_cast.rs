//! Casts of plain values that fail where Arrow's own would round, cut off or shift one.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{ArrowError, DataType, TimeUnit};

use super::text::is_string;

/// Arrow knows no time zones by name, so timestamps pass through this one.
pub(super) const UTC: &str = "+00:00";

/// Casts so that a value which does not fit is an error, instead of becoming null.
pub(super) fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

/// A float may be rounded to a narrower float, as long as it stays finite. NaN is null in any other type,
/// since it stands for a missing value. No other value may change.
pub(super) fn cast_exactly(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    let from = array.data_type();
    if from.is_numeric() && to.is_temporal() {
        return Err(ArrowError::CastError("a number does not say what unit of time it counts".to_owned()));
    }
    let array = &if from.is_floating() && !to.is_floating() { without_nans(array)? } else { array.clone() };
    let converted = cast(array, to)?;
    let is_exact = if from.is_floating() && to.is_floating() {
        infinities(array)? == infinities(&converted)?
    } else {
        let cannot_round = (from.is_integer() && to.is_integer()) || !from.is_primitive() || is_string(to);
        cannot_round || cast(&converted, from)?.to_data() == array.to_data()
    };
    if is_exact { Ok(converted) } else { Err(changed()) }
}

fn without_nans(floats: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let is_nan = BooleanArray::from_unary(cast(floats, &DataType::Float64)?.as_primitive::<Float64Type>(), f64::is_nan);
    arrow_select::nullif::nullif(floats, &is_nan)
}

fn infinities(floats: &ArrayRef) -> Result<usize, ArrowError> {
    let floats = cast(floats, &DataType::Float64)?;
    Ok(floats.as_primitive::<Float64Type>().iter().flatten().filter(|value| value.is_infinite()).count())
}

/// Parses large strings as numbers, dates or times.
pub(super) fn parse_exactly(strings: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    if strings.as_string::<i64>().iter().flatten().any(|text| would_change(text.trim(), to)) {
        return Err(changed());
    }
    let through = match to {
        DataType::Timestamp(unit, zone) => DataType::Timestamp(*unit, zone.as_ref().map(|_| Arc::from(UTC))),
        DataType::Date32 | DataType::Date64 => DataType::Timestamp(TimeUnit::Second, None),
        float if float.is_floating() => DataType::Float64,
        other => other.clone(),
    };
    cast_exactly(&cast(strings, &through)?, to)
}

/// Whether `text` has more digits than the type keeps, or an offset from UTC that it has no place for.
fn would_change(text: &str, to: &DataType) -> bool {
    use DataType::*;
    const DATE_BYTES: usize = "2000-01-01".len();
    let fraction = text.split_once('.').and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next());
    let decimals = fraction.unwrap_or_default().trim_end_matches('0').len() as i32;
    let offset = || text.get(DATE_BYTES..)?.split_once(['+', '-']).map(|(_, offset)| offset);
    let has_offset = || offset().is_some_and(|offset| offset.contains(|c| matches!(c, '1'..='9')));
    let digits = |unit| match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    };
    match *to {
        Date32 | Date64 => decimals > 0 || has_offset(),
        Timestamp(unit, None) => decimals > digits(unit) || has_offset(),
        Timestamp(unit, _) | Time32(unit) | Time64(unit) => decimals > digits(unit),
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
            decimals > scale.into() || text.contains(['e', 'E'])
        }
        Float16 | Float32 | Float64 => text.parse::<i128>().is_ok_and(|whole| whole as f64 as i128 != whole),
        _ => false,
    }
}

fn changed() -> ArrowError {
    ArrowError::CastError("it would be changed".to_owned())
}
