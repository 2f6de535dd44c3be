//! `conv2d`: PyTorch's 2-D convolution, on rows of `[C, H, W]`.
//!
//! It uses im2col: the patch of the image under each position of the kernel becomes a vector, and a [`Linear`] layer
//! maps those vectors to the output's channels.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use crate::batch::{Batch, ColumnId, Layout};
use crate::error::Result;
use crate::gpu::{Arg, Gpu, Kernel, Slot, args};
use crate::plan::{Scope, Stage, Table};
use crate::tensor::{
    self, DeviceLinear, GridStrideLaunch, HostValues, InputColumn, Linear, LiveRows, OutputColumn, QueuedWork,
    TensorOp, UnaryColumns, new_device_column, weights,
};

/// The most values of patches that are made at once. All the patches together are larger than the image by the
/// kernel's area.
const HOST_PATCH_VALUES: usize = 1 << 18;
const DEVICE_PATCH_VALUES: usize = 1 << 24;

/// The largest stride or padding. It keeps every coordinate within 32 bits.
const MAX_STEP: u32 = 1 << 16;

/// The sizes of a convolution: `Geometry` in hip/layers.hip. Each pair is height, then width.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Geometry {
    channels: u32,
    image: [u32; 2],
    kernel: [u32; 2],
    stride: [u32; 2],
    padding: [u32; 2],
    output: [u32; 2],
}

impl Geometry {
    /// The output's length along one axis, for an image of length `len`. `None` if the kernel does not fit.
    fn output_len(&self, axis: usize, len: usize) -> Option<usize> {
        let padded = len.saturating_add(2 * self.padding[axis] as usize);
        Some(padded.checked_sub(self.kernel[axis] as usize)? / self.stride[axis] as usize + 1)
    }

    /// The number of positions in one output image.
    fn positions(&self) -> usize {
        (self.output[0] * self.output[1]) as usize
    }

    /// Appends the values that the kernel covers at a position. Positions are numbered through all the `images`.
    fn patch(&self, images: &[f32], position: usize, patches: &mut Vec<f32>) {
        let [height, width] = self.image.map(|len| len as usize);
        let (image, place) = (position / self.positions(), (position % self.positions()) as u32);
        let covered = |axis: usize, place: u32| {
            // A coordinate in the padding before the image wraps around to a huge number, so it fails the same test.
            let first = (place * self.stride[axis]).wrapping_sub(self.padding[axis]);
            (0..self.kernel[axis]).map(move |tap| first.wrapping_add(tap) as usize)
        };
        for plane in (0..self.channels as usize).map(|channel| image * self.channels as usize + channel) {
            for y in covered(0, place / self.output[1]) {
                let value = |x| if y < height && x < width { images[(plane * height + y) * width + x] } else { 0.0 };
                patches.extend(covered(1, place % self.output[1]).map(value));
            }
        }
    }
}

/// The positions whose patches are made at once. They lie in a group of consecutive images of one size.
struct PatchBlock {
    geometry: Geometry,
    /// Where the group starts among the live rows' values.
    input_start: usize,
    /// The group's range of the output.
    output: Range<usize>,
    positions: Range<usize>,
}

struct Conv2d {
    input: InputColumn,
    output: ColumnId,
    /// Its `image` and `output` are zero here, since they may differ by row.
    geometry: Geometry,
    layer: Linear,
}

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    let columns = UnaryColumns::read(table, scope, &["weights", "prefix", "stride", "padding"]);
    let (stride, padding) = (read_pair(table, "stride", 1), read_pair(table, "padding", 0));
    let loaded = weights::load_layer(table, "weights", |file| {
        let weight = file.main("weight")?;
        let [outputs, channels, height, width] = weight.axes("[out, in, height, width]")?;
        Ok((Linear::new(file, weight.values, outputs)?, channels as u32, [height as u32, width as u32]))
    });
    let (columns, (layer, channels, kernel)) = (columns?, loaded?);
    let geometry = Geometry { channels, kernel, stride: stride?, padding: padding?, ..Geometry::default() };

    let input = &columns.input;
    let fits = input.tensor.rank() == 3 && input.may_have(0, channels as usize);
    input.require(
        table,
        fits,
        format!("it must be [{channels}, H, W]; a flat column takes a `shape` in [input.tensors]"),
    )?;
    let places = [0, 1].map(|axis| input.tensor.shape[axis + 1].map(|len| geometry.output_len(axis, len)));
    input.require(table, !places.contains(&Some(None)), format!("it is smaller than the kernel, {kernel:?}"))?;
    let output = columns.define(scope, vec![Some(layer.outputs), places[0].flatten(), places[1].flatten()])?;
    Some(tensor::stage(Conv2d { input: columns.input, output, geometry, layer }))
}

/// Reads one number for both axes, or a list of two. `default` is also the smallest value allowed.
fn read_pair(table: &Table, key: &str, default: u32) -> Option<[u32; 2]> {
    let listed = table.item(key).is_some_and(|item| item.is_list());
    let numbers: Vec<u32> = if listed { table.optional(key)? } else { vec![table.or(key, default); 2] };
    let pair = <[u32; 2]>::try_from(numbers).ok().filter(|pair| pair.iter().all(|n| (default..=MAX_STEP).contains(n)));
    if pair.is_none() {
        let hint = format!("use a number from {default} to {MAX_STEP}, or two as [height, width]");
        table.mistake(key, format!("`{key}` has a wrong value"), hint);
    }
    if let Some([step, _]) = pair.filter(|[height, width]| height == width) {
        table.record_equivalent(key, step);
        table.record_equivalent(key, [step; 2]);
        if step == default {
            table.record_equivalent_to_absent(key);
        }
    }
    pair
}

impl Conv2d {
    fn rows(&self, batch: &mut Batch, input: &Layout) -> Result<LiveRows> {
        LiveRows::plan_by_shape(batch, &[input], 3, |row, shape| {
            self.input.check_length("number of channels", self.geometry.channels as usize, input.axis(row, 0))?;
            shape[0] = self.layer.outputs;
            for axis in 0..2 {
                shape[axis + 1] = self.geometry.output_len(axis, input.axis(row, axis + 1)).ok_or_else(|| {
                    let (name, shape, kernel) = (&self.input.name.value, input.shape(row), self.geometry.kernel);
                    format!("column `{name}` is {shape:?}, smaller than the kernel, {kernel:?}")
                })?;
            }
            Ok(())
        })
    }

    /// Cuts the work into blocks whose patches, and whose products, have at most `max_values` values, or one position.
    fn patch_blocks(&self, input: &Layout, rows: &LiveRows, max_values: usize) -> impl Iterator<Item = PatchBlock> {
        let step = (max_values / self.layer.inputs.max(self.layer.outputs)).max(1);
        let size = |layout: &Layout, row: usize| [1, 2].map(|axis| layout.axis(row, axis) as u32);
        let mut next_start = 0;
        rows.indices().chunk_by(move |&a, &b| size(input, a) == size(input, b)).flat_map(move |group| {
            let (first_row, last_row) = (group[0], group[group.len() - 1]);
            let geometry =
                Geometry { image: size(input, first_row), output: size(&rows.layout, first_row), ..self.geometry };
            let output = rows.layout.range(first_row).start..rows.layout.range(last_row).end;
            let (input_start, all) = (next_start, group.len() * geometry.positions());
            next_start += group.len() * input.range(first_row).len();
            (0..all).step_by(step).map(move |first| PatchBlock {
                geometry,
                input_start,
                output: output.clone(),
                positions: first..all.min(first + step),
            })
        })
    }
}

struct DeviceConv2d {
    layer: DeviceLinear,
    im2col: Kernel,
    channels_first: Kernel,
}

impl TensorOp for Conv2d {
    type DeviceState = DeviceConv2d;

    fn run(&self, batch: &mut Batch) -> Result<()> {
        let input = batch.host(self.input.id)?;
        let rows = self.rows(batch, &input.layout)?;
        let mut y = OutputColumn::new(batch, &rows.layout)?;
        let x = HostValues::live(&input, &rows, batch)?.into_f32_within(batch)?;
        let (channels, mut patches, mut products) = (self.layer.outputs, Vec::new(), Vec::new());
        for PatchBlock { geometry, input_start, output, positions } in
            self.patch_blocks(&input.layout, &rows, HOST_PATCH_VALUES)
        {
            batch.cancel().check()?;
            patches.clear();
            positions.clone().for_each(|position| geometry.patch(&x[input_start..], position, &mut patches));
            products.resize(positions.len() * channels, 0.0);
            self.layer.apply_rounded(&patches, &mut products);
            let (images, plane) = (&mut y.values()[output], geometry.positions());
            for (position, product) in positions.zip(products.chunks(channels)) {
                let places = images[position / plane * channels * plane + position % plane..].iter_mut().step_by(plane);
                places.zip(product).for_each(|(place, &value)| *place = value);
            }
        }
        y.put(batch, self.output);
        Ok(())
    }

    fn prepare(&self, gpu: &Arc<Gpu>) -> Result<DeviceConv2d> {
        let (im2col, channels_first) = (gpu.kernel("layers", "im2col")?, gpu.kernel("layers", "channels_first")?);
        Ok(DeviceConv2d { layer: self.layer.upload(gpu)?, im2col, channels_first })
    }

    fn run_on_device(&self, device: &DeviceConv2d, batch: &mut Batch, slot: &mut Slot) -> Result<()> {
        let input = batch.device(self.input.id)?;
        let rows = self.rows(batch, &input.layout)?;
        let y = new_device_column::<f32>(batch, self.output, &rows.layout, slot)?;
        let x = device.layer.common.gather_live(&input, &rows, slot)?;
        let mut queued = QueuedWork::new(batch.cancel());
        for PatchBlock { geometry, input_start, output, positions } in
            self.patch_blocks(&input.layout, &rows, DEVICE_PATCH_VALUES)
        {
            queued.before_product([positions.len(), self.layer.outputs, self.layer.inputs], slot)?;
            slot.scratch(|slot| {
                let (first, count, channels) = (positions.start as u32, positions.len(), self.layer.outputs);
                let patches = slot.alloc::<f32>(count * self.layer.inputs)?;
                let args = args![x, input_start as u32, Arg::by_value(&geometry), first, patches, patches.len() as u32];
                slot.launch_threads(&device.im2col, patches.len(), &args)?;
                let products = slot.alloc(count * channels)?;
                self.layer.apply_on_device(&device.layer, patches.into(), products, slot)?;
                let plane = geometry.positions() as u32;
                let args = args![products, count as u32, channels as u32, first, plane, y.slice(output)];
                slot.launch_threads(&device.channels_first, products.len(), &args)
            })?;
        }
        Ok(())
    }
}
