//! Host memory: a budget that threads reserve bytes from, what the process really uses, and lists that spill.

mod buckets;
mod budget;
mod host;
mod resident;
mod spill;

pub use buckets::{Bucket, Buckets, Workspace};
pub use budget::{Budget, Reservation};
pub use host::allowed_bytes;
pub use resident::{ResidentLimit, measure_growth, return_freed_memory};
pub use spill::{spill_error, spill_file};

pub const MIB: usize = 1 << 20;
