//! A pipeline that reads another one's output.

use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use super::fixture::Job;

/// A job whose corpus has these files of ten rows each, and has been copied by a run to `up/`.
fn with_upstream(names: &[&str]) -> Job {
    let job = Job::new();
    names.iter().zip(0..).for_each(|(name, file)| job.add(name, file * 10..file * 10 + 10));
    job.run("--output up").succeeds();
    job
}

#[test]
fn an_output_gives_the_files_that_its_manifest_lists() {
    let job = with_upstream(&["a.parquet", "en/b.parquet"]);
    for stray in ["up/data/en/copy.parquet", "up/copy.parquet"] {
        fs::copy(job.path("up/data/a.parquet"), job.path(stray)).unwrap();
    }
    for path in ["up", "up/", "up/data", "up/*", "up/data/**", "up --input up/data/en"] {
        job.run(&format!("--input {path}")).succeeds().says(&["does not list", "copy.parquet"]);
        assert_eq!(job.outputs(), ["a.parquet", "en/b.parquet"], "{path}");
        job.assert_complete(0..20);
        assert_eq!(job.counts("--input up"), (0, 2));
        fs::remove_dir_all(job.path("out")).unwrap();
    }
    for (path, rows) in
        [("up", 20), ("up/data", 20), ("up/data/en", 10), ("u?/data/e?", 10), ("up/data/en/*.parquet", 20)]
    {
        assert_eq!(job.rocpipe(&["inspect", path, "--json"]).succeeds().json()["rows"], rows, "{path}");
        assert_eq!(job.command("preview", &format!("--input {path}")).succeeds().json()["rows_in"], rows, "{path}");
    }
}

#[test]
fn a_listed_file_is_read_even_if_its_name_is_hidden() {
    let job = Job::new();
    job.add("_raw/a.parquet", 0..10);
    job.run("--input corpus/_r* --output up").succeeds();
    job.run("--input up").succeeds();
    assert_eq!(job.outputs(), ["_raw/a.parquet"]);
    job.assert_complete(0..10);
}

#[test]
fn an_unfinished_output_is_refused_but_can_be_inspected() {
    let job = Job::new();
    (0..8).for_each(|file| job.add(&format!("en/{file}.parquet"), file..file + 1));
    let done = job.counts("--output all/up --shard 0/2").0;
    assert!((1..8).contains(&done));
    let is_refused = |why: &str| {
        for path in ["all", "all/*", "all/*/data", "all/up", "all/up/data", "all/up/data/en"] {
            job.run(&format!("--input {path}")).fails(1).says(&["all/up: it is the output of a rocpipe pipeline", why]);
            assert!(!job.path("out").exists());
        }
        job.command("preview", "--input all/up").fails(1).says(&[why]);
        assert_eq!(job.rocpipe(&["inspect", "all/up", "--json"]).succeeds().json()["rows"], done);
    };
    is_refused("not complete");
    job.write("all/up/_rocpipe/manifest.json", "{");
    is_refused("damaged");
    job.write("all/up/_rocpipe/manifest.json", r#"{"version":2}"#);
    is_refused("Upgrade rocpipe");
    job.remove("all/up/_rocpipe/manifest.json");
    is_refused("no manifest");

    job.run("--output all/up").succeeds();
    job.run("--input all").succeeds();
    job.assert_complete(0..8);
}

#[test]
fn inspect_says_that_an_output_has_no_data_files_yet() {
    for job in [Job::shuffled(), Job::mixed()] {
        job.run(&format!("--pass {}", job.passes()[0].0)).succeeds();
        job.rocpipe(&["inspect", "out"]).fails(2).says(&["no data files yet", "Run its pipeline to the end"]);
    }
}

#[test]
fn an_output_that_becomes_unfinished_during_a_run_leaves_its_reader_incomplete() {
    let job = with_upstream(&["a.parquet"]);
    let paused = job.paused_at("claimed", "--input up");
    job.remove("corpus/a.parquet");
    job.add("b.parquet", 10..20);
    job.run("--output up").succeeds();
    paused.resume().exited(1).says(&["not complete"]);
    assert_eq!(job.manifest()["complete"], false);
}

#[test]
fn a_listed_file_that_is_missing_or_replaced_is_unreadable() {
    let job = with_upstream(&["a.parquet", "b.parquet", "c.parquet"]);
    job.run("--input up").succeeds();
    job.remove("up/data/b.parquet");
    job.add("../up/data/c.parquet", 0..1);
    job.run("--input up").fails(1).says(&["b.parquet: it is missing", "manifest.json"]);

    job.pipeline("on_error = 'skip'", "", "");
    job.run("--input up --prune").fails(1).says(&["c.parquet: it has", "bytes, but"]);
    assert_eq!(job.ids(), Vec::from_iter(0..30));
    assert_eq!(
        (&job.manifest()["complete"], &job.manifest()["pending"]),
        (&json!(false), &json!(["b.parquet", "c.parquet"]))
    );
}

#[test]
fn an_output_keeps_the_names_that_it_was_begun_with() {
    let corpora = [["a", "b", "c"], ["a", "b", "data/b"], ["data/a", "data/b", "data/c"]];
    for (stems, prefix) in corpora.into_iter().flat_map(|stems| [(stems, ""), (stems, "data/")]) {
        let names = stems.map(|stem| format!("{stem}.parquet"));
        let names = names.each_ref().map(String::as_str);
        let job = with_upstream(&names);
        // Files of one size that are written within one tick of the clock would have the same identity.
        for (name, second) in names.iter().zip(1..) {
            let file = fs::File::open(job.path("up/data").join(name)).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::from_secs(second)).unwrap();
        }
        // Without its manifest the folder is read as version 0.1 read it, which put `data/` in front of each name.
        let hidden = if prefix.is_empty() { "up/_rocpipe" } else { "aside" };
        fs::rename(job.path("up/_rocpipe"), job.path(hidden)).unwrap();
        job.run("--input up").succeeds();
        fs::rename(job.path(hidden), job.path("up/_rocpipe")).unwrap();
        assert_eq!(job.counts("--input up"), (0, 3));

        // The input that the claim names goes, and another comes.
        job.remove(&format!("corpus/{}", names[0]));
        job.add("z.parquet", 30..40);
        job.run("--output up --prune").succeeds();
        assert_eq!(job.counts("--input up --prune"), (1, 2));
        let expected = [names[1], names[2], "z.parquet"].map(|name| format!("{prefix}{name}"));
        assert_eq!(job.outputs(), expected);
        job.assert_complete(10..40);

        job.change_pipeline();
        for shard in 0..3 {
            job.run(&format!("--input up --overwrite --shard {shard}/3")).succeeds();
        }
        assert_eq!(job.outputs(), expected);
        job.assert_complete(10..40);
    }
}
