//! `compute`: a column made by a SQL expression.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BooleanArray};
use arrow_schema::{ArrowError, DataType, Field};

use crate::batch::arrow_type;
use crate::batch::{Batch, ColumnId, DType, HostColumn, Layout, TensorType, import};
use crate::error::{Error, Result};
use crate::plan::{ColumnKind, Placement, Scope, Sensitivity, Stage, Table};
use crate::sql::Expression;

struct Compute {
    expression: Expression,
    output: ColumnId,
    name: String,
    kind: ColumnKind,
}

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    table.allow(&["op", "expression", "output"]);
    scope.keep_inputs();
    let (expression, name) = (Expression::read(table, "expression", scope), Scope::name(table, "output"));
    let (expression, name) = (expression?, name?);
    let kind = column_kind(&name.value, expression.data_type());
    let output = scope.replace(&name, kind.clone())?;
    Some(Box::new(Compute { expression, output, name: name.value, kind }))
}

/// Text and plain numbers get the kinds that other stages read.
fn column_kind(name: &str, data_type: &DataType) -> ColumnKind {
    use DType::*;
    let scalars = [Bool, U8, I8, U16, I16, U32, I32, U64, I64, F32, F64];
    match scalars.into_iter().find(|&dtype| arrow_type(dtype).as_ref() == Some(data_type)) {
        Some(dtype) => ColumnKind::Tensor(TensorType::scalar(dtype)),
        None if *data_type == DataType::Utf8View => ColumnKind::Text,
        None => {
            // Views of strings could keep a whole batch's text in memory.
            let plain = |inner| if inner == DataType::Utf8View { DataType::Utf8 } else { inner };
            ColumnKind::Arrow(Arc::new(Field::new(name, import::map_types(data_type, &plain), true)))
        }
    }
}

impl Stage for Compute {
    fn run(&self, batch: &mut Batch) -> Result<()> {
        let values = self.expression.evaluate(batch)?;
        let cannot_store = |error| Error::internal("cannot store a computed column").caused_by(error);
        match &self.kind {
            ColumnKind::Tensor(tensor) => {
                let layout = Layout::uniform(values.len(), &[], values.nulls())?;
                let bytes = valid_values(&values, tensor.dtype).map_err(cannot_store)?;
                batch.put_host(self.output, HostColumn::new(layout, tensor.dtype, bytes));
            }
            ColumnKind::Arrow(field) => {
                batch.put_arrow(self.output, arrow_cast::cast(&values, field.data_type()).map_err(cannot_store)?);
            }
            _ => {
                batch.check_size(import::string_bytes(&values, 0..values.len()))?;
                let text = import::text(&values, &self.name, batch)?;
                batch.put_host(self.output, text);
            }
        }
        Ok(())
    }

    fn sensitivity(&self) -> Sensitivity {
        Sensitivity::JumpsWithInput
    }

    fn placement(&self) -> Placement {
        Placement::Host("SQL is evaluated on the host".to_owned())
    }
}

/// The values as a tensor column holds them: with none for a null row, and with a byte for a boolean.
fn valid_values(values: &ArrayRef, dtype: DType) -> Result<arrow_buffer::Buffer, ArrowError> {
    let mut values = if dtype == DType::Bool { arrow_cast::cast(values, &DataType::UInt8)? } else { values.clone() };
    if let Some(nulls) = values.nulls() {
        values = arrow_select::filter::filter(&values, &BooleanArray::from(nulls.inner().clone()))?;
    }
    let data = values.to_data();
    Ok(data.buffers()[0].slice_with_length(data.offset() * dtype.size(), data.len() * dtype.size()))
}
