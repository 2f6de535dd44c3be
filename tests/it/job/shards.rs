//! One job spread over several processes.

use super::fixture::Job;
use crate::support::Outcome;

fn corpus() -> Job {
    let job = Job::with_files(12);
    job.add("big.parquet", 120..400);
    job
}

fn at_once(job: &Job, shards: &[&str]) -> u64 {
    let running: Vec<_> = shards.iter().map(|shard| job.run(&format!("--shard {shard}")).spawn()).collect();
    let outcomes = running.into_iter().map(|child| Outcome::from(child.wait_with_output().unwrap()).exited(0));
    outcomes.map(|outcome| outcome.json()["files_done"].as_u64().unwrap()).sum()
}

#[test]
fn four_shards_at_once_equal_one_run() {
    let (whole, sharded) = (corpus(), corpus());
    let (parts, _) = whole.counts("");
    assert_eq!(at_once(&sharded, &["0/4", "1/4", "2/4", "3/4"]), parts);
    assert!(sharded.snapshot() == whole.snapshot());
    assert_eq!(sharded.manifest()["files"], whole.manifest()["files"]);
    sharded.assert_complete(0..400);
}

#[test]
fn duplicates_a_changed_count_and_new_files_are_safe() {
    let job = corpus();
    at_once(&job, &["0/3", "0/3", "1/5"]);
    assert_eq!(job.manifest()["complete"], false);
    job.add("late.parquet", 400..470);
    at_once(&job, &["0/2", "1/2", "1/2", "2/3"]);
    job.assert_complete(0..470);
    job.command("verify", "").succeeds();
}

#[test]
fn a_part_keeps_its_shard_for_good() {
    let job = Job::with_files(8);
    job.run("--shard auto").env("JOB_COMPLETION_INDEX", "1").env("ROCPIPE_SHARDS", "3").succeeds();
    // By Python's xxhash: the names whose xxh3_64 leaves 1 when divided by 3.
    assert_eq!(job.outputs(), ["f3.parquet", "f5.parquet", "f6.parquet", "f7.parquet"]);
}
