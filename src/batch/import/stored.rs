//! Columns that a stage reads in whatever type each file has, such as conversations.

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field};

use super::conform::Conversion;
use super::text::is_string;
use super::types::map_types;
use crate::batch::Batch;
use crate::error::Result;

/// Checks that the strings in `array` are UTF-8. They become views, so that none is copied.
pub fn stored(found: &Field, array: &ArrayRef, path: &[String], batch: &mut Batch) -> Result<ArrayRef> {
    let plain = |data_type| match data_type {
        DataType::Dictionary(_, values) => *values,
        text if is_string(&text) => DataType::Utf8View,
        other => other,
    };
    let planned = &map_types(found, &plain);
    Conversion { found, planned, path, can_widen: &|_| false }.apply(array, batch)
}
