//! The fields of a Parquet output.

use arrow_schema::{DataType, Field, FieldRef};

use crate::batch::{ColumnId, DType, arrow_type, import, list_of};
use crate::plan::{ColumnInfo, ColumnKind};

pub const SEQ_LENGTHS: &str = "seq_lengths";
pub const SOURCE_FILE: &str = "source_file";
pub const SOURCE_ROW: &str = "source_row";

#[derive(Clone)]
pub struct OutputField {
    /// For [`Representation::Arrow`], exactly the type of the arrays.
    pub field: FieldRef,
    pub representation: Representation,
}

/// How [`super::rows::Rows`] hold a field in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Representation {
    Arrow,
    /// A `HostColumn` with `rank` axes a row. With a `vocabulary` it holds ids, which may be narrower than the field.
    Flat {
        dtype: DType,
        rank: usize,
        vocabulary: Option<usize>,
    },
}

/// The column that is packed or written for Megatron: a stage's tokens, or an input's lists of integers.
pub struct TokenColumn {
    pub id: ColumnId,
    pub name: String,
    pub vocabulary: Option<usize>,
}

impl OutputField {
    /// `None` if Parquet has no type for the column.
    pub fn of(column: &ColumnInfo) -> Option<Self> {
        let name = &column.name;
        match &column.kind {
            ColumnKind::Arrow(field) => Some(Self::unchanged(name, field)),
            ColumnKind::Stored { .. } => None,
            ColumnKind::Text => Some(Self::text(name, &Field::new(name, DataType::Utf8, true))),
            ColumnKind::Tokens { vocabulary } => Some(Self::ids(name, id_type(Some(*vocabulary)), Some(*vocabulary))),
            ColumnKind::Tensor(tensor) => {
                let (dtype, rank) = (tensor.dtype, tensor.rank());
                let data_type = (0..rank).fold(arrow_type(dtype)?, |item, _| list_of(item));
                // Parquet stores narrower integers and booleans in another width.
                let stored_as_is = dtype.size() >= 4 || dtype == DType::F16;
                let representation = if rank == 0 {
                    Representation::Arrow
                } else {
                    Representation::Flat { dtype, rank, vocabulary: None }
                };
                (rank == 0 || stored_as_is).then(|| Self::new(name, data_type, representation))
            }
        }
    }

    /// A column that batches have as an Arrow array.
    pub fn unchanged(name: &str, field: &Field) -> Self {
        Self { field: field.clone().with_name(name).into(), representation: Representation::Arrow }
    }

    /// Strings that a stage has made, or has loaded as text.
    pub fn text(name: &str, field: &Field) -> Self {
        let representation = Representation::Flat { dtype: DType::U8, rank: 1, vocabulary: None };
        Self { field: field.clone().with_name(name).into(), representation }
    }

    pub fn arrow(name: &str, data_type: DataType) -> Self {
        Self::new(name, data_type, Representation::Arrow)
    }

    /// A `list<int32>` of token ids, held as `dtype`.
    pub fn ids(name: &str, dtype: DType, vocabulary: Option<usize>) -> Self {
        Self::new(name, list_of(DataType::Int32), Representation::Flat { dtype, rank: 1, vocabulary })
    }

    /// A global shuffle puts the categories of all inputs in one file, which may be too many for narrow keys.
    pub fn widen_categories(&mut self) {
        self.field = import::map_types(&self.field, &import::with_wide_keys).into();
    }

    fn new(name: &str, data_type: DataType, representation: Representation) -> Self {
        Self { field: Field::new(name, data_type, true).into(), representation }
    }
}

/// The narrowest type for ids. The vocabulary of ids that come from an input file is unknown.
pub fn id_type(vocabulary: Option<usize>) -> DType {
    if vocabulary.is_some_and(|vocabulary| vocabulary <= 1 << 16) { DType::U16 } else { DType::I32 }
}

/// The field of a list's items. Unlike [`import::list_item`] it leaves out list views, whose rows may lie in any order.
pub fn contiguous_item(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::{FixedSizeList, LargeList, List};
    if let List(item) | LargeList(item) | FixedSizeList(item, _) = data_type { Some(item) } else { None }
}

pub fn is_float_list(field: &Field) -> bool {
    contiguous_item(field.data_type()).is_some_and(|item| item.data_type().is_floating())
}
