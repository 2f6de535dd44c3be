//! The ops. Each is a module with a `build` function, which checks its `[[stage]]` table and returns a stage.

mod compute;
mod filter;
mod made_column;
mod python;
mod self_test;
mod tensor;
mod text;

pub use self::text::blocklist::URLS_WITHOUT_HOST;
pub use self::text::chat::{MESSAGES_LEFT_OUT, MESSAGES_WITH_SPECIAL_TEXT, labels_and_vocabulary};
pub use self::text::dedup::{Dedup, DedupOutputs, RowCluster};
pub use self::text::tokenize::{ROWS_WITH_SPECIAL_TEXT, plain_by_default};
use crate::gpu::SelfTestCase;
use crate::plan::Build;

/// Every op, by the name that a pipeline file gives it.
pub const OPS: &[(&str, Build)] = &[
    ("tokenize", text::tokenize::build),
    ("chat", text::chat::build),
    ("fasttext", text::fasttext::build),
    ("gemm", tensor::gemm::build),
    ("sheaf", tensor::sheaf::build),
    ("embed", tensor::embed::build),
    ("nearest", tensor::nearest::build),
    ("relu", tensor::relu::build),
    ("add", tensor::add::build),
    ("normalize", tensor::normalize::build),
    ("batch_norm", tensor::batch_norm::build),
    ("conv2d", tensor::conv2d::build),
    ("filter", filter::build),
    ("blocklist", text::blocklist::build),
    ("decontaminate", text::decontaminate::build),
    ("compute", compute::build),
    ("quality", text::quality::build),
    ("dedup", text::dedup::build),
    ("python", python::build),
];

/// The cases of the ops' kernels.
pub fn self_test_cases() -> Vec<SelfTestCase> {
    let cases = [
        crate::tokenizer::self_test_cases(),
        tensor::self_test::cases(),
        crate::ngrams::self_test::cases(),
        text::decontaminate::self_test::cases(),
        text::dedup::self_test::cases(),
        text::fasttext::self_test::cases(),
        text::quality::self_test::cases(),
    ];
    cases.into_iter().flatten().collect()
}
