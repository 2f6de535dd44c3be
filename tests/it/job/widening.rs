//! A value that does not fit the schema turns up while a job is under way, or after it was complete.

use std::fs;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::NullArray;
use arrow_schema::DataType;
use serde_json::json;

use super::fixture::Job;
use crate::support::data::table;

const WIDENED: &str = "the output's schema is widened to hold later values: `x` from int64 to float64";

/// Writes rows whose `x` is 1, but for the last. White space keeps that one out of the file's sample.
pub fn add(job: &Job, name: &str, ids: Range<i64>, last: &str) {
    let line = |id| {
        let (x, padding) = if id + 1 == ids.end { (last, 0) } else { ("1", if id == ids.start { 300_000 } else { 0 }) };
        format!("{{\"id\":{id},\"x\":{x}{}}}\n", " ".repeat(padding))
    };
    job.write(&format!("corpus/{name}.jsonl"), ids.clone().map(line).collect::<String>());
}

/// Five files, of which the third has a float.
pub fn drifting_job() -> Job {
    let job = Job::new();
    (0..5).for_each(|file| add(&job, &format!("f{file}"), file * 3..file * 3 + 3, if file == 2 { "0.5" } else { "1" }));
    job
}

/// The one type that `x` has in the data files.
#[track_caller]
pub fn type_of_x(job: &Job) -> Option<DataType> {
    let mut types = Vec::from_iter(
        job.outputs().iter().map(|name| job.read_parquet(format!("out/data/{name}"))["x"].data_type().clone()),
    );
    types.dedup();
    assert!(types.len() <= 1, "the files have several schemas: {types:?}");
    types.pop()
}

#[test]
fn the_schema_is_widened_once_and_the_finished_files_are_redone() {
    for input in ["", "on_error = 'skip'"] {
        let job = drifting_job();
        job.pipeline(input, "", "");
        add(&job, "f4", 12..15, "1,\"new\":true");
        let outcome = job.run("--threads 1").succeeds().says(&[
            "f2.jsonl: on line 3, column `x` has the number 0.5",
            WIDENED,
            "a new `new`",
        ]);
        assert_eq!(outcome.stderr.matches("is widened").count(), 1);
        assert_eq!((&outcome.json()["files_done"], &outcome.json()["rows_in"]), (&json!(5), &json!(15)));
        assert_eq!(type_of_x(&job), Some(DataType::Float64));
        job.assert_complete(0..15);
        assert_eq!((job.counts(""), job.counts("--overwrite")), ((0, 5), (0, 5)));
        job.command("verify", "--sample 5").succeeds();
    }
}

#[test]
fn the_wider_type_holds_the_values_of_the_finished_files_too() {
    let job = drifting_job();
    add(&job, "f1", 3..6, "9007199254740993");
    let outcome = job.run("--threads 1").succeeds().says(&["`x` from int64 to json"]);
    assert_eq!(outcome.stderr.matches("is widened").count(), 1);
    job.assert_complete(0..15);
}

#[test]
fn a_kill_at_any_step_leaves_one_schema_and_a_rerun_finishes() {
    let job = drifting_job();
    for (step, times) in
        [("claimed", 2), ("manifest", 4), ("removing", 2), ("removed", 2), ("recorded", 4), ("published", 4)]
    {
        for nth in 1..=times {
            _ = fs::remove_dir_all(job.path("out"));
            let killed = job.run("--threads 1").env("ROCPIPE_FAULT", format!("{step}:kill:{nth}")).finish();
            assert_eq!(killed.code, None, "{step} {nth}");
            type_of_x(&job);
            job.run("").succeeds();
            assert_eq!(type_of_x(&job), Some(DataType::Float64), "{step} {nth}");
            job.assert_complete(0..15);
        }
    }
}

#[test]
fn a_run_that_was_overtaken_by_a_widening_goes_on_under_it() {
    for step in ["claimed", "written", "recorded", "checked", "cleared", "published"] {
        let job = drifting_job();
        let slow = job.paused_at(step, "--threads 1");
        job.run("").succeeds().says(&[WIDENED]);
        slow.resume().exited(0).says(&["plans again"]);
        assert_eq!(type_of_x(&job), Some(DataType::Float64), "{step}");
        job.assert_complete(0..15);
    }
}

#[test]
fn shards_finish_the_job_when_those_that_ended_early_run_again() {
    for order in [[0, 1, 2], [2, 1, 0], [1, 0, 2]] {
        let job = drifting_job();
        let run_all = || order.map(|shard| job.run(&format!("--shard {shard}/3")).succeeds().stderr).concat();
        assert!(run_all().contains("run any shard again"));
        assert!(!run_all().contains("widened"));
        assert_eq!(type_of_x(&job), Some(DataType::Float64));
        job.assert_complete(0..15);
    }
}

#[test]
fn a_dataset_that_was_complete_is_rewritten_only_with_overwrite() {
    let job = Job::new();
    add(&job, "a", 0..3, "1");
    job.run("").succeeds();
    let before = job.snapshot();
    add(&job, "b", 3..6, "0.5");

    job.remove("out/_rocpipe/manifest.json");
    job.run("").fails(1).says(&["was complete"]);

    // A folder of version 0.1 has only its manifest to say so, and the first attempt changes that.
    fs::rename(job.path("corpus/b.jsonl"), job.path("b.jsonl")).unwrap();
    job.run("").succeeds();
    fs::remove_dir_all(job.path("out/_rocpipe/completed")).unwrap();
    fs::rename(job.path("b.jsonl"), job.path("corpus/b.jsonl")).unwrap();
    assert_eq!(job.run("").env("ROCPIPE_FAULT", "manifest:kill").finish().code, None);
    for input in ["on_error = 'skip'", ""] {
        job.pipeline(input, "", "");
        let said = ["would have to change for `x`", "was complete", "--overwrite", r#"types = { "x" = "int64" }"#];
        job.run("").fails(1).says(&said);
        assert!(job.snapshot() == before);
    }
    job.run("--overwrite").succeeds().says(&[WIDENED]);
    assert_eq!(type_of_x(&job), Some(DataType::Float64));
    job.assert_complete(0..6);
}

#[test]
fn the_offered_lines_keep_the_finished_files() {
    let job = Job::new();
    job.write("corpus/a.jsonl", r#"{"id":0,"x":1,"meta":{"tags":[{"a b":1}]}}"#);
    job.run("").succeeds();
    job.write(
        "corpus/b.jsonl",
        "{\"id\":1,\"url\":\"\"}\n{\"id\":2}\n{\"id\":3,\"x\":0.5}\n{\"id\":4,\"meta\":{\"tags\":[{\"c\":1}]}}\n",
    );
    job.command("check", "").fails(1).says(&["would have to change"]);
    let refusal = job.run("").fails(1).stderr;
    let offered = |table| refusal.lines().find_map(|line| line.split_once(table)).unwrap().1;
    job.pipeline(&format!("on_error = 'skip'\n{}", offered("[input], ")), "", offered("[output], "));
    let report = job.run("").succeeds().json();
    assert_eq!(
        (&report["files_skipped"], &report["rows_dropped"]),
        (&json!(1), &json!({"unknown_key": 1, "wrong_type": 1}))
    );
    job.assert_complete(0..3);
}

#[test]
fn no_lines_are_offered_that_would_not_help() {
    let job = Job::new();
    job.write_parquet("corpus/a.parquet", &table(vec![("x", Arc::new(NullArray::new(1)))]));
    job.run("").succeeds();
    job.write("corpus/b.jsonl", r#"{"x":1}"#);
    assert!(!job.run("").fails(1).says(&["--overwrite"]).stderr.contains("types ="));
}

#[test]
fn a_file_whose_input_is_gone_is_not_given_up_for_a_wider_schema() {
    let job = Job::new();
    add(&job, "a", 0..3, "1");
    job.write("corpus/b.jsonl", "not JSON");
    job.pipeline("on_error = 'skip'", "", "");
    job.run("").fails(1);
    add(&job, "b", 3..6, "0.5");
    job.write("corpus/a.jsonl", "not JSON");
    job.run("").fails(1).says(&["would be lost: a.parquet"]);
    job.remove("corpus/a.jsonl");
    job.run("").fails(1).says(&["would be lost: a.parquet"]);
    assert_eq!(job.ids(), [0, 1, 2]);
}

#[test]
fn a_column_that_is_not_written_is_widened_without_redoing_any_file() {
    let job = drifting_job();
    job.pipeline("", "[[stage]]\nop = 'filter'\ncolumn = 'x'\nmin = 0.5", "");
    let report = job.run("--threads 1").succeeds().json();
    assert_eq!([&report["files_done"], &report["files_skipped"], &report["rows_out"]], [5, 0, 15]);

    let job = Job::new();
    job.pipeline("", "[[stage]]\nop = 'filter'\ncolumn = 'x'\nmin = 0.5", "");
    add(&job, "a", 0..3, "1");
    job.run("").succeeds();
    add(&job, "b", 3..6, "0.25");
    assert_eq!(job.counts(""), (1, 1));
    job.assert_complete(0..5);
}

#[test]
fn a_value_that_no_schema_can_hold_is_a_bad_row_and_other_columns_are_still_widened() {
    let job = Job::new();
    job.tokenizing("");
    job.edit_pipeline("[input]", "[input]\non_error = 'skip'");
    job.edit_pipeline("[output]", "[[stage]]\nop = 'filter'\ncolumn = 'n'\nmin = 0\n[output]");
    let line = |id, more: &str| format!("{{\"id\":{id},\"text\":\"a\",\"n\":1152921504606846977,\"x\":1{more}}}\n");
    job.write("corpus/a.jsonl", line(0, ""));
    let late =
        [line(1, &" ".repeat(300_000)), line(9, ",\"input_ids\":1"), line(9, ",\"n\":0.5"), line(2, ",\"x\":0.5")];
    job.write("corpus/b.jsonl", late.concat());
    job.write("corpus/c.jsonl", [line(3, ""), line(9, ",\"input_ids\":1")].concat());
    assert_eq!(job.run("").succeeds().json()["rows_dropped"], json!({"unknown_key": 2, "wrong_type": 1}));
    assert_eq!(type_of_x(&job), Some(DataType::Float64));
    job.assert_complete(0..4);
}

#[test]
fn a_wider_type_for_a_column_that_sql_reads_outdates_the_finished_files() {
    let job = Job::new();
    job.pipeline("", "[[stage]]\nop = 'filter'\nwhere = 'x // 2 = 1'", "columns = ['id']");
    job.write("corpus/a.jsonl", "{\"id\":1,\"x\":2}\n{\"id\":2,\"x\":3}\n");
    job.run("").succeeds();
    job.assert_complete([1, 2]);
    job.write("corpus/b.jsonl", "{\"id\":3,\"x\":2.5}\n");
    job.run("").fails(1).says(&["would have to change for `x`", "--overwrite", r#"types = { "x" = "int64" }"#]);
    job.run("--overwrite").succeeds();
    job.assert_complete([1]);
}

#[test]
fn compute_replaces_a_column_that_only_a_later_file_has() {
    let job = Job::new();
    job.pipeline("", "[[stage]]\nop = 'compute'\noutput = 'id'\nexpression = 'n * 2'", "");
    job.write("corpus/a.jsonl", "{\"n\":1}\n");
    job.run("").succeeds();
    job.write("corpus/b.jsonl", "{\"n\":2,\"id\":\"old\"}\n");
    assert_eq!(job.counts(""), (1, 1));
    job.assert_complete([2, 4]);
    job.run("").afresh().succeeds();
    job.assert_complete([2, 4]);
}

/// The values of `x` are its `within` groups, and their keys depend on its type, whether or not it is written.
#[test]
fn a_dedup_job_is_widened_while_it_signs_and_after_it_was_complete() {
    const DEDUP: &str = "[[stage]]\nop = 'compute'\noutput = 'text'\nexpression = 'CAST(id AS VARCHAR)'\n\
                         [[stage]]\nop = 'dedup'\ninput = 'text'\nwithin = 'x'";
    for output in ["", "columns = ['id']"] {
        let job = drifting_job();
        job.pipeline("", DEDUP, output);
        add(&job, "g", 0..3, "1");
        // A shard may have ended before another widens the schema, so `sign` can take two rounds.
        for shard in (0..2).cycle().take(6) {
            job.run(&format!("--shard {shard}/2 --threads 1")).succeeds();
        }
        job.assert_complete(0..15);
        job.assert_equals_a_run_from_nothing();

        let job = Job::new();
        job.pipeline("", DEDUP, output);
        add(&job, "a", 0..3, "1");
        job.run("").succeeds();
        add(&job, "b", 1..6, "0.5");
        job.run("").fails(1).says(&["would have to change for `x`", "was complete"]);
        job.run("--overwrite").succeeds();
        job.assert_complete(0..6);
        job.assert_equals_a_run_from_nothing();
    }
}

#[test]
fn a_value_that_no_schema_can_hold_is_the_same_bad_row_in_each_pass() {
    let job = Job::new();
    let stages = "[[stage]]\nop = 'filter'\ncolumn = 'n'\nmin = 0\n[[stage]]\nop = 'dedup'\ninput = 'text'";
    job.pipeline("on_error = 'skip'", stages, "");
    let line = |id, more: &str| format!("{{\"id\":{id},\"text\":\"t{id}\",\"n\":1152921504606846977{more}}}\n");
    job.write("corpus/a.jsonl", line(0, ""));
    job.write("corpus/b.jsonl", [line(0, &" ".repeat(300_000)), line(1, ",\"n\":0.5"), line(1, "")].concat());
    job.passes().iter().for_each(|(pass, ..)| _ = job.run(&format!("--pass {pass}")).succeeds());
    assert_eq!(job.manifest()["rows_dropped"], json!({"dedup": 1, "wrong_type": 1}));
    job.assert_complete(0..2);
    job.command("verify", "").succeeds();
}
