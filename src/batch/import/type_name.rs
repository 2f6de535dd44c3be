//! The names of types, as messages print them and as `types` under `[input]` takes them.

use arrow_schema::{DataType, Field, TimeUnit};

use super::json_text::{is_json, json_field};
use super::types::list_item;
use crate::limits::NESTING;

/// What [`parse_type`] takes besides `json`, for hints.
pub const TYPE_NAMES: &str = "string, bool, int8 to int64, uint8 to uint64, float16 to float64, binary, date, timestamp, \
                              list<TYPE> or struct<NAME: TYPE, …>";

/// A short name, such as `list<int32>`. Types that differ only in their layout in memory share one.
pub fn type_name(field: &Field) -> String {
    match (field.data_type(), list_item(field.data_type())) {
        _ if is_json(field) => "json".to_owned(),
        (_, Some((item, Some(len)))) => format!("list<{}, {len}>", type_name(item)),
        (_, Some((item, None))) => format!("list<{}>", type_name(item)),
        (DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View, _) => "string".to_owned(),
        (DataType::Dictionary(_, values), _) => type_name(&field.clone().with_data_type(values.as_ref().clone())),
        (DataType::Struct(fields), _) => {
            let fields: Vec<_> = fields.iter().map(|field| format!("{}: {}", field.name(), type_name(field))).collect();
            format!("struct<{}>", fields.join(", "))
        }
        (DataType::Map(entries, _), _) => type_name(entries).replacen("struct", "map", 1),
        (timestamp @ DataType::Timestamp(..), _) => timestamp.to_string().replacen('T', "t", 1),
        (other, _) => other.to_string().to_lowercase(),
    }
}

/// The field called `name` of the type that `text` names.
pub fn parse_type(name: &str, text: &str) -> Option<Field> {
    // This bounds the recursion below.
    (text.matches('<').count() <= NESTING * NESTING).then_some(())?;
    let text = text.trim();
    let within = |kind: &str| text.strip_prefix(kind)?.strip_prefix('<')?.strip_suffix('>').map(arguments);
    let data_type = match (text, within("list").as_deref(), within("struct")) {
        (_, Some([item]), _) => DataType::List(parse_type("element", item)?.into()),
        (_, Some([item, len]), _) => {
            DataType::FixedSizeList(parse_type("element", item)?.into(), len.trim().parse::<u16>().ok()?.into())
        }
        (_, _, Some(members)) => {
            let member = |member: &str| member.split_once(':').and_then(|(name, text)| parse_type(name.trim(), text));
            DataType::Struct(members.into_iter().map(member).collect::<Option<_>>()?)
        }
        ("json", ..) => return Some(json_field(name)),
        ("string", ..) => DataType::Utf8,
        ("bool", ..) => DataType::Boolean,
        ("date", ..) => DataType::Date32,
        ("timestamp", ..) => DataType::Timestamp(TimeUnit::Microsecond, None),
        _ => {
            // Arrow spells the other names with capitals, as in `Int64` and `UInt64`.
            let (capitals, rest) = text.split_at_checked(if text.starts_with("uint") { 2 } else { 1 })?;
            let parsed = (capitals.to_uppercase() + rest).parse::<DataType>().ok();
            parsed.filter(|plain| plain.is_primitive() || matches!(plain, DataType::Boolean | DataType::Binary))?
        }
    };
    Some(Field::new(name, data_type, true))
}

/// Splits at the commas that no brackets enclose.
fn arguments(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |c| {
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        c == ',' && depth == 0
    };
    text.split(is_separator).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_printed_name_parses_to_its_type_and_others_are_refused() {
        let nested = r#"struct<a: list<json>, b c: list<float16, 3>, d: timestamp(ms, "UTC"), e: decimal128(9, 2)>"#;
        for name in ["int8", "uint64", "float64", "boolean", "string", "binary", "date32", nested] {
            assert_eq!(type_name(&parse_type("x", name).unwrap()), name);
        }
        for name in ["", "int", "é", "null", "list<>", "list<int8", "struct<a>", "list<int8, -1>", "List(Int8)"] {
            assert_eq!(parse_type("x", name), None, "{name}");
        }
    }
}
