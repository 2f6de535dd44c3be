//! Arrow arrays, in the many forms that producers write, as text and tensor columns.

use arrow_schema::{DataType, Field};

use super::{DType, Declared, TensorType};

pub fn is_text(field: &Field) -> bool {
    matches!(field.data_type(), DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
}

/// The tensor that each row of `field` holds, or a hint at why it holds none.
pub fn tensor_type(field: &Field, _declared: &Declared) -> Result<TensorType, String> {
    match field.data_type() {
        DataType::List(item) if item.data_type() == &DataType::Float32 => Ok(TensorType::vector(DType::F32, None)),
        other => Err(format!("it holds {other}")),
    }
}
