//! Rows as Arrow record batches, for a reader in this process instead of a file.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, FieldRef, SchemaRef};

use super::row_group::cannot_encode;
use super::rows::{Column, Rows};
use crate::batch::import::list_item;
use crate::batch::{DType, HostColumn};
use crate::error::Result;
use crate::gpu::HostPool;

/// Makes batches that have the schema of the data files, and share no memory with the engine. Its buffers may be
/// pinned, and a reader can keep a batch for good, or fork with it.
#[derive(Clone)]
pub struct BatchFormat {
    pub schema: SchemaRef,
    pub pool: HostPool,
}

impl BatchFormat {
    pub(super) fn convert(&self, rows: &Rows) -> Result<RecordBatch> {
        let columns = rows.columns.iter().zip(self.schema.fields()).map(|(column, field)| self.array(column, field));
        RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?).map_err(cannot_encode)
    }

    fn array(&self, column: &Column, field: &FieldRef) -> Result<ArrayRef> {
        let item = list_item(field.data_type()).map(|(item, _)| item.data_type());
        let array = match column {
            Column::Arrow(_) => Ok(column.copy()?.arrow(field.data_type())?),
            other => match other.flat().ok_or_else(super::rows::already_encoded)? {
                text if item.is_none() => self.copy(&text)?.to_strings().map(|strings| Arc::new(strings) as _),
                ids if ids.dtype == DType::U16 && item == Some(&DataType::Int32) => ids.to_ids(&self.pool)?.to_array(),
                values => self.copy(&values)?.to_array(),
            },
        };
        array.and_then(|array| arrow_cast::cast(&array, field.data_type())).map_err(cannot_encode)
    }

    fn copy(&self, column: &HostColumn) -> Result<HostColumn> {
        let mut bytes = self.pool.take(column.bytes.len())?;
        bytes.copy_from_slice(&column.bytes);
        Ok(HostColumn::new(column.layout.clone(), column.dtype, bytes.freeze(column.bytes.len())))
    }
}

/// Hands a batch to the reader, and waits while the reader is behind.
pub type SendBatch = Arc<dyn Fn(RecordBatch) -> Result<()> + Send + Sync>;

/// Takes the place of one split's file.
#[derive(Clone)]
pub struct BatchWriter {
    format: BatchFormat,
    /// The split that is streamed.
    split: usize,
    /// `None` in the writer of another split.
    send: Option<SendBatch>,
    pub(super) rows: u64,
}

impl BatchWriter {
    pub fn new(format: BatchFormat, split: usize, send: SendBatch) -> Self {
        Self { format, split, send: Some(send), rows: 0 }
    }

    pub(super) fn for_split(&self, split: usize) -> Self {
        Self { send: self.send.clone().filter(|_| split == self.split), ..self.clone() }
    }

    pub(super) fn push(&mut self, rows: Rows) -> Result<()> {
        let batch = self.format.convert(&rows)?;
        drop(rows);
        self.append(batch)
    }

    pub(super) fn append(&mut self, batch: RecordBatch) -> Result<()> {
        self.rows += batch.num_rows() as u64;
        self.send.as_ref().filter(|_| batch.num_rows() > 0).map_or(Ok(()), |send| send(batch))
    }
}
