//! `batch_norm`: PyTorch's batch normalisation, in inference mode. A row's first axis is its channels.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use crate::batch::{Batch, ColumnId, Layout};
use crate::error::Result;
use crate::gpu::{DeviceBuffer, Gpu, Kernel, Slot, args};
use crate::plan::{Scope, Stage, Table};
use crate::tensor::weights::{self, TensorFile};
use crate::tensor::{
    self, CommonKernels, GridStrideLaunch, HostValues, InputColumn, LiveRows, OutputColumn, PerRow, TensorOp,
    UnaryColumns, blocks, new_device_column,
};

/// PyTorch's default. A state dict does not record it.
const DEFAULT_EPS: f64 = 1e-5;

/// One channel's parameters: `y = (x − mean) · scale + bias`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Channel {
    mean: f64,
    scale: f64,
    bias: f64,
}

struct BatchNorm {
    input: InputColumn,
    output: ColumnId,
    channels: Vec<Channel>,
}

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    let columns = UnaryColumns::read(table, scope, &["weights", "prefix", "eps"]);
    let eps = table.or("eps", DEFAULT_EPS);
    if !(0.0..f64::INFINITY).contains(&eps) {
        table.mistake("eps", format!("`eps` cannot be {eps}"), "use a small positive number, such as 1e-5");
    }
    let channels = weights::load_layer(table, "weights", |file| read_channels(file, eps));
    let (columns, channels) = (columns?, channels?);
    let needs = format!("the weights have {0} channels, so its first axis must be {0}", channels.len());
    columns.input.require(table, columns.input.may_have(0, channels.len()), needs)?;
    let mut shape = columns.input.tensor.shape.clone();
    shape[0] = Some(channels.len());
    let output = columns.define(scope, shape)?;
    Some(tensor::stage(BatchNorm { input: columns.input, output, channels }))
}

fn read_channels(file: &TensorFile, eps: f64) -> Result<Vec<Channel>, String> {
    let [count] = file.required("running_mean")?.axes("[channels]")?;
    file.required("running_var")?;
    // A layer made with `affine=False` has no weight or bias.
    let read = |name, default: f32| file.vector(name, count).map(|found| found.unwrap_or(vec![default; count].into()));
    let (mean, variance) = (read("running_mean", 0.0)?, read("running_var", 1.0)?);
    let (weight, bias) = (read("weight", 1.0)?, read("bias", 0.0)?);
    let channel = |c: usize| Channel {
        mean: mean[c].into(),
        scale: f64::from(weight[c]) / (f64::from(variance[c]) + eps).sqrt(),
        bias: bias[c].into(),
    };
    Ok((0..count).map(channel).collect())
}

impl BatchNorm {
    fn rows(&self, batch: &mut Batch, input: &Layout) -> Result<LiveRows> {
        LiveRows::plan_same_shape(batch, input, |row| {
            self.input.check_length("number of channels", self.channels.len(), input.axis(row, 0))
        })
    }
}

struct DeviceBatchNorm {
    kernel: Kernel,
    common: CommonKernels,
    channels: DeviceBuffer<Channel>,
}

impl TensorOp for BatchNorm {
    type DeviceState = DeviceBatchNorm;

    fn run(&self, batch: &mut Batch) -> Result<()> {
        let input = batch.host(self.input.id)?;
        let rows = self.rows(batch, &input.layout)?;
        let (values, mut y) = (HostValues::from(&input), OutputColumn::<f32>::new(batch, &rows.layout)?);
        let mut scratch = Vec::new();
        for &row in rows.indices() {
            let (start, y) = (input.layout.range(row).start, y.row(row));
            let plane = y.len() / self.channels.len();
            for block in blocks(0..y.len()) {
                let mut x = values.as_f64(start + block.start..start + block.end, &mut scratch);
                // A block may start in the middle of a channel's plane.
                let (mut position, first_channel) = (block.start, block.start / plane);
                for (index, channel) in (first_channel..).zip(&self.channels[first_channel..]) {
                    let end = block.end.min((index + 1) * plane);
                    let pairs = y[position..end].iter_mut().zip(x);
                    pairs.for_each(|(y, x)| *y = ((x - channel.mean) * channel.scale + channel.bias) as f32);
                    (x, position) = (&x[end - position..], end);
                    if x.is_empty() {
                        break;
                    }
                }
            }
        }
        y.put(batch, self.output);
        Ok(())
    }

    fn prepare(&self, gpu: &Arc<Gpu>) -> Result<DeviceBatchNorm> {
        let kernel = gpu.kernel("layers", "batch_norm")?;
        Ok(DeviceBatchNorm { kernel, common: CommonKernels::new(gpu)?, channels: gpu.constant(&self.channels)? })
    }

    fn run_on_device(&self, device: &DeviceBatchNorm, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        let input = batch.device(self.input.id)?;
        let rows = self.rows(batch, &input.layout)?;
        let y = new_device_column::<f32>(batch, self.output, &rows.layout, slot)?;
        slot.scratch(|slot| {
            let x = device.common.gather_live(&input, &rows, slot)?;
            let offsets = PerRow::new(&rows.offsets(&rows.layout), slot)?;
            let (count, channels) = (rows.count() as u32, self.channels.len() as u32);
            let args = args![x, offsets, count, y.len() as u32, &device.channels, channels, y];
            slot.launch_threads(&device.kernel, y.len(), &args)
        })
    }
}
