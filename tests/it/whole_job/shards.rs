//! Three shards, each run again until the manifest says complete.

use super::fixture::{PASSES, THREE_SHARDS};
use crate::job::fixture::Job;
use crate::job::shards::run_at_once;

/// Each round finishes a pass at least.
fn finish_in_rounds(mut round: impl FnMut(&Job)) {
    let job = Job::pretraining();
    for _ in PASSES {
        round(&job);
        job.assert_has_only_final_files();
        if job.is_complete() {
            break;
        }
    }
    job.assert_equals_an_undisturbed_run();
}

#[test]
fn three_shards_in_any_order_equal_one_run() {
    let (mut shards, mut random) = (THREE_SHARDS, fastrand::Rng::with_seed(3));
    for _ in 0..2 {
        finish_in_rounds(|job| {
            random.shuffle(&mut shards);
            shards.iter().for_each(|shard| _ = job.run(shard).succeeds());
        });
    }
}

#[test]
fn three_shards_at_once_equal_one_run() {
    finish_in_rounds(|job| _ = run_at_once(job, &["0/3", "1/3", "2/3"]));
}

#[test]
fn three_shards_that_are_each_started_twice_equal_one_run() {
    finish_in_rounds(|job| _ = run_at_once(job, &["0/3", "1/3", "2/3"].repeat(2)));
}
