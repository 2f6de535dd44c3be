//! A second run does what has changed, and no more.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use arrow_array::Int64Array;
use serde_json::json;

use super::fixture::Job;
use crate::support::data::{strings, table};

#[test]
fn only_new_changed_and_missing_files_are_done() {
    let job = Job::with_files(4);
    assert_eq!((job.counts(""), job.counts("")), ((4, 0), (0, 4)));
    job.add("f1.parquet", 10..15);
    job.add("new.parquet", 15..20);
    job.remove("out/data/f2.parquet");
    let to_do = json!([
        { "file": "f1.parquet", "cause": "its input changed" },
        { "file": "f2.parquet", "cause": "its output is missing" },
        { "file": "new.parquet", "cause": "new" },
    ]);
    assert_eq!(job.command("check", "").succeeds().json()["to_do"], to_do);
    assert_eq!(job.counts(""), (3, 2));
    job.assert_complete(0..40);
    assert_eq!(job.files("out/_rocpipe/records").len(), 5, "replaced records are removed");
}

#[test]
fn with_nothing_to_do_no_device_is_opened_and_nothing_is_written() {
    let pipelines: [fn(&Job); 2] = [|_| (), |job| job.deduplicating(2, "")];
    for write_pipeline in pipelines {
        let job = Job::with_files(2);
        write_pipeline(&job);
        job.run("").succeeds();
        let before = job.modified("out");
        // No machine has this card, so opening it would fail.
        job.rocpipe(&["run", "pipeline.toml", "--device", "hip:999"]).succeeds();
        assert_eq!(job.modified("out"), before);
    }
}

#[test]
fn an_input_that_is_split_differently_leaves_no_old_part() {
    let job = Job::new();
    for (rows, parts) in [(10, 1), (120, 3), (70, 2), (20, 1)] {
        job.add("a.parquet", 0..rows);
        assert_eq!(job.counts(""), (parts, 0));
        job.assert_complete(0..rows);
    }
    job.add("a.parquet", 0..120);
    job.run("").succeeds();
    job.remove("out/data/a-00001.parquet");
    assert_eq!(job.counts(""), (1, 2));
    job.remove("out/data/a-00001.parquet");
    job.run("").env("ROCPIPE_PART_BYTES", "1000000").succeeds();
    assert_eq!(job.outputs(), ["a.parquet"]);
    job.assert_complete(0..120);
}

#[test]
fn a_part_size_of_zero_makes_a_part_of_each_row_group() {
    let job = Job::new();
    job.add("a.parquet", 0..120);
    job.deduplicating(1, "");
    job.run("").env("ROCPIPE_PART_BYTES", "0").env("ROCPIPE_MATCH_KEYS", "0").succeeds();
    assert_eq!(job.outputs().len(), 3);
    job.assert_complete(0..120);
}

#[test]
fn a_part_size_that_is_no_number_is_refused_even_if_bad_files_are_skipped() {
    let job = Job::with_files(1);
    job.pipeline("on_error = 'skip'", "", "");
    job.run("").env("ROCPIPE_PART_BYTES", "many").fails(2).says(&["ROCPIPE_PART_BYTES is \"many\""]);
}

#[test]
fn moved_inputs_and_copied_outputs_are_recognised() {
    let job = Job::with_files(3);
    job.run("").succeeds();
    fs::rename(job.path("corpus"), job.path("moved")).unwrap();
    assert!(Command::new("cp").arg("-r").args([job.path("out"), job.path("copy")]).status().unwrap().success());
    for _ in 0..2 {
        assert_eq!(job.counts("--input moved --output copy --threads 1"), (0, 3));
    }
    assert_eq!(job.files("copy/_rocpipe/records").len(), 3);
    assert_ne!(job.files("copy/_rocpipe/records"), job.files("out/_rocpipe/records"), "they have the new mtimes");
}

#[test]
fn a_new_first_file_does_not_change_the_schema() {
    let job = Job::with_files(1);
    job.run("").succeeds();
    let large = arrow_cast::cast(&strings([Some("text")]), &arrow_schema::DataType::LargeUtf8).unwrap();
    job.write_parquet("corpus/a.parquet", &table(vec![("text", large), ("id", Arc::new(Int64Array::from(vec![10])))]));
    assert_eq!(job.counts("--overwrite"), (1, 1));
    assert_eq!(job.read_parquet("out/data/a.parquet").schema(), job.read_parquet("out/data/f0.parquet").schema());
}

#[test]
fn an_output_whose_input_is_gone_or_unreadable_is_stale() {
    let job = Job::with_files(4);
    job.pipeline("on_error = 'skip'", "", "");
    job.run("").succeeds();
    job.remove("corpus/f3.parquet");
    let report = job.run("").succeeds().says(&["stale", "f3.parquet"]).json();
    assert_eq!((&report["stale"], &report["complete"]), (&json!(["f3.parquet"]), &json!(false)));
    assert_eq!((&job.manifest()["complete"], &job.manifest()["rows_out"]), (&json!(false), &json!(30)));

    job.write("corpus/f2.parquet", "<html>");
    assert_eq!(job.run("--prune").fails(1).json()["stale"], json!(["f2.parquet"]));
    assert_eq!(job.ids(), Vec::from_iter(0..30));
    job.remove("corpus/f2.parquet");
    assert_eq!(job.run("--prune").succeeds().json()["files_pruned"], 1);
    job.assert_complete(0..20);
}

#[test]
fn a_prune_that_looks_like_a_mistake_needs_force() {
    let job = Job::with_files(4);
    job.run("").succeeds();
    job.run("--prune --input corpus/f[012].parquet").fails(2).says(&["input paths differ", "f3.parquet", "--force"]);
    (1..4).for_each(|file| job.remove(&format!("corpus/f{file}.parquet")));
    job.run("--prune").fails(2).says(&["more than half", "--force"]);
    assert_eq!(job.outputs().len(), 4);
    job.run("--prune --force").succeeds();
    job.assert_complete(0..10);
}

#[test]
fn files_that_we_did_not_write_are_left_alone() {
    let job = Job::with_files(3);
    let theirs = job.write("out/data/f0.parquet", "theirs");
    for flags in ["", "--overwrite"] {
        job.run(flags).fails(2).says(&["f0.parquet", "no record"]);
    }
    fs::rename(theirs, job.path("out/data/notes.txt")).unwrap();
    job.run("").succeeds().says(&["notes.txt"]);
    assert_eq!(job.manifest()["foreign"], json!(["notes.txt"]));

    job.write("out/data/f1.parquet", "edited");
    job.run("").fails(2).says(&["f1.parquet", "rocpipe verify"]);
    job.remove("corpus/f1.parquet");
    job.run("--prune --force").succeeds();
    job.change_pipeline();
    job.run("--overwrite").succeeds();
    let kept = job.snapshot();
    assert_eq!((&kept["notes.txt"][..], &kept["f1.parquet"][..]), (&b"theirs"[..], &b"edited"[..]));
}

#[test]
fn files_of_a_newer_format_are_refused() {
    for folder in ["claims", "records", "manifest.json"] {
        let job = Job::with_files(1);
        job.run("").succeeds();
        let name = job.files("out/_rocpipe").into_iter().find(|name| name.starts_with(folder)).unwrap();
        job.write(&format!("out/_rocpipe/{name}"), r#"{"version":2}"#);
        job.run("").fails(2).says(&[&name, "version 2", "upgrade"]);
    }
}

#[test]
fn the_manifest_adds_up_the_dataset() {
    let job = Job::with_files(1);
    job.tokenizing("format = 'megatron'");
    let first = job.run("").succeeds().json();
    job.add("empty.parquet", 0..0);
    job.add("f1.parquet", 10..15);
    let second = job.run("").succeeds().json();

    let manifest = job.manifest();
    let sizes = job.snapshot().into_iter().map(|(name, bytes)| json!([name, bytes.len()]));
    let listed = manifest["files"].as_array().unwrap().iter().map(|file| json!([file["name"], file["bytes"]]));
    assert_eq!(listed.collect::<Vec<_>>(), sizes.collect::<Vec<_>>());
    let tokens = (job.snapshot()["f0.bin"].len() + job.snapshot()["f1.bin"].len()) as u64 / 2;
    assert_eq!(first["tokens"].as_u64().unwrap() + second["tokens"].as_u64().unwrap(), tokens);
    assert_eq!((&manifest["tokens"], &manifest["rows_out"]), (&json!(tokens), &json!(15)));
    assert_eq!((&manifest["devices"], &manifest["versions"]), (&json!(["cpu"]), &json!([env!("CARGO_PKG_VERSION")])));
    assert_eq!((&manifest["listing"]["files"], &manifest["last_run"]["files_done"]), (&json!(3), &json!(2)));

    let data = job.path("out/data").canonicalize().unwrap();
    let prefixes = fs::read_to_string(job.path("out/_rocpipe/data-path.txt")).unwrap();
    assert_eq!(prefixes, format!("{0}/f0\n{0}/f1\n", data.display()));
}

#[test]
fn a_run_that_fails_lists_what_it_finished_in_the_manifest() {
    let job = Job::with_files(1);
    job.run("").succeeds();
    job.add("f1.parquet", 10..20);
    job.write("corpus/f2.jsonl", "{\"id\": 20}\n{cut short");
    job.run("--threads 1").fails(1).says(&["f2.jsonl, line 2"]);
    let manifest = job.manifest();
    assert_eq!((&manifest["rows_out"], &manifest["pending"]), (&json!(20), &json!(["f2.jsonl"])));
}
