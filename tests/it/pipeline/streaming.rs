//! Order, batch sizes and stopping.

use arrow_array::types::Float32Type;
use parquet::file::properties::WriterProperties;

use super::{pipeline, rows, tokenize};
use crate::support::Scratch;
use crate::support::data::{column, float_rows, lists, table};

fn small_groups() -> WriterProperties {
    WriterProperties::builder().set_max_row_group_row_count(Some(37)).build()
}

#[test]
fn rows_are_the_same_at_every_thread_count_and_batch_size() {
    let scratch = Scratch::new();
    let files = [("a.parquet", 900), ("b.parquet", 0), ("c.parquet", 1), ("d.parquet", 250)];
    for (name, count) in files {
        scratch.write_parquet_with(&format!("in/{name}"), &rows(count), small_groups());
    }
    let text = pipeline(&tokenize());
    scratch.run(&text).args(["--threads", "1"]).succeeds();
    for (threads, batch_bytes) in [(1, 1000), (3, 300), (8, 20_000), (32, 4000)] {
        let out = format!("out-{threads}");
        scratch
            .run(&text)
            .args(["--threads", &threads.to_string(), "--output", &out])
            .batch_bytes(batch_bytes)
            .succeeds();
        for (name, count) in files {
            let written = scratch.read_parquet(format!("{out}/data/{name}"));
            assert_eq!(column(&written, "id"), column(&rows(count), "id"));
            assert_eq!(written, scratch.read_parquet(format!("out/data/{name}")), "{name} with {threads} threads");
        }
    }
}

/// All pairs of 400 sections are 200 times the input.
#[test]
fn a_batch_whose_output_dwarfs_it_is_split() {
    const SECTIONS: usize = 400;
    let scratch = Scratch::new();
    let row = |scale: usize| Some((0..SECTIONS).map(|section| (section * scale) as f32).collect());
    let input = lists::<Float32Type>(&(0..12).map(row).collect::<Vec<_>>());
    scratch.write_parquet("in/a.parquet", &table(vec![("x", input)]));
    let sheaf = "[[stage]]\nop = \"sheaf\"\nsections = [\"x\"]\noverlaps = \"all\"\noutput = \"r\"";
    let text = pipeline(&format!("[input.tensors.x]\nshape = [{SECTIONS}, 1]\n{sheaf}"));

    let report = scratch.run(&text).batch_bytes(64 << 10).succeeds().json();
    assert!(report["counters"]["batches_redone_smaller"].as_u64() > Some(1), "{report}");
    assert_eq!((&report["rows_in"], &report["rows_out"]), (&12.into(), &12.into()));
    for (scale, residuals) in float_rows(&scratch.read_parquet("out/data/a.parquet"), "r").into_iter().enumerate() {
        let pairs = (0..SECTIONS).flat_map(|i| (i + 1..SECTIONS).map(move |j| ((j - i) * scale) as f32));
        assert!(residuals == Some(pairs.collect()), "row {scale}");
    }
}

#[test]
fn the_first_bad_row_stops_the_run_and_leaves_no_file() {
    let scratch = Scratch::new();
    let row = |row: usize| Some(vec![1.0; if row >= 700 && row.is_multiple_of(50) { 3 } else { 4 }]);
    let input = lists::<Float32Type>(&(0..2000).map(row).collect::<Vec<_>>());
    scratch.write_parquet_with("in/a.parquet", &table(vec![("x", input)]), small_groups());
    let text = pipeline("[input.tensors.x]\nshape = [2, 2]\n[[stage]]\nop = \"relu\"\ninput = \"x\"\noutput = \"y\"");
    for threads in ["1", "8"] {
        scratch.run(&text).args(["--threads", threads]).batch_bytes(500).fails(1).says(&["a.parquet, row 700"]);
        assert!(scratch.files("out/data").is_empty());
    }
}
