//! JSON text: the type of a column whose values no other type can hold.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, Float64Array, LargeStringArray};
use arrow_json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow_schema::{ArrowError, DataType, Field, FieldRef};

use super::types::with_each_child;

/// Arrow's extension type for strings that hold JSON. Parquet stores it as its JSON type.
const EXTENSION: &str = "arrow.json";

/// The key that marks a field which we made JSON text. Without it, the field had that type in an input.
const ENCODES_STRINGS: &str = "rocpipe:encodes_strings";

pub fn json_field(name: &str) -> Field {
    let metadata = [("ARROW:extension:name", EXTENSION), ("ARROW:extension:metadata", ""), (ENCODES_STRINGS, "")];
    let metadata = HashMap::from(metadata.map(|(key, value)| (key.to_owned(), value.to_owned())));
    Field::new(name, DataType::Utf8, true).with_metadata(metadata)
}

pub fn is_json(field: &Field) -> bool {
    field.extension_type_name() == Some(EXTENSION)
}

/// Whether another file's strings for this field hold JSON already. pandas and Polars rewrite a JSON column that way.
pub(super) fn takes_strings_as_json(field: &Field) -> bool {
    is_json(field) && !field.metadata().contains_key(ENCODES_STRINGS)
}

/// `field` as an output declares it, without the marks that only readers need.
pub fn without_marks(field: &Field) -> Field {
    let mut field = field.clone().with_data_type(with_each_child(field.data_type(), without_marks));
    field.metadata_mut().remove(ENCODES_STRINGS);
    field
}

/// Keeps the strings that are JSON, and quotes the others.
pub(super) fn quote_unless_json(strings: &LargeStringArray) -> ArrayRef {
    let quote = |text: &str| match serde_json::from_str::<serde::de::IgnoredAny>(text) {
        Ok(_) => text.to_owned(),
        Err(_) => serde_json::Value::from(text).to_string(),
    };
    Arc::new(strings.iter().map(|text| text.map(quote)).collect::<LargeStringArray>())
}

/// Each value's JSON text. Dates and times become ISO 8601 strings, and bytes become strings of hex digits.
pub(super) fn encode(array: &ArrayRef, field: Field) -> Result<ArrayRef, ArrowError> {
    let options = EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(ExactValues));
    let field = Arc::new(field);
    let mut encoder = make_encoder(&field, array, &options)?;
    let (mut texts, mut text) = (StringBuilder::new(), Vec::new());
    for row in 0..array.len() {
        if encoder.is_null(row) {
            texts.append_null();
        } else {
            text.clear();
            encoder.encode(row, &mut text);
            texts.append_value(str::from_utf8(&text)?);
        }
    }
    Ok(Arc::new(texts.finish()))
}

/// Replaces the two encoders that would change a value: JSON text would be quoted again, and NaN would become null.
#[derive(Debug)]
struct ExactValues;

impl EncoderFactory for ExactValues {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder> = if array.data_type().is_floating() {
            Box::new(Floats(arrow_cast::cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().clone()))
        } else if is_json(field) {
            Box::new(Verbatim(super::byte_rows(array)))
        } else {
            return Ok(None);
        };
        Ok(Some(NullableEncoder::new(encoder, array.logical_nulls())))
    }
}

struct Verbatim<'a>(Vec<Option<&'a [u8]>>);

impl Encoder for Verbatim<'_> {
    fn encode(&mut self, row: usize, text: &mut Vec<u8>) {
        text.extend_from_slice(self.0[row].unwrap_or(b"null"));
    }
}

/// Spells the values that JSON lacks as Python does, which is also how we read them.
struct Floats(Float64Array);

impl Encoder for Floats {
    fn encode(&mut self, row: usize, text: &mut Vec<u8>) {
        // Writing to a vector cannot fail.
        _ = match self.0.value(row) {
            f64::INFINITY => write!(text, "Infinity"),
            f64::NEG_INFINITY => write!(text, "-Infinity"),
            other => write!(text, "{other:?}"),
        };
    }
}
