//! The library on which the tensor ops are built.
//!
//! A [`TensorOp`] finds its [`InputColumn`]s and loads its [`weights`] when the pipeline is checked. For each batch it
//! first plans [`LiveRows`], which checks every row's shape on the host and lays out the output. Null, dropped and bad
//! rows hold no values in that layout, so the arithmetic sees only dense [`HostValues`] or [`DeviceValues`].
//!
//! On the host, an op's memory is either a small constant or comes through `Batch::buffer` or `Batch::check_size`, so
//! that a batch which needs too much is split. A loop that can take long checks `Batch::cancel`.

mod device;
mod linear;
mod numbers;
mod op;
mod rows;
pub mod simd;
mod values;
pub mod weights;

pub use device::{CommonKernels, DeviceValues, GridStrideLaunch, MAX_BLOCKS, PerRow, QueuedWork};
pub use linear::{DeviceLinear, Linear, multiply};
pub use numbers::{RowNumbers, offsets_from_lengths};
pub use op::{InputColumn, TensorOp, UnaryColumns, positive, stage};
pub use rows::{BadRowCause, Gather, LiveRows, OutputColumn, new_device_column};
pub use values::{BLOCK_VALUES, HostValues, Number, blocks};
