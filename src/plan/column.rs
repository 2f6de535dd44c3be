//! The columns of a plan.

use arrow_schema::FieldRef;

use crate::batch::{ColumnId, DeclaredTensor, TensorType};

#[derive(Clone, Debug)]
pub struct ColumnInfo {
    pub name: String,
    pub kind: ColumnKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ColumnKind {
    /// An input field that no stage converts, or a stage's output that is neither text nor a tensor. Every batch has it
    /// as an array of exactly this type.
    Arrow(FieldRef),
    /// An input field that a stage reads as an Arrow array, in whatever type each file has. From JSON Lines it is JSON
    /// text, so nothing is inferred. If it `is_optional`, a file may lack it.
    Stored {
        is_optional: bool,
    },
    Text,
    /// Ids below `vocabulary`, held as `U16` when they all fit and as `I32` otherwise.
    Tokens {
        vocabulary: usize,
    },
    /// The type is that of the first input file. A later file may hold another `DType`, so a stage must use the one of
    /// the batch's column.
    Tensor(TensorType),
}

/// A column that is read from the input files.
#[derive(Clone, Debug)]
pub struct InputColumn {
    pub id: ColumnId,
    /// A top-level field's name, then the struct fields within it.
    pub path: Vec<String>,
    pub declared: DeclaredTensor,
}
