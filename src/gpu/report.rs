//! What `rocpipe devices` prints: each vendor's libraries and devices, found by loading and trying them.
//!
//! The field names are those of its `--json` output.

use std::path::Path;

use serde::Serialize;

use super::blas::Blas;
use super::compiler::Compiler;
use super::device::DeviceInfo;
use super::driver::{Context, Driver};
use super::self_test::basics::check_product;
use super::{Gpu, HostPool, Precision, Slot, Vendor};
use crate::error::Result;

#[derive(Serialize)]
pub struct BackendReport {
    pub name: String,
    /// Whether some device can run kernels.
    pub usable: bool,
    /// Why no device can be reached, and what to do.
    pub problem: Option<String>,
    pub libraries: Vec<LibraryReport>,
    pub devices: Vec<DeviceReport>,
}

#[derive(Serialize)]
pub struct LibraryReport {
    /// `driver`, `compiler` or `blas`.
    pub role: &'static str,
    pub path: Option<String>,
    pub version: Option<String>,
    pub problem: Option<String>,
}

#[derive(Serialize)]
pub struct DeviceReport {
    pub ordinal: usize,
    #[serde(flatten)]
    pub info: Option<DeviceInfo>,
    /// Whether a kernel compiled and loaded.
    pub usable: bool,
    /// The precisions in which a small matrix product came out right.
    pub gemm_dtypes: Vec<&'static str>,
    pub problems: Vec<String>,
}

impl BackendReport {
    pub fn of(vendor: Vendor) -> BackendReport {
        let mut backend = BackendReport {
            name: vendor.to_string(),
            usable: false,
            problem: None,
            libraries: Vec::new(),
            devices: Vec::new(),
        };
        backend.problem = backend.probe(vendor).err().map(|error| error.to_string());
        backend.usable = backend.devices.iter().any(|device| device.usable);
        backend
    }

    fn probe(&mut self, vendor: Vendor) -> Result<()> {
        let driver = Driver::get(vendor);
        if let Ok(driver) = driver {
            let version =
                driver.version().ok().map(|(major, minor)| format!("{} {major}.{minor}", vendor.choose("HIP", "CUDA")));
            self.add_library("driver", Ok((&driver.path, version)));
        }
        let arch = Context::open(vendor, 0).and_then(|first| first.architecture()).ok();
        let compiler = Compiler::find(vendor, driver.as_ref().ok().copied(), arch.as_deref());
        let compiler = compiler.and_then(|compiler| {
            compiler.rtc()?;
            Ok((compiler.version()?, compiler.path))
        });
        match &compiler {
            Ok((version, path)) => self.add_library("compiler", Ok((path, Some(version.clone())))),
            // If the driver is missing too, report only that.
            Err(error) if driver.is_ok() => self.add_library("compiler", Err(error.clone())),
            Err(_) => {}
        }

        let driver = driver?;
        let count = driver.device_count()?;
        let blas = Blas::get(driver);
        self.add_library("blas", blas.clone().map(|blas| (&*blas.path, None)));
        self.devices = (0..count).map(|ordinal| DeviceReport::of(vendor, ordinal, blas.is_ok())).collect();
        Ok(())
    }

    /// Links are followed, since a library's real file name tells its version.
    fn add_library(&mut self, role: &'static str, found: Result<(&Path, Option<String>)>) {
        self.libraries.push(match found {
            Ok((path, version)) => {
                let file = path.canonicalize().unwrap_or_else(|_| path.to_owned());
                LibraryReport { role, path: Some(file.display().to_string()), version, problem: None }
            }
            Err(error) => LibraryReport { role, path: None, version: None, problem: Some(error.to_string()) },
        });
    }
}

impl DeviceReport {
    fn of(vendor: Vendor, ordinal: usize, has_blas: bool) -> DeviceReport {
        let mut device =
            DeviceReport { ordinal, info: None, usable: false, gemm_dtypes: Vec::new(), problems: Vec::new() };
        if let Err(error) = device.probe(vendor, has_blas) {
            device.problems.push(error.to_string());
        }
        device
    }

    fn probe(&mut self, vendor: Vendor, has_blas: bool) -> Result<()> {
        // Ask the driver first, so that the device is described even when there is no compiler.
        self.info = Some(DeviceInfo::query(&Context::open(vendor, self.ordinal)?, String::new())?);
        let gpu = Gpu::open(vendor, self.ordinal, None)?;
        self.info = Some(gpu.info().clone());
        gpu.kernel("probe", "copy_vectors")?;
        let mut slot = Slot::new(&gpu, &HostPool::new(0))?;
        self.usable = true;
        if has_blas {
            gpu.load_blas()?;
            for precision in Precision::ALL {
                match check_product(&mut slot, precision) {
                    Ok(()) => self.gemm_dtypes.push(precision.name()),
                    Err(error) => self.problems.push(format!("{} products fail: {error}", precision.name())),
                }
            }
        }
        Ok(())
    }
}
