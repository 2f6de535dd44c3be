//! No shard waits for another, and any way to share the work gives the bytes of one run.

use serde_json::json;

use crate::job::fixture::Job;
use crate::job::passes::done;
use crate::job::shards::run_at_once;

#[test]
fn shards_that_run_one_after_another_finish_in_a_round_for_each_sharded_pass() {
    for (job, tasks) in [(Job::shuffled(), &[4, 4][..]), (Job::mixed(), &[4, 1, 4, 4])] {
        let shards = [2, 0, 1].into_iter().cycle().take(9);
        let reports = Vec::from_iter(shards.map(|shard| job.run(&format!("--shard {shard}/3")).succeeds().json()));
        let sums = (0..tasks.len()).map(|pass| reports.iter().map(|report| done(report)[pass]).sum::<u64>());
        assert_eq!(Vec::from_iter(sums), tasks, "no task is done twice");
        assert_eq!(reports[0]["complete"], false);
        job.assert_equals_a_run_from_nothing();
    }
}

#[test]
fn the_summary_of_a_resumed_shuffle_keeps_the_rows_read_apart_from_those_written() {
    const SHARE: &str = "These counts are of this run alone";
    let job = Job::shuffled();
    let first = job.run("--pass scatter --shard 0/2").succeeds();
    let rows = first.json()["rows_in"].as_u64().unwrap();
    assert!((1..90).contains(&rows));
    first.says(&[SHARE, &format!("{rows} in, {rows} kept\n")]);
    job.run("").succeeds().says(&[SHARE, &format!("{0} in, {0} kept; 90 written", 90 - rows)]);
    assert!(!job.run("--output whole").succeeds().says(&["90 in, 90 out"]).stderr.contains(SHARE));
}

#[test]
fn a_chain_of_passes_finishes_in_one_round_with_more_shards_than_files() {
    let job = Job::mixed();
    let passes = job.passes();
    let expected = [("count", true, true), ("mix", false, false), ("scatter", true, true), ("write", true, false)];
    assert_eq!(passes, expected.map(|(name, is_sharded, uses_device)| (name.to_owned(), is_sharded, uses_device)));
    for (index, (pass, is_sharded, uses_device)) in passes.iter().enumerate() {
        // No machine has this card.
        let (device, shards) = (if *uses_device { "cpu" } else { "hip:999" }, if *is_sharded { 6 } else { 1 });
        for shard in (0..shards).rev() {
            let run =
                job.rocpipe(&["run", "pipeline.toml", "--json", "--overwrite", "--pass", pass, "--device", device]);
            let report = run.args(["--shard", &format!("{shard}/{shards}")]).envs(Job::variables()).succeeds().json();
            assert_eq!(done(&report).iter().sum::<u64>(), done(&report)[index], "{pass} alone was done");
        }
    }
    job.assert_equals_a_run_from_nothing();
}

#[test]
fn a_pass_that_is_not_ready_does_nothing() {
    for (job, first) in [(Job::shuffled(), "scatter"), (Job::mixed(), "count")] {
        let outcome = job.run("--pass write").succeeds();
        assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
        assert_eq!((done(&outcome.json()).iter().sum(), &outcome.json()["waiting_for"]), (0u64, &json!(first)));
    }
}

#[test]
fn shards_at_once_finish_although_each_is_doubled() {
    for job in [Job::shuffled(), Job::mixed()] {
        (0..3).for_each(|_| _ = run_at_once(&job, &["0/2", "0/2", "1/2", "1/2"]));
        job.assert_equals_a_run_from_nothing();
    }
}
