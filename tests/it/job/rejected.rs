//! `rejected = true`: every row of the input is in the output or in `_rejected/`, and those files are committed like any.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{BinaryArray, Int64Array, RecordBatch};
use serde_json::json;

use super::fixture::Job;
use crate::gpu::double;
use crate::support::data::{row_numbers, scalar_rows, string_rows, strings, table};

fn rejected(job: &Job, part: &str) -> RecordBatch {
    job.read_parquet(format!("out/_rejected/{part}.parquet"))
}

fn names(rows: &RecordBatch) -> Vec<String> {
    rows.schema().fields().iter().map(|field| field.name().clone()).collect()
}

fn numbers(rows: &RecordBatch, name: &str) -> Vec<i64> {
    scalar_rows::<Int64Type>(rows, name).into_iter().flatten().collect()
}

fn texts(rows: &RecordBatch, name: &str) -> Vec<String> {
    string_rows(rows, name).into_iter().map(|row| row.unwrap_or("NULL".into())).collect()
}

#[test]
fn each_dropped_row_is_written_with_its_place_and_reason() {
    let job = Job::with_files(2);
    job.add("deep/big.parquet", 20..90);
    job.rejecting();
    let report = job.run("").batch_bytes(300).succeeds().json();
    job.assert_complete(3..=75);
    assert_eq!(report["rows_dropped"], json!({"early": 3, "filter": 14}));

    let first = rejected(&job, "f0");
    assert_eq!(names(&first), ["source_file", "source_row", "reason", "id", "text"]);
    assert_eq!(texts(&first, "reason"), ["early"; 3]);
    assert_eq!(rejected(&job, "f1").num_rows(), 0);
    let last = rejected(&job, "deep/big-00001");
    assert_eq!((numbers(&last, "id"), numbers(&last, "source_row")), (Vec::from_iter(76..90), Vec::from_iter(56..70)));
    assert_eq!(texts(&last, "source_file"), ["deep/big.parquet"; 14]);
    assert_eq!(texts(&last, "text")[13], "This is the text of row 89.");

    let manifest = job.manifest();
    let listed = manifest["rejected_files"].as_array().unwrap().iter().map(|file| json!([file["name"], file["rows"]]));
    let expected = [("deep/big-00000", 0), ("deep/big-00001", 14), ("f0", 3), ("f1", 0)];
    assert_eq!(Vec::from_iter(listed), expected.map(|(part, rows)| json!([format!("{part}.parquet"), rows])));
    assert_eq!(manifest["files"].as_array().unwrap().len(), 4);
    assert_eq!(job.command("verify", "").succeeds().json()["files"], 8);
}

#[test]
fn rows_that_are_bad_or_have_no_tokens_are_among_them() {
    for output in ["pack = { length = 8 }\nshuffle = { seed = 1 }", "format = 'megatron'"] {
        let job = Job::new();
        job.write(
            "corpus/a.jsonl",
            "{\"text\":\"a\"}\n{\"text\":\"\",\"n\":1}\n{\"text\":null}\n{oops\n{\"text\":\"b\"}\n",
        );
        job.tokenizing(&format!("{output}\nrejected = true"));
        job.edit_pipeline("path = 'corpus'", "path = 'corpus'\non_error = 'skip'");
        let report = job.run("").succeeds().json();
        let rows = rejected(&job, "a");
        assert_eq!((numbers(&rows, "source_row"), numbers(&rows, "n")), (vec![1, 2, 3], vec![1]));
        assert_eq!(texts(&rows, "text"), ["", "NULL", "NULL"]);
        let counted = BTreeMap::from_iter(texts(&rows, "reason").into_iter().map(|reason| (reason, 1)));
        assert_eq!(json!(counted), report["rows_dropped"]);
    }
}

#[test]
fn an_inputs_column_keeps_its_values_if_its_name_is_one_of_ours() {
    let job = Job::new();
    let column = |value| strings([Some(value)]);
    let columns = vec![("id", row_numbers(1)), ("reason", column("theirs")), ("input_reason", column("other"))];
    job.write_parquet("corpus/a.parquet", &table(columns));
    job.rejecting();
    job.run("").succeeds();
    let rows = rejected(&job, "a");
    let values = ["reason", "input_input_reason", "input_reason"].map(|name| texts(&rows, name).concat());
    assert_eq!(values, ["early", "theirs", "other"]);
}

#[test]
fn a_column_that_only_a_later_file_has_is_written_without_redoing_the_others() {
    let job = Job::with_files(1);
    job.rejecting();
    job.run("").succeeds();
    job.write("corpus/late.jsonl", "{\"id\":99,\"url\":\"u\"}\n");
    assert_eq!(job.counts(""), (1, 1));
    assert_eq!(texts(&rejected(&job, "late"), "url"), ["u"]);
    job.command("verify", "").succeeds();
}

#[test]
fn a_missing_or_damaged_file_is_written_again() {
    let job = Job::with_files(2);
    job.rejecting();
    job.run("").succeeds();
    let whole = job.snapshot();
    job.remove("out/_rejected/f1.parquet");
    job.overwrite_keeping_mtime("out/_rejected/f0.parquet", 8, b"rot");
    let report = job.command("verify", "").fails(1).json();
    let problems =
        report["problems"].as_array().unwrap().iter().map(|problem| json!([problem["kind"], problem["file"]]));
    let expected = [json!(["missing", "_rejected/f1.parquet"]), json!(["damaged", "_rejected/f0.parquet"])];
    assert_eq!(Vec::from_iter(problems), expected);
    assert_eq!(job.counts(""), (2, 0));
    assert!(job.snapshot() == whole);
}

#[test]
fn the_files_go_when_another_pipeline_takes_over() {
    let job = Job::with_files(2);
    job.rejecting();
    job.run("").succeeds();
    job.edit_pipeline("rejected = true", "");
    job.run("").fails(2).says(&["output.rejected: was true"]);
    job.run("--overwrite").succeeds();
    assert_eq!(job.files("out/_rejected"), [""; 0]);
}

#[test]
fn they_can_be_the_input_of_another_output_only() {
    let job = Job::with_files(1);
    job.rejecting();
    job.run("").succeeds();
    job.run("--input out/_rejected").fails(2).says(&["_rejected, which the output would write to"]);
    assert_eq!(job.run("--input out/_rejected --output again").succeeds().json()["rows_in"], 3);
}

#[test]
fn text_that_only_a_device_has_decoded_is_written() {
    for columns in ["['input_ids']", "['text', 'input_ids']"] {
        let job = Job::with_files(1);
        job.tokenizing(&format!("columns = {columns}\nrejected = true"));
        job.edit_pipeline("[output]", "[[stage]]\nop = 'filter'\ncolumn = 'id'\nmax = 7\n[output]");
        let run = job.rocpipe(&["run", "pipeline.toml", "--json", "--device", "hip"]).envs(double::environment(64));
        let report = run.env("ROCPIPE_PAGES", "device").succeeds().json();
        assert_eq!(report["counters"]["text_bytes_decoded_on_device"], 260);
        assert_eq!(
            texts(&rejected(&job, "f0"), "text"),
            [8, 9].map(|id| format!("This is the text of row {id}.")).to_vec()
        );
    }
}

#[test]
fn a_bad_value_in_a_column_that_only_they_have_costs_no_row() {
    let job = Job::new();
    job.write(
        "corpus/a.jsonl",
        "{\"id\":1,\"x\":\"\\ud83d\"}\n{\"id\":2,\"x\":\"fine\"}\n{\"id\":3,\"x\":\"\\ud83d\"}\n",
    );
    let ids = Arc::new(Int64Array::from(vec![4]));
    job.write_parquet(
        "corpus/b.parquet",
        &table(vec![("id", ids), ("x", Arc::new(BinaryArray::from_vec(vec![b"\xff"])))]),
    );
    job.rejecting();
    job.edit_pipeline("path = 'corpus'", "path = 'corpus'\ntypes = { x = 'string' }");
    job.run("").succeeds();
    job.assert_complete(3..=4);
    assert_eq!(texts(&rejected(&job, "a"), "x"), ["NULL", "fine"]);
}

#[test]
fn a_later_column_with_a_stages_name_costs_no_row() {
    let job = Job::new();
    job.write("corpus/a.jsonl", "{\"id\":1,\"text\":\"a\"}\n");
    job.write("corpus/b.jsonl", "{\"id\":2,\"text\":\"b\",\"input_ids\":0}\n");
    job.tokenizing("columns = ['id', 'input_ids']\nrejected = true");
    job.run("").succeeds();
    job.assert_complete(1..=2);
}
