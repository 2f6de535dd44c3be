//! Two runs in one folder, with one held still at the worst moment.

use std::fs::{self, File};

use super::fixture::Job;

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
fn a_slow_commit_of_an_old_input_is_noticed() {
    for rows in [20, 120] {
        let job = Job::with_files(1);
        let slow = job.paused_at("cleared", "");
        job.add("f0.parquet", 0..rows);
        job.run("").succeeds();
        slow.resume().exited(0);
        assert_eq!(job.manifest()["complete"], false);
        job.run("").succeeds();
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
    for step in ["claimed", "condemned"] {
        let job = Job::with_files(1);
        job.run("").succeeds();
        job.change_pipeline();
        let idle_shard = (0..2).find(|shard| {
            job.command("check", &format!("--overwrite --shard {shard}/2")).succeeds().json()["to_do"][0].is_null()
        });
        let slow = job.paused_at(step, &format!("--overwrite --shard {}/2", idle_shard.unwrap()));
        job.run("--overwrite").succeeds();
        slow.resume().exited(0);
        job.assert_complete(0..10);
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
fn a_coarse_clock_does_not_pass_an_old_file_for_a_new_one() {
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
