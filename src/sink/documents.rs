//! Rows of tokens as documents, for the outputs that hold only tokens.

use std::ops::Range;

use arrow_buffer::{Buffer, MutableBuffer};
use smallvec::SmallVec;

use super::rows::{Column, Rows};
use crate::batch::{DType, HostColumn, Layout};
use crate::error::{Error, Result};

pub const TOKENS_WRITTEN: &str = "tokens_written";

/// The rows of one batch. None is empty.
pub struct Documents {
    /// The ids, and then each column that has a value for every token.
    columns: Vec<HostColumn>,
    source_rows: Vec<u64>,
}

/// A document, or consecutive tokens of one. Serialized, it is its row's number as a little-endian `u64`, and then the
/// values of one column after another.
#[derive(Clone)]
pub struct Sequence {
    /// The index of its input among those of the file that is being written.
    pub source: u32,
    pub source_row: u64,
    pub tokens: usize,
    /// The bytes of its values in each column.
    pub columns: SmallVec<[Buffer; 2]>,
    /// Whether those lie in memory that the shuffle holds anyway, so that keeping them costs nothing.
    pub is_held: bool,
}

impl Documents {
    /// Takes up to `max_tokens` of each row.
    pub fn new(rows: Rows, source_rows: Vec<u64>, max_tokens: usize) -> Result<Self> {
        let flat = |column| match column {
            Column::Flat(values) => Ok(cut(values, max_tokens)),
            _ => Err(Error::internal("these rows are not documents")),
        };
        Ok(Self { columns: rows.columns.into_iter().map(flat).collect::<Result<_>>()?, source_rows })
    }

    pub fn tokens(&self) -> usize {
        self.columns[0].layout.values()
    }

    pub fn bytes(&self) -> usize {
        self.columns.iter().map(|column| column.bytes.len()).sum::<usize>() + size_of_val(&self.source_rows[..])
    }

    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        (0..self.source_rows.len()).map(|row| self.columns[0].layout.range(row).len())
    }

    /// Slices of the columns, without a copy.
    pub fn values(&self, tokens: Range<usize>) -> SmallVec<[Buffer; 2]> {
        let slice = |column: &HostColumn| {
            column.bytes.slice_with_length(tokens.start * column.dtype.size(), tokens.len() * column.dtype.size())
        };
        self.columns.iter().map(slice).collect()
    }

    /// What each document has of these tokens.
    pub fn sequences(&self, tokens: Range<usize>) -> impl Iterator<Item = Sequence> {
        let layout = &self.columns[0].layout;
        let first = layout.offsets()[1..].partition_point(|&end| end as usize <= tokens.start);
        (first..layout.rows()).map_while(move |row| {
            let within = layout.range(row).start.max(tokens.start)..layout.range(row).end.min(tokens.end);
            let (source_row, tokens) = (self.source_rows[row], within.len());
            (tokens > 0).then(|| Sequence {
                source: 0,
                source_row,
                tokens,
                columns: self.values(within),
                is_held: false,
            })
        })
    }

    pub fn serialize(&self, row: usize, write: &mut dyn FnMut(&[u8])) {
        write(&self.source_rows[row].to_le_bytes());
        self.columns.iter().for_each(|column| write(column.row_bytes(row)));
    }
}

fn cut(column: HostColumn, max_values: usize) -> HostColumn {
    let (rows, size) = (0..column.layout.rows(), column.dtype.size());
    if rows.clone().all(|row| column.layout.range(row).len() <= max_values) {
        return column;
    }
    let (mut offsets, mut bytes) = (vec![0], MutableBuffer::new(0));
    for row in rows {
        bytes.extend_from_slice(&column.row_bytes(row)[..column.layout.range(row).len().min(max_values) * size]);
        offsets.push((bytes.len() / size) as u32);
    }
    HostColumn::new(Layout::lists(offsets, None), column.dtype, bytes.into())
}

impl Sequence {
    /// Reads a serialized sequence whose columns have these types, without a copy.
    pub fn parse(source: u32, bytes: &Buffer, dtypes: &[DType], is_held: bool) -> Self {
        let mut start = size_of::<u64>();
        let source_row = bytemuck::pod_read_unaligned::<u64>(&bytes[..start]).to_le();
        let tokens = (bytes.len() - start) / dtypes.iter().map(|dtype| dtype.size()).sum::<usize>();
        let column = |dtype: &DType| {
            start += tokens * dtype.size();
            bytes.slice_with_length(start - tokens * dtype.size(), tokens * dtype.size())
        };
        Self { source, source_row, tokens, columns: dtypes.iter().map(column).collect(), is_held }
    }

    /// The size of its values.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(Buffer::len).sum()
    }

    /// Its bytes, and what an allocation for each column costs.
    pub fn footprint(&self) -> usize {
        const OVERHEAD: usize = 80;
        self.bytes() + self.columns.len() * OVERHEAD
    }

    /// Cuts off its first `tokens`, and returns them.
    pub fn take_front(&mut self, tokens: usize) -> Self {
        let cut = |column: &mut Buffer| {
            let front = column.slice_with_length(0, column.len() / self.tokens * tokens);
            column.advance(front.len());
            front
        };
        let columns = self.columns.iter_mut().map(cut).collect();
        self.tokens -= tokens;
        Self { columns, tokens, ..*self }
    }

    /// Copies its values, because a slice would keep a whole batch's buffer out of its pool.
    pub fn detach(&mut self) {
        if !self.is_held {
            self.columns.iter_mut().for_each(|column| *column = Buffer::from_vec(column.to_vec()));
        }
    }
}
