//! Converts Arrow arrays, in the many types that producers write, to the columns that a plan asks for.
//!
//! Each kind of column has a check on the field, made before any row is read, and a conversion of the array. A
//! conversion gives each bad row to [`Batch::mark_bad`](super::Batch::mark_bad) and makes it null.
//!
//! | Kind | Check | Conversion |
//! |---|---|---|
//! | Text | [`is_text`] | [`text`](text()) |
//! | Tensor | [`tensor_type`] | [`tensor`](tensor()) |
//! | As each file stores it | None | [`stored`](stored()) |
//! | Passed through | [`conforms`] | [`Conversion`] |
//!
//! Where files differ, [`merge_fields`] finds types that hold them all, as far as each [`FieldUse`] allows.

mod conform;
mod error;
mod exact_cast;
mod field_use;
mod format;
mod json_text;
mod lists;
mod nested;
mod spark;
mod stored;
mod tensor;
mod text;
mod type_name;
mod types;
mod widen;

pub use conform::{Conversion, conforms, convert_exactly};
pub use error::{Drift, RowError, WithSource};
pub use field_use::{FieldUse, FieldUses};
pub use format::{is_plain_tensor, tensor_type};
pub use json_text::{is_json, json_field, without_marks};
pub use lists::{ListOffsets, open_list};
pub use spark::spark_size_field;
pub use stored::stored;
pub use tensor::tensor;
pub use text::{byte_rows, is_plain_string, is_text, string_bytes, text};
pub use type_name::{TYPE_NAMES, parse_type, type_name};
pub use types::{
    FieldIndex, any_field, children, leaf_count, list_item, map_children, map_types, portable, struct_fields,
    with_item, with_wide_keys, without_dictionary,
};
pub use widen::{loosen, merge, merge_fields};
