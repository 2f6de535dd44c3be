//! The GPU layer, on the CPU double of HIP, on the real compilers, and on an interpreter of their gfx942 code.

mod audit_passes;
mod audit_rounding;
mod audits;
mod compilers;
mod devices;
pub mod double;
mod faults;
mod first_use;
mod interpreter;
mod job;
mod machine_code;
mod machines;
mod occupancy;
mod planted_bugs;
pub mod rocm;
mod runs;
mod with_the_wheel;
