//! Permutes the rows of one output file.
//!
//! Each row gets a random key from the file's [`Order`], is serialized, and waits in a [`Sorter`] until the part ends.
//! A serialized row holds each flat column (whether it is null, its axes, its values), then all Arrow columns in
//! Arrow's row format.

mod order;
mod sorter;

use arrow_array::ArrayRef;
use arrow_row::{RowConverter, SortField};

use order::Order;
pub use sorter::Sorter;

use super::row_group::cannot_encode;
use super::rows::{BufferBuilder, Column, Rows, already_encoded};
use super::schema::{OutputField, Representation};
use crate::batch::{DType, HostColumn, LayoutBuilder};
use crate::error::Result;
use crate::gpu::HostPool;

/// The most rows in one shuffled batch, however small they are.
const BATCH_ROWS: usize = 1 << 17;

pub struct Shuffle {
    seed: u64,
    representations: Vec<Representation>,
    converter: RowConverter,
}

/// A batch's rows, ready to be sorted.
pub struct KeyedRows {
    keys: Vec<u64>,
    flat: Vec<HostColumn>,
    /// `None` if there are no Arrow columns.
    arrow: Option<arrow_row::Rows>,
}

impl Shuffle {
    pub fn new<'a>(seed: u64, fields: impl Iterator<Item = &'a OutputField> + Clone) -> Result<Self> {
        let arrow = fields.clone().filter(|output| output.representation == Representation::Arrow);
        let converter =
            RowConverter::new(arrow.map(|output| SortField::new(output.field.data_type().clone())).collect());
        Ok(Self {
            seed,
            representations: fields.map(|output| output.representation).collect(),
            converter: converter.map_err(cannot_encode)?,
        })
    }

    pub fn add_keys(&self, rows: Rows, source_file: &str, source_rows: impl Iterator<Item = u64>) -> Result<KeyedRows> {
        let (mut flat, mut arrays) = (Vec::new(), Vec::new());
        for column in rows.columns {
            match column {
                Column::Flat(column) => flat.push(column),
                Column::Arrow(array) => arrays.push(array),
                Column::Encoded(_) => return Err(already_encoded()),
            }
        }
        let arrow = (!arrays.is_empty()).then(|| self.converter.convert_columns(&arrays));
        let order = Order::new(self.seed, source_file);
        let keys = source_rows.map(|row| order.key(row)).collect();
        Ok(KeyedRows { keys, flat, arrow: arrow.transpose().map_err(cannot_encode)? })
    }

    /// Calls `each` with batches of the shuffled rows, each of about `batch_bytes`.
    pub fn drain(
        &self,
        sorter: Sorter,
        pool: &HostPool,
        batch_bytes: usize,
        mut each: impl FnMut(Rows) -> Result<()>,
    ) -> Result<()> {
        let mut builder = RowsBuilder::new(self, pool, batch_bytes);
        sorter.drain(&mut |serialized| {
            if builder.rows == BATCH_ROWS || (builder.rows > 0 && builder.bytes + serialized.len() > batch_bytes) {
                each(std::mem::replace(&mut builder, RowsBuilder::new(self, pool, batch_bytes)).finish()?)?;
            }
            builder.push(serialized)
        })?;
        if builder.rows > 0 { each(builder.finish()?) } else { Ok(()) }
    }
}

impl KeyedRows {
    pub fn bytes(&self) -> usize {
        let flat: usize = self.flat.iter().map(|column| column.bytes.len()).sum();
        flat + size_of_val(self.keys.as_slice()) + self.arrow.as_ref().map_or(0, arrow_row::Rows::size)
    }

    pub fn add_to(&self, sorter: &mut Sorter) -> Result<()> {
        let mut shapes: Vec<u32> = Vec::new();
        for (row, &key) in self.keys.iter().enumerate() {
            shapes.clear();
            for layout in self.flat.iter().map(|column| &column.layout) {
                shapes.push(layout.is_valid(row).into());
                shapes.extend((0..layout.rank()).map(|axis| layout.axis(row, axis) as u32));
            }
            let mut slices: Vec<&[u8]> = vec![bytemuck::cast_slice(&shapes)];
            for column in &self.flat {
                let (range, size) = (column.layout.range(row), column.dtype.size());
                slices.push(&column.bytes[range.start * size..range.end * size]);
            }
            slices.extend(self.arrow.as_ref().map(|rows| rows.row(row).data()));
            sorter.push(key, &slices)?;
        }
        Ok(())
    }
}

/// Turns serialized rows back into columns.
struct RowsBuilder<'a> {
    shuffle: &'a Shuffle,
    flat: Vec<FlatBuilder>,
    arrow: arrow_row::Rows,
    parser: arrow_row::RowParser,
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

impl<'a> RowsBuilder<'a> {
    fn new(shuffle: &'a Shuffle, pool: &HostPool, batch_bytes: usize) -> Self {
        let flat = |representation: &Representation| {
            let &Representation::Flat { dtype, rank, .. } = representation else { return None };
            let values = BufferBuilder::new(pool, batch_bytes);
            Some(FlatBuilder { dtype, layout: LayoutBuilder::new(rank, 0), values, shape: vec![0; rank] })
        };
        let (arrow, parser) = (shuffle.converter.empty_rows(0, 0), shuffle.converter.parser());
        Self {
            shuffle,
            flat: shuffle.representations.iter().filter_map(flat).collect(),
            arrow,
            parser,
            rows: 0,
            bytes: 0,
        }
    }

    fn push(&mut self, serialized: &[u8]) -> Result<()> {
        let words: usize = self.flat.iter().map(|column| 1 + column.shape.len()).sum();
        let (shapes, mut rest) = serialized.split_at(words * size_of::<u32>());
        let mut shapes = shapes.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word) as usize);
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
        self.arrow.push(self.parser.parse(rest));
        self.rows += 1;
        self.bytes += serialized.len();
        Ok(())
    }

    fn finish(self) -> Result<Rows> {
        let arrays: Vec<ArrayRef> = self.shuffle.converter.convert_rows(&self.arrow).map_err(cannot_encode)?;
        let mut arrays = arrays.into_iter().map(|array| Ok(Column::Arrow(array)));
        let mut flat = self.flat.into_iter().map(|mut column| {
            Ok(Column::Flat(HostColumn::new(column.layout.finish()?, column.dtype, column.values.take())))
        });
        let next = |representation: &Representation| {
            if *representation == Representation::Arrow { arrays.next() } else { flat.next() }
        };
        Ok(Rows { columns: self.shuffle.representations.iter().filter_map(next).collect::<Result<_>>()? })
    }
}
