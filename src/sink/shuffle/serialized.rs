//! Rows as bytes, so that a shuffle can move each one by itself. Numbers are little-endian.
//!
//! A row of an output that holds only tokens is a [`Sequence`](crate::sink::documents::Sequence). Any other starts with
//! `u32`s: its number of tokens, and for each flat column whether it has a value, and its axes. The values of the flat
//! columns follow, then any [lists of numbers](super::number_lists), and then all other columns in Arrow's row format.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use arrow_row::{RowConverter, SortField};
use arrow_schema::FieldRef;

use super::number_lists::{NumberLists, NumberListsBuilder, number_item};
use crate::batch::{DType, HostColumn, LayoutBuilder};
use crate::error::Result;
use crate::gpu::HostPool;
use crate::sink::documents::Documents;
use crate::sink::row_group::cannot_encode;
use crate::sink::rows::{BufferBuilder, Column, Rows, already_encoded};
use crate::sink::schema::{OutputField, Representation};

/// The most rows in one shuffled batch, however small they are.
const BATCH_ROWS: usize = 1 << 17;
/// A pool never frees smaller buffers than this, and a shuffle may hold very many.
const MIN_POOLED_BYTES: usize = 512 << 10;

/// The kept rows of one batch.
pub struct SerializedRows {
    pub buffer: Buffer,
    /// The memory that `buffer` keeps in use.
    pub footprint: usize,
    pub rows: Vec<RowPlace>,
}

/// Where a row comes from, and where it goes.
#[derive(Clone, Copy)]
pub struct RowPlace {
    pub source_row: u64,
    pub split: usize,
    pub tokens: u32,
    /// Its size in the buffer, where the rows follow each other.
    pub bytes: usize,
}

impl SerializedRows {
    pub fn of_documents(documents: &Documents, rows: Vec<RowPlace>, pool: &HostPool) -> Result<Self> {
        Self::new(rows, pool, |row, write| documents.serialize(row, write))
    }

    /// `serialize` is given each row's index twice, to measure it and to write it, and a function that takes its bytes.
    fn new(mut rows: Vec<RowPlace>, pool: &HostPool, serialize: impl Fn(usize, &mut dyn FnMut(&[u8]))) -> Result<Self> {
        for (index, row) in rows.iter_mut().enumerate() {
            serialize(index, &mut |bytes| row.bytes += bytes.len());
        }
        let len = rows.iter().map(|row| row.bytes).sum();
        let fill = |mut rest: &mut [u8]| {
            let mut write =
                |bytes: &[u8]| rest.split_off_mut(..bytes.len()).expect("it was measured").copy_from_slice(bytes);
            (0..rows.len()).for_each(|index| serialize(index, &mut write));
        };
        let (footprint, buffer) = if len < MIN_POOLED_BYTES {
            let mut bytes = vec![0; len];
            fill(&mut bytes);
            (len, Buffer::from_vec(bytes))
        } else {
            let mut bytes = pool.take(len)?;
            fill(&mut bytes);
            (bytes.capacity(), bytes.freeze(len))
        };
        Ok(Self { buffer, footprint, rows })
    }

    pub fn bytes(&self) -> usize {
        self.footprint + size_of_val(self.rows.as_slice())
    }
}

/// How the rows of a plain Parquet output are serialized.
pub struct ColumnFormat {
    fields: Vec<OutputField>,
    converter: RowConverter,
}

impl ColumnFormat {
    pub fn new(fields: &[OutputField]) -> Result<Self> {
        let arrow = fields.iter().filter(|output| output.representation == Representation::Arrow);
        let arrow = arrow.filter(|output| item_of_number_lists(output).is_none());
        let converter =
            RowConverter::new(arrow.map(|output| SortField::new(output.field.data_type().clone())).collect());
        Ok(Self { fields: fields.to_vec(), converter: converter.map_err(cannot_encode)? })
    }

    pub fn serialize(&self, rows: Rows, places: Vec<RowPlace>, pool: &HostPool) -> Result<SerializedRows> {
        let (mut flat, mut lists, mut arrays) = (Vec::new(), Vec::new(), Vec::new());
        for column in rows.columns {
            match column {
                Column::Flat(column) => flat.push(column),
                Column::Sliced(column) => flat.push(column.to_flat()),
                Column::Arrow(array) => match NumberLists::new(&array) {
                    Some(numbers) => lists.push(numbers),
                    None => arrays.push(array),
                },
                Column::Encoded(_) => return Err(already_encoded()),
            }
        }
        let arrow = (!arrays.is_empty()).then(|| self.converter.convert_columns(&arrays));
        let arrow = arrow.transpose().map_err(cannot_encode)?;
        let tokens: Vec<u32> = places.iter().map(|place| place.tokens).collect();
        SerializedRows::new(places, pool, |row, write| {
            write(&tokens[row].to_le_bytes());
            for layout in flat.iter().map(|column| &column.layout) {
                write(&u32::from(layout.is_valid(row)).to_le_bytes());
                (0..layout.rank()).for_each(|axis| write(&(layout.axis(row, axis) as u32).to_le_bytes()));
            }
            flat.iter().for_each(|column| write(column.row_bytes(row)));
            lists.iter().for_each(|lists| lists.serialize(row, write));
            arrow.iter().for_each(|rows| write(rows.row(row).data()));
        })
    }
}

/// The field of the items, if the column is an Arrow array of lists of numbers.
fn item_of_number_lists(output: &OutputField) -> Option<&FieldRef> {
    number_item(output.field.data_type()).filter(|_| output.representation == Representation::Arrow)
}

/// Turns serialized rows back into columns.
pub struct RowsBuilder {
    format: Arc<ColumnFormat>,
    flat: Vec<FlatBuilder>,
    lists: Vec<NumberListsBuilder>,
    arrow: arrow_row::Rows,
    parser: arrow_row::RowParser,
    /// About the size of the batches to make.
    batch_bytes: usize,
    rows: usize,
    bytes: usize,
}

struct FlatBuilder {
    dtype: DType,
    layout: LayoutBuilder,
    values: BufferBuilder,
    /// The shape of the row being read.
    shape: Vec<usize>,
}

impl RowsBuilder {
    pub fn new(format: &Arc<ColumnFormat>, pool: &HostPool, batch_bytes: usize) -> Self {
        let flat = |output: &OutputField| {
            let Representation::Flat { dtype, rank, .. } = output.representation else { return None };
            let values = BufferBuilder::new(pool, batch_bytes);
            Some(FlatBuilder { dtype, layout: LayoutBuilder::new(rank, 0), values, shape: vec![0; rank] })
        };
        let (arrow, parser) = (format.converter.empty_rows(0, 0), format.converter.parser());
        let flat = format.fields.iter().filter_map(flat).collect();
        let lists = format.fields.iter().filter_map(item_of_number_lists).map(NumberListsBuilder::new).collect();
        Self { format: format.clone(), flat, lists, arrow, parser, batch_bytes, rows: 0, bytes: 0 }
    }

    /// Whether the rows so far should be taken before this one is added.
    pub fn is_full_for(&self, serialized: &[u8]) -> bool {
        self.rows == BATCH_ROWS || (self.rows > 0 && self.bytes + serialized.len() > self.batch_bytes)
    }

    /// Returns the row's number of tokens.
    pub fn push(&mut self, serialized: &[u8]) -> Result<usize> {
        let words = 1 + self.flat.iter().map(|column| 1 + column.shape.len()).sum::<usize>();
        let (shapes, mut rest) = serialized.split_at(words * size_of::<u32>());
        let mut shapes = shapes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word) as usize);
        let tokens = shapes.next().unwrap_or(0);
        for column in &mut self.flat {
            let is_valid = shapes.next() == Some(1);
            column.shape.iter_mut().zip(&mut shapes).for_each(|(axis, len)| *axis = len);
            if is_valid {
                column.layout.push(&column.shape)
            } else {
                column.layout.push_null()
            }
            let values;
            (values, rest) = rest.split_at(column.shape.iter().product::<usize>() * column.dtype.size());
            column.values.extend(values)?;
        }
        let rest = self.lists.iter_mut().fold(rest, |rest, lists| lists.push(rest));
        self.arrow.push(self.parser.parse(rest));
        self.rows += 1;
        self.bytes += serialized.len();
        Ok(tokens)
    }

    /// Returns the rows so far, and starts again empty.
    pub fn take(&mut self) -> Result<Rows> {
        let arrays: Vec<ArrayRef> = self.format.converter.convert_rows(&self.arrow).map_err(cannot_encode)?;
        (self.arrow, self.rows, self.bytes) = (self.format.converter.empty_rows(0, 0), 0, 0);
        let mut arrays = arrays.into_iter().map(|array| Ok(Column::Arrow(array)));
        let mut flat = self.flat.iter_mut().map(|column| {
            let layout = std::mem::replace(&mut column.layout, LayoutBuilder::new(column.shape.len(), 0));
            Ok(Column::Flat(HostColumn::new(layout.finish()?, column.dtype, column.values.take())))
        });
        let mut lists = self.lists.iter_mut().map(|lists| lists.take().map(Column::Arrow).map_err(cannot_encode));
        let next = |output: &OutputField| match output.representation {
            Representation::Arrow if item_of_number_lists(output).is_some() => lists.next(),
            Representation::Arrow => arrays.next(),
            Representation::Flat { .. } => flat.next(),
        };
        Ok(Rows { columns: self.format.fields.iter().filter_map(next).collect::<Result<_>>()? })
    }
}
