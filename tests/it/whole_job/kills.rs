//! Kills in every pass and at every step of a commit. The same command is then run again.

use super::fixture::{THREE_SHARDS, assert_only_tidies, last_pass};
use super::killer::{Killer, repeat_until};
use crate::job::fixture::Job;

/// Does whole jobs, of which nearly every run is killed, until there have been enough kills.
fn kill_until(kills: usize, seed: u64, shards: &[&str]) {
    let mut killer = Killer::new(seed);
    repeat_until("enough kills", || {
        let job = Job::pretraining();
        repeat_until("the job", || {
            killer.round_without_errors(shards.iter().map(|shard| job.run(shard)));
            job.assert_has_only_final_files();
            job.says_complete()
        });
        assert_only_tidies(job.run(""));
        job.assert_equals_an_undisturbed_run();
        killer.total >= kills && killer.has_hit_the_long_passes_in_every_way()
    });
    println!("{} kills: {:?}", killer.total, killer.counts);
}

#[test]
fn a_hundred_kills_change_nothing() {
    kill_until(100, 1, &[""]);
}

#[test]
fn kills_among_three_shards_at_once_change_nothing() {
    kill_until(40, 2, &THREE_SHARDS);
}

#[test]
fn a_kill_at_each_step_of_each_pass_changes_nothing() {
    let job = Job::pretraining();
    let kill_at = |fault: &str, pass: &str| {
        let outcome = job.run("--threads 1").env("ROCPIPE_FAULT", fault).finish();
        assert_eq!((outcome.code, last_pass(&outcome.stderr)), (None, pass), "{fault}: {}", outcome.stderr);
        job.assert_has_only_final_files();
    };
    kill_at("claimed:kill", "start");
    kill_at("manifest:kill", "start");
    for pass in ["sign", "match", "cluster"] {
        ["sealed", "checked", "published", "recorded"].iter().for_each(|step| kill_at(&format!("{step}:kill"), pass));
        job.run(&format!("--pass {pass}")).succeeds();
    }
    for pass in ["scatter", "write"] {
        let steps = ["written", "sealed", "recorded", "checked", "cleared", "published"];
        steps.iter().for_each(|step| kill_at(&format!("{step}:kill"), pass));
        // In `scatter`, the first file is the scratch file, and the second has the rejected rows.
        kill_at("published:kill:2", pass);
        job.run("--pass scatter").succeeds();
    }
    // The last data file is followed by the removal of the scattered rows.
    kill_at("removing:kill", "write");
    kill_at("removed:kill:2", "start");
    job.run("").succeeds();
    job.assert_equals_an_undisturbed_run();
}
