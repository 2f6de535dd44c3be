//! Files that are not data, and rows that are not usable.

use std::fs;
use std::sync::Arc;

use arrow_array::types::{Float32Type, Int64Type};
use arrow_array::{BinaryArray, ListArray};
use serde_json::{Value, json};

use super::*;
use crate::support::data::scalar_rows;

const SKIP: &str = "on_error = 'skip'";
const POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";

#[test]
fn a_file_that_is_not_data_is_named_with_the_cause_and_the_others_finish() {
    let scratch = Scratch::new();
    scratch.write_parquet("in/a.parquet", &clean());
    let whole = fs::read(scratch.path("in/a.parquet")).unwrap();
    let compressed = zstd::encode_all(CLEAN_LINES.as_bytes(), 1).unwrap();
    let files: [(&str, &[u8], &str); 9] = [
        ("empty.parquet", b"", "it is empty"),
        ("cut.parquet", &whole[..whole.len() / 2], "it is cut off"),
        ("pointer.parquet", POINTER.as_bytes(), "it is a Git LFS pointer"),
        ("page.parquet", b"\n<!DOCTYPE html><title>404</title>", "it is an HTML page"),
        ("denied.parquet", br#"{"error": "Invalid credentials"}"#, "it is JSON"),
        ("pointer2.jsonl.gz", POINTER.as_bytes(), "it is a Git LFS pointer"),
        ("page2.jsonl", b"<html>Bad gateway</html>", "it is an HTML page"),
        ("cut2.jsonl.zst", &compressed[..compressed.len() - 4], "it is cut off"),
        ("cut3.arrow", b"ARROW1\0\0\xff\xff\xff\xff", "it is cut off"),
    ];
    for (name, bytes, _) in files {
        scratch.write(&format!("in/{name}"), bytes);
    }
    let messages = files.map(|(name, _, cause)| format!("{name}: {cause}"));
    scratch.run(&pipeline(SKIP, "")).fails(1).says(&messages.each_ref().map(String::as_str));
    assert_eq!(scratch.files("out/data"), ["a.parquet"]);
    scratch.run(&pipeline("", "")).afresh().fails(1).says(&["cannot read", "it is "]);
}

fn listed_bad_rows(scratch: &Scratch, part: &str) -> Vec<(Value, Value)> {
    let list = fs::read_to_string(scratch.path(format!("out/_rocpipe/bad_rows/{part}.jsonl"))).unwrap();
    let rows = list.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    rows.map(|row| (row["place"].clone(), row["reason"].clone())).collect()
}

#[test]
fn invalid_utf8_stops_the_run_at_its_row_or_is_dropped_and_listed() {
    let scratch = Scratch::new();
    scratch.write_parquet("in/a.parquet", &clean());
    let text = Arc::new(BinaryArray::from(vec![&b"fine"[..], b"caf\xe9", b"fine too"]));
    scratch.write_parquet("in/b.parquet", &table(vec![("id", row_numbers(3)), ("text", text)]));
    let with_text = "columns = ['id', 'text', 'ids']";
    scratch.run(&pipeline("", with_text)).fails(1).says(&["b.parquet, row 1: column `text` is not valid UTF-8"]);

    let report = scratch.run(&pipeline(SKIP, with_text)).afresh().succeeds().json();
    assert_eq!(report["rows_dropped"], json!({"invalid_utf8": 1}));
    assert_eq!(scalar_rows::<Int64Type>(&scratch.read_parquet("out/data/b.parquet"), "id"), [Some(0), Some(2)]);
    assert_eq!(listed_bad_rows(&scratch, "b"), [(json!("row 1"), json!("invalid_utf8"))]);
}

#[test]
fn a_broken_line_is_named_and_its_control_characters_are_spelled_out() {
    let scratch = Scratch::new();
    scratch.write("in/a.jsonl", format!("{CLEAN_LINES}\n{{\"id\":4,\x1b[2J}}\n{{\"text\":5}}\n{{\"id\":6}}\n"));
    let failed = scratch.run(&pipeline("", "")).fails(1).says(&["a.jsonl, line 6: it is not valid JSON", r"\u{1b}"]);
    assert!(!failed.stderr.contains('\x1b'));

    let report = scratch.run(&pipeline(SKIP, "")).afresh().succeeds().json();
    assert_eq!((&report["rows_in"], &report["rows_out"]), (&json!(7), &json!(5)));
    assert_eq!(
        listed_bad_rows(&scratch, "a"),
        [(json!("line 6"), json!("invalid_json")), (json!("line 7"), json!("wrong_type"))]
    );
}

#[test]
fn control_characters_in_the_names_of_files_and_columns_are_spelled_out() {
    let scratch = Scratch::new();
    scratch.write_parquet("in/b\x1b[31m.parquet", &table(vec![("te\x1b[2Jxt", strings(TEXTS))]));
    let as_the_first = scratch.run(&pipeline("", "")).fails(2);
    scratch.write_parquet("in/a.parquet", &clean());
    for outcome in [as_the_first, scratch.run(&pipeline("", "")).fails(1)] {
        assert!(outcome.stderr.contains("[2Jxt") && !outcome.stderr.contains('\x1b'), "{:?}", outcome.stderr);
    }
}

#[test]
fn a_null_inside_a_vector_and_a_ragged_tensor_are_named() {
    let relu = "[input]\npath = 'in'\n[[stage]]\nop = 'relu'\ninput = 'x'\noutput = 'y'\n[output]\npath = 'out'";
    let scratch = Scratch::new();
    let vectors = ListArray::from_iter_primitive::<Float32Type, _, _>([Some([Some(1.0)]), Some([None])]);
    scratch.write_parquet("in/a.parquet", &table(vec![("x", Arc::new(vectors))]));
    scratch.run(relu).fails(1).says(&["a.parquet, row 1: column `x` has a null inside it"]);

    let scratch = Scratch::new();
    scratch.write("in/a.jsonl", "{\"x\":[[1.5],[2]]}\n{\"x\":[[1,2],[3]]}\n");
    scratch.run(relu).fails(1).says(&["a.jsonl, line 2: column `x` is ragged"]);
}
