//! Works out how a field stores its tensors, from its Arrow type, its extension metadata and `[input.tensors]`.

use arrow_schema::{DataType, Field, Fields};
use serde_json::Value;

use super::spark;
use super::text::is_binary;
use super::types::{list_item, without_dictionary};
use crate::batch::{DType, DeclaredTensor, TensorType, product};
use crate::limits::{TENSOR_RANK, TENSOR_VALUES};

/// The length of each axis. `None` is a free axis, whose length may differ from row to row.
pub(super) type Shape = Vec<Option<usize>>;

/// The type of the tensor in each row of `field`. The error is a hint that says why the field holds no tensors.
pub fn tensor_type(field: &Field, declared: &DeclaredTensor) -> Result<TensorType, String> {
    TensorFormat::of(field, declared).map(|format| format.tensor_type())
}

/// Whether `field` is lists of floats, or of signed 32- or 64-bit integers, that nothing reinterprets or reshapes.
pub fn is_plain_tensor(field: &Field, declared: &DeclaredTensor) -> bool {
    let mut leaf = field;
    while let Some((item, _)) = list_item(leaf.data_type()) {
        leaf = item;
    }
    let is_plain =
        |format: TensorFormat| format.stated.is_none() && !format.stored.is_empty() && declared.dtype.is_none();
    (leaf.data_type().is_floating() || matches!(leaf.data_type(), DataType::Int32 | DataType::Int64))
        && TensorFormat::of(field, declared).is_ok_and(is_plain)
}

/// How one field stores its tensors.
pub(super) struct TensorFormat {
    pub storage: Storage,
    pub dtype: DType,
    /// The shape that the Arrow type gives a row: an axis for each level of lists, and one more for binary data.
    pub stored: Shape,
    /// The shape from `[input.tensors]` or from the extension metadata. It replaces `stored`.
    pub stated: Option<Shape>,
    /// The stated axes in the order that users see them, if the values are stored in another.
    pub permutation: Option<Vec<usize>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    /// Numbers or bytes under any number of lists.
    Lists,
    /// Spark's struct of a dense or a sparse vector.
    SparkVector,
    /// A struct of flat `data` and each row's `shape`.
    Shaped { rank: usize },
}

impl TensorFormat {
    pub fn of(field: &Field, declared: &DeclaredTensor) -> Result<Self, String> {
        let extension = ExtensionMetadata::of(field);
        let (storage, values) = match field.data_type() {
            DataType::Struct(fields) => storage_of_struct(fields, &extension, declared)
                .ok_or_else(|| format!("it holds {}; name one of its fields with a dot", field.data_type()))?,
            other => (Storage::Lists, other),
        };
        let (dtype, stored) = element_type(values, declared.dtype)?;
        let permutation = extension.permutation.filter(|_| declared.shape.is_none());
        let stated = declared.shape.clone().or(extension.shape);
        let format = Self { storage, dtype, stored, stated, permutation };
        format.check().map(|()| format)
    }

    pub fn tensor_type(&self) -> TensorType {
        let shape = match (&self.stated, self.storage) {
            (Some(stated), _) => self.fill_free_axis(stated),
            (None, Storage::Shaped { rank }) => vec![None; rank],
            (None, _) => self.stored.clone(),
        };
        match &self.permutation {
            Some(order) => TensorType { dtype: self.dtype, shape: order.iter().map(|&axis| shape[axis]).collect() },
            None => TensorType { dtype: self.dtype, shape },
        }
    }

    /// Returns `stated` with the length of its free axis filled in, if the type fixes the number of values in a row.
    fn fill_free_axis(&self, stated: &Shape) -> Shape {
        let free = value_count(&self.stored).and_then(|values| free_axis(stated, values));
        stated.iter().map(|axis| axis.or(free)).collect()
    }

    fn check(&self) -> Result<(), String> {
        if let (Some(stated), Some(values)) = (&self.stated, value_count(&self.stored))
            && free_axis(stated, values).is_none()
        {
            return Err(format!("its rows have {values} values, which do not fill the shape {}", format_shape(stated)));
        }
        let shape = self.tensor_type().shape;
        if shape.len() > TENSOR_RANK {
            return Err(format!("its rows have {} axes, and the limit is {TENSOR_RANK}", shape.len()));
        }
        if product(shape.iter().flatten()) > TENSOR_VALUES {
            return Err(format!(
                "its shape is {}, and the limit for a row is {TENSOR_VALUES} values",
                format_shape(&shape)
            ));
        }
        Ok(())
    }
}

/// The number of values in a shape, if it has no free axis.
fn value_count(shape: &Shape) -> Option<usize> {
    shape.iter().all(Option::is_some).then(|| product(shape.iter().flatten()))
}

/// The length of the free axis when `values` fill `shape` (1 if it has none), or `None` if they cannot fill it.
pub(super) fn free_axis(shape: &Shape, values: usize) -> Option<usize> {
    let fixed = product(shape.iter().flatten());
    if shape.contains(&None) {
        values.is_multiple_of(fixed).then(|| values / fixed.max(1))
    } else {
        (values == fixed).then_some(1)
    }
}

/// Formats a shape as a pipeline file writes it, with -1 for the free axis.
pub(super) fn format_shape(shape: &Shape) -> String {
    let axes: Vec<String> = shape.iter().map(|axis| axis.map_or("-1".into(), |len| len.to_string())).collect();
    format!("[{}]", axes.join(", "))
}

fn storage_of_struct<'a>(
    fields: &'a Fields,
    extension: &ExtensionMetadata,
    declared: &DeclaredTensor,
) -> Option<(Storage, &'a DataType)> {
    let child = |name| fields.find(name).map(|(_, field)| field.data_type());
    if spark::is_vector(fields) {
        return Some((Storage::SparkVector, child("values")?));
    }
    let rank = match child("shape")? {
        DataType::FixedSizeList(_, rank) => usize::try_from(*rank).ok(),
        _ => extension.rank,
    };
    let rank = declared.shape.as_ref().map(Vec::len).or(rank)?;
    Some((Storage::Shaped { rank: rank.min(TENSOR_RANK + 1) }, child("data")?))
}

/// Returns the type of the innermost values of `column`, and the axes that its lists give them.
fn element_type(column: &DataType, declared: Option<DType>) -> Result<(DType, Shape), String> {
    let (mut leaf, mut shape) = (column, Shape::new());
    while let Some((item, len)) = list_item(leaf) {
        shape.push(len);
        leaf = item.data_type();
    }
    let leaf = without_dictionary(leaf);
    if is_binary(leaf) || matches!(leaf, DataType::FixedSizeBinary(_)) {
        let dtype = declared.ok_or("it holds binary data; give its `dtype` under [input.tensors]")?;
        match *leaf {
            DataType::FixedSizeBinary(bytes) if bytes as usize == dtype.size() && !shape.is_empty() => {}
            DataType::FixedSizeBinary(bytes) => shape.push(Some(values_in_bytes(bytes as usize, dtype)?)),
            _ => shape.push(None),
        }
        return Ok((dtype, shape));
    }
    let stored = number_type(leaf).ok_or_else(|| format!("it holds {column}"))?;
    match (stored, declared.unwrap_or(stored)) {
        (_, dtype) if dtype == stored || leaf.is_null() => Ok((dtype, shape)),
        (DType::U16 | DType::I16, dtype @ (DType::F16 | DType::Bf16)) => Ok((dtype, shape)),
        (DType::U8, dtype) if !shape.is_empty() => {
            let last = shape.len() - 1;
            shape[last] = shape[last].map(|bytes| values_in_bytes(bytes, dtype)).transpose()?;
            Ok((dtype, shape))
        }
        (_, dtype) => Err(format!("it holds {stored}, not {dtype}; `dtype` is for bytes and raw 16-bit values")),
    }
}

fn values_in_bytes(bytes: usize, dtype: DType) -> Result<usize, String> {
    if bytes.is_multiple_of(dtype.size()) {
        Ok(bytes / dtype.size())
    } else {
        Err(format!("its rows have {bytes} bytes, which is not a whole number of {dtype} values"))
    }
}

/// Decimals are read as f64. Lists that are empty or null in a whole file have the null type, and are read as f32.
fn number_type(data_type: &DataType) -> Option<DType> {
    Some(match data_type {
        DataType::Boolean => DType::Bool,
        DataType::UInt8 => DType::U8,
        DataType::Int8 => DType::I8,
        DataType::UInt16 => DType::U16,
        DataType::Int16 => DType::I16,
        DataType::UInt32 => DType::U32,
        DataType::Int32 => DType::I32,
        DataType::UInt64 => DType::U64,
        DataType::Int64 => DType::I64,
        DataType::Float16 => DType::F16,
        DataType::Float32 | DataType::Null => DType::F32,
        DataType::Float64 => DType::F64,
        other if other.is_numeric() => DType::F64,
        _ => return None,
    })
}

/// The metadata of the tensor extension types of Arrow, Ray, Daft and `datasets`.
#[derive(Default)]
struct ExtensionMetadata {
    shape: Option<Shape>,
    permutation: Option<Vec<usize>>,
    rank: Option<usize>,
}

impl ExtensionMetadata {
    /// Metadata that is not JSON is ignored, which leaves the column flat. Some releases of Ray pickle it.
    fn of(field: &Field) -> Self {
        let metadata = field.extension_type_metadata().and_then(|text| serde_json::from_str(text).ok());
        let metadata: Value = metadata.unwrap_or_default();
        let shaped = |shape: &Value| Self { shape: serde_json::from_value(shape.clone()).ok(), ..Self::default() };
        match field.extension_type_name().unwrap_or_default() {
            "arrow.fixed_shape_tensor" => shaped(&metadata["shape"]).permuted(&metadata["permutation"]),
            "ray.data.arrow_tensor" | "ray.data.arrow_tensor_v2" => shaped(&metadata),
            "ray.data.arrow_variable_shaped_tensor" => {
                Self { rank: metadata.as_u64().map(|rank| rank as usize), ..Self::default() }
            }
            "daft.super_extension" => shaped(&metadata.get("datatype").unwrap_or(&metadata)["FixedShapeTensor"][1]),
            name if name.starts_with("datasets.features.features.Array") => shaped(&metadata[0]),
            _ => Self::default(),
        }
    }

    fn permuted(self, permutation: &Value) -> Self {
        let rank = self.shape.as_ref().map_or(0, Vec::len);
        let reorders = |order: &Vec<usize>| {
            order.len() == rank && !order.is_sorted() && (0..rank).all(|axis| order.contains(&axis))
        };
        Self { permutation: serde_json::from_value(permutation.clone()).ok().filter(reorders), ..self }
    }
}
