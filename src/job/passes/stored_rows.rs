//! What the stages of one pass found for each row, stored so that later passes need not run them.
//!
//! Each frame is an Arrow IPC stream with one row for each of a batch's rows. Its columns are the `reason` for which the
//! row was dropped, the `cause` if it is a bad row, and then the [stored columns](super::plans::stored_columns). A
//! tensor is stored as its bytes, so at most one of its axes can be of unknown length.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, RecordBatch, StringArray};
use arrow_buffer::MutableBuffer;
use arrow_ipc::CompressionType;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::ArrowError;

use super::plans::stored_columns;
use super::scratch::Frames;
use crate::batch::{Batch, ColumnId, HostColumn, LayoutBuilder, product};
use crate::error::{Error, Result};
use crate::interned::Interned;
use crate::plan::{ColumnKind, Plan};
use crate::source::{self, AddedMemory, Reader};

/// The columns that come before the stored ones.
const OWN_COLUMNS: [&str; 2] = ["reason", "cause"];

/// The columns that one pass stores, in the order of the stages that make them.
#[derive(Clone)]
pub struct StoredColumns(Arc<[StoredColumn]>);

struct StoredColumn {
    id: ColumnId,
    /// Its stage's number and its own name. Ids would not do, since they depend on the inputs' columns.
    name: String,
    kind: ColumnKind,
}

impl StoredColumns {
    /// For the scan that ends at the stage at `index`.
    pub fn new(whole: &Plan, index: usize) -> Self {
        let stored = stored_columns(whole, index);
        let written = (1..).zip(&whole.stages).flat_map(|(number, it)| it.writes.iter().map(move |&id| (number, id)));
        let columns = written.filter(|(_, id)| stored.contains(id)).map(|(number, id)| {
            let column = whole.column(id);
            StoredColumn { id, name: format!("{number}.{}", column.name), kind: column.kind.clone() }
        });
        Self(columns.collect())
    }

    pub fn names(&self) -> Vec<&str> {
        self.0.iter().map(|column| column.name.as_str()).collect()
    }

    /// The frame for a batch that the pass's stages have run on.
    pub fn encode(&self, batch: &Batch) -> Result<Vec<u8>> {
        let mut causes = vec![None; batch.rows()];
        for bad in batch.bad_rows() {
            causes[(bad.row - batch.origin().first_row) as usize] = Some(bad.cause.as_str());
        }
        let own = [batch.drop_reasons(), causes].map(|strings| Arc::new(StringArray::from(strings)) as ArrayRef);
        let stored = self.0.iter().map(|column| column.to_array(batch)).collect::<Result<Vec<_>>>()?;
        let columns = OWN_COLUMNS.into_iter().chain(self.names()).zip(own.into_iter().chain(stored));
        write_stream(columns).map_err(|error| Error::internal("cannot store the rows of a pass").caused_by(error))
    }

    /// Makes `reader` drop the rows that the pass dropped, and add the columns that it stored. It fails with
    /// `too_many_rows` if it has more rows than were stored, as an input can that has just been replaced.
    pub fn recall(&self, reader: Box<dyn Reader>, frames: Frames, too_many_rows: Error) -> Box<dyn Reader> {
        let (columns, mut rows) = (self.clone(), StoredRows { frames, rest: None, too_many_rows });
        let memory = AddedMemory { held_bytes: 2 * Frames::BUFFER_BYTES, ..AddedMemory::default() };
        source::amend(reader, memory, move |range| {
            let (columns, rows) = (columns.clone(), rows.take((range.end - range.start) as usize)?);
            Ok(Box::new(move |batch| columns.put(&rows, batch)))
        })
    }

    fn put(&self, rows: &RecordBatch, batch: &mut Batch) -> Result<()> {
        let (reasons, causes) = (rows.column(0).as_string::<i32>(), rows.column(1).as_string::<i32>());
        // Interning takes a lock, so it is done once for each reason.
        let mut interned = HashMap::new();
        for (row, (reason, cause)) in reasons.iter().zip(causes).enumerate() {
            let Some(reason) = reason else { continue };
            let reason = *interned.entry(reason).or_insert_with(|| Interned::new(reason).as_str());
            match cause {
                Some(cause) => batch.mark_bad(row, reason, cause.to_owned()),
                None => batch.drop_row(row, reason),
            }
        }
        let arrays = &rows.columns()[OWN_COLUMNS.len()..];
        self.0.iter().zip(arrays).try_for_each(|(column, array)| column.put(array, batch))
    }
}

impl StoredColumn {
    fn to_array(&self, batch: &Batch) -> Result<ArrayRef> {
        if let ColumnKind::Arrow(_) = self.kind {
            return batch.arrow(self.id);
        }
        let HostColumn { layout, dtype, bytes } = batch.host(self.id)?;
        if matches!(&self.kind, ColumnKind::Tensor(planned) if planned.dtype != dtype) {
            return Err(Error::internal(format!("column `{}` holds {dtype}, which is not its type", self.name)));
        }
        let value = |row| {
            let range = layout.range(row);
            layout.is_valid(row).then(|| &bytes[range.start * dtype.size()..range.end * dtype.size()])
        };
        Ok(Arc::new(BinaryArray::from_iter((0..layout.rows()).map(value))))
    }

    fn put(&self, array: &ArrayRef, batch: &mut Batch) -> Result<()> {
        let column = match &self.kind {
            ColumnKind::Arrow(_) => {
                batch.put_arrow(self.id, array.clone());
                return Ok(());
            }
            ColumnKind::Tensor(tensor) => {
                let (mut layout, mut bytes) = (LayoutBuilder::new(tensor.rank(), array.len()), MutableBuffer::new(0));
                let (mut shape, step) = (Vec::new(), product(tensor.shape.iter().flatten()) * tensor.dtype.size());
                for value in array.as_binary::<i32>() {
                    let Some(value) = value else {
                        layout.push_null();
                        continue;
                    };
                    shape.clear();
                    shape.extend(tensor.shape.iter().map(|axis| axis.unwrap_or(value.len() / step.max(1))));
                    layout.push(&shape);
                    bytes.extend_from_slice(value);
                }
                HostColumn::new(layout.finish()?, tensor.dtype, bytes.into())
            }
            _ => HostColumn::from_strings(array.as_binary::<i32>().iter().map(|it| it.map(String::from_utf8_lossy)))?,
        };
        batch.put_host(self.id, column);
        Ok(())
    }
}

fn write_stream<'a>(columns: impl Iterator<Item = (&'a str, ArrayRef)>) -> Result<Vec<u8>, ArrowError> {
    let rows = RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true)))?;
    let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD))?;
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), rows.schema_ref(), options)?;
    writer.write(&rows)?;
    writer.into_inner()
}

/// Cuts the stored rows anew, since each pass has its own batches.
struct StoredRows {
    frames: Frames,
    /// What is left of the last frame.
    rest: Option<RecordBatch>,
    too_many_rows: Error,
}

impl StoredRows {
    fn take(&mut self, mut wanted: usize) -> Result<RecordBatch> {
        let mut slices = Vec::new();
        while wanted > 0 || slices.is_empty() {
            let rows = self.rest.take().map_or_else(|| self.next_frame(), Ok)?;
            let taken = wanted.min(rows.num_rows());
            self.rest = (taken < rows.num_rows()).then(|| rows.slice(taken, rows.num_rows() - taken));
            slices.push(rows.slice(0, taken));
            wanted -= taken;
        }
        arrow_select::concat::concat_batches(slices[0].schema_ref(), &slices).map_err(|_| self.frames.file().damaged())
    }

    fn next_frame(&mut self) -> Result<RecordBatch> {
        let frame = self.frames.next().ok_or_else(|| self.too_many_rows.clone())??;
        let rows = StreamReader::try_new(&frame[..], None).ok().and_then(|mut stream| stream.next()?.ok());
        rows.ok_or_else(|| self.frames.file().damaged())
    }
}
