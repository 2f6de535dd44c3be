//! `add`: the sum of two columns. If one's shape is the end of the other's, it is broadcast.

use std::sync::Arc;

use crate::batch::{Batch, ColumnId, Layout};
use crate::error::Result;
use crate::gpu::{Gpu, Kernel, Slot, args};
use crate::plan::{Scope, Stage, Table};
use crate::tensor::{
    self, BLOCK_VALUES, CommonKernels, GridStrideLaunch, HostValues, InputColumn, LiveRows, OutputColumn, PerRow,
    TensorOp, UnaryColumns, blocks, new_device_column,
};

struct Add {
    /// The input of higher rank, which has the output's shape.
    full: InputColumn,
    /// The other input, whose shape is the last axes of that.
    tail: InputColumn,
    output: ColumnId,
}

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    let (columns, other) = (UnaryColumns::read(table, scope, &["other"]), InputColumn::find(table, scope, "other"));
    let (columns, other) = (columns?, other?);
    let swapped = other.tensor.rank() > columns.input.tensor.rank();
    let (full, tail) = if swapped { (&other, &columns.input) } else { (&columns.input, &other) };

    let mut shape = full.tensor.shape.clone();
    let mut fits = true;
    for (axis, tail) in shape.iter_mut().rev().zip(tail.tensor.shape.iter().rev()) {
        fits &= axis.zip(*tail).is_none_or(|(a, b)| a == b);
        *axis = axis.or(*tail);
    }
    let InputColumn { name, tensor, .. } = &columns.input;
    other.require(table, fits, format!("`{}` is {tensor}; one shape must equal or end with the other", name.value))?;
    let output = columns.define(scope, shape)?;
    let (full, tail) = if swapped { (other, columns.input) } else { (columns.input, other) };
    Some(tensor::stage(Add { full, tail, output }))
}

impl Add {
    fn rows(&self, batch: &mut Batch, full: &Layout, tail: &Layout) -> Result<LiveRows> {
        LiveRows::plan_by_shape(batch, &[full, tail], full.rank(), |row, shape| {
            LiveRows::copy_shape(full, row, shape);
            let leading = full.rank() - tail.rank();
            let matches = (0..tail.rank()).all(|axis| tail.axis(row, axis) == shape[leading + axis]);
            // An empty list does not show the width of its vectors, so it fits any.
            if matches || shape[..leading].contains(&0) {
                return Ok(());
            }
            let (name, expected, found) = (&self.tail.name.value, &shape[leading..], tail.shape(row));
            Err(format!("column `{name}` has the wrong shape: expected {expected:?}, found {found:?}").into())
        })
    }
}

impl TensorOp for Add {
    type DeviceState = (Kernel, CommonKernels);

    fn run(&self, batch: &mut Batch) -> Result<()> {
        let (full, tail) = (batch.host(self.full.id)?, batch.host(self.tail.id)?);
        let rows = self.rows(batch, &full.layout, &tail.layout)?;
        let mut y = OutputColumn::<f32>::new(batch, &rows.layout)?;
        let (full_values, tail_values) = (HostValues::from(&full), HostValues::from(&tail));
        let (mut full_scratch, mut tail_scratch) = (Vec::new(), Vec::new());
        for &row in rows.indices() {
            let (full_start, tail_start) = (full.layout.range(row).start, tail.layout.range(row).start);
            let (y, period) = (y.row(row), tail.layout.range(row).len());
            // A short `tail` is added to many repetitions at once. A long one is added a block at a time.
            for block in blocks(0..period) {
                let b = tail_values.as_f64(tail_start + block.start..tail_start + block.end, &mut tail_scratch);
                let step = period * (BLOCK_VALUES / period).max(1);
                for first in (0..y.len()).step_by(step) {
                    let (start, end) = (first + block.start, y.len().min(first + step - period + block.end));
                    let a = full_values.as_f64(full_start + start..full_start + end, &mut full_scratch);
                    for (y, a) in y[start..end].chunks_mut(b.len()).zip(a.chunks(b.len())) {
                        y.iter_mut().zip(a.iter().zip(b)).for_each(|(y, (a, b))| *y = (a + b) as f32);
                    }
                }
            }
        }
        y.put(batch, self.output);
        Ok(())
    }

    fn prepare(&self, gpu: &Arc<Gpu>) -> Result<Self::DeviceState> {
        Ok((gpu.kernel("layers", "add")?, CommonKernels::new(gpu)?))
    }

    fn run_on_device(&self, (add, common): &Self::DeviceState, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        let (full, tail) = (batch.device(self.full.id)?, batch.device(self.tail.id)?);
        let rows = self.rows(batch, &full.layout, &tail.layout)?;
        let y = new_device_column::<f32>(batch, self.output, &rows.layout, slot)?;
        slot.scratch(|slot| {
            let (a, b) = (common.gather_live(&full, &rows, slot)?, common.gather_live(&tail, &rows, slot)?);
            let offsets = PerRow::new(&rows.offsets(&rows.layout), slot)?;
            let b_offsets = PerRow::new(&rows.offsets(&tail.layout), slot)?;
            let args = args![a, offsets, b, b_offsets, y, rows.count() as u32, y.len() as u32];
            slot.launch_threads(add, y.len(), &args)
        })
    }
}
