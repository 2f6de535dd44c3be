//! SQL's types. Each is held as one Arrow type, which every stored type of its kind is converted to.

use std::ops::RangeInclusive;

use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit::{self, Microsecond, Nanosecond};

use crate::batch::import;
pub use crate::batch::list_of;
use crate::limits::NESTING;

/// Views, so that picking some rows copies no text.
pub const TEXT: DataType = Utf8View;

/// The digits of the widest decimal.
pub const MAX_DIGITS: u8 = 38;

/// What holds both an unsigned and a signed 64-bit integer. Arrow has no integer that wide.
pub const HUGEINT: DataType = Decimal128(MAX_DIGITS, 0);

pub const CAST_TARGETS: &str = "use BOOLEAN, TINYINT, SMALLINT, INTEGER, BIGINT, their unsigned forms such as UBIGINT, \
    FLOAT, DOUBLE, DECIMAL(digits, scale) with at most 38 digits, VARCHAR, DATE, TIMESTAMP or TIMESTAMPTZ";

/// Each type's own name comes first.
const NAMES: [(DataType, &[&str]); 16] = [
    (Boolean, &["BOOLEAN", "BOOL"]),
    (Int8, &["TINYINT", "INT1"]),
    (Int16, &["SMALLINT", "INT2", "INT16"]),
    (Int32, &["INTEGER", "INT", "INT4", "INT32"]),
    (Int64, &["BIGINT", "INT8", "INT64", "LONG"]),
    (UInt8, &["UTINYINT", "UINT8"]),
    (UInt16, &["USMALLINT", "UINT16"]),
    (UInt32, &["UINTEGER", "UINT32"]),
    (UInt64, &["UBIGINT", "UINT64"]),
    (HUGEINT, &["HUGEINT", "INT128"]),
    (Float32, &["FLOAT", "REAL", "FLOAT4"]),
    (Float64, &["DOUBLE", "DOUBLE PRECISION", "FLOAT8"]),
    (TEXT, &["VARCHAR", "TEXT", "STRING", "CHAR"]),
    (Date32, &["DATE"]),
    (Timestamp(Microsecond, None), &["TIMESTAMP", "DATETIME", "TIMESTAMP WITHOUT TIME ZONE"]),
    (Timestamp(Nanosecond, None), &["TIMESTAMP_NS"]),
];

pub fn timestamp(unit: TimeUnit, has_zone: bool) -> DataType {
    Timestamp(unit, has_zone.then(|| "UTC".into()))
}

/// The type that a stored column has in an expression. One that SQL has no operations for stays as it is.
pub fn of_stored(stored: &DataType) -> DataType {
    match *stored {
        Dictionary(_, ref values) => of_stored(values),
        Utf8 | LargeUtf8 => TEXT,
        Float16 => Float32,
        Decimal32(digits, scale) | Decimal64(digits, scale) | Decimal128(digits, scale) | Decimal256(digits, scale) => {
            if digits <= MAX_DIGITS && scale >= 0 {
                Decimal128(digits, scale)
            } else {
                Float64
            }
        }
        Date64 => Date32,
        Timestamp(unit, ref zone) => timestamp(unit.max(Microsecond), zone.is_some()),
        _ => import::list_item(stored).map_or_else(|| stored.clone(), |(item, _)| list_of(of_stored(item.data_type()))),
    }
}

pub fn item_type(data_type: &DataType) -> Option<&DataType> {
    if let List(item) = data_type { Some(item.data_type()) } else { None }
}

pub fn is_time(data_type: &DataType) -> bool {
    matches!(data_type, Date32 | Timestamp(..))
}

/// Whether a type has one value that can be written as text, and read from it.
pub fn is_scalar(data_type: &DataType) -> bool {
    data_type.is_numeric() || is_time(data_type) || matches!(*data_type, Null | Boolean | TEXT)
}

pub fn is_ordered(data_type: &DataType) -> bool {
    item_type(data_type).map_or(is_scalar(data_type), is_ordered)
}

pub fn integer_range(data_type: &DataType) -> Option<RangeInclusive<i128>> {
    let values = 1 << (8 * data_type.is_integer().then(|| data_type.primitive_width())??);
    Some(if data_type.is_signed_integer() { -values / 2..=values / 2 - 1 } else { 0..=values - 1 })
}

/// The digits of an integer or decimal type before and after its point.
pub fn digits(data_type: &DataType) -> Option<(u8, u8)> {
    match *data_type {
        Decimal128(digits, scale) => Some((digits - scale as u8, scale as u8)),
        _ => Some((integer_range(data_type)?.end().ilog10() as u8 + 1, 0)),
    }
}

/// A decimal type with these digits before and after its point, or as many before it as there is room for.
pub fn decimal(whole: u8, scale: u8) -> DataType {
    Decimal128((whole + scale).clamp(1, MAX_DIGITS), scale as i8)
}

pub fn name(data_type: &DataType) -> String {
    match (data_type, NAMES.iter().find(|(known, _)| known == data_type)) {
        (_, Some((_, names))) => names[0].to_owned(),
        (Decimal128(digits, scale), _) => format!("DECIMAL({digits},{scale})"),
        (Timestamp(..), _) => "TIMESTAMPTZ".to_owned(),
        (List(item), _) => name(item.data_type()) + "[]",
        (Struct(_), _) => "STRUCT".to_owned(),
        (Map(..), _) => "MAP".to_owned(),
        (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), _) => "BLOB".to_owned(),
        (other, _) => other.to_string().to_uppercase(),
    }
}

/// The type that a cast names, in upper case.
pub fn from_name(name: &str) -> Option<DataType> {
    if let Some(item) = name.strip_suffix("[]").filter(|_| name.matches('[').count() <= NESTING) {
        return from_name(item).map(list_of);
    }
    let (base, sizes) = name.strip_suffix(')').and_then(|name| name.split_once('(')).unwrap_or((name, ""));
    let sizes: Vec<u16> = sizes.split_terminator(',').map(|size| size.trim().parse().ok()).collect::<Option<_>>()?;
    let decimal = |digits, scale| {
        ((1..=MAX_DIGITS.into()).contains(&digits) && scale <= digits).then_some(Decimal128(digits as u8, scale as i8))
    };
    match (base, &sizes[..]) {
        ("DECIMAL" | "NUMERIC", []) => decimal(18, 3),
        ("DECIMAL" | "NUMERIC", &[digits]) => decimal(digits, 0),
        ("DECIMAL" | "NUMERIC", &[digits, scale]) => decimal(digits, scale),
        ("TIMESTAMPTZ" | "TIMESTAMP WITH TIME ZONE", []) => Some(timestamp(Microsecond, true)),
        ("VARCHAR", [_]) => Some(TEXT),
        _ => NAMES.into_iter().find(|(_, names)| names.contains(&name)).map(|(data_type, _)| data_type),
    }
}
