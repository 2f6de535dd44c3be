//! The boundary to the GPU libraries, which are loaded at run time. Everything it exports is safe to call.
//!
//! There are three layers: raw functions (`library`, `table`), checked calls (`driver`), and owning types. Of those, a
//! [`Gpu`] is an open device, with its [`Kernel`]s and its constant [`DeviceBuffer`]s. A worker runs a batch on a
//! [`Slot`], which holds the batch's [`DeviceSlice`]s and moves bytes to and from the buffers of a [`HostPool`].

#[cfg(test)]
mod abi;
mod arena;
mod blas;
mod compiler;
mod device;
mod driver;
mod kernel;
mod library;
mod memory;
mod pool;
mod profile;
mod region;
mod self_test;
mod slot;
mod source;
mod stream;
mod survey;
mod table;
mod timeline;
mod vendor;

pub use self::blas::{Gemm, Precision};
pub use self::compiler::resources::{CrossCompiler, Resources};
pub use self::device::{DeviceInfo, Gpu, device_count};
pub(crate) use self::kernel::args;
pub use self::kernel::{Arg, Kernel};
pub use self::memory::{DeviceBuffer, DeviceSlice};
pub use self::pool::{HostBuf, HostPool};
pub use self::profile::table as profile_table;
pub use self::self_test::{SelfTest, SelfTestReport};
pub use self::slot::{Phase, Slot};
pub use self::source::{kernel_files, kernel_source_hash};
pub use self::survey::{Survey, SurveyedDevice};
pub use self::vendor::Vendor;
