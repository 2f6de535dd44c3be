//! Reads Arrow IPC, as a file (Feather) or as the stream that `datasets` caches.
//!
//! A record batch is already in columns, so the reader decodes each one as it reaches it. A raw batch is a list of
//! slices of record batches.

mod messages;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_ipc::MetadataVersion;
use arrow_ipc::reader::FileDecoder;
use arrow_schema::{DataType, Field, Fields, Schema};
use arrow_select::concat::concat_batches;

use self::messages::MessageReader;
use super::categories::has_dictionary;
use super::columns::FileColumns;
use super::file::InputFile;
use super::reader::{LoadOptions, OnLongRow, RESERVED_PER_DECODED_BYTE, ROW_OVERHEAD, RawBatch, Reader};
use crate::batch::{Batch, Origin, import};
use crate::error::Result;
use crate::plan::Plan;

/// The memory that [`SizedRows`] takes for each row while it measures them.
const SIZING_BYTES_PER_ROW: usize = 24;

pub(super) fn schema(input: &InputFile) -> Result<Schema> {
    MessageReader::open(input).map(|(schema, _)| schema)
}

pub(super) fn open(input: &InputFile, plan: &Arc<Plan>) -> Result<Box<dyn Reader>> {
    let (Schema { fields, .. }, messages) = MessageReader::open(input)?;
    let columns = FileColumns::find(input, &fields, plan)?;
    let needed: BTreeSet<usize> = columns.found.iter().flatten().map(|found| found.index).collect();
    let has_dictionary = needed.iter().any(|&index| has_dictionary(&fields[index]));
    let schema = Schema::new(fields.iter().map(|field| import::map_types(field, &as_binary)).collect::<Fields>());
    // V1 lets each message state its own version.
    let decoder = FileDecoder::new(Arc::new(schema), MetadataVersion::V1).with_projection(needed.into_iter().collect());
    let file = Arc::new(IpcFile { input: input.clone(), columns, has_dictionary, plan: plan.clone() });
    Ok(Box::new(IpcReader { file, messages, decoder, current: None, rows: 0, reported: 0 }))
}

/// Reads strings as binary, which has the same layout. The decoder's own check of UTF-8 would fail the whole file
/// without naming the row.
fn as_binary(data_type: DataType) -> DataType {
    match data_type {
        DataType::Utf8 => DataType::Binary,
        DataType::LargeUtf8 => DataType::LargeBinary,
        DataType::Utf8View => DataType::BinaryView,
        other => other,
    }
}

struct IpcFile {
    input: InputFile,
    columns: FileColumns,
    /// Record batches are then not joined, because the keys might not count the values of several dictionaries.
    has_dictionary: bool,
    plan: Arc<Plan>,
}

struct IpcReader {
    file: Arc<IpcFile>,
    messages: MessageReader,
    decoder: FileDecoder,
    /// The record batch whose rows come next. `None` before the first and after the last.
    current: Option<SizedRows>,
    rows: u64,
    reported: u64,
}

impl IpcReader {
    /// Moves on to the next record batch that has rows.
    fn advance(&mut self) -> Result<()> {
        self.current = None;
        while let Some(message) = self.messages.next()? {
            let decoded = if message.is_dictionary {
                self.decoder.read_dictionary(&message.block, &message.bytes).map(|()| None)
            } else {
                self.decoder.read_record_batch(&message.block, &message.bytes)
            };
            if let Some(rows) =
                decoded.map_err(|error| self.messages.damaged(error))?.filter(|rows| rows.num_rows() > 0)
            {
                // Columns that are not compressed are slices of the message, so they keep all of it in memory.
                let kept_bytes = if message.bytes.strong_count() > 1 { message.bytes.len() } else { 0 };
                self.current = Some(SizedRows::new(rows, kept_bytes));
                break;
            }
        }
        Ok(())
    }

    fn gather(&mut self, target: usize) -> Result<Option<Box<dyn RawBatch>>> {
        if self.rows == 0 {
            self.advance()?;
        }
        let (mut slices, mut decoded_bytes) = (Vec::new(), 0);
        while let Some(current) = &mut self.current
            && let Some(slice) = current.take(target, &mut decoded_bytes)
        {
            slices.push(slice);
            if current.next == current.rows.num_rows() {
                self.advance()?;
            }
            if self.file.has_dictionary {
                break;
            }
        }
        let position = if self.current.is_some() { self.messages.position } else { self.file.input.object.len() };
        let stored_bytes = position.saturating_sub(self.reported);
        self.reported += stored_bytes;
        let batch = IpcBatch { file: self.file.clone(), slices, first_row: self.rows, decoded_bytes, stored_bytes };
        self.rows = batch.rows().end;
        Ok((!batch.slices.is_empty()).then(|| Box::new(batch) as _))
    }
}

impl Reader for IpcReader {
    fn next_watching(&mut self, target_bytes: usize, _: OnLongRow) -> Result<Option<Box<dyn RawBatch>>> {
        self.file.input.clone().catch_damage(|| self.gather(target_bytes))
    }

    fn held_bytes(&self, _target_bytes: usize) -> usize {
        // The next record batch is decoded while raw batches still use the one before it.
        let sizes = self.messages.sizes();
        let record_batches = sizes.decoded * sizes.record_batches.min(2);
        sizes.dictionaries + record_batches + sizes.compressed + sizes.rows * SIZING_BYTES_PER_ROW
    }
}

/// A record batch, with the size of each row once dictionaries and views are expanded.
struct SizedRows {
    rows: RecordBatch,
    /// The bytes of each row's strings, if there are any.
    text: Vec<usize>,
    /// Each row's equal share of all other bytes.
    per_row: usize,
    next: usize,
}

impl SizedRows {
    /// `kept_bytes` is the size of the message that `rows` keep in memory. What the needed columns do not account for
    /// is shared among the rows, so that a batch of a few narrow columns cannot keep much of a wide file.
    fn new(rows: RecordBatch, kept_bytes: usize) -> Self {
        let mut sized = Self { text: Vec::new(), per_row: ROW_OVERHEAD as usize, next: 0, rows: rows.clone() };
        rows.columns().iter().for_each(|column| sized.add(column));
        let counted = sized.per_row.saturating_mul(rows.num_rows()).saturating_add(sized.text.iter().sum());
        sized.per_row += kept_bytes.saturating_sub(counted) / RESERVED_PER_DECODED_BYTE as usize / rows.num_rows();
        sized
    }

    fn add(&mut self, array: &dyn Array) {
        if let Some(parent) = array.as_struct_opt() {
            parent.columns().iter().for_each(|child| self.add(child));
        } else if !array.data_type().is_null() && import::is_text(&Field::new("", array.data_type().clone(), true)) {
            self.text.resize(array.len(), 0);
            let lengths = import::byte_rows(array).into_iter().map(|row| row.map_or(0, <[u8]>::len));
            self.text.iter_mut().zip(lengths).for_each(|(total, len)| *total += len);
        } else {
            self.per_row += array.to_data().get_slice_memory_size().unwrap_or(0) / array.len();
        }
    }

    /// Takes rows for a batch that has `decoded_bytes` so far, and adds their sizes to that until it reaches `target`.
    /// A row that is larger than `target` gets a batch of its own, so that it is not copied to be joined with others.
    fn take(&mut self, target: usize, decoded_bytes: &mut usize) -> Option<RecordBatch> {
        let start = self.next;
        while self.next < self.rows.num_rows() {
            let row_bytes = self.per_row + self.text.get(self.next).unwrap_or(&0);
            if *decoded_bytes > 0 && row_bytes.max(*decoded_bytes) >= target {
                break;
            }
            *decoded_bytes += row_bytes;
            self.next += 1;
        }
        (self.next > start).then(|| self.rows.slice(start, self.next - start))
    }
}

struct IpcBatch {
    file: Arc<IpcFile>,
    slices: Vec<RecordBatch>,
    first_row: u64,
    decoded_bytes: usize,
    stored_bytes: u64,
}

impl RawBatch for IpcBatch {
    fn rows(&self) -> Range<u64> {
        self.first_row..self.first_row + self.slices.iter().map(|slice| slice.num_rows() as u64).sum::<u64>()
    }

    fn decoded_bytes(&self) -> usize {
        self.decoded_bytes
    }

    fn stored_bytes(&self) -> u64 {
        self.stored_bytes
    }

    fn load(&self, options: &LoadOptions) -> Result<Batch> {
        let IpcFile { input, columns, plan, .. } = self.file.as_ref();
        input.catch_damage(|| {
            let rows = concat_batches(&self.slices[0].schema(), &self.slices)
                .map_err(|error| input.error_from(error.to_string(), error))?;
            let origin = Origin { file: input.name.clone(), first_row: self.first_row, lines: None };
            let mut batch = options.new_batch(rows.num_rows(), origin, plan);
            columns.put(&Vec::from_iter(0..plan.inputs.len()), &rows, plan, &mut batch)?;
            Ok(batch)
        })
    }
}
