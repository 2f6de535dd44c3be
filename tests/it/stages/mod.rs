//! The tensor ops. `harness` runs the tables of cases in the modules named for ops against plain `f64` loops.

mod embed;
mod filter;
mod harness;
mod layers;
mod mistakes;
mod nearest;
mod recipes;
mod sheaf;
mod tensor;
