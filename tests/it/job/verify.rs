//! `rocpipe verify`.

use std::fs;

use serde_json::json;

use super::fixture::Job;
use crate::support::{Scratch, repository};

/// Runs `verify`, which must fail, and returns "KIND FILE" for each problem.
fn problems(job: &Job) -> Vec<String> {
    let outcome = job.command("verify", "--sample 100").fails(1);
    let listed = outcome.json()["problems"].as_array().unwrap().clone();
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    listed.iter().for_each(|problem| assert!(outcome.stderr.contains(&text(&problem["file"]))));
    listed.iter().map(|problem| format!("{} {}", text(&problem["kind"]), text(&problem["file"]))).collect()
}

#[test]
fn each_kind_of_problem_is_named_and_a_run_repairs_it() {
    let job = Job::with_files(7);
    job.run("").succeeds();
    let verdict = job.command("verify", "").succeeds().json();
    assert_eq!((&verdict["files"], verdict["recomputed"].as_array().unwrap().len()), (&json!(7), 4));

    job.remove("out/data/f0.parquet");
    job.add("f1.parquet", 10..20);
    job.overwrite_keeping_mtime("out/data/f2.parquet", 30, b"rot");
    job.write("out/data/f3.parquet", "PAR1");
    job.remove("corpus/f6.parquet");
    job.write("out/data/theirs.parquet", "theirs");
    let expected = [
        "missing data/f0.parquet",
        "stale data/f1.parquet",
        "stale data/f6.parquet",
        "foreign data/theirs.parquet",
        "damaged data/f2.parquet",
        "damaged data/f3.parquet",
    ];
    assert_eq!(problems(&job), expected);
    assert_eq!(problems(&job), expected, "the marks change nothing");
    assert_eq!(job.manifest()["complete"], false);

    job.remove("out/data/theirs.parquet");
    assert_eq!(job.counts("--prune"), (4, 2));
    job.assert_complete(0..60);
    job.command("verify", "").succeeds();
    assert!(job.files("out/_rocpipe/damaged").is_empty());
}

#[test]
fn a_wrong_result_with_the_right_checksum_is_found() {
    for (output, file) in [("", "f0.parquet"), ("format = 'megatron'", "f0.bin")] {
        let job = Job::with_files(1);
        job.tokenizing(output);
        job.run("").succeeds();
        job.command("verify", "").succeeds();
        // An input that changes without a new mtime makes the output differ from the CPU's, as a faulty card would.
        let input = fs::read(job.path("corpus/f0.parquet")).unwrap();
        let at = memchr::memmem::find(&input, b"text of row 3").unwrap();
        job.overwrite_keeping_mtime("corpus/f0.parquet", at as u64, b"note");
        job.command("verify", "--sample 0").succeeds();
        assert_eq!(problems(&job), [format!("damaged data/{file}")]);
        assert_eq!(job.counts(""), (1, 0));
        job.command("verify", "").succeeds();
    }
}

#[test]
fn an_output_that_is_absent_or_another_pipelines_fails() {
    let job = Job::with_files(1);
    assert_eq!(problems(&job), ["missing data/f0.parquet"]);
    assert!(!job.path("out").exists());
    job.run("").succeeds();
    job.remove("out/_rocpipe/manifest.json");
    assert_eq!(problems(&job), ["missing _rocpipe/manifest.json"]);
    job.run("").succeeds();
    job.change_pipeline();
    assert_eq!(problems(&job), ["stale data/f0.parquet"]);
    job.command("verify", "").fails(1).says(&["output.columns"]);
}

#[test]
fn an_edited_record_is_named_and_not_trusted() {
    let job = Job::with_files(1);
    job.run("").succeeds();
    let record = format!("_rocpipe/records/{}", job.files("out/_rocpipe/records")[0]);
    let text = fs::read_to_string(job.path("out").join(&record)).unwrap();
    job.write(&format!("out/{record}"), text.replace(r#""rows_out":10"#, r#""rows_out":11"#));
    assert_eq!(problems(&job), ["foreign data/f0.parquet".to_owned(), format!("damaged {record}")]);
    job.remove("out/data/f0.parquet");
    job.run("").succeeds();
    job.command("verify", "").succeeds();
}

#[test]
fn other_batch_sizes_and_layouts_agree() {
    for output in ["shuffle = { seed = 1 }", "pack = { column = 'input_ids', length = 16 }"] {
        let job = Job::with_files(2);
        job.tokenizing(output);
        job.run("").batch_bytes(100).succeeds();
        assert_eq!(job.command("verify", "").succeeds().json()["recomputed"], json!(["f0", "f1"]));
    }
}

#[test]
#[ignore = "needs an optimised build"]
fn what_a_gpu_made_agrees_with_the_cpu() {
    let scratch = Scratch::new();
    let pipeline = repository("pipelines/quickstart.toml");
    let command = |name| scratch.rocpipe(&[name, pipeline.to_str().unwrap(), "--output", "out", "--json"]);
    command("run").args(["--device", "hip"]).envs(crate::gpu::double::environment(64)).succeeds();
    assert_eq!(command("verify").succeeds().json()["recomputed"], json!(["part-0", "part-1"]));
}

#[test]
fn a_row_that_was_bad_for_having_a_stages_column_is_bad_again() {
    let job = Job::new();
    job.write("corpus/a.jsonl", "{\"text\":\"a\"}\n");
    job.write("corpus/b.jsonl", "{\"text\":\"a\",\"input_ids\":1}\n{\"text\":\"b\"}\n");
    job.tokenizing("");
    job.run("").fails(1).says(&["`input_ids`, which this pipeline makes too; give it another name with `rename`"]);
    job.edit_pipeline("path = 'corpus'", "path = 'corpus'\non_error = 'skip'");
    job.run("").succeeds();
    assert_eq!(job.manifest()["rows_out"], 2);
    assert_eq!(job.command("verify", "--sample 2").succeeds().json()["recomputed"], serde_json::json!(["a", "b"]));
}
