//! Writes the `where` for a filter that `column` and its bounds cannot express.

use toml::Value;

use crate::plan::Table;
use crate::sql::column_reference;

/// Keys that users guess, and what each would mean. `@` is the column, and `?` the key's value.
///
/// The negative ones keep nulls, since a row with no value does not have the unwanted one.
const GUESSED_KEYS: &[(&[&str], &str)] = &[
    (&["not_equals", "not_equal", "not_eq", "ne", "neq", "not", "is_not"], "@ IS DISTINCT FROM ?"),
    (&["in", "is_in", "isin", "one_of", "any_of", "values", "include"], "@ IN (?)"),
    (&["not_in", "none_of", "exclude"], NOT_IN),
    (&["greater_than", "gt", "above", "over"], "@ > ?"),
    (&["less_than", "lt", "below", "under"], "@ < ?"),
    (&["at_least", "ge", "gte"], "@ >= ?"),
    (&["at_most", "le", "lte"], "@ <= ?"),
    (&["min_length", "min_len", "min_chars"], "length(@) >= ?"),
    (&["max_length", "max_len", "max_chars"], "length(@) <= ?"),
    (&["contains"], "contains(@, ?)"),
    (&["not_contains"], "contains(@, ?) IS NOT TRUE"),
    (&["starts_with", "prefix"], "starts_with(@, ?)"),
    (&["ends_with", "suffix"], "ends_with(@, ?)"),
    (&["like"], "@ LIKE ?"),
    (&["matches", "regex", "regexp", "pattern"], "regexp_matches(@, ?)"),
    (&["not_null"], "(@ IS NOT NULL) = ?"),
    (&["is_null"], "(@ IS NULL) = ?"),
];

const NOT_IN: &str = "(@ IS NULL OR @ NOT IN (?))";

const BOUNDS: [(&str, &str); 3] = [("min", "@ >= ?"), ("max", "@ <= ?"), ("equals", "@ = ?")];

const OTHER_WORDS_FOR_WHERE: [&str; 6] = ["expression", "expr", "condition", "predicate", "query", "sql"];

/// Reports each key that `where` stands in for, and returns those keys.
pub fn report_guessed_keys<'a>(table: &Table<'a>) -> Vec<&'a str> {
    let hint = |key: &str| match guessed_meanings().any(|(guessed, _)| guessed == key) {
        true => Some(for_values(table)),
        false => OTHER_WORDS_FOR_WHERE.contains(&key).then(|| "a filter's SQL condition is called `where`".to_owned()),
    };
    let report = |key: &&str| hint(key).map(|hint| table.unknown_key(key, hint)).is_some();
    table.keys().filter(report).collect()
}

fn guessed_meanings() -> impl Iterator<Item = (&'static str, &'static str)> {
    GUESSED_KEYS.iter().flat_map(|(keys, meaning)| keys.iter().map(|key| (*key, *meaning)))
}

/// For bounds on a column of lists that are `depth` deep: every value must be within them, or one must be equal.
pub fn for_lists(table: &Table, depth: usize) -> String {
    let values = (1..depth).fold("@".to_owned(), |list, _| format!("flatten({list})"));
    let contains = format!("list_contains({values}, ?)");
    instead(table, &[("min", "list_min(@) >= ?"), ("max", "list_max(@) <= ?"), ("equals", &contains)])
}

/// For bounds on a column of tokens, which most likely are meant for their number.
pub fn for_tokens(table: &Table) -> String {
    instead(table, &[("min", "length(@) >= ?"), ("max", "length(@) <= ?"), ("equals", "length(@) = ?")])
}

/// For a column that has one value a row. It covers all the table's keys.
pub fn for_values(table: &Table) -> String {
    instead(table, &Vec::from_iter(BOUNDS.into_iter().chain(guessed_meanings())))
}

/// A hint with the `where` that joins the `meanings` of those keys that the table has.
fn instead(table: &Table, meanings: &[(&str, &str)]) -> String {
    let column = table.item("column").filter(|item| item.is_text()).and_then(|item| item.unrecorded::<String>());
    let column = column.map_or("COLUMN".to_owned(), |name| column_reference(&name));
    let condition = |(key, meaning): &(&str, &str)| {
        let value: Value = table.unrecorded(key)?;
        let meaning = match (value.is_array(), *meaning) {
            (true, "@ IS DISTINCT FROM ?") => NOT_IN,
            (true, "@ = ?") => "@ IN (?)",
            (_, meaning) => meaning,
        };
        Some(Vec::from_iter(meaning.split('?').map(|part| part.replace('@', &column))).join(&sql_literal(&value)))
    };
    match Vec::from_iter(meanings.iter().filter_map(condition)).join(" AND ") {
        sql if sql.is_empty() => "write a SQL condition under `where` instead".to_owned(),
        sql => format!("instead of `column` and its condition, write `where = {}`", Value::from(sql)),
    }
}

fn sql_literal(value: &Value) -> String {
    match value {
        Value::String(text) => format!("'{}'", text.replace('\'', "''")),
        Value::Array(items) => Vec::from_iter(items.iter().map(sql_literal)).join(", "),
        Value::Datetime(time) => format!("'{time}'"),
        Value::Float(number) if !number.is_finite() => format!("'{number}'::DOUBLE"),
        other => other.to_string(),
    }
}
