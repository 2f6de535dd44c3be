//! Host memory: a budget that threads reserve bytes from, and what the process really uses.

mod budget;
mod host;
mod resident;

pub use budget::{Budget, Reservation};
pub use host::allowed_bytes;
pub use resident::{ResidentLimit, measure_growth, return_freed_memory};

pub const MIB: usize = 1 << 20;
