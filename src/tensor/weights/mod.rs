//! Files of weights: safetensors, NumPy's `.npy`, and a Parquet column of vectors.
//!
//! A [`TensorFile`] recognises the format by its first bytes, and gives [`WeightTensor`]s by name. Errors are plain
//! sentences, which [`load`] reports as a mistake at the pipeline key that names the file.

mod missing;
mod npy;
mod parquet;
mod tensor;

use std::path::Path;

use arrow_buffer::{Buffer, ScalarBuffer};
use safetensors::tensor::Metadata;
use safetensors::{Dtype, SafeTensors};

pub use self::tensor::WeightTensor;
use self::tensor::list;
use crate::batch::DType;
use crate::plan::Table;

/// Reads the file that `key` names, and passes it to `make`.
pub fn load<T>(table: &Table, key: &str, make: impl FnOnce(&TensorFile) -> Result<T, String>) -> Option<T> {
    load_with_prefix(table, key, None, make)
}

/// As [`load`], for an op that has the key `prefix`. `make` sees only the tensors of the layer that it names.
pub fn load_layer<T>(table: &Table, key: &str, make: impl FnOnce(&TensorFile) -> Result<T, String>) -> Option<T> {
    load_with_prefix(table, key, Some(read_prefix(table)), make)
}

fn load_with_prefix<T>(
    table: &Table,
    key: &str,
    prefix: Option<String>,
    make: impl FnOnce(&TensorFile) -> Result<T, String>,
) -> Option<T> {
    let (path, bytes) = table.read(key)?;
    tracing::debug!(?path, bytes = bytes.len(), "read weights");
    report(table, key, &path, TensorFile::parse(bytes, prefix).and_then(|file| make(&file)))
}

/// The value of the key `prefix`, which is empty by default.
pub fn read_prefix(table: &Table) -> String {
    let written: String = table.optional("prefix").unwrap_or_default();
    // The dot that ends a prefix may be left out.
    match written.strip_suffix('.').unwrap_or(&written) {
        _ if written.is_empty() => {
            table.record_equivalent("prefix", "");
            table.record_equivalent_to_absent("prefix");
        }
        layer if !layer.is_empty() && !layer.ends_with('.') => {
            table.record_equivalent("prefix", layer);
            table.record_equivalent("prefix", format!("{layer}."));
        }
        _ => {}
    }
    written
}

/// Reports the error in `result`, if any, as a mistake at `key`.
pub fn report<T>(table: &Table, key: &str, path: &Path, result: Result<T, String>) -> Option<T> {
    result.map_err(|cause| table.mistake(key, format!("cannot use {}", path.display()), cause)).ok()
}

enum FileContent {
    Npy(WeightTensor),
    Parquet(Buffer),
    Safetensors { metadata: Metadata, data: Buffer },
}

pub struct TensorFile {
    content: FileContent,
    /// Empty, or ending in a dot. It is `None` if the op has no such key.
    prefix: Option<String>,
}

impl TensorFile {
    pub fn parse(bytes: Vec<u8>, mut prefix: Option<String>) -> Result<Self, String> {
        let bytes = Buffer::from_vec(bytes);
        let content = if bytes.starts_with(npy::MAGIC) {
            FileContent::Npy(npy::parse(&bytes)?)
        } else if bytes.starts_with(b"PAR1") {
            FileContent::Parquet(bytes)
        } else {
            let (header, metadata) = SafeTensors::read_metadata(&bytes).map_err(|error| {
                format!("it is neither .npy nor a whole safetensors file ({error}); save it in one of those formats")
            })?;
            FileContent::Safetensors { metadata, data: bytes.slice(size_of::<u64>() + header) }
        };
        if let Some(prefix) = prefix.as_mut().filter(|prefix| !prefix.is_empty()) {
            if !matches!(content, FileContent::Safetensors { .. }) {
                return Err("only a safetensors file has layers; remove `prefix`".to_owned());
            }
            if !prefix.ends_with('.') {
                prefix.push('.');
            }
        }
        Ok(Self { content, prefix })
    }

    /// The tensor of this name, or the one tensor of a `.npy` file.
    pub fn main(&self, name: &str) -> Result<WeightTensor, String> {
        match &self.content {
            FileContent::Npy(array) => Ok(array.clone()),
            _ => self.required(name),
        }
    }

    /// The tensor or Parquet column of this name. With no name, the file must have just one candidate.
    pub fn choose(&self, name: Option<&str>) -> Result<WeightTensor, String> {
        match (&self.content, name, self.names().as_slice()) {
            (FileContent::Npy(array), None, _) => Ok(array.clone()),
            (FileContent::Parquet(bytes), ..) => parquet::read(bytes, name),
            (_, Some(name), _) => self.optional(name)?.ok_or_else(|| self.missing_matrix(name)),
            (_, None, [only]) => self.required(only),
            (_, None, names) => Err(format!("say with `column` which tensor to use; it has {}", list(names))),
        }
    }

    pub fn required(&self, name: &str) -> Result<WeightTensor, String> {
        self.optional(name)?.ok_or_else(|| self.missing(name))
    }

    pub fn optional(&self, name: &str) -> Result<Option<WeightTensor>, String> {
        let FileContent::Safetensors { metadata, data } = &self.content else { return Ok(None) };
        let name = self.full_name(name);
        let Some(info) = metadata.info(&name) else { return Ok(None) };
        let dtype = element_type(info.dtype)
            .ok_or_else(|| format!("`{name}` is {}; save it as f32, f16 or bf16", info.dtype))?;
        let (start, end) = info.data_offsets;
        WeightTensor::new(format!("`{name}`"), info.shape.clone(), dtype, data.slice_with_length(start, end - start))
            .map(Some)
    }

    /// An optional tensor, which must have shape `[len]`.
    pub fn vector(&self, name: &str, len: usize) -> Result<Option<ScalarBuffer<f32>>, String> {
        match self.optional(name)? {
            Some(array) if array.shape != [len] => Err(array.wrong_shape(format!("[{len}]"))),
            array => Ok(array.map(|array| array.values.into_f32())),
        }
    }

    fn names(&self) -> Vec<String> {
        let FileContent::Safetensors { metadata, .. } = &self.content else { return Vec::new() };
        let mut names = metadata.offset_keys();
        names.sort();
        names
    }

    fn full_name(&self, name: &str) -> String {
        format!("{}{name}", self.prefix.as_deref().unwrap_or_default())
    }
}

fn element_type(dtype: Dtype) -> Option<DType> {
    Some(match dtype {
        Dtype::U8 | Dtype::BOOL => DType::U8,
        Dtype::I8 => DType::I8,
        Dtype::U16 => DType::U16,
        Dtype::I16 => DType::I16,
        Dtype::U32 => DType::U32,
        Dtype::I32 => DType::I32,
        Dtype::U64 => DType::U64,
        Dtype::I64 => DType::I64,
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::Bf16,
        Dtype::F32 => DType::F32,
        Dtype::F64 => DType::F64,
        _ => return None,
    })
}
