//! Reads the kinds of value that the rule sets' settings have.
//!
//! A value is added to the run's settings only if it differs from the default, and in one spelling, so that `0` and
//! `false` give the same fingerprint where both switch a rule off.

use toml::Value;

use crate::plan::{Item, Table};
use crate::quality::{NGramLimit, StringSet};

/// Each size costs time in proportion to itself.
const MAX_N_GRAM: usize = 100;

/// The numbers that make sense as a threshold.
#[derive(Clone, Copy)]
pub enum Numbers {
    Whole,
    Positive,
    Fraction,
}

impl Numbers {
    fn contain(self, number: f64) -> bool {
        match self {
            Self::Whole => number.fract() == 0.0 && (0.0..=u32::MAX.into()).contains(&number),
            Self::Positive => number >= 0.0,
            Self::Fraction => (0.0..=1.0).contains(&number),
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Whole => "a whole number from 0 to 4294967295",
            Self::Positive => "a number that is 0 or more",
            Self::Fraction => "a fraction from 0 to 1",
        }
    }
}

/// A threshold, or `None` for `false`. `off` is a number with which datatrove switches this rule off too.
pub fn threshold(table: &Table, key: &str, default: Option<f64>, numbers: Numbers, off: Option<f64>) -> Option<f64> {
    let Some(value) = table.unrecorded::<Value>(key) else { return default };
    let threshold = match value.as_float().or(value.as_integer().map(|whole| whole as f64)) {
        None if value == Value::Boolean(false) => None,
        Some(number) if Some(number) == off => None,
        Some(number) if numbers.contain(number) => Some(number),
        _ => {
            let hint = format!("give {}, or `false` to switch the rule off", numbers.description());
            table.mistake(key, format!("`{key}` has a wrong value"), hint);
            default
        }
    };
    if threshold != default {
        table.record(key, threshold.map_or("false".to_owned(), |number| number.to_string()));
    }
    threshold
}

/// A list of `[n, fraction]`. `false` is the empty list.
pub fn n_gram_limits(table: &Table, key: &str, default: Vec<NGramLimit>) -> Vec<NGramLimit> {
    let Some(item) = table.item(key) else { return default };
    let is_off = item.unrecorded() == Some(Value::Boolean(false));
    let mut limits: Vec<NGramLimit> = Vec::new();
    for entry in if is_off { Vec::new() } else { item.list().unwrap_or_default() } {
        match n_gram_limit(&entry) {
            Some((n, _)) if limits.iter().any(|&(other, _)| other == n) => {
                entry.mistake(format!("`{key}` has the size {n} twice"), "keep one of them");
            }
            Some(limit) => limits.push(limit),
            None => entry.mistake(
                format!("`{key}` has a wrong entry"),
                format!("give a size from 1 to {MAX_N_GRAM} and a fraction from 0 to 1, as in `{key} = [[2, 0.2]]`"),
            ),
        }
    }
    if limits != default {
        table.record(key, serde_json::json!(limits));
    }
    limits
}

fn n_gram_limit(entry: &Item) -> Option<NGramLimit> {
    let pair = entry.unrecorded::<Value>().filter(|pair| pair.as_array().is_some_and(|pair| pair.len() == 2))?;
    let (n, most): NGramLimit = pair.try_into().ok()?;
    ((1..=MAX_N_GRAM).contains(&n) && Numbers::Fraction.contain(most)).then_some((n, most))
}

/// A list of strings, none of which is empty or has a character that `is_separator`, since it could never match.
pub fn strings(table: &Table, key: &str, default: StringSet, is_separator: fn(char) -> bool) -> StringSet {
    let Some(entries) = table.item(key).and_then(|item| item.list()) else { return default };
    let read = |entry: &Item| {
        let text: String = entry.unrecorded()?;
        if text.is_empty() {
            entry.mistake(format!("`{key}` has an empty entry"), "remove it");
        } else if let Some(separator) = text.chars().find(|&character| is_separator(character)) {
            let hint = format!("the text is cut at {separator:?} before it is compared; remove that");
            entry.mistake(format!("this entry of `{key}` can never match"), hint);
        }
        Some(text)
    };
    let strings = StringSet::new(entries.iter().filter_map(read));
    if strings != default {
        table.record(key, serde_json::json!(strings.strings()));
    }
    strings
}
