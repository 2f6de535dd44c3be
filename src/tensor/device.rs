//! The host's side of `hip/tensor.h` and `hip/tensor.hip`.

use std::sync::Arc;

use super::numbers::RowNumbers;
use super::rows::{Gather, LiveRows};
use crate::batch::{DType, DeviceColumn};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::gpu::{Arg, DeviceSlice, Gpu, Kernel, Slot, args, kernel_struct};

/// The largest grid, since HIP counts a grid's threads in 32 bits. Kernels loop over the items that it does not cover.
pub const MAX_BLOCKS: usize = 1 << 20;

/// The number of values that a thread of `convert` takes: `GROUP` in hip/tensor.hip.
const GROUP: usize = 8;

/// Launches kernels that have a grid-stride loop, `FOR_EACH_THREAD` or `FOR_EACH_WAVE`.
pub trait GridStrideLaunch {
    /// Gives each of `items` a thread.
    fn launch_threads(&mut self, kernel: &Kernel, items: usize, args: &[Arg]) -> Result<()>;

    /// Gives each of `items` a wave.
    fn launch_waves(&mut self, kernel: &Kernel, items: usize, args: &[Arg]) -> Result<()>;
}

impl GridStrideLaunch for Slot {
    fn launch_threads(&mut self, kernel: &Kernel, items: usize, args: &[Arg]) -> Result<()> {
        self.launch(kernel, kernel.blocks_for(items).min(MAX_BLOCKS), args)
    }

    fn launch_waves(&mut self, kernel: &Kernel, items: usize, args: &[Arg]) -> Result<()> {
        self.launch_threads(kernel, items * self.gpu().info().wave_size as usize, args)
    }
}

/// Lets a loop of large matrix products be cancelled.
///
/// Launches return at once, so such a loop could queue minutes of work before it saw a cancellation. This makes it wait
/// for the device now and then, but so seldom that ordinary batches never do.
pub struct QueuedWork<'a> {
    cancel: &'a Cancel,
    multiply_adds: usize,
}

impl<'a> QueuedWork<'a> {
    /// About a tenth of a second on a card that does 50 TFLOP/s in `f32`.
    const MAX_MULTIPLY_ADDS: usize = 1 << 41;

    /// A product with a shorter side is bound by memory, and takes about as long as one with this side.
    const MIN_SIDE: usize = 64;

    pub fn new(cancel: &'a Cancel) -> Self {
        Self { cancel, multiply_adds: 0 }
    }

    /// Call before queuing a product of `m` by `n` by `k`. It fails if the run has been cancelled.
    pub fn before_product(&mut self, [m, n, k]: [usize; 3], slot: &mut Slot) -> Result<()> {
        if self.multiply_adds >= Self::MAX_MULTIPLY_ADDS {
            slot.wait()?;
            self.multiply_adds = 0;
        }
        self.multiply_adds += m * n.max(Self::MIN_SIDE) * k.max(Self::MIN_SIDE);
        self.cancel.check()
    }
}

kernel_struct! {
    /// A number for each row, such as its offset: `PerRow` in hip/tensor.h.
    ///
    /// If `listed` is null, the numbers are `first + row * step`.
    pub struct PerRow {
        listed: DeviceSlice<u32>,
        first: u32,
        step: u32,
    }
}

impl PerRow {
    pub fn new(numbers: &RowNumbers, slot: &mut Slot) -> Result<Self> {
        match numbers {
            &RowNumbers::Even { first, step, .. } => Ok(Self { listed: DeviceSlice::null(), first, step }),
            RowNumbers::Listed(numbers) => Self::from_list(numbers, slot),
        }
    }

    /// Uploads the numbers unless they are evenly spaced.
    pub fn from_list(numbers: &[u32], slot: &mut Slot) -> Result<Self> {
        let step = |pair: &[u32]| pair[1].wrapping_sub(pair[0]);
        let first_step = numbers.get(..2).map_or(0, step);
        if numbers.windows(2).all(|pair| step(pair) == first_step) {
            return Ok(Self {
                listed: DeviceSlice::null(),
                first: numbers.first().copied().unwrap_or(0),
                step: first_step,
            });
        }
        Ok(Self { listed: slot.upload(numbers)?, first: 0, step: 0 })
    }
}

/// A flat device array of any element type, which starts on a 16-byte boundary: `Values` in hip/tensor.h.
#[derive(Clone, Copy)]
pub struct DeviceValues {
    pub dtype: DType,
    pub bytes: DeviceSlice<u8>,
}

impl DeviceValues {
    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }
}

impl From<&DeviceColumn> for DeviceValues {
    fn from(column: &DeviceColumn) -> Self {
        Self { dtype: column.dtype, bytes: column.bytes }
    }
}

impl From<DeviceSlice<f32>> for DeviceValues {
    fn from(values: DeviceSlice<f32>) -> Self {
        Self { dtype: DType::F32, bytes: values.cast() }
    }
}

impl From<DeviceValues> for Arg {
    fn from(values: DeviceValues) -> Self {
        Arg::structure(&args![values.bytes, values.dtype as u32, values.dtype.size() as u32])
    }
}

/// The kernels that most ops need before and after their own. Values that are already in the wanted form are not
/// copied.
pub struct CommonKernels {
    convert: Kernel,
    gather: Kernel,
}

impl CommonKernels {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        Ok(Self { convert: gpu.kernel("tensor", "convert")?, gather: gpu.kernel("tensor", "gather")? })
    }

    /// The live rows of a column, end to end.
    pub fn gather_live(&self, column: &DeviceColumn, rows: &LiveRows, slot: &mut Slot) -> Result<DeviceValues> {
        self.gather(column.into(), &rows.gather(&column.layout), None, slot)
    }

    /// As [`super::HostValues::gather`].
    pub fn gather(
        &self,
        from: DeviceValues,
        gather: &Gather,
        indices: Option<DeviceSlice<u32>>,
        slot: &mut Slot,
    ) -> Result<DeviceValues> {
        let bytes = gather.values() * from.dtype.size();
        if indices.is_none() && gather.is_in_place() {
            return Ok(DeviceValues { dtype: from.dtype, bytes: from.bytes.slice(0..bytes) });
        }
        let to = slot.alloc::<u8>(bytes)?;
        let (starts, offsets) = (PerRow::new(&gather.starts, slot)?, PerRow::new(&gather.offsets, slot)?);
        let rows = gather.starts.len();
        slot.launch_waves(&self.gather, rows, &args![from, starts, indices, to, offsets, rows as u32])?;
        Ok(DeviceValues { dtype: from.dtype, bytes: to })
    }

    /// `x` converted to `dtype`, which is F32, F16 or BF16.
    pub fn convert(&self, x: DeviceValues, dtype: DType, slot: &mut Slot) -> Result<DeviceValues> {
        if x.dtype == dtype {
            return Ok(x);
        }
        let y = DeviceValues { dtype, bytes: slot.alloc(x.len() * dtype.size())? };
        self.bias_relu(x, None, false, y, slot)?;
        Ok(y)
    }

    /// `y = x + bias`, with the bias repeated, then ReLU if asked. `y` may be `x`.
    pub fn bias_relu(
        &self,
        x: DeviceValues,
        bias: Option<DeviceSlice<f32>>,
        relu: bool,
        y: DeviceValues,
        slot: &mut Slot,
    ) -> Result<()> {
        let width = bias.map_or(0, |bias| bias.len()) as u32;
        let args = args![x, x.len() as u32, bias, width, u32::from(relu), y.bytes, y.dtype as u32];
        slot.launch_threads(&self.convert, x.len().div_ceil(GROUP), &args)
    }
}
