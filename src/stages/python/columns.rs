//! The columns that a function takes and gives, as Arrow arrays.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow_schema::{ArrowError, DataType, Field, FieldRef};
use arrow_select::take::take;

use crate::batch::import::{self, list_item, type_name, without_dictionary};
use crate::batch::{Batch, ColumnId, DeclaredTensor};
use crate::error::{Error, Result};
use crate::plan::{ColumnKind, Located, Scope};
use crate::stages::made_column::{kind_of, put_array};

/// The name in the pipeline, the id and the kind of each column that the function takes.
pub struct Inputs(Vec<(String, ColumnId, ColumnKind)>);

impl Inputs {
    pub fn find(names: &[Located<String>], scope: &mut Scope) -> Option<Self> {
        let find = |name: &Located<String>| {
            // As text, strings are decoded once for this stage, the others and the output.
            let id = if scope.is_plain_text(&name.value) { scope.text(name) } else { scope.any(name) }?;
            Some((name.value.clone(), id, scope.column(id).kind.clone()))
        };
        Vec::from_iter(names.iter().map(find)).into_iter().collect::<Option<_>>().map(Self)
    }

    pub fn gather(&self, batch: &Batch, rows: &[u32]) -> Result<RecordBatch> {
        let indices = UInt32Array::from(rows.to_vec());
        let mut columns = Vec::new();
        for (name, id, kind) in &self.0 {
            let all: Result<ArrayRef, _> = match kind {
                // Few functions of pyarrow take views of strings.
                ColumnKind::Arrow(field) => arrow_cast::cast(&batch.arrow(*id)?, import::portable(field).data_type()),
                ColumnKind::Text => batch.host(*id)?.to_strings().map(|strings| Arc::new(strings) as _),
                ColumnKind::Tokens { .. } => batch.host(*id)?.to_ids(batch.pool())?.to_array(),
                _ => batch.host(*id)?.to_array(),
            };
            let kept = all.and_then(|all| if rows.len() == all.len() { Ok(all) } else { take(&all, &indices, None) });
            columns.push((name, kept.map_err(cannot_convert)?, true));
        }
        RecordBatch::try_from_iter_with_nullable(columns).map_err(cannot_convert)
    }
}

pub struct OutputColumn {
    id: ColumnId,
    kind: ColumnKind,
    /// With the declared type.
    pub field: FieldRef,
}

impl OutputColumn {
    pub fn define(name: &Located<String>, field: Field, scope: &mut Scope) -> Option<Self> {
        // Lists of numbers are tensors, which other stages read, if Parquet can hold them as such and they cannot be ragged.
        let tensor = import::tensor_type(&field, &DeclaredTensor::default()).ok().filter(|tensor| {
            import::is_plain_tensor(&field, &DeclaredTensor::default()) && tensor.shape[1..].iter().all(Option::is_some)
        });
        let kind = tensor.map_or_else(|| kind_of(&field), ColumnKind::Tensor);
        Some(Self { id: scope.replace(name, kind.clone())?, kind, field: field.into() })
    }

    /// Gives a function's result its declared type. An error is the rest of a sentence that starts with the function.
    pub fn convert(&self, values: &ArrayRef) -> Result<ArrayRef, String> {
        let (name, declared) = (self.field.name(), type_name(&self.field));
        let found = Field::new(name, values.data_type().clone(), true);
        if !is_same_sort(found.data_type(), self.field.data_type()) {
            return Err(format!("returned {} for `{name}`, and `outputs` says {declared}", type_name(&found)));
        }
        import::convert_exactly(values, &found, &self.field)
            .map_err(|cause| format!("returned a value for `{name}` that does not fit {declared}: {cause}"))
    }

    /// `chunks` have the values of the rows that are kept.
    pub fn put(&self, chunks: &[ArrayRef], batch: &mut Batch) -> Result<()> {
        if chunks.is_empty() {
            return self.put_nulls(batch);
        }
        let chunks: Vec<&dyn Array> = chunks.iter().map(AsRef::as_ref).collect();
        let mut values = arrow_select::concat::concat(&chunks).map_err(cannot_convert)?;
        if values.len() < batch.rows() {
            let mut next = 0..;
            let indices: UInt32Array = batch.keep().iter().map(|&is_kept| is_kept.then(|| next.next())?).collect();
            values = take(&values, &indices, None).map_err(cannot_convert)?;
        }
        put_array(batch, self.id, &self.kind, self.field.name(), &values)
    }

    pub fn put_nulls(&self, batch: &mut Batch) -> Result<()> {
        put_array(batch, self.id, &self.kind, self.field.name(), &new_null_array(self.field.data_type(), batch.rows()))
    }
}

/// Whether the types differ at most in width and layout. Arrow would also cast a string to a number, and a number to a
/// boolean, but a function that returns those has a bug.
fn is_same_sort(found: &DataType, declared: &DataType) -> bool {
    use DataType::*;
    if let Some(((found, _), (declared, _))) = list_item(found).zip(list_item(declared)) {
        return is_same_sort(found.data_type(), declared.data_type());
    }
    match (without_dictionary(found), declared) {
        (Null, _) | (Utf8 | LargeUtf8 | Utf8View, Utf8) | (Binary | LargeBinary | BinaryView, Binary) => true,
        (Struct(found), Struct(declared)) => found.iter().all(|field| {
            declared.find(field.name()).is_some_and(|(_, it)| is_same_sort(field.data_type(), it.data_type()))
        }),
        (Timestamp(_, zone), Timestamp(_, declared_zone)) => zone.is_some() == declared_zone.is_some(),
        (found, declared) => found == declared || (found.is_numeric() && declared.is_numeric()),
    }
}

fn cannot_convert(error: ArrowError) -> Error {
    Error::internal("cannot convert a column of a `python` stage").caused_by(error)
}
