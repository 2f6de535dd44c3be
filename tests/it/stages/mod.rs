//! The tensor ops and `filter`. Each module lists cases for its ops, which `harness` compares with plain `f64` loops.

mod embed;
mod filter;
pub mod harness;
mod layers;
mod mistakes;
mod nearest;
mod recipes;
mod sheaf;
mod tensor;
