//! Serializes an input's lists of numbers, such as ids or embeddings, as their own bytes.
//!
//! Arrow's row format would take ten bytes for an `int32`, and work on each. Here a row is a little-endian `u32`, which is 0
//! for a null and else one more than its length, and a byte that says whether any item is null. Its values follow, and then,
//! if any is null, a byte for each that says whether it is valid.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, ListArray, make_array};
use arrow_buffer::{Buffer, MutableBuffer, NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, FieldRef};

use crate::batch::import::{ListOffsets, open_list};
use crate::sink::schema::contiguous_item;

/// The field of the items, if these are lists of numbers.
pub fn number_item(data_type: &DataType) -> Option<&FieldRef> {
    contiguous_item(data_type).filter(|item| item.data_type().is_primitive())
}

fn width(item: &DataType) -> usize {
    item.primitive_width().unwrap_or(0)
}

pub struct NumberLists {
    offsets: ListOffsets,
    null_rows: Option<NullBuffer>,
    values: Buffer,
    width: usize,
    null_items: Option<NullBuffer>,
}

impl NumberLists {
    /// `None` if these are not [lists of numbers](number_item).
    pub fn new(lists: &ArrayRef) -> Option<Self> {
        let width = width(number_item(lists.data_type())?.data_type());
        let (offsets, items) = open_list(lists)?;
        let items = items.to_data();
        let (values, null_items) = (items.buffers()[0].slice(items.offset() * width), items.nulls().cloned());
        Some(Self { offsets, null_rows: lists.nulls().cloned(), values, width, null_items })
    }

    pub fn serialize(&self, row: usize, write: &mut dyn FnMut(&[u8])) {
        let is_valid = self.null_rows.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let items = if is_valid { self.offsets.range(row) } else { 0..0 };
        let nulls = self.null_items.as_ref().map(|nulls| nulls.slice(items.start, items.len()));
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        write(&(u32::from(is_valid) + items.len() as u32).to_le_bytes());
        write(&[nulls.is_some().into()]);
        let values = &self.values[items.start * self.width..items.end * self.width];
        let Some(nulls) = nulls else { return write(values) };
        // What lies under a null is arbitrary, and must not reach a digest.
        let zero = vec![0; self.width];
        values.chunks(self.width).zip(&nulls).for_each(|(value, is_valid)| write(if is_valid { value } else { &zero }));
        nulls.iter().for_each(|is_valid| write(&[is_valid.into()]));
    }
}

/// Turns serialized rows back into plain lists, which Parquet stores as it does the other kinds.
pub struct NumberListsBuilder {
    item: FieldRef,
    lengths: Vec<usize>,
    null_rows: NullBufferBuilder,
    values: MutableBuffer,
    null_items: NullBufferBuilder,
}

impl NumberListsBuilder {
    pub fn new(item: &FieldRef) -> Self {
        let (null_rows, null_items) = (NullBufferBuilder::new(0), NullBufferBuilder::new(0));
        Self { item: item.clone(), lengths: Vec::new(), null_rows, values: MutableBuffer::new(0), null_items }
    }

    /// Adds the row at the start of `bytes`, and returns the rest.
    pub fn push<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (&[a, b, c, d, has_nulls], rest) = bytes.split_first_chunk().expect("its frame had its checksum");
        let len = (u32::from_le_bytes([a, b, c, d]) as usize).checked_sub(1);
        self.null_rows.append(len.is_some());
        let len = len.unwrap_or(0);
        self.lengths.push(len);
        let (values, rest) = rest.split_at(len * width(self.item.data_type()));
        self.values.extend_from_slice(values);
        let (are_valid, rest) = rest.split_at(if has_nulls == 1 { len } else { 0 });
        are_valid.iter().for_each(|&is_valid| self.null_items.append(is_valid == 1));
        self.null_items.append_n_non_nulls(len - are_valid.len());
        rest
    }

    /// Returns the rows so far, and starts again empty.
    pub fn take(&mut self) -> Result<ArrayRef, ArrowError> {
        let Self { item, lengths, mut null_rows, values, mut null_items } =
            std::mem::replace(self, Self::new(&self.item));
        let items = ArrayData::builder(item.data_type().clone()).len(lengths.iter().sum()).add_buffer(values.into());
        let items = make_array(items.nulls(null_items.finish()).build()?);
        Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), items, null_rows.finish())?))
    }
}
