//! One job spread over several processes.

use super::fixture::Job;
use crate::support::succeed_at_once;

fn job_with_a_split_input() -> Job {
    let job = Job::with_files(12);
    job.add("big.parquet", 120..400);
    job
}

/// Returns the number of parts that the shards did in all.
pub fn run_at_once(job: &Job, shards: &[&str]) -> u64 {
    let outcomes = succeed_at_once(shards.iter().map(|shard| job.run(&format!("--shard {shard}"))));
    outcomes.iter().map(|outcome| outcome.json()["files_done"].as_u64().unwrap()).sum()
}

#[test]
fn four_shards_at_once_equal_one_run() {
    let (whole, sharded) = (job_with_a_split_input(), job_with_a_split_input());
    let (parts, _) = whole.counts("");
    assert_eq!(run_at_once(&sharded, &["0/4", "1/4", "2/4", "3/4"]), parts);
    assert!(sharded.snapshot() == whole.snapshot());
    assert_eq!(sharded.manifest()["files"], whole.manifest()["files"]);
    sharded.assert_complete(0..400);
}

#[test]
fn duplicates_a_changed_count_and_new_files_are_safe() {
    let job = job_with_a_split_input();
    run_at_once(&job, &["0/3", "0/3", "1/5"]);
    assert_eq!(job.manifest()["complete"], false);
    job.add("late.parquet", 400..470);
    run_at_once(&job, &["0/2", "1/2", "1/2", "2/3"]);
    job.assert_complete(0..470);
    job.command("verify", "").succeeds();
}

#[test]
fn the_shard_of_a_part_never_changes() {
    let job = Job::with_files(8);
    job.run("--shard auto").env("JOB_COMPLETION_INDEX", "1").env("ROCPIPE_SHARDS", "3").succeeds();
    // These are the names whose XXH3 is 1 modulo 3, according to Python's xxhash.
    assert_eq!(job.outputs(), ["f3.parquet", "f5.parquet", "f6.parquet", "f7.parquet"]);
}

#[test]
fn a_shard_does_not_warn_about_the_parts_of_other_shards() {
    let outcome = Job::with_files(8).run("--shard 1/3").succeeds();
    assert_eq!(outcome.json()["complete"], false);
    assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
}
