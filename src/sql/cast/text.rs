//! How values are read from text and written as text.

use std::borrow::Cow;
use std::fmt::Debug;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Decimal128Array, Float32Array, Float64Array, Int64Array, StringViewArray,
};
use arrow_schema::DataType::{self, *};
use chrono::{DateTime, NaiveDate, NaiveTime, Timelike};

use super::{SECONDS_A_DAY, divide_rounding, ticks_a_day};
use crate::sql::kernel::{Computed, map_rows};
use crate::sql::types::{self, MAX_DIGITS, TEXT};

const NANOSECONDS_A_DAY: i64 = SECONDS_A_DAY * 1_000_000_000;

/// Text that is no value of the type `to` becomes null.
pub fn parse(values: &ArrayRef, to: &DataType) -> Computed {
    let (args, texts) = (std::slice::from_ref(values), values.as_string_view());
    let number = |row| without_separators(texts.value(row).trim_ascii());
    match *to {
        Boolean => map_rows::<BooleanArray, _>(args, |row| parse_boolean(texts.value(row))),
        Float32 => map_rows::<Float32Array, f32>(args, |row| number(row)?.parse().ok()),
        Float64 => map_rows::<Float64Array, f64>(args, |row| number(row)?.parse().ok()),
        Date32 | Timestamp(..) => {
            let ticks = map_rows::<Int64Array, _>(args, |row| parse_time(texts.value(row).trim_ascii(), to))?;
            Ok(arrow_cast::cast(&ticks, to)?)
        }
        Decimal128(digits, scale) => {
            let exact = texts.iter().enumerate().map(|(row, text)| parse_exact(&text.and(number(row))?, scale));
            let decimals = Decimal128Array::from_iter(exact).null_if_overflow_precision(digits);
            Ok(std::sync::Arc::new(decimals.with_data_type(to.clone())))
        }
        _ => {
            let exact = |row| parse_integer(&number(row)?, to.is_signed_integer());
            let integers = Decimal128Array::from_iter(texts.iter().enumerate().map(|(row, text)| text.and(exact(row))));
            Ok(arrow_cast::cast(&integers.with_data_type(types::HUGEINT), to)?)
        }
    }
}

fn parse_boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is_among(["true", "t", "yes", "y", "1"]);
    (is_true || is_among(["false", "f", "no", "n", "0"])).then_some(is_true)
}

/// Removes each `_` that is between digits. `None` if there is another.
fn without_separators(text: &str) -> Option<Cow<'_, str>> {
    let is_digit = |c: char| c.is_ascii_digit();
    let is_separator = |(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit);
    match text.contains('_') {
        true => text.match_indices('_').all(is_separator).then(|| text.replace('_', "").into()),
        false => Some(text.into()),
    }
}

fn parse_integer(text: &str, is_signed: bool) -> Option<i128> {
    let in_radix =
        |radix| text[2..].starts_with(char::is_alphanumeric).then(|| i128::from_str_radix(&text[2..], radix).ok())?;
    match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => in_radix(16),
        [b'0', b'b' | b'B', ..] => in_radix(2),
        [b'-', rest @ ..] if !is_signed && rest.iter().any(|&digit| digit != b'0') => None,
        _ => parse_exact(text, 0),
    }
}

/// A number with an optional sign, point and exponent, times 10 to the `scale`, and rounded.
fn parse_exact(text: &str, scale: i8) -> Option<i128> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = whole.bytes().chain(fraction.bytes());
    (whole.len() + fraction.len() > 0 && digits.clone().all(|digit| digit.is_ascii_digit())).then_some(())?;

    // The digits before the point once it has moved, and then the one that decides the rounding.
    let kept = whole.len() as isize + isize::from(exponent) + isize::from(scale);
    let Ok(kept) = usize::try_from(kept) else { return Some(0) };
    let mut digits = digits.map(|digit| i128::from(digit - b'0')).chain(std::iter::repeat(0));
    let value =
        digits.by_ref().take(kept).try_fold(0_i128, |value, digit| value.checked_mul(10)?.checked_add(digit))?;
    let value = value
        .checked_add(divide_rounding(digits.next()?, 10))
        .filter(|value| *value < 10_i128.pow(MAX_DIGITS.into()))?;
    Some(if mantissa.starts_with('-') { -value } else { value })
}

/// Reads `2024-12-31`, which a time and then an offset from UTC may follow. The offset counts only for a type with a zone.
fn parse_time(text: &str, to: &DataType) -> Option<i64> {
    let (date, rest) =
        ["%Y-%m-%d", "%Y/%m/%d"].iter().find_map(|form| NaiveDate::parse_and_remainder(text, form).ok())?;
    let (time, zone) = match rest.strip_prefix([' ', 'T']) {
        Some(time) => {
            ["%H:%M:%S%.f", "%H:%M"].iter().find_map(|form| NaiveTime::parse_and_remainder(time, form).ok())?
        }
        None => (rest.is_empty().then_some(NaiveTime::MIN)?, rest),
    };
    // A leap second has a fraction above one.
    (time.nanosecond() < 1_000_000_000).then_some(())?;
    let offset = parse_offset(zone)? * i64::from(matches!(to, Timestamp(_, Some(_))));
    let seconds = date.and_time(time).and_utc().timestamp() - offset;
    let nanoseconds = i128::from(seconds) * 1_000_000_000 + i128::from(time.nanosecond());
    nanoseconds.div_euclid((NANOSECONDS_A_DAY / ticks_a_day(to)).into()).try_into().ok()
}

/// The seconds in `Z`, `UTC`, `+02`, `+0230` or `+02:30`.
fn parse_offset(zone: &str) -> Option<i64> {
    if ["", "Z", " UTC"].contains(&zone) {
        return Some(0);
    }
    let (hours, minutes) = zone.strip_prefix(['+', '-'])?.split_at_checked(2)?;
    let minutes = if minutes.is_empty() { "00" } else { minutes.strip_prefix(':').unwrap_or(minutes) };
    let two_digits = |text: &str| text.parse::<u8>().ok().filter(|_| text.len() == 2).map(i64::from);
    let seconds = two_digits(hours)? * 3600 + two_digits(minutes)? * 60;
    Some(if zone.starts_with('-') { -seconds } else { seconds })
}

pub fn format(values: &ArrayRef) -> Computed {
    let rows =
        |text: &dyn Fn(usize) -> Option<String>| map_rows::<StringViewArray, _>(std::slice::from_ref(values), text);
    match values.data_type() {
        Float32 => rows(&|row| {
            let value = values.as_primitive::<Float32Type>().value(row);
            Some(format_float(value, value.is_sign_negative()))
        }),
        Float64 => rows(&|row| {
            let value = values.as_primitive::<Float64Type>().value(row);
            Some(format_float(value, value.is_sign_negative()))
        }),
        time @ (Date32 | Timestamp(..)) => {
            let ticks = arrow_cast::cast(values, &Int64)?;
            rows(&|row| format_time(ticks.as_primitive::<Int64Type>().value(row), time))
        }
        // A type with no digit before its point has no zero there.
        &Decimal128(digits, scale) if digits == scale as u8 => {
            let texts = arrow_cast::cast(values, &TEXT)?;
            rows(&|row| Some(texts.as_string_view().value(row).replacen("0.", ".", 1)))
        }
        _ => Ok(arrow_cast::cast(values, &TEXT)?),
    }
}

/// The shortest digits that give the value again. An exponent has a sign and two digits.
fn format_float(value: impl Debug, is_negative: bool) -> String {
    let text = format!("{value:?}");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None if text == "NaN" => if is_negative { "-nan" } else { "nan" }.to_owned(),
        None => text,
    }
}

fn format_time(ticks: i64, data_type: &DataType) -> Option<String> {
    let ticks_a_day = ticks_a_day(data_type);
    let nanoseconds = ticks.rem_euclid(ticks_a_day) * (NANOSECONDS_A_DAY / ticks_a_day);
    let seconds = ticks.div_euclid(ticks_a_day) * SECONDS_A_DAY + nanoseconds / 1_000_000_000;
    let time = DateTime::from_timestamp(seconds, 0)?.naive_utc();
    let Timestamp(_, zone) = data_type else { return Some(time.date().to_string()) };
    let fraction = format!(".{:09}", nanoseconds % 1_000_000_000);
    Some(format!("{time}{}{}", fraction.trim_end_matches(['0', '.']), if zone.is_some() { "+00" } else { "" }))
}
