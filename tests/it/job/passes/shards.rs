//! No shard waits for another, and running them again finishes the job.

use serde_json::{Value, json};

use super::done;
use crate::job::fixture::Job;
use crate::job::shards::run_at_once;

/// Ten parts with the ids 0 to 139, of which 70 come twice.
fn job(stages: usize) -> Job {
    let job = Job::with_files(7);
    job.add("big.parquet", 0..140);
    job.deduplicating(stages, "");
    job
}

#[track_caller]
fn assert_equals_one_run(job: &Job) {
    job.assert_complete(0..140);
    job.assert_equals_a_run_from_nothing();
}

#[test]
fn shards_that_run_one_after_another_finish_in_a_round_for_each_pass() {
    for stages in [1, 2] {
        let job = job(stages);
        let first = job.run("--shard 1/3").succeeds().says(&["Waiting for the pass `sign`"]);
        assert!(!first.stderr.contains("warning"), "{}", first.stderr);
        assert_eq!((&first.json()["complete"], &first.json()["waiting_for"]), (&json!(false), &json!("sign")));

        let mut reports = vec![first.json()];
        for shard in (0..3).cycle().take(3 * (3 * stages + 1)) {
            if reports.last().unwrap()["complete"] == false {
                reports.push(job.run(&format!("--shard {shard}/3")).succeeds().json());
            }
        }
        let tasks = |pass: usize| reports.iter().map(|report| done(report)[pass]).sum::<u64>();
        assert_eq!([0, 3 * stages - 1, 3 * stages].map(tasks), [10, 1, 10], "no task is done twice");
        assert_eq!(reports.last().unwrap()["waiting_for"], Value::Null);
        assert_equals_one_run(&job);
    }
}

#[test]
fn shards_at_once_finish_although_some_are_doubled_and_their_count_changes() {
    for stages in [1, 2] {
        let job = job(stages);
        run_at_once(&job, &["0/3", "0/3", "1/5"]);
        let mut rounds =
            [&["0/2", "1/2", "1/2"][..], &["0/3", "0/3", "1/3", "2/3"]].into_iter().cycle().take(3 * stages + 1);
        while job.manifest()["complete"] == false {
            run_at_once(&job, rounds.next().expect("each round finishes a pass"));
        }
        assert_equals_one_run(&job);
    }
}

#[test]
fn a_chain_of_passes_finishes_in_one_round() {
    let job = job(2);
    let passes = job.passes();
    for (index, (pass, is_sharded, uses_device)) in passes.iter().enumerate() {
        // No machine has this card.
        let device = if *uses_device { "cpu" } else { "hip:999" };
        let run = |shard: &str| {
            let run = ["run", "pipeline.toml", "--json", "--overwrite", "--pass", pass, "--device", device];
            job.rocpipe(&run).args(["--shard", shard]).envs(Job::variables()).succeeds().json()
        };
        let reports = if *is_sharded { vec![run("1/2"), run("0/2")] } else { vec![run("0/1")] };
        for report in &reports {
            assert_eq!(done(report).iter().sum::<u64>(), done(report)[index], "{pass} alone was done");
        }
        let next = passes.get(index + 1).map(|(next, ..)| next).filter(|next| *next != "write");
        assert_eq!(reports.last().unwrap()["waiting_for"], json!(next));
    }
    assert_equals_one_run(&job);
}

#[test]
fn a_pass_that_is_not_ready_does_nothing_and_an_unknown_one_is_refused() {
    let job = job(1);
    for pass in ["match", "cluster", "write"] {
        let outcome = job.run(&format!("--pass {pass}")).succeeds();
        assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
        let report = outcome.json();
        assert_eq!((done(&report), &report["waiting_for"]), (vec![0; 4], &json!("sign")));
    }
    job.run("--pass sign-2").fails(2).says(&["no pass `sign-2`", "sign, match, cluster, write"]);
}

#[test]
fn a_task_size_that_is_no_number_is_refused() {
    job(1).run("").env("ROCPIPE_MATCH_KEYS", "many").fails(2).says(&["ROCPIPE_MATCH_KEYS is \"many\""]);
}

#[test]
fn the_most_match_tasks_give_the_same_output() {
    let job = job(1);
    assert_eq!(done(&job.run("").env("ROCPIPE_MATCH_KEYS", "1").succeeds().json()), [10, 256, 1, 10]);
    assert_equals_one_run(&job);
}
