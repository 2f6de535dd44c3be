//! The ops. Each is a module with a `build` function, which checks its `[[stage]]` table and returns a stage.

pub mod tokenize;

use crate::plan::Build;

/// Every op, by the name that a pipeline file gives it.
pub const OPS: &[(&str, Build)] = &[("tokenize", tokenize::build)];
