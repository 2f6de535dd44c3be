//! `--memory`, and the batch size.

use arrow_array::types::{Float32Type, Int32Type};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::support::data::{lists, strings, table};
use crate::support::{Scratch, needed, python_test};

const COPY: &str = "[input]\npath = 'in'\n[output]\npath = 'out'\n";

#[test]
#[ignore = "needs Python with pyarrow, the benchmark corpus and tokenizers, and an optimised build"]
fn the_peak_stays_within_the_budget() {
    let [corpus, tokenizers] = ["ROCPIPE_TEST_CORPUS", "ROCPIPE_TEST_TOKENIZERS"].map(needed);
    python_test("bench/memory.py", &[corpus.to_str().unwrap(), tokenizers.to_str().unwrap()]);
}

#[test]
fn check_shows_the_budget_and_the_size_of_the_models() {
    const WEIGHT_BYTES: u64 = 16 << 20;
    let scratch = Scratch::new();
    let header = r#"{"weight":{"dtype":"F32","shape":[1048576,4],"data_offsets":[0,16777216]}}"#;
    let values = 1f32.to_le_bytes().repeat(WEIGHT_BYTES as usize / 4);
    scratch.write("w.safetensors", [&header.len().to_le_bytes(), header.as_bytes(), &values].concat());
    scratch.write_parquet("in/a.parquet", &table(vec![("x", lists::<Float32Type>(&[Some(vec![1.0; 4])]))]));
    let memory = |stage: &str| {
        scratch.write("pipeline.toml", format!("{COPY}[[stage]]\ninput = 'x'\noutput = 'y'\n{stage}"));
        let check = ["check", "pipeline.toml", "--device", "cpu", "--memory", "200MiB"];
        assert!(scratch.rocpipe(&check).succeeds().stdout.contains("Memory: up to 200.00 MiB"));
        scratch.rocpipe(&check).args(["--json"]).succeeds().json()["memory"].take()
    };
    let (small, large) = (memory("op = 'relu'"), memory("op = 'gemm'\nweights = 'w.safetensors'"));
    assert_eq!((&large["budget"], &large["gpu_runtime"]), (&(200 << 20).into(), &0.into()));
    assert!(small["models"].as_u64().unwrap() < WEIGHT_BYTES / 2, "{small}");
    assert!((WEIGHT_BYTES..4 * WEIGHT_BYTES).contains(&large["models"].as_u64().unwrap()), "{large}");
}

#[test]
fn a_row_that_is_too_large_for_the_budget_is_written_with_a_warning() {
    let scratch = Scratch::new();
    let run = |bytes: usize| {
        let rows = table(vec![("text", strings([Some("a".repeat(bytes))]))]);
        scratch.write_parquet("in/a.parquet", &rows);
        let outcome = scratch.run(COPY).afresh().args(["--memory", "64MiB"]).succeeds();
        assert!(scratch.read_parquet("out/data/a.parquet").columns() == rows.columns());
        outcome.stderr.contains("too large for --memory")
    };
    assert!(!run(1 << 20));
    assert!(run(40 << 20));
}

/// A batch of over 1 MiB is written as one row group, so the groups show the sizes of the batches.
#[test]
fn batches_grow_back_after_one_was_split() {
    const BATCH_BYTES: usize = 4 << 20;
    const WIDTH: usize = 1024;
    let scratch = Scratch::new();
    // All pairs of the first row's 3,200 sections take 20 MB, which is more than a batch may make.
    let row = |row: usize| Some(vec![1.0; if row == 0 { 3200 } else { 2 }]);
    let payload = strings((0..24_000).map(|row| Some(format!("{row:WIDTH$}"))));
    let rows = table(vec![("x", lists::<Float32Type>(&(0..24_000).map(row).collect::<Vec<_>>())), ("text", payload)]);
    let groups = WriterProperties::builder().set_max_row_group_row_count(Some(50)).build();
    scratch.write_parquet_with("in/a.parquet", &rows, groups);
    scratch.write_parquet_with("in/b.parquet", &rows.slice(1, 23_999), WriterProperties::default());
    let sheaf = "[[stage]]\nop = 'sheaf'\nsections = ['x']\noverlaps = 'all'\noutput = 'r'";
    let pipeline = format!("{COPY}[input.tensors.x]\nshape = [-1, 1]\n{sheaf}");

    let report = scratch.run(&pipeline).args(["--threads", "1"]).batch_bytes(BATCH_BYTES).succeeds().json();
    assert!(report["counters"]["batches_redone_smaller"].as_u64() > Some(0), "{report}");
    let written = SerializedFileReader::new(std::fs::File::open(scratch.path("out/data/b.parquet")).unwrap()).unwrap();
    let sizes: Vec<_> = written.metadata().row_groups().iter().map(|group| group.num_rows() as usize * WIDTH).collect();
    assert!(sizes.iter().any(|bytes| (BATCH_BYTES * 3 / 4..BATCH_BYTES * 2).contains(bytes)), "{sizes:?}");
}

#[test]
fn a_packing_window_that_is_too_large_for_the_budget_is_a_warning() {
    let scratch = Scratch::new();
    scratch.write_parquet("in/a.parquet", &table(vec![("ids", lists::<Int32Type>(&[Some(vec![1, 2, 3])]))]));
    let warns = |length: usize| {
        let pipeline = format!("{COPY}pack = {{ column = 'ids', length = {length}, mode = 'best_fit' }}");
        scratch.run(&pipeline).afresh().args(["--memory", "128MiB"]).succeeds().stderr.contains("too small for")
    };
    assert!(!warns(4096) && warns(1 << 24));
}
