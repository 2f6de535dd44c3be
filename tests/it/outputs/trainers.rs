//! What docs/loaders.md says, run on the real TRL and Megatron.

use super::corpus::{Corpus, pipeline};
use super::megatron::with_copies;
use crate::support::data::{row_numbers, strings, table};
use crate::support::repository;

fn run_script(corpus: &Corpus, script: &str) {
    let (script, manual) = (repository(&format!("tests/it/outputs/{script}")), repository("docs/loaders.md"));
    corpus.scratch.python_from("ROCPIPE_TEST_TRAINERS", &script, &[manual.to_str().unwrap()]);
}

#[test]
#[ignore = "needs Python with PyTorch and TRL"]
fn trl_trains_on_packed_rows_with_the_manuals_settings() {
    let corpus = Corpus::with_lengths(300, (0..24).map(|row| Some(1 + row * 173 % 1300)));
    let manual = std::fs::read_to_string(repository("docs/loaders.md")).unwrap();
    let pack = manual.lines().find(|line| line.starts_with("pack = ")).unwrap();
    for (folder, pack) in [
        ("out", pack),
        ("concat", "pack = { length = 1500 }"),
        ("dropped", "pack = { length = 1500, remainder = 'drop' }"),
        ("padded", "pack = { length = 1500, remainder = 'pad', pad = '<pad>' }"),
    ] {
        corpus.scratch.run(&pipeline(pack)).args(["--output", folder]).succeeds();
    }
    run_script(&corpus, "with_trl.py");
}

#[test]
#[ignore = "needs Python with PyTorch and megatron-core"]
fn megatron_takes_each_list_as_the_manual_says() {
    let corpus = Corpus::mixed(300);
    let pipeline = with_copies(&corpus, &["two words"]);
    corpus.scratch.run(&pipeline).succeeds();
    let tiny = table(vec![("id", row_numbers(1)), ("text", strings([Some("abc")]))]);
    corpus.scratch.write_parquet("in/tiny.parquet", &tiny);
    corpus.scratch.run(&pipeline).args(["--output", "with tiny"]).succeeds();
    corpus.scratch.run(&pipeline).args(["--output", "tiny"]).succeeds();
    run_script(&corpus, "with_megatron.py");
}
