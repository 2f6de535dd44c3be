//! Two runs in one folder, with one of them paused at the worst moment.

use std::fs::{self, File};

use super::fixture::{Job, OVERTAKEN};

/// For a job of one part, the shard of two that an overwriting run leaves idle.
fn shard_with_no_work(job: &Job) -> usize {
    let to_do =
        |shard| job.command("check", &format!("--overwrite --shard {shard}/2")).succeeds().json()["to_do"].clone();
    (0..2).find(|&shard| to_do(shard)[0].is_null()).unwrap()
}

#[test]
fn a_slow_duplicate_is_harmless() {
    for step in ["written", "recorded", "cleared", "published"] {
        let job = Job::with_files(2);
        let slow = job.paused_at(step, "");
        job.run("").succeeds();
        slow.resume().exited(0);
        job.assert_complete(0..20);
        assert_eq!(job.counts(""), (0, 2), "{step}");
    }
}

#[test]
fn a_slow_run_publishes_nothing_of_an_input_that_has_been_replaced() {
    for (step, rows) in ["sealed", "recorded", "checked", "cleared"].into_iter().flat_map(|it| [(it, 20), (it, 120)]) {
        let job = Job::with_files(1);
        let slow = job.paused_at(step, "");
        job.add("f0.parquet", 0..rows);
        job.run("").succeeds();
        let written = job.snapshot();
        match step {
            "sealed" | "recorded" => slow.resume().exited(1).says(&["f0.parquet", "changed while it was read"]),
            _ => slow.resume().exited(0).says(&[OVERTAKEN, "f0.parquet"]),
        };
        assert!(job.snapshot() == written, "{step}");
        job.assert_complete(0..rows);
    }
}

#[test]
fn a_pipeline_that_was_overwritten_commits_nothing_more() {
    for step in ["written", "recorded", "checked", "cleared"] {
        let job = Job::with_files(1);
        let old = job.paused_at(step, "");
        job.change_pipeline();
        job.run("").fails(2).says(&["different pipeline"]);
        job.run("--overwrite").succeeds();
        let overwritten = job.snapshot();
        old.resume().exited(1);
        assert_eq!(job.snapshot(), overwritten, "{step}");
        job.assert_complete(0..10);
    }
}

#[test]
fn a_slow_overwrite_does_not_wipe_a_fast_one() {
    for step in ["claimed", "removing"] {
        let job = Job::with_files(1);
        job.run("").succeeds();
        job.change_pipeline();
        let slow = job.paused_at(step, &format!("--overwrite --shard {}/2", shard_with_no_work(&job)));
        job.run("--overwrite").succeeds();
        slow.resume().exited(0);
        job.assert_complete(0..10);
    }
}

#[test]
fn a_slow_overwrite_keeps_a_new_file_that_has_the_old_bytes() {
    let job = Job::with_files(1);
    job.run("").succeeds();
    let before = job.snapshot();
    job.pipeline("", "[[stage]]\nop = 'filter'\ncolumn = 'id'\nmin = 0", "columns = ['id', 'text']");
    let slow = job.paused_at("manifest", &format!("--overwrite --shard {}/2", shard_with_no_work(&job)));
    job.run("--overwrite").succeeds();
    assert!(job.snapshot() == before);
    slow.resume().exited(0);
    job.assert_complete(0..10);
}

#[test]
fn a_whole_run_that_ends_incomplete_says_why() {
    type Change = fn(&Job);
    let changes: [(Change, &str); 5] = [
        (
            |job| job.add("f0.parquet", 0..5),
            "changed during the run, so the dataset is incomplete (run again): f0.parquet",
        ),
        (
            |job| job.add("new.parquet", 10..15),
            "appeared during the run, so the dataset is incomplete (run again): new.parquet",
        ),
        (
            |job| job.remove("out/data/f0.parquet"),
            "replaced during the run, so the dataset is incomplete (run again): f0.parquet",
        ),
        (|job| job.remove("corpus/f0.parquet"), "whose input is gone): f0.parquet"),
        (|job| _ = job.write("out/data/f0.parquet", "edited"), "wrote them, so the dataset is incomplete: f0.parquet"),
    ];
    for ((change, warning), flags) in changes.into_iter().zip(["", "--shard 0/1"].into_iter().cycle()) {
        let job = Job::with_files(1);
        let paused = job.paused_at("published", flags);
        change(&job);
        assert_eq!(paused.resume().exited(0).says(&["warning: ", warning]).json()["complete"], false);
    }
}

#[test]
fn a_file_that_appears_during_the_run_is_not_replaced() {
    let job = Job::with_files(1);
    let paused = job.paused_at("cleared", "");
    job.write("out/data/f0.parquet", "theirs");
    paused.resume().exited(1).says(&["would replace a file"]);
    assert_eq!(job.snapshot()["f0.parquet"], b"theirs");
}

#[test]
fn a_coarse_clock_does_not_make_an_old_file_look_like_the_new_one() {
    let job = Job::new();
    job.add("a.parquet", 10..20);
    job.run("").succeeds();
    job.add("a.parquet", 20..30);
    job.run("").env("ROCPIPE_FAULT", "recorded:kill").finish();

    // Give the old output the size and mtime that the unpublished one has, as a clock of whole seconds could.
    let unpublished = fs::metadata(job.path("out/_rocpipe/tmp").join(&job.files("out/_rocpipe/tmp")[0])).unwrap();
    let old = File::open(job.path("out/data/a.parquet")).unwrap();
    assert_eq!(old.metadata().unwrap().len(), unpublished.len());
    let records = job.files("out/_rocpipe/records").len();
    assert_eq!(records, 2);
    old.set_modified(unpublished.modified().unwrap()).unwrap();
    assert_eq!(job.counts(""), (1, 0));
    job.assert_complete(20..30);
}
