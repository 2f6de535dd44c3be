//! The Arrow types of the columns that stages make.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};

use super::DType;

/// The name that the Parquet format gives a list's items.
const ITEM: &str = "element";

pub fn item(data_type: DataType) -> FieldRef {
    Arc::new(Field::new(ITEM, data_type, true))
}

pub fn list_of(data_type: DataType) -> DataType {
    DataType::List(item(data_type))
}

pub fn arrow_type(dtype: DType) -> Option<DataType> {
    Some(match dtype {
        DType::Bool => DataType::Boolean,
        DType::U8 => DataType::UInt8,
        DType::I8 => DataType::Int8,
        DType::U16 => DataType::UInt16,
        DType::I16 => DataType::Int16,
        DType::U32 => DataType::UInt32,
        DType::I32 => DataType::Int32,
        DType::U64 => DataType::UInt64,
        DType::I64 => DataType::Int64,
        DType::F16 => DataType::Float16,
        DType::Bf16 => return None,
        DType::F32 => DataType::Float32,
        DType::F64 => DataType::Float64,
    })
}
