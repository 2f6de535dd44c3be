//! The fields of a Parquet output.

use std::sync::Arc;

use arrow_schema::extension::EXTENSION_TYPE_NAME_KEY;
use arrow_schema::{DataType, Field, FieldRef};

use crate::batch::DType;
use crate::plan::{ColumnInfo, ColumnKind};

/// The name that the Parquet format gives a list's items.
const ITEM: &str = "element";

#[derive(Clone)]
pub struct OutputField {
    /// For [`Form::Arrow`], exactly the type of the arrays.
    pub field: FieldRef,
    pub form: Form,
}

/// How [`super::rows::Rows`] hold a field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Arrow,
    /// Flat ids, 16 or 32 bits wide.
    Tokens {
        vocabulary: usize,
    },
    /// Flat values of the field's own type, with `rank` axes a row.
    Tensor {
        dtype: DType,
        rank: usize,
    },
}

impl OutputField {
    /// `None` if Parquet has no type for the column.
    pub fn of(column: &ColumnInfo) -> Option<Self> {
        let name = &column.name;
        match &column.kind {
            ColumnKind::Arrow(field) => Some(Self::arrow(field.as_ref().clone().with_name(name))),
            ColumnKind::Text => None,
            ColumnKind::Tokens { vocabulary } => Some(Self::ids(name, Some(*vocabulary))),
            ColumnKind::Tensor(tensor) => {
                let (dtype, rank) = (tensor.dtype, tensor.rank());
                let data_type = (0..rank).fold(arrow_type(dtype)?, |item, _| list_of(item));
                let field = Field::new(name, data_type, true);
                // Parquet stores narrower integers and booleans in another width.
                let stored_as_is = dtype.size() >= 4 || dtype == DType::F16;
                match rank {
                    0 => Some(Self::arrow(field)),
                    _ => stored_as_is.then(|| Self { field: field.into(), form: Form::Tensor { dtype, rank } }),
                }
            }
        }
    }

    pub fn arrow(field: Field) -> Self {
        Self { field: field.into(), form: Form::Arrow }
    }

    /// A `list<int32>` of token ids. The vocabulary of ids that come from an input file is unknown.
    pub fn ids(name: &str, vocabulary: Option<usize>) -> Self {
        let plain = Form::Tensor { dtype: DType::I32, rank: 1 };
        let form = vocabulary.map_or(plain, |vocabulary| Form::Tokens { vocabulary });
        Self { field: Field::new(name, list_of(DataType::Int32), true).into(), form }
    }
}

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

pub fn is_float_list(field: &Field) -> bool {
    use DataType::{FixedSizeList, LargeList, List};
    matches!(field.data_type(), List(item) | LargeList(item) | FixedSizeList(item, _) if item.data_type().is_floating())
}

/// The field as the file announces it. Parquet stores these types like their plain forms, which more readers take:
/// several fail on a fixed-size list with a null row. An extension type keeps the storage that gives it meaning.
pub fn portable(field: &FieldRef) -> FieldRef {
    if field.metadata().contains_key(EXTENSION_TYPE_NAME_KEY) {
        return field.clone();
    }
    let data_type = match field.data_type() {
        DataType::List(item) | DataType::FixedSizeList(item, _) | DataType::ListView(item) => {
            DataType::List(portable(item))
        }
        DataType::LargeList(item) | DataType::LargeListView(item) => DataType::LargeList(portable(item)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(portable).collect()),
        DataType::Map(entries, sorted) => DataType::Map(portable(entries), *sorted),
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        other => other.clone(),
    };
    field.as_ref().clone().with_data_type(data_type).into()
}
