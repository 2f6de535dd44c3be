//! A pipeline that reads an output which has splits.

use std::fs;

use serde_json::{Value, json};

use super::fixture::Job;

const MANIFEST: &str = "all/up/_rocpipe/manifest.json";

fn edit(job: &Job, name: &str, change: impl FnOnce(&mut Value)) {
    let mut value: Value = serde_json::from_slice(&fs::read(job.path(name)).unwrap()).unwrap();
    change(&mut value);
    fs::write(job.path(name), value.to_string()).unwrap();
}

/// `all/up/` has the folders `train`, `validation` and `test`. The row count of a path tells which files it gave.
fn with_folders() -> Job {
    let job = Job::new();
    job.add("train/a.parquet", 0..1);
    job.add("train/test/b.parquet", 1..3);
    job.add("validation/a.parquet", 3..7);
    job.add("test/a.parquet", 7..15);
    job.run("--output all/up").succeeds();
    job
}

/// As [`with_folders`], and the manifest says that they are splits.
fn with_splits() -> Job {
    let job = with_folders();
    edit(&job, MANIFEST, |manifest| {
        let counts = json!({ "files": 0, "rows": 0, "tokens": 0 });
        manifest["splits"] = json!({ "train": counts, "validation": counts, "test": counts });
        for file in manifest["files"].as_array_mut().unwrap() {
            file["split"] = file["name"].as_str().unwrap().split('/').next().into();
        }
    });
    job
}

#[track_caller]
fn assert_rows(job: &Job, cases: &[(&str, u64)]) {
    for &(path, rows) in cases {
        let outcome = job.command("preview", &format!("--input {path}")).succeeds();
        assert_eq!(outcome.json()["rows_in"], rows, "{path}");
        assert!(!outcome.stderr.contains("not read"), "{path}: {}", outcome.stderr);
    }
}

#[test]
fn the_output_gives_train_alone_and_names_start_there() {
    let job = with_splits();
    fs::write(job.path("all/up/data/validation/stray.parquet"), "").unwrap();
    fs::remove_file(job.path("all/up/data/test/a.parquet")).unwrap();
    std::os::unix::fs::symlink("all", job.path("link")).unwrap();
    for path in ["all/up", "all/up/data/", "all/up/data/train", "link/up/data"] {
        assert!(!job.run(&format!("--input {path}")).afresh().succeeds().stderr.contains("warning"), "{path}");
        assert_eq!(job.outputs(), ["a.parquet", "test/b.parquet"], "{path}");
        job.assert_complete(0..3);
    }
}

#[test]
fn no_wildcard_reaches_a_held_out_split() {
    let job = with_splits();
    fs::create_dir(job.path("links")).unwrap();
    std::os::unix::fs::symlink("../all/up/data", job.path("links/web")).unwrap();
    let whole = ["all", "all/*", "all/*/data", "all/up/data/*", "all/up/**/*.parquet", "all/**/*.parquet", "links"];
    assert_rows(&job, &whole.map(|path| (path, 3)));
    let shallow =
        ["all/up/data/*/*.parquet", "all/up/data/t*/a.parquet", "all/u?/data/*/*.parquet", "links/*/*/*.parquet"];
    assert_rows(&job, &shallow.map(|path| (path, 1)));
    assert_rows(&job, &[("all/up/data/*/test/*.parquet", 2)]);
    job.run("--input all/up/data/v*/*.parquet").fails(2).says(&["only held-out rows", "all/up/data/validation"]);
}

#[test]
fn a_split_is_read_if_the_path_names_its_folder() {
    let job = with_splits();
    let paths =
        ["up/data/validation", "up/data/validation/a.parquet", "up/data/validation/*.parquet", "*/data/validation"];
    paths.iter().for_each(|path| assert_rows(&job, &[(&format!("all/{path}"), 4)]));
    assert_rows(&job, &[("all/*/data/test/*.parquet", 8), ("all/up --input all/up/data/test", 11)]);
}

#[test]
fn an_unfinished_output_holds_its_splits_out_too() {
    let job = with_splits();
    edit(&job, MANIFEST, |manifest| (manifest["complete"], manifest["files"]) = (json!(false), json!([])));
    assert_rows(&job, &[("all/up/**/*.parquet", 3)]);
    assert_eq!(job.rocpipe(&["inspect", "all/up", "--json"]).succeeds().json()["rows"], 3);

    fs::remove_file(job.path(MANIFEST)).unwrap();
    edit(&job, "all/up/_rocpipe/claims/1.json", |claim| claim["settings"]["output.split.test"] = json!("0.5"));
    assert_rows(&job, &[("all/up/**/*.parquet", 7)]);
}

#[test]
fn folders_that_only_have_the_names_of_splits_are_all_read() {
    assert_rows(&with_folders(), &[("all/up", 15), ("all/up/**/*.parquet", 15)]);
}

#[test]
fn inspect_describes_train_and_lists_every_split() {
    let job = with_splits();
    edit(&job, MANIFEST, |manifest| manifest["files"][0]["tokens"] = json!(80));
    let report = job.rocpipe(&["inspect", "all/up", "--json"]).succeeds().json();
    assert_eq!((&report["files"], &report["rows"]), (&json!(2), &json!(3)));
    let split = |files, rows, tokens| json!({ "files": files, "rows": rows, "tokens": tokens });
    let splits = json!({ "train": split(2, 3, 0), "validation": split(1, 4, 0), "test": split(1, 8, 80) });
    assert_eq!(report["manifest"]["splits"], splits);
    let page = job.rocpipe(&["inspect", "all/up"]).succeeds().stdout;
    assert!(page.contains("only `train` is described") && page.contains("80 tokens"), "{page}");
}
