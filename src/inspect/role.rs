//! What each column means, which decides what is measured of it.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, LargeListArray};
use arrow_schema::{DataType, Field, Schema};

use crate::batch::import;
use crate::job::Manifest;
use crate::sink::SEQ_LENGTHS;

/// Text that is never longer than this is a label, such as a name or a language.
pub const LABEL_BYTES: f64 = 100.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Measured in bytes.
    Text,
    /// Measured by its length.
    Tokens,
    /// `seq_lengths`: every item is measured.
    Pieces,
    /// A sheaf's `_max`, or without that its list, of which the largest item is measured.
    Residual {
        tolerance: Option<f64>,
    },
    /// Any other list, measured by its length.
    List,
    Number,
    Flag,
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
            None if is_ids && name == SEQ_LENGTHS => Role::Pieces,
            None if is_ids && holds_tokens(name, schema, manifest) => Role::Tokens,
            None if item.is_some() => Role::List,
            None if data_type.is_numeric() => Role::Number,
            None if *data_type == DataType::Boolean => Role::Flag,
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

fn residual(field: &Field, schema: &Schema, manifest: Option<&Manifest>) -> Option<Role> {
    let has = |stem: &str, suffix: &str| schema.fields().find(&format!("{stem}{suffix}")).is_some();
    let stem = match list_item(field.data_type()) {
        Some(item) => Some(field.name().as_str()).filter(|name| item.is_floating() && !has(name, "_max"))?,
        None => field.name().strip_suffix("_max").filter(|_| field.data_type().is_floating())?,
    };
    let stage = manifest.and_then(|manifest| sheaf_stage(manifest, stem));
    let setting =
        |(manifest, stage): (&Manifest, &str)| manifest.settings.get(&format!("{stage}.tolerance"))?.parse().ok();
    let is_residual = stage.is_some() || stem.contains("residual") || has(stem, "_worst");
    is_residual.then(|| Role::Residual { tolerance: manifest.zip(stage).and_then(setting) })
}

/// The prefix, among the settings, of the `sheaf` stage with this output.
fn sheaf_stage<'a>(manifest: &'a Manifest, output: &str) -> Option<&'a str> {
    let is = |key: String, text: &str| manifest.settings.get(&key) == Some(&serde_json::json!(text).to_string());
    let mut stages = manifest.settings.keys().filter_map(|key| key.strip_suffix(".op"));
    stages.find(|stage| is(format!("{stage}.op"), "sheaf") && is(format!("{stage}.output"), output))
}

pub fn list_item(data_type: &DataType) -> Option<&DataType> {
    item_field(data_type).map(Field::data_type)
}

fn item_field(data_type: &DataType) -> Option<&Field> {
    let is_list = !matches!(data_type, DataType::Struct(_) | DataType::Map(..));
    import::children(data_type).pop().filter(|_| is_list)
}

impl Role {
    /// The one number that stands for each row; `None` for a null.
    pub fn measure(self, array: &ArrayRef) -> Vec<Option<f64>> {
        let each_list = |measure: fn(ArrayRef) -> f64| Some(lists(array)?.iter().map(|row| row.map(measure)).collect());
        let measured = match self {
            Self::Text => text_bytes(array),
            Self::Tokens | Self::Pieces | Self::List => each_list(|row| row.len() as f64),
            Self::Residual { .. } if array.data_type().is_nested() => each_list(largest),
            Self::Residual { .. } | Self::Number | Self::Flag => Some(numbers(array)),
            Self::Other => None,
        };
        measured.unwrap_or_default()
    }
}

fn text_bytes(array: &ArrayRef) -> Option<Vec<Option<f64>>> {
    let views = arrow_cast::cast(array, &DataType::BinaryView).ok()?;
    Some(views.as_binary_view().iter().map(|text| Some(text?.len() as f64)).collect())
}

/// NaN wins, as it does in a sheaf's `_max`.
fn largest(list: ArrayRef) -> f64 {
    let larger = |most: f64, value: f64| if value.is_nan() || value > most { value } else { most };
    numbers(&list).into_iter().flatten().fold(0.0, larger)
}

pub fn numbers(array: &ArrayRef) -> Vec<Option<f64>> {
    let floats = arrow_cast::cast(array, &DataType::Float64);
    floats.map(|floats| floats.as_primitive::<Float64Type>().iter().collect()).unwrap_or_default()
}

/// Without the nulls.
pub fn integers(array: &ArrayRef) -> Vec<i64> {
    let integers = arrow_cast::cast(array, &DataType::Int64);
    integers.map(|integers| integers.as_primitive::<Int64Type>().iter().flatten().collect()).unwrap_or_default()
}

/// Any kind of list as one kind.
pub fn lists(array: &ArrayRef) -> Option<LargeListArray> {
    let item = item_field(array.data_type())?;
    Some(arrow_cast::cast(array, &DataType::LargeList(item.clone().into())).ok()?.as_list().clone())
}
