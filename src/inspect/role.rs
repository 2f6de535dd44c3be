//! Decides what each column holds, and so which number to measure of each of its rows.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Field, Schema};

use super::arrays::{list_item, lists, numbers};
use crate::batch::import;
use crate::job::Manifest;
use crate::sink::SEQ_LENGTHS;

/// Text that is never longer than this is a label, such as a name or a language.
pub const LABEL_BYTES: f64 = 100.0;

/// The names that corpora usually give their documents.
pub const TEXT_COLUMN_NAMES: [&str; 6] = ["text", "content", "document", "body", "code", "raw_content"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Measured by its length in bytes.
    Text,
    /// A list of token ids, measured by its length.
    Tokens,
    /// The `seq_lengths` of a packed output. Each of its items is a measurement.
    SequenceLengths,
    /// The `_max` column of a `sheaf` stage. If that was not written, it is the stage's list of residuals, measured by
    /// its largest item.
    Residual {
        tolerance: Option<f64>,
    },
    /// Any other list, measured by its length.
    List,
    Number,
    Boolean,
    Other,
}

/// An output's manifest says which columns are tokens and residuals. Without one, their names and types decide.
pub fn roles(schema: &Schema, manifest: Option<&Manifest>) -> Vec<Role> {
    let role = |field: &Field| {
        let (name, data_type) = (field.name().as_str(), field.data_type());
        let item = list_item(data_type);
        let is_ids = item.is_some_and(DataType::is_integer);
        match residual(field, schema, manifest) {
            Some(residual) => residual,
            None if is_ids && name == SEQ_LENGTHS => Role::SequenceLengths,
            None if is_ids && holds_tokens(name, schema, manifest) => Role::Tokens,
            None if item.is_some() => Role::List,
            None if data_type.is_numeric() => Role::Number,
            None if *data_type == DataType::Boolean => Role::Boolean,
            None if import::is_text(field) => Role::Text,
            None => Role::Other,
        }
    };
    schema.fields().iter().map(|field| role(field)).collect()
}

fn holds_tokens(name: &str, schema: &Schema, manifest: Option<&Manifest>) -> bool {
    let made = manifest.is_some_and(|manifest| manifest.tokenizers.contains_key(name));
    let packed = schema.field(0).name() == name && schema.index_of(SEQ_LENGTHS).is_ok();
    let usual = matches!(name, "ids" | "tokens") || name.ends_with("input_ids") || name.ends_with("token_ids");
    made || packed || usual
}

/// `Some` if `field` is the column that best gives a `sheaf` stage's largest residual.
fn residual(field: &Field, schema: &Schema, manifest: Option<&Manifest>) -> Option<Role> {
    let has = |stem: &str, suffix: &str| schema.fields().find(&format!("{stem}{suffix}")).is_some();
    let stem = match list_item(field.data_type()) {
        Some(item) => Some(field.name().as_str()).filter(|name| item.is_floating() && !has(name, "_max"))?,
        None => field.name().strip_suffix("_max").filter(|_| field.data_type().is_floating())?,
    };
    let stage = manifest.and_then(|manifest| stage_that_made(manifest, "sheaf", stem));
    let setting =
        |(manifest, stage): (&Manifest, &str)| manifest.settings.get(&format!("{stage}.tolerance"))?.parse().ok();
    let is_residual = stage.is_some() || stem.contains("residual") || has(stem, "_worst");
    is_residual.then(|| Role::Residual { tolerance: manifest.zip(stage).and_then(setting) })
}

/// The prefix in the manifest's settings, such as `stage.1`, of the stage with this `op` that made `output`.
pub fn stage_that_made<'a>(manifest: &'a Manifest, op: &str, output: &str) -> Option<&'a str> {
    let is = |key: String, text: &str| manifest.settings.get(&key) == Some(&serde_json::json!(text).to_string());
    let mut stages = manifest.settings.keys().filter_map(|key| key.strip_suffix(".op"));
    stages.find(|stage| is(format!("{stage}.op"), op) && is(format!("{stage}.output"), output))
}

/// The text column that has one of [`TEXT_COLUMN_NAMES`].
pub fn text_column_by_name(schema: &Schema, roles: &[Role]) -> Option<usize> {
    TEXT_COLUMN_NAMES
        .into_iter()
        .filter_map(|name| schema.index_of(name).ok())
        .find(|&index| roles[index] == Role::Text)
}

impl Role {
    /// Measures each row. A null gives `None`, and a column that cannot be measured gives an empty list.
    pub fn measure(self, array: &ArrayRef) -> Vec<Option<f64>> {
        let each_list = |measure: fn(ArrayRef) -> f64| Some(lists(array)?.iter().map(|row| row.map(measure)).collect());
        let measured = match self {
            Self::Text => text_bytes(array),
            Self::Tokens | Self::SequenceLengths | Self::List => each_list(|row| row.len() as f64),
            Self::Residual { .. } if array.data_type().is_nested() => each_list(largest),
            Self::Residual { .. } | Self::Number | Self::Boolean => Some(numbers(array)),
            Self::Other => None,
        };
        measured.unwrap_or_default()
    }
}

fn text_bytes(array: &ArrayRef) -> Option<Vec<Option<f64>>> {
    let views = arrow_cast::cast(array, &DataType::BinaryView).ok()?;
    Some(views.as_binary_view().iter().map(|text| Some(text?.len() as f64)).collect())
}

/// The largest item, or NaN if any item is NaN, as in a `sheaf` stage's `_max`.
fn largest(list: ArrayRef) -> f64 {
    let larger = |max: f64, value: f64| if value.is_nan() || value > max { value } else { max };
    numbers(&list).into_iter().flatten().fold(0.0, larger)
}
