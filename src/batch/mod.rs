//! Consecutive rows of one input file, on their way through the stages.
//!
//! A [`Batch`] holds one entry for each column of the plan. A column that a stage reads or makes is flat values and a
//! [`Layout`], as a [`HostColumn`], a [`DeviceColumn`] or both. One that only passes through stays an Arrow array.
//! Dropping a row only clears its entry in a mask. The output leaves such rows out when it gathers the columns.

mod arrow_types;
mod column;
mod drops;
mod dtype;
mod export;
pub mod import;
mod layout;
mod rows;
mod simd;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::NullBuffer;

pub use arrow_types::{arrow_type, item, list_of};
pub use column::{DeviceColumn, EncodedColumn, HostColumn, OutputColumn};
pub use drops::DroppedRow;
pub use dtype::{DType, DeclaredTensor, Element, TensorType};
pub use export::group_items;
pub use layout::{Layout, LayoutBuilder, MAX_VALUES, product};
pub use rows::{BadRow, BatchCounts, Origin, StageCounts};

use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::gpu::{HostBuf, HostPool, Slot};
use crate::memory::Budget;

/// A column's index in the plan and in each batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ColumnId(pub usize);

pub type EncodedColumns = Vec<(ColumnId, Box<dyn EncodedColumn>)>;

/// One column, in each form that the batch has it in.
#[derive(Default)]
struct ColumnCopies {
    arrow: Option<ArrayRef>,
    encoded: Option<Box<dyn EncodedColumn>>,
    host: Option<HostColumn>,
    device: Option<DeviceColumn>,
    output: Option<Box<dyn OutputColumn>>,
}

pub struct Batch {
    origin: Origin,
    input_table: usize,
    columns: Vec<ColumnCopies>,
    keep: Vec<bool>,
    drops: Vec<DroppedRow>,
    /// The index of the stage that is running, or `None` while the batch is loaded.
    stage: Option<usize>,
    bad_rows: Vec<BadRow>,
    counts: BatchCounts,
    pool: HostPool,
    max_array_bytes: usize,
    cache_bytes: usize,
    scratch_memory: Option<Budget>,
    cancel: Cancel,
}

impl Batch {
    /// A batch with no columns yet.
    pub fn new(rows: usize, origin: Origin, pool: &HostPool) -> Self {
        Self {
            origin,
            input_table: 0,
            columns: Vec::new(),
            keep: vec![true; rows],
            drops: Vec::new(),
            stage: None,
            bad_rows: Vec::new(),
            counts: BatchCounts { rows_in: rows as u64, ..BatchCounts::default() },
            pool: pool.clone(),
            max_array_bytes: usize::MAX,
            cache_bytes: usize::MAX,
            scratch_memory: None,
            cancel: Cancel::default(),
        }
    }

    /// A batch with no columns, for running a stage on the side. It has this one's pool, stop flag and cache size,
    /// and the places of its first `rows` rows.
    pub fn scratch(&self, rows: usize) -> Self {
        let origin = self.origin.slice(0..rows);
        Self { cancel: self.cancel.clone(), cache_bytes: self.cache_bytes, ..Self::new(rows, origin, &self.pool) }
    }

    pub fn rows(&self) -> usize {
        self.keep.len()
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    pub fn set_file_name(&mut self, name: Arc<str>) {
        self.origin.file = name;
    }

    /// The index of the `[[input]]` table that its file belongs to. It is 0 under a lone `[input]`.
    pub fn input_table(&self) -> usize {
        self.input_table
    }

    pub fn set_input_table(&mut self, index: usize) {
        self.input_table = index;
    }

    pub fn pool(&self) -> &HostPool {
        &self.pool
    }

    pub fn set_cache_bytes(&mut self, bytes: usize) {
        self.cache_bytes = bytes;
    }

    /// The most that a stage may keep from batch to batch for each thread. It is the same for every batch of a run.
    pub fn cache_bytes(&self) -> usize {
        self.cache_bytes
    }

    pub fn set_scratch_memory(&mut self, budget: &Budget) {
        self.scratch_memory = Some(budget.clone());
    }

    /// What the stages of all threads share for their work on single rows. `None` outside a run.
    pub fn scratch_memory(&self) -> Option<&Budget> {
        self.scratch_memory.as_ref()
    }

    pub fn set_cancel(&mut self, cancel: &Cancel) {
        self.cancel = cancel.clone();
    }

    /// The run's stop flag. A stage checks it often enough to stop within a moment, even inside one huge row.
    pub fn cancel(&self) -> &Cancel {
        &self.cancel
    }

    /// Limits the size of any one array that a stage makes. The engine splits a batch that would exceed it.
    pub fn set_max_array_bytes(&mut self, bytes: usize) {
        self.max_array_bytes = bytes;
    }

    /// Call before making an array that can be much larger than its input. A single row always passes, since it cannot
    /// be split.
    pub fn check_size(&self, bytes: usize) -> Result<()> {
        if bytes > self.max_array_bytes && self.rows() > 1 {
            Err(Error::TooLarge { bytes: bytes as u64 })
        } else {
            Ok(())
        }
    }

    /// Returns a pooled buffer for a new column's values, after [`Batch::check_size`].
    pub fn buffer(&self, bytes: usize) -> Result<HostBuf> {
        self.check_size(bytes)?;
        self.pool.take(bytes)
    }

    /// Returns some of the rows of a batch that was just loaded on the host. The slice that has the first row also gets
    /// the counters, so that they are counted once.
    pub fn slice(&self, rows: Range<usize>) -> Result<Self> {
        let mut slice = Self::new(rows.len(), self.origin.slice(rows.clone()), &self.pool);
        slice.input_table = self.input_table;
        for (index, copies) in self.columns.iter().enumerate() {
            let sliced = slice.copies_mut(ColumnId(index));
            sliced.arrow = copies.arrow.as_ref().map(|array| array.slice(rows.start, rows.len()));
            sliced.host = copies.host.as_ref().map(|column| column.slice(rows.clone())).transpose()?;
        }
        for bad in &self.bad_rows {
            let row = (bad.row - self.origin.first_row) as usize;
            if rows.contains(&row) {
                slice.mark_bad(row - rows.start, bad.reason, bad.cause.clone());
            }
        }
        for dropped in self.drops.iter().filter(|dropped| rows.contains(&dropped.row)) {
            slice.drop_row(dropped.row - rows.start, dropped.reason);
        }
        if rows.start == 0 {
            slice.counts.counters = self.counts.counters.clone();
        }
        Ok(slice)
    }
}

/// Columns.
impl Batch {
    pub fn put_arrow(&mut self, id: ColumnId, array: ArrayRef) {
        debug_assert_eq!(array.len(), self.rows());
        *self.copies_mut(id) = ColumnCopies { arrow: Some(array), ..ColumnCopies::default() };
    }

    pub fn put_encoded(&mut self, id: ColumnId, column: Box<dyn EncodedColumn>) {
        *self.copies_mut(id) = ColumnCopies { encoded: Some(column), ..ColumnCopies::default() };
    }

    pub fn put_host(&mut self, id: ColumnId, column: HostColumn) {
        debug_assert_eq!(column.layout.rows(), self.rows());
        *self.copies_mut(id) = ColumnCopies { host: Some(column), ..ColumnCopies::default() };
    }

    pub fn put_device(&mut self, id: ColumnId, column: DeviceColumn) {
        debug_assert_eq!(column.layout.rows(), self.rows());
        *self.copies_mut(id) = ColumnCopies { device: Some(column), ..ColumnCopies::default() };
    }

    /// Makes `to` the same column as `from`, on the host or the device or both. No value is copied.
    pub fn share(&mut self, from: ColumnId, to: ColumnId) -> Result<()> {
        let is_decoded = |copies: &ColumnCopies| copies.host.is_some() || copies.device.is_some();
        let (host, device) =
            self.find(from, "decoded", |it| is_decoded(it).then(|| (it.host.clone(), it.device.clone())))?;
        *self.copies_mut(to) = ColumnCopies { host, device, ..ColumnCopies::default() };
        Ok(())
    }

    /// Adds the form in which the output stores a column. No row may be dropped after this.
    pub fn put_output(&mut self, id: ColumnId, column: Box<dyn OutputColumn>) {
        self.copies_mut(id).output = Some(column);
    }

    pub fn outputs(&self) -> impl Iterator<Item = (ColumnId, &dyn OutputColumn)> {
        self.columns.iter().enumerate().filter_map(|(id, copies)| Some((ColumnId(id), copies.output.as_deref()?)))
    }

    pub fn take_outputs(&mut self) -> Vec<(ColumnId, Box<dyn OutputColumn>)> {
        self.columns
            .iter_mut()
            .enumerate()
            .filter_map(|(id, copies)| Some((ColumnId(id), copies.output.take()?)))
            .collect()
    }

    pub fn is_arrow(&self, id: ColumnId) -> bool {
        self.columns.get(id.0).is_some_and(|copies| copies.arrow.is_some())
    }

    pub fn has_encoded_column(&self) -> bool {
        self.columns.iter().any(|copies| copies.encoded.is_some())
    }

    /// A column whose kind is `Arrow`, unless it is written text that its reader loaded as such.
    pub fn arrow(&self, id: ColumnId) -> Result<ArrayRef> {
        self.find(id, "an Arrow array", |copies| copies.arrow.clone())
    }

    /// The engine puts what a host stage or the output reads on the host before it calls them.
    pub fn host(&self, id: ColumnId) -> Result<HostColumn> {
        self.find(id, "on the host", |copies| copies.host.clone())
    }

    /// The engine puts what a device stage reads on the device before it calls the stage.
    pub fn device(&self, id: ColumnId) -> Result<DeviceColumn> {
        self.find(id, "on the device", |copies| copies.device.clone())
    }

    pub fn layout(&self, id: ColumnId) -> Result<Arc<Layout>> {
        self.layout_and_type(id).map(|(layout, _)| layout)
    }

    /// The null rows of a column in any form.
    pub fn nulls(&self, id: ColumnId) -> Result<Option<NullBuffer>> {
        Ok(if self.is_arrow(id) { self.arrow(id)?.logical_nulls() } else { self.layout(id)?.nulls().cloned() })
    }

    pub fn layout_and_type(&self, id: ColumnId) -> Result<(Arc<Layout>, DType)> {
        self.find(id, "decoded", |copies| {
            let on_device = copies.device.as_ref().map(|column| (column.layout.clone(), column.dtype));
            on_device.or_else(|| copies.host.as_ref().map(|column| (column.layout.clone(), column.dtype)))
        })
    }

    /// Copies ranges of a column's rows: from the host if the column is there, as that is what the output is made from.
    pub fn copy_rows(&self, id: ColumnId, ranges: &[Range<usize>], slot: &mut Slot) -> Result<HostColumn> {
        match self.columns.get(id.0).and_then(|copies| copies.host.as_ref()) {
            Some(column) => column.select(ranges.iter().cloned().flatten().map(Some)),
            None => self.device(id)?.download_rows(ranges, slot),
        }
    }

    /// Decodes every encoded column on the device, and returns them as they were. `None` if one needs the host's decoder.
    pub fn decode(&mut self, slot: &mut Slot) -> Result<Option<EncodedColumns>> {
        let mut decoded = Vec::new();
        for index in 0..self.columns.len() {
            let Some(encoded) = self.columns[index].encoded.take() else { continue };
            let Some(column) = encoded.decode(slot)? else { return Ok(None) };
            self.count("text_bytes_decoded_on_device", column.bytes.len() as u64);
            self.put_device(ColumnId(index), column);
            decoded.push((ColumnId(index), encoded));
        }
        Ok(Some(decoded))
    }

    pub fn upload(&mut self, id: ColumnId, slot: &mut Slot) -> Result<()> {
        if let ColumnCopies { host: Some(column), device: device @ None, .. } = self.copies_mut(id) {
            *device = Some(DeviceColumn::upload(column, slot)?);
        }
        Ok(())
    }

    /// Brings a column to the host, unless it is there or the output has it encoded.
    pub fn download(&mut self, id: ColumnId, slot: &mut Slot) -> Result<()> {
        if let Some(ColumnCopies { host: None, output: None, device: Some(column), .. }) = self.columns.get(id.0) {
            self.check_size(column.bytes.len())?;
            self.columns[id.0].host = Some(column.download(slot)?);
        }
        Ok(())
    }

    fn copies_mut(&mut self, id: ColumnId) -> &mut ColumnCopies {
        if self.columns.len() <= id.0 {
            self.columns.resize_with(id.0 + 1, ColumnCopies::default);
        }
        &mut self.columns[id.0]
    }

    fn find<T>(&self, id: ColumnId, wanted: &str, get: impl FnOnce(&ColumnCopies) -> Option<T>) -> Result<T> {
        self.columns.get(id.0).and_then(get).ok_or_else(|| Error::internal(format!("column {} is not {wanted}", id.0)))
    }
}
