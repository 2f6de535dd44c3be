//! The ops. Each is a module with a `build` function, which checks its `[[stage]]` table and returns a stage.

mod add;
mod batch_norm;
mod conv2d;
mod embed;
mod filter;
mod gemm;
mod nearest;
mod normalize;
mod relu;
mod self_test;
mod shared;
mod sheaf;
pub mod tokenize;

use crate::gpu::SelfTest;
use crate::plan::Build;

/// Every op, by the name that a pipeline file gives it.
pub const OPS: &[(&str, Build)] = &[
    ("tokenize", tokenize::build),
    ("gemm", gemm::build),
    ("sheaf", sheaf::build),
    ("embed", embed::build),
    ("nearest", nearest::build),
    ("relu", relu::build),
    ("add", add::build),
    ("normalize", normalize::build),
    ("batch_norm", batch_norm::build),
    ("conv2d", conv2d::build),
    ("filter", filter::build),
];

/// Adds cases that launch every kernel of every op.
pub fn self_test(test: &mut SelfTest) {
    tokenize::self_test(test);
    self_test::run(test);
}
