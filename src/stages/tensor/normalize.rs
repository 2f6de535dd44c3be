//! `normalize`: each vector along the last axis is scaled to unit length.

use std::sync::Arc;

use crate::batch::{Batch, ColumnId};
use crate::error::Result;
use crate::gpu::{DeviceSlice, Gpu, Kernel, Slot, args};
use crate::plan::{Scope, Stage, Table};
use crate::tensor::{
    self, CommonKernels, DeviceValues, GridStrideLaunch, HostValues, LiveRows, OutputColumn, PerRow, TensorOp,
    UnaryColumns, new_device_column, offsets_from_lengths, simd,
};

/// PyTorch's `eps`: a shorter vector is divided by this instead, so that zeros stay zeros.
const MIN_LENGTH: f64 = 1e-12;

struct Normalize {
    input: ColumnId,
    output: ColumnId,
}

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    let columns = UnaryColumns::read(table, scope, &[])?;
    columns.input.require(table, columns.input.tensor.rank() > 0, "it must hold vectors")?;
    let output = columns.define(scope, columns.input.tensor.shape.clone())?;
    Some(tensor::stage(Normalize { input: columns.input.id, output }))
}

/// Writes `x`, scaled to unit length, to `y`.
pub fn unit_length(x: &[f64], y: &mut [f32]) {
    let scale = unit_scale(x);
    y.iter_mut().zip(x).for_each(|(y, x)| *y = (x * scale) as f32);
}

fn unit_scale<T: Copy + Into<f64>>(x: &[T]) -> f64 {
    let length = simd::dot(x, x).sqrt();
    1.0 / if length < MIN_LENGTH { MIN_LENGTH } else { length }
}

pub struct NormalizeKernel(Kernel);

impl NormalizeKernel {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        gpu.kernel("layers", "normalize").map(Self)
    }

    /// `offsets` are those of the vectors. `y` may be `x`.
    pub fn apply(&self, x: DeviceValues, offsets: &[u32], y: DeviceSlice<f32>, slot: &mut Slot) -> Result<()> {
        let vectors = offsets.len() - 1;
        let args = args![x, PerRow::from_list(offsets, slot)?, vectors as u32, MIN_LENGTH, y];
        slot.launch_waves(&self.0, vectors, &args)
    }
}

/// The length of each vector, through all the live rows.
fn vector_lengths(rows: &LiveRows) -> impl Iterator<Item = usize> {
    rows.indices().iter().flat_map(|&row| {
        let width = rows.layout.axis(row, rows.layout.rank() - 1);
        std::iter::repeat_n(width, rows.layout.range(row).len() / width.max(1))
    })
}

/// The offsets of the vectors in all the live rows.
pub fn vector_offsets(rows: &LiveRows, batch: &Batch) -> Result<Vec<u32>> {
    batch.check_size(vector_lengths(rows).count() * size_of::<u32>())?;
    Ok(offsets_from_lengths(vector_lengths(rows)))
}

impl TensorOp for Normalize {
    type DeviceState = (NormalizeKernel, CommonKernels);

    fn run(&self, batch: &mut Batch) -> Result<()> {
        let input = batch.host(self.input)?;
        let rows = LiveRows::plan_same_shape(batch, &input.layout, |_| Ok(()))?;
        let (x, mut y) = (HostValues::live(&input, &rows, batch)?, OutputColumn::new(batch, &rows.layout)?);
        let (mut scratch, mut start) = (Vec::new(), 0);
        for len in vector_lengths(&rows) {
            let y = &mut y.values()[start..start + len];
            if x.fits_f32() {
                // The output can hold the input exactly, so no scratch is needed however long the vector is.
                x.convert(start, y);
                let scale = unit_scale(y);
                y.iter_mut().for_each(|y| *y = (f64::from(*y) * scale) as f32);
            } else {
                unit_length(x.as_f64(start..start + len, &mut scratch), y);
            }
            start += len;
        }
        y.put(batch, self.output);
        Ok(())
    }

    fn prepare(&self, gpu: &Arc<Gpu>) -> Result<Self::DeviceState> {
        Ok((NormalizeKernel::new(gpu)?, CommonKernels::new(gpu)?))
    }

    fn run_on_device(
        &self,
        (unit_length, common): &Self::DeviceState,
        batch: &mut Batch,
        slot: &mut Slot,
    ) -> Result<()> {
        let input = batch.device(self.input)?;
        let rows = LiveRows::plan_same_shape(batch, &input.layout, |_| Ok(()))?;
        let y = new_device_column(batch, self.output, &rows.layout, slot)?;
        let offsets = vector_offsets(&rows, batch)?;
        slot.scratch(|slot| unit_length.apply(common.gather_live(&input, &rows, slot)?, &offsets, y, slot))
    }
}
