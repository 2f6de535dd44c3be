//! `name` and `flag`, and the counts of each stage.

use serde_json::{Value, json};

use crate::support::Scratch;
use crate::support::data::{row_numbers, string_rows, strings, table};

fn pipeline(stages: &[&str]) -> String {
    let stages: Vec<_> = stages.iter().map(|keys| format!("{{ op = 'filter', {keys} }}")).collect();
    format!("input.path = 'a.parquet'\nstage = [{}]\noutput = {{ path = 'out', columns = COLUMNS }}", stages.join(", "))
}

/// Row `n` has `n` bytes of text.
fn ten_rows() -> Scratch {
    let scratch = Scratch::new();
    let text = strings((0..10).map(|row| Some("x".repeat(row))));
    scratch.write_parquet("a.parquet", &table(vec![("n", row_numbers(10)), ("text", text)]));
    scratch
}

fn funnel(counts: &Value) -> Value {
    let keys = ["name", "rows_in", "rows_dropped", "rows_flagged", "bytes_in", "bytes_dropped", "bytes_out"];
    counts["stages"].as_array().unwrap().iter().map(|stage| json!(keys.map(|key| &stage[key]))).collect()
}

#[test]
fn each_stage_has_its_own_count_and_those_of_one_name_add_up() {
    let scratch = ten_rows();
    let stages =
        ["column = 'n', min = 1, name = 'ends'", "column = 'n', min = 4", "column = 'n', max = 7, name = 'ends'"];
    let report = scratch.run(&pipeline(&stages).replace("COLUMNS", "['text']")).batch_bytes(20).succeeds().json();
    assert_eq!(report["rows_dropped"], json!({"ends": 3, "filter": 3}));
    let expected =
        json!([["ends", 10, 1, 0, 45, 0, 45], ["filter", 9, 3, 0, 45, 6, 39], ["ends", 6, 2, 0, 39, 17, 22]]);
    assert_eq!(funnel(&report), expected);
    let manifest = std::fs::read(scratch.path("out/_rocpipe/manifest.json")).unwrap();
    assert_eq!(funnel(&serde_json::from_slice(&manifest).unwrap()), expected);
}

#[test]
fn a_flagged_row_is_an_ordinary_row_to_later_stages() {
    let scratch = ten_rows();
    let stages =
        ["column = 'n', min = 1", "column = 'n', min = 3, name = 'low', flag = 'why'", "column = 'n', max = 3"];
    let report = scratch.run(&pipeline(&stages).replace("COLUMNS", "['n', 'why']")).succeeds().json();
    assert_eq!((&report["rows_dropped"], &report["rows_flagged"]), (&json!({"filter": 7}), &json!({"low": 2})));
    assert_eq!(funnel(&report)[1], json!(["low", 9, 0, 2, 0, 0, 0]));
    let low = Some("low".to_owned());
    assert_eq!(string_rows(&scratch.read_parquet("out/data/a.parquet"), "why"), [low.clone(), low, None]);
}

#[test]
fn a_flag_can_be_filtered_on() {
    let scratch = ten_rows();
    let stages = ["column = 'n', min = 3, flag = 'why'", "column = 'why', equals = 'filter'"];
    assert_eq!(scratch.run(&pipeline(&stages).replace("COLUMNS", "['n']")).succeeds().json()["rows_out"], 3);
}

#[test]
fn a_flag_needs_a_new_name() {
    let scratch = ten_rows();
    let pipeline = pipeline(&["column = 'n', min = 3, flag = 'text', name = ''"]).replace("COLUMNS", "['n']");
    scratch.run(&pipeline).fails(2).says(&["there is already a column `text`", "`name` is empty"]);
}
