//! JSON text: the type of a column whose values no other type can hold.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, Float64Array};
use arrow_json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow_schema::{ArrowError, DataType, Field, FieldRef};

/// Arrow's extension type for strings that hold JSON. Parquet stores it as its JSON type.
const EXTENSION: &str = "arrow.json";

pub fn json_field(name: &str) -> Field {
    let metadata = [("ARROW:extension:name", EXTENSION), ("ARROW:extension:metadata", "")];
    let metadata = HashMap::from(metadata.map(|(key, value)| (key.to_owned(), value.to_owned())));
    Field::new(name, DataType::Utf8, true).with_metadata(metadata)
}

pub fn is_json(field: &Field) -> bool {
    field.extension_type_name() == Some(EXTENSION)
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
