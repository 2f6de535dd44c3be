//! One open GPU: what it is, its kernels, and the allocator of its memory.

use std::io::{self, Write};
use std::sync::Arc;
use std::{env, fmt};

use bytemuck::Pod;
use serde::Serialize;

use super::blas::Blas;
use super::compiler::{CompileTarget, Compiler};
use super::driver::{Context, Driver};
use super::ffi::Attribute;
use super::kernel::Kernel;
use super::memory::{DeviceAllocator, DeviceBuffer};
use super::modules::Modules;
use super::profile::{self, Profile};
use super::self_test::first_use::FirstUseTest;
use super::{Precision, SelfTestCase, Vendor};
use crate::error::{Error, Result};

/// Loads the vendor's driver and counts its devices. Having none is an error, which says what to check.
pub fn device_count(vendor: Vendor) -> Result<usize> {
    Driver::get(vendor)?.device_count()
}

/// What the driver says about a device.
#[derive(Clone, Debug, Serialize)]
pub struct DeviceInfo {
    /// Its name for `--device`, such as `hip:0`.
    pub label: String,
    pub name: String,
    pub arch: String,
    pub wave_size: u32,
    pub compute_units: u32,
    /// In bytes.
    pub memory: u64,
    /// The kernel compiler and its version.
    pub compiler: String,
}

impl DeviceInfo {
    pub(super) fn query(context: &Context, compiler: String) -> Result<DeviceInfo> {
        Ok(DeviceInfo {
            label: context.to_string(),
            name: context.name()?,
            arch: context.architecture()?,
            wave_size: context.attribute(Attribute::WAVE_SIZE)?,
            compute_units: context.attribute(Attribute::COMPUTE_UNITS)?,
            memory: context.memory()?,
            compiler,
        })
    }
}

/// What a report of wrong results must say about the device.
impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}, {}, {})", self.label, self.name, self.arch, self.compiler)
    }
}

/// Debugging aids. They are off by default, since they cost speed.
#[derive(Clone, Copy)]
pub(super) struct DebugOptions {
    /// Times every launch.
    pub profile: bool,
    /// Gives every array an allocation of its own, so that a memory checker sees its ends.
    pub separate_allocations: bool,
}

impl DebugOptions {
    fn from_environment() -> DebugOptions {
        let is_on = |variable| env::var_os(variable).is_some_and(|value| !value.is_empty() && value != "0");
        DebugOptions { profile: is_on("ROCPIPE_PROFILE"), separate_allocations: is_on("ROCPIPE_SEPARATE_ALLOCATIONS") }
    }
}

/// An open device, which any thread may use.
pub struct Gpu {
    pub(super) context: Context,
    pub(super) allocator: Arc<DeviceAllocator>,
    pub(super) debug: DebugOptions,
    pub(super) profile: Profile,
    info: DeviceInfo,
    modules: Arc<Modules>,
    /// `None` for the self-test's own device, and for `rocpipe devices`.
    first_use_test: Option<FirstUseTest>,
}

impl Gpu {
    /// Opens a device. `memory_limit` covers its constants and the arenas of its slots.
    pub fn open(vendor: Vendor, ordinal: usize, memory_limit: Option<u64>) -> Result<Arc<Gpu>> {
        Gpu::open_with(Context::open(vendor, ordinal)?, memory_limit, DebugOptions::from_environment())
    }

    pub(super) fn open_with(context: Context, memory_limit: Option<u64>, debug: DebugOptions) -> Result<Arc<Gpu>> {
        let compiler = Compiler::find(context.driver.vendor, Some(context.driver), Some(&context.architecture()?))?;
        let info = DeviceInfo::query(&context, compiler.version()?)?;
        if !matches!(info.wave_size, 32 | 64) {
            return Err(Error::device(format!(
                "{context} has waves of {} lanes; the kernels need 32 or 64",
                info.wave_size
            )));
        }
        tracing::info!(
            device = info.label,
            name = info.name,
            arch = info.arch,
            compiler = info.compiler,
            "opened a GPU"
        );
        let target =
            CompileTarget { vendor: context.driver.vendor, arch: info.arch.clone(), wave_size: info.wave_size };
        Ok(Arc::new(Gpu {
            context,
            allocator: Arc::new(DeviceAllocator::new(context, memory_limit)),
            debug,
            profile: Profile::default(),
            info,
            modules: Arc::new(Modules::new(context, compiler, target)),
            first_use_test: None,
        }))
    }

    /// The same device for a run, which gives out a kernel only once it has passed its `cases`.
    pub fn testing_before_use(&self, cases: Vec<SelfTestCase>) -> Result<Arc<Gpu>> {
        let twin = |allocator, debug, first_use_test| {
            let (profile, info, modules) = (Profile::default(), self.info.clone(), Arc::clone(&self.modules));
            Arc::new(Gpu { context: self.context, allocator, debug, profile, info, modules, first_use_test })
        };
        // The cases take a few megabytes for a moment. They are outside the limit, which a run may already have filled.
        let unlimited = Arc::new(DeviceAllocator::new(self.context, None));
        let for_cases = twin(unlimited, DebugOptions { profile: false, separate_allocations: true }, None);
        let (ours, driver) = (env!("CARGO_PKG_VERSION"), self.context.driver.version()?);
        let setup = format!("{ours} {} {driver:?} {}", self.info.name, self.modules.setup());
        Ok(twin(Arc::clone(&self.allocator), self.debug, Some(FirstUseTest::new(for_cases, cases, setup))))
    }

    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// The kernel `name` of `hip/FILE.hip`. The file is compiled the first time, unless the disk cache has it.
    pub fn kernel(&self, file: &str, name: &str) -> Result<Kernel> {
        let kernel = self.modules.kernel(file, name)?;
        self.first_use_test.iter().try_for_each(|test| test.require(&kernel.name, ""))?;
        Ok(kernel)
    }

    /// Copies constant values, such as weights, to the device. Every slot may use them once this returns.
    pub fn constant<T: Pod>(self: &Arc<Self>, values: &[T]) -> Result<DeviceBuffer<T>> {
        DeviceBuffer::new(&self.allocator, values)
    }

    /// A stage calls this before it multiplies matrices, as it calls [`Gpu::kernel`] before it launches a kernel.
    pub fn prepare_products(&self, precision: Precision) -> Result<()> {
        // The real file's name has the library's version in it.
        let path = &Blas::for_device(&self.context)?.path;
        let library = path.canonicalize().unwrap_or_else(|_| path.clone()).display().to_string();
        self.first_use_test.iter().try_for_each(|test| test.require(SelfTestCase::products(precision)[0], &library))
    }

    /// Loads rocBLAS or cuBLAS, which takes about half a second and which only some stages need.
    pub(super) fn load_blas(&self) -> Result<()> {
        Blas::for_device(&self.context).map(|_| ())
    }
}

impl Drop for Gpu {
    /// Prints the kernels' times if `ROCPIPE_PROFILE` is set.
    fn drop(&mut self) {
        let times = self.profile.take();
        if !times.is_empty() {
            _ = write!(io::stderr(), "kernels on {}\n{}", self.info.label, profile::table(&times));
        }
    }
}
