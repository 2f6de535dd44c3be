//! The boundary to the GPU libraries, which are loaded at run time. Everything that it exports is safe to call.
//!
//! It has three layers:
//!
//! 1. Raw functions. `search` finds a vendor's libraries, `library` loads them, and `ffi` declares the driver's functions.
//! 2. Checked calls. `driver` selects the device for the calling thread, and turns a status into an error.
//! 3. Owning types. A [`Gpu`] is an open device, with its compiled [`Kernel`]s and its constant [`DeviceBuffer`]s. A
//!    worker runs a batch on a [`Slot`], which is a stream and an arena for the batch's [`DeviceSlice`]s. The slot
//!    copies to and from the pinned buffers of a [`HostPool`].
//!
//! `compiler` turns the files of `hip/` into device code, `modules` loads it, and `self_test` compares it with the CPU.
//! `report` serves `rocpipe devices`.

#[cfg(test)]
mod abi;
mod arena;
mod argument;
mod blas;
mod cache;
mod cards;
mod compiler;
mod device;
mod driver;
mod ffi;
mod kernel;
mod kernel_source;
mod library;
#[cfg(test)]
mod lifetime_tests;
mod memory;
mod modules;
mod pool;
mod process;
mod profile;
mod region;
mod report;
mod search;
mod self_test;
mod slot;
mod stream;
mod timeline;
mod vendor;

pub use self::argument::Arg;
pub(crate) use self::argument::{args, kernel_struct};
pub use self::blas::{Gemm, Precision};
pub use self::cards::has_card;
pub use self::compiler::resources::{CrossCompiler, KernelResources};
pub use self::device::{Gpu, device_count};
pub use self::kernel::Kernel;
pub use self::kernel_source::{kernel_files, kernel_source_hash};
pub use self::memory::{DeviceBuffer, DeviceSlice};
pub use self::pool::{HostBuf, HostPool};
pub use self::process::{on_abort, request_queues};
pub use self::profile::table as profile_table;
pub use self::report::{BackendReport, DeviceReport};
pub use self::self_test::{SelfTestCase, SelfTestReport, expect_equal};
pub use self::slot::{Phase, Slot};
pub use self::vendor::Vendor;
