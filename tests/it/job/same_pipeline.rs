//! A pipeline that is written differently, but gives the same output, keeps the finished files.

use std::fs;

use serde_json::{Value, json};

use super::fixture::Job;
use crate::support::data::{row_numbers, strings, table};

/// Pairs of `[output]` sections of a tokenizing pipeline that mean the same.
const SAME_OUTPUTS: [(&str, &str); 5] = [
    ("", "columns = ['id', 'input_ids']"),
    ("provenance = true", "provenance = true\ncolumns = ['id', 'input_ids', 'source_file', 'source_row']"),
    ("pack = { length = 8 }", "pack = { length = 8, column = 'input_ids' }\ncolumns = ['input_ids', 'seq_lengths']"),
    ("format = 'megatron'", "format = 'megatron'\ncolumns = ['input_ids']\ncompression = 'none'"),
    ("", "format = 'parquet'\ncompression = 'auto'\nprovenance = false"),
];

/// In either order: the second pipeline keeps the first one's files, and adds files that equal the first one's.
#[track_caller]
fn assert_interchangeable(pipelines: [&dyn Fn(&Job); 2]) {
    let snapshots = [[0, 1], [1, 0]].map(|order| {
        let job = Job::with_files(1);
        pipelines[order[0]](&job);
        job.run("").succeeds();
        let fingerprint = job.manifest()["fingerprint"].clone();
        pipelines[order[1]](&job);
        job.add("f1.parquet", 10..20);
        assert_eq!(job.counts("--overwrite"), (1, 1));
        assert_eq!((&job.manifest()["fingerprint"], &job.manifest()["complete"]), (&fingerprint, &json!(true)));
        job.snapshot()
    });
    assert!(snapshots[0] == snapshots[1]);
}

#[test]
fn output_keys_that_change_nothing_keep_the_finished_files() {
    for (short, long) in SAME_OUTPUTS {
        println!("{long}");
        assert_interchangeable([&|job| job.tokenizing(short), &|job| job.tokenizing(long)]);
    }
}

#[test]
fn a_token_may_be_given_by_its_text_or_its_id() {
    let with = |job: &Job, eos: &str| {
        job.tokenizing("");
        job.edit_pipeline("[[stage]]", &format!("[[stage]]\neos = {eos}"));
    };
    assert_interchangeable([&|job| with(job, "'<|endoftext|>'"), &|job| with(job, "0")]);

    let job = Job::with_files(1);
    with(&job, "'<|endoftext|>'");
    job.run("").succeeds();
    with(&job, "1");
    job.run("").fails(2).says(&["stage.1.eos"]);
}

#[test]
fn other_columns_or_another_order_are_a_different_pipeline() {
    let job = Job::with_files(1);
    job.run("").succeeds();
    for columns in ["['text', 'id']", "['id']"] {
        job.pipeline("", "", &format!("columns = {columns}"));
        job.run("").fails(2).says(&["different pipeline", "the output's columns: were id: int64, text: string; are"]);
    }
}

#[test]
fn listing_the_columns_lets_a_run_go_on_past_an_input_with_an_extra_one() {
    let job = Job::new();
    job.add("a.parquet", 1..10);
    job.run("").succeeds();
    let extra = table(vec![("id", row_numbers(1)), ("text", strings([Some("x")])), ("url", strings([Some("y")]))]);
    job.write_parquet("corpus/b.parquet", &extra);
    job.run("").fails(1).says(&["b.parquet", "`url`", r#"columns = ["id", "text"]"#]);
    job.pipeline("", "", "columns = ['id', 'text']");
    assert_eq!(job.counts(""), (1, 1));

    // Without the list, the finished files stay valid, and only a further such input is refused.
    job.pipeline("", "", "");
    assert_eq!(job.counts(""), (0, 2));
    assert_eq!(job.command("verify", "").succeeds().json()["recomputed"], json!(["a", "b"]));
    job.assert_complete(0..10);
    job.write_parquet("corpus/c.parquet", &extra);
    job.run("").fails(1).says(&["c.parquet", "`url`"]);
}

#[test]
fn shards_may_run_either_form() {
    // At `started`, the slow shard has found no claim, and has not yet listed the records.
    for step in ["started", "claimed", "recorded"] {
        let job = Job::with_files(8);
        let slow = job.paused_at(step, "--shard 0/2");
        job.pipeline("", "", "columns = ['id', 'text']");
        job.run("--shard 1/2").succeeds();
        slow.resume().exited(0);
        job.assert_complete(0..80);
        assert_eq!(job.files("out/_rocpipe/claims"), ["1.json"], "{step}");
        for record in job.files("out/_rocpipe/records") {
            let record: Value =
                serde_json::from_slice(&fs::read(job.path("out/_rocpipe/records").join(record)).unwrap()).unwrap();
            assert_eq!(record["fingerprint"], job.manifest()["fingerprint"], "{step}");
        }
    }
}
