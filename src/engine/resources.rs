//! What the user lets a run use: devices, threads and memory.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::gpu::Vendor;
use crate::memory::{self, MIB};

/// Leaves a GPU runtime its own few hundred MiB within 4 GiB.
const LEAST_DEFAULT_MEMORY: usize = 3072 * MIB;
/// Enough for a full batch, a tokenizer's whole cache and a writer.
const DEFAULT_MEMORY_PER_THREAD: usize = 192 * MIB;
const DEFAULT_SLOTS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// HIP, then CUDA, then the CPU.
    #[default]
    Auto,
    Cpu,
    Gpu(Vendor, Vec<usize>),
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || "expected auto, cpu, hip or cuda, the last two with optional numbers as in hip:0,1".to_owned();
        let (vendor, numbers) = match text.split_once(':').unwrap_or((text, "0")) {
            _ if text == "auto" => return Ok(Self::Auto),
            _ if text == "cpu" => return Ok(Self::Cpu),
            ("hip", numbers) => (Vendor::Hip, numbers),
            ("cuda", numbers) => (Vendor::Cuda, numbers),
            _ => return Err(wrong()),
        };
        let mut ordinals = Vec::new();
        for number in numbers.split(',') {
            let ordinal = number.trim().parse().map_err(|_| wrong())?;
            if ordinals.contains(&ordinal) {
                return Err(format!("device {ordinal} is named twice"));
            }
            ordinals.push(ordinal);
        }
        Ok(Self::Gpu(vendor, ordinals))
    }
}

impl Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Gpu(vendor, ordinals) => {
                write!(f, "{vendor}:{}", Vec::from_iter(ordinals.iter().map(usize::to_string)).join(","))
            }
        }
    }
}

/// `None` takes the default.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    pub device: DeviceChoice,
    pub threads: Option<usize>,
    pub memory: Option<u64>,
    pub device_memory: Option<u64>,
    /// For each device.
    pub slots: Option<usize>,
}

impl Resources {
    /// `--threads`, or else the number of cores.
    pub fn thread_count(&self) -> usize {
        self.threads.unwrap_or_else(cores)
    }

    /// The host memory budget.
    pub fn memory_bytes(&self) -> usize {
        let default = || default_memory(self.thread_count(), memory::allowed_bytes);
        self.memory.map_or_else(default, |bytes| bytes as usize)
    }

    /// The most slots that a run has on each device.
    pub fn slots_per_gpu(&self) -> usize {
        self.slots.unwrap_or(DEFAULT_SLOTS)
    }
}

/// It grows with the threads, so that their batches stay full, but to at most a quarter of what the process may have.
pub(super) fn default_memory(threads: usize, allowed_bytes: impl FnOnce() -> Option<u64>) -> usize {
    match threads.saturating_mul(DEFAULT_MEMORY_PER_THREAD) {
        ..=LEAST_DEFAULT_MEMORY => LEAST_DEFAULT_MEMORY,
        wanted => wanted.min(allowed_bytes().unwrap_or(0) as usize / 4).max(LEAST_DEFAULT_MEMORY),
    }
}

/// The cores that this process may use.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_memory_grows_with_the_threads_where_there_is_some_to_spare() {
        let gibibytes = |threads, allowed: u64| default_memory(threads, || Some(allowed << 30)) >> 30;
        assert_eq!([gibibytes(2, 512), gibibytes(16, 512), gibibytes(128, 512)], [3, 3, 24]);
        assert_eq!([gibibytes(128, 32), gibibytes(128, 4), gibibytes(usize::MAX, 64)], [8, 3, 16]);
    }

    #[test]
    fn devices_are_named_by_vendor_and_number() {
        assert_eq!("hip".parse(), Ok(DeviceChoice::Gpu(Vendor::Hip, vec![0])));
        assert_eq!("cuda:2,0".parse(), Ok(DeviceChoice::Gpu(Vendor::Cuda, vec![2, 0])));
        for text in ["gpu", "cpu:0", "hip:", "hip:0,0", "cuda:-1"] {
            assert!(text.parse::<DeviceChoice>().is_err(), "{text}");
        }
    }
}
