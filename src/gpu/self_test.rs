//! Runs kernels against the CPU on one device, and notices any kernel that no case launched.

use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;

use super::device::Debugging;
use super::driver::Context;
use super::profile::KernelTime;
use super::source::Source;
use super::{Gpu, HostPool, Slot, Vendor};
use crate::error::Result;

/// Enough for the buffers of any one case to be reused by the next.
const POOL_BYTES: usize = 256 << 20;

#[derive(Serialize)]
pub struct Case {
    pub name: String,
    pub seconds: f64,
    /// `None` if it passed.
    pub error: Option<String>,
}

#[derive(Serialize)]
pub struct SelfTestReport {
    pub cases: Vec<Case>,
    pub kernels: Vec<KernelTime>,
    /// Kernels that no case launched, which fails the test.
    pub untested: Vec<String>,
}

impl SelfTestReport {
    pub fn passed(&self) -> bool {
        self.untested.is_empty() && self.cases.iter().all(|case| case.error.is_none())
    }
}

/// A self-test in progress. Each module with kernels adds its cases.
pub struct SelfTest {
    gpu: Arc<Gpu>,
    pool: HostPool,
    cases: Vec<Case>,
}

impl SelfTest {
    pub fn new(vendor: Vendor, ordinal: usize) -> Result<SelfTest> {
        let debugging = Debugging { profile: true, separate_allocations: true };
        let gpu = Gpu::open_with(Context::open(vendor, ordinal)?, None, debugging)?;
        Ok(SelfTest { gpu, pool: HostPool::new(POOL_BYTES), cases: Vec::new() })
    }

    pub fn gpu(&self) -> &Arc<Gpu> {
        &self.gpu
    }

    /// Runs `check` on a new slot. It compares the device with the CPU on seeded input.
    pub fn case(&mut self, name: &str, check: impl FnOnce(&mut Slot) -> Result<()>) {
        let start = Instant::now();
        let result = Slot::new(&self.gpu, &self.pool).and_then(|mut slot| {
            let checked = check(&mut slot);
            let finished = slot.finish();
            checked.and(finished)
        });
        let error = result.err().map(|error| error.to_string());
        self.cases.push(Case { name: name.to_owned(), seconds: start.elapsed().as_secs_f64(), error });
    }

    pub fn finish(self) -> Result<SelfTestReport> {
        let kernels = self.gpu.profile.take();
        let mut untested = Vec::new();
        for source in Source::all()? {
            untested.extend(source.kernels.iter().map(|name| format!("{}/{name}", source.file)));
        }
        untested.retain(|name| kernels.iter().all(|time| time.kernel != *name));
        Ok(SelfTestReport { cases: self.cases, kernels, untested })
    }
}
