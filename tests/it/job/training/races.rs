//! Two runs in one folder, with one of them paused. Once the manifest says complete, the slow one changes no byte.

use std::fs;

use super::fixture::SHUFFLE;
use crate::job::fixture::Job;
use crate::job::passes::done;

const STEPS: [&str; 6] = ["claimed", "sealed", "recorded", "checked", "cleared", "published"];

/// Pauses a run at each step, and lets another finish the job after `change`.
fn overtake(make_job: impl Fn() -> Job, change: impl Fn(&Job)) {
    for step in STEPS {
        let job = make_job();
        let slow = job.paused_at(step, "--threads 1");
        change(&job);
        job.run("").succeeds();
        let written = job.snapshot();
        assert!(job.is_complete(), "{step}");
        let outcome = slow.resume();
        assert!(job.snapshot() == written && job.is_complete(), "{step}: {}", outcome.stderr);
        assert_eq!((outcome.code, job.scattered().len()), (Some(0), 0), "{step}: {}", outcome.stderr);
    }
}

fn scattered(job: Job) -> Job {
    job.run("--pass scatter").succeeds();
    job
}

#[test]
fn a_slow_duplicate_leaves_a_complete_dataset_as_it_is() {
    overtake(Job::shuffled, |_| ());
    overtake(|| scattered(Job::shuffled()), |_| ());
}

#[test]
fn a_slow_run_publishes_no_file_of_older_inputs() {
    overtake(|| scattered(Job::shuffled()), |job| job.add("h.parquet", 90..120));
}

#[test]
fn a_slow_run_does_not_empty_a_split_that_has_got_rows() {
    let with_only_an_empty_file_to_write = || {
        let job = Job::new();
        job.add("a.parquet", 0..3);
        job.pipeline("", "", &SHUFFLE.replace("0.2", "0.05").replace("files = 3", "files = 1"));
        job.run("--pass scatter").succeeds();
        job.run("--shard 0/2").succeeds();
        assert_eq!(job.ids(), [0, 1, 2]);
        job
    };
    overtake(with_only_an_empty_file_to_write, |job| job.add("h.parquet", 3..100));
}

#[test]
fn a_slow_run_of_another_pipeline_publishes_nothing() {
    for step in STEPS {
        let job = scattered(Job::shuffled());
        let slow = job.paused_at(step, "--threads 1");
        job.edit_pipeline("seed = 1", "seed = 2");
        job.run("--overwrite").succeeds();
        let written = job.snapshot();
        slow.resume().exited(1);
        assert!(job.snapshot() == written && job.is_complete(), "{step}");
    }
}

/// A run lists the scratch files before the records, so it can find a duplicate's record without its file.
#[test]
fn two_runs_that_prefer_different_records_of_a_part_do_not_remove_both() {
    let job = Job::with_files(1);
    job.pipeline("", "", SHUFFLE);
    job.run("--pass scatter --output duplicate").succeeds();
    let job = scattered(job);
    ["records", "passes"].iter().for_each(|it| job.copy(&format!("duplicate/_rocpipe/{it}"), "out/_rocpipe"));
    let without = |name: &String| {
        let path = job.path("out/_rocpipe/passes/scatter").join(name);
        fs::rename(&path, job.path("unlisted")).unwrap();
        let paused = job.paused_at("claimed", "--pass scatter");
        fs::rename(job.path("unlisted"), path).unwrap();
        paused
    };
    Vec::from_iter(job.scattered().iter().map(without)).into_iter().for_each(|run| _ = run.resume().exited(0));
    assert_eq!(done(&job.run("").succeeds().json())[0], 0);
    job.assert_complete(0..10);
    assert_eq!(job.files("out/_rocpipe/records").len(), 1 + job.outputs().len());
}
