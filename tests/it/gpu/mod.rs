//! The GPU layer, on the CPU double of HIP and on the real compilers.

pub mod double;
