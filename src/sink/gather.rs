//! From a batch to the [`Rows`] that an output is made of.

use std::any::Any;
use std::sync::Arc;

use arrow_array::{Int64Array, make_array};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use super::rows::{Column, Rows};
use super::schema::{OutputField, Representation, SOURCE_FILE, SOURCE_ROW};
use crate::batch::{Batch, ColumnId, DType, Element, HostColumn, OutputColumn, arrow_type};
use crate::error::{Error, Result};

/// Where one column of the rows comes from.
#[derive(Clone, Copy)]
pub enum ColumnSource {
    /// An input field, untouched. Strings may be in the batch as text.
    Unchanged(ColumnId),
    /// Flat values: a stage's output, or input ids.
    Values(ColumnId),
    FileName,
    RowNumber,
}

/// The two columns that say where a row came from.
pub fn provenance_columns() -> [(ColumnSource, OutputField); 2] {
    [
        (ColumnSource::FileName, OutputField::arrow(SOURCE_FILE, DataType::Utf8)),
        (ColumnSource::RowNumber, OutputField::arrow(SOURCE_ROW, DataType::Int64)),
    ]
}

impl ColumnSource {
    pub fn column(self) -> Option<ColumnId> {
        match self {
            Self::Unchanged(id) | Self::Values(id) => Some(id),
            Self::FileName | Self::RowNumber => None,
        }
    }
}

/// Some rows of a batch: those that are kept, or those that are not.
pub struct SelectedRows<'a> {
    batch: &'a Batch,
    rows: Vec<u32>,
    /// The columns that a device has already encoded for these rows.
    encoded: Vec<(ColumnId, Box<dyn OutputColumn>)>,
}

impl<'a> SelectedRows<'a> {
    /// `encoded` must be for exactly these `rows`.
    pub fn new(batch: &'a Batch, rows: Vec<u32>, encoded: Vec<(ColumnId, Box<dyn OutputColumn>)>) -> Self {
        Self { batch, rows, encoded }
    }

    /// Each row's index in its input file.
    pub fn source_rows(&self) -> impl Iterator<Item = u64> {
        self.rows.iter().map(|&row| self.batch.origin().first_row + u64::from(row))
    }

    pub fn gather(&mut self, columns: &[(ColumnSource, OutputField)], source_file: &str) -> Result<Rows> {
        let mut encoded = |source: ColumnSource| {
            let at = self.encoded.iter().position(|(id, _)| Some(*id) == source.column())?;
            Some(self.encoded.swap_remove(at).1)
        };
        let encoded: Vec<_> = columns.iter().map(|(source, _)| encoded(*source)).collect();
        let column = |(source, output): &(ColumnSource, OutputField)| match *source {
            ColumnSource::Unchanged(id) if self.batch.is_arrow(id) => {
                self.compact(Column::Arrow(self.batch.arrow(id)?))
            }
            ColumnSource::Unchanged(id) => self.compact(Column::Flat(self.batch.host(id)?)),
            ColumnSource::Values(id) => {
                match (self.compact(Column::from_stage(self.batch.host(id)?)?)?, output.representation) {
                    (Column::Flat(values), Representation::Flat { dtype, .. }) if values.dtype != dtype => {
                        self.convert_ids(&values, dtype, output.field.name()).map(Column::Flat)
                    }
                    (column, _) => Ok(column),
                }
            }
            ColumnSource::FileName => Ok(Column::repeated(source_file, self.rows.len())),
            ColumnSource::RowNumber => {
                Ok(Column::Arrow(Arc::new(Int64Array::from_iter_values(self.source_rows().map(|row| row as i64)))))
            }
        };
        let either = |(wanted, encoded): (_, Option<Box<dyn OutputColumn>>)| match encoded {
            Some(encoded) => (encoded as Box<dyn Any>)
                .downcast()
                .map(Column::Encoded)
                .map_err(|_| Error::internal("a column was encoded for another output")),
            None => column(wanted),
        };
        Ok(Rows { columns: columns.iter().zip(encoded).map(either).collect::<Result<_>>()? })
    }

    fn compact(&self, column: Column) -> Result<Column> {
        if self.rows.len() == self.batch.rows() { Ok(column) } else { column.select(&self.rows) }
    }

    fn convert_ids(&self, ids: &HostColumn, to: DType, name: &str) -> Result<HostColumn> {
        match (ids.dtype, to) {
            (DType::I32, DType::U16) => self.convert::<i32, u16>(ids, name),
            (DType::U8 | DType::Bool, DType::I32) => self.convert::<u8, i32>(ids, name),
            (DType::I8, DType::I32) => self.convert::<i8, i32>(ids, name),
            (DType::U16, DType::I32) => self.convert::<u16, i32>(ids, name),
            (DType::I16, DType::I32) => self.convert::<i16, i32>(ids, name),
            (DType::U32, DType::I32) => self.convert::<u32, i32>(ids, name),
            (DType::U64, DType::I32) => self.convert::<u64, i32>(ids, name),
            (DType::I64, DType::I32) => self.convert::<i64, i32>(ids, name),
            (from, _) => cast_exactly(ids, to).ok_or_else(|| {
                let advice = "give it a type that holds all files' values, with `types` under [input]";
                Error::input(
                    &self.batch.origin().file,
                    format!("column `{name}` holds {from}, expected {to}; {advice}"),
                )
            }),
        }
    }

    fn convert<From, To>(&self, ids: &HostColumn, name: &str) -> Result<HostColumn>
    where
        From: Element + std::fmt::Display,
        To: Element + TryFrom<From>,
    {
        let values = ids.values::<From>();
        if let Some(index) = values.iter().position(|&id| To::try_from(id).is_err()) {
            let row = ids.layout.offsets().partition_point(|&offset| offset as usize <= index) - 1;
            let origin = self.batch.origin();
            let place = origin.place(self.rows[row] as usize);
            let cause = format!("{place}: id {} in column `{name}` does not fit {}", values[index], To::DTYPE);
            return Err(Error::input(&origin.file, cause));
        }
        let bytes = values.len() * size_of::<To>();
        let mut converted = self.batch.pool().take(bytes)?;
        for (to, &id) in bytemuck::cast_slice_mut(&mut converted).iter_mut().zip(values) {
            *to = To::try_from(id).unwrap_or_else(|_| To::zeroed());
        }
        Ok(HostColumn::new(ids.layout.clone(), To::DTYPE, converted.freeze(bytes)))
    }
}

/// Numbers are loaded in their file's own type, which may differ from that of the output. `None` if `to`
/// does not hold one of them.
fn cast_exactly(column: &HostColumn, to: DType) -> Option<HostColumn> {
    let from = arrow_type(if column.dtype == DType::Bool { DType::U8 } else { column.dtype })?;
    let data = ArrayData::builder(from.clone()).len(column.layout.values()).add_buffer(column.bytes.clone());
    let values = make_array(data.align_buffers(true).build().ok()?);
    let cast = arrow_cast::cast(&values, &arrow_type(to)?).ok()?;
    let is_widened_float = column.dtype.is_float() && to.is_float() && to.size() > column.dtype.size();
    let is_exact = is_widened_float || arrow_cast::cast(&cast, &from).ok()? == values;
    is_exact.then(|| HostColumn::new(column.layout.clone(), to, cast.to_data().buffers()[0].clone()))
}
