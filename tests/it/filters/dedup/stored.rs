//! Outputs keep their keys, so later releases must read them. `tests/released/dedup/` has such an output, and these
//! tests fail if a hash, the encoding of a rank, or the format of a scratch file changes.

use std::fs;

use serde_json::{Value, json};

use super::{SHOW, dedup, pipeline, read_rows};
use crate::support::Scratch;

#[test]
fn a_frozen_output_serves_for_against() {
    let scratch = Scratch::frozen("dedup");
    for (keys, expected) in [
        ("method = 'exact', within = 'crawl'", json!([1, 1, 2, 3, 4, 5, 6, 7, null, null])),
        ("", json!([2, 2, 2, 2, 5, 5, 6, 7, null, null])),
    ] {
        let run = scratch.run(&pipeline(&[dedup(&[SHOW, keys, "against = 'out'"])], ""));
        fs::copy(scratch.path("in/a.jsonl"), scratch.path("new.jsonl")).unwrap();
        run.args(["--input", "new.jsonl", "--output", "new", "--overwrite"]).succeeds();
        let their_row = |row: &Value| row["cluster"].as_str()?.strip_prefix("out/a.jsonl:")?.parse::<u64>().ok();
        assert_eq!(json!(Vec::from_iter(read_rows(&scratch, "new/data").iter().map(their_row))), expected, "{keys}");
    }
}

#[test]
fn a_frozen_output_is_written_again_and_extended_from_its_scratch_files() {
    let scratch = Scratch::frozen("dedup");
    let run = |output: &str| {
        let report = scratch.rocpipe(&["run", "pipeline.toml", "--json", "--device", "cpu", "--output", output]);
        let passes = report.succeeds().json()["passes"].take();
        Value::from_iter(passes.as_array().unwrap().iter().map(|pass| pass["tasks_done"].clone()))
    };
    let written = read_rows(&scratch, "out/data");
    scratch.rocpipe(&["verify", "pipeline.toml"]).succeeds();
    fs::remove_file(scratch.path("out/data/a.parquet")).unwrap();
    assert_eq!(run("out"), json!([0, 0, 0, 0, 0, 0, 1]));
    assert_eq!(read_rows(&scratch, "out/data"), written);

    // The new rows' ranks are close to the stored ones, on either side.
    let old = fs::read_to_string(scratch.path("in/a.jsonl")).unwrap();
    for (score, day) in [("0.4", "2024-01-4"), ("0.6", "2024-01-2")] {
        scratch.write("in/b.jsonl", old.replace("0.5", score).replace("2024-01-3", day).replace("fox", "Fox"));
        assert_eq!(run("out")[0], 1);
        run("fresh");
        assert_eq!(read_rows(&scratch, "out/data"), read_rows(&scratch, "fresh/data"));
    }
}
