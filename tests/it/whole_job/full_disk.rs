//! The output's file system fills up. The run says so and keeps what is finished, and goes on when there is room.

use std::collections::BTreeSet;

use super::disk::Disk;
use super::fixture::{PASSES, last_pass};
use crate::job::fixture::Job;
use crate::support::Outcome;

/// Checks a run that found the disk full, and returns the pass in which it did.
#[track_caller]
fn check_failure(job: &Job, outcome: Outcome) -> &'static str {
    let outcome = outcome.exited(1).says(&["error: cannot write out/", "No space left on device"]);
    assert_eq!(job.files("out/_rocpipe/tmp"), [""; 0]);
    job.assert_has_only_final_files();
    last_pass(&outcome.stderr)
}

#[test]
#[ignore = "needs the right to mount a tmpfs in a namespace of its own"]
fn a_disk_that_fills_in_every_pass_loses_no_finished_work() {
    let job = Job::pretraining();
    let disk = Disk::under(&job);
    let mut failed = BTreeSet::new();
    for pass in PASSES {
        for kib in (0..).step_by(4) {
            let before = job.modified("out");
            disk.leave_free(kib);
            let outcome = job.run(&format!("--pass {pass}")).finish();
            if outcome.code == Some(0) {
                break;
            }
            failed.insert(check_failure(&job, outcome));
            let after = job.modified("out");
            let is_result = |name: &&String| !name.starts_with("_rocpipe/") || name.starts_with("_rocpipe/passes/sign");
            assert!(before.keys().filter(is_result).all(|name| after.get(name) == before.get(name)), "{pass}");
        }
    }
    assert!(PASSES.iter().all(|pass| failed.contains(pass)), "{failed:?}");
    job.assert_equals_an_undisturbed_run();
}

#[test]
#[ignore = "needs the right to mount a tmpfs in a namespace of its own"]
fn a_run_on_a_disk_of_any_size_is_finished_once_there_is_room() {
    for kib in (0..).step_by(56) {
        let job = Job::pretraining();
        let disk = Disk::under(&job);
        disk.leave_free(kib);
        let outcome = job.run("").finish();
        if outcome.code == Some(0) {
            assert!(kib > 200, "the job needs only {kib} KiB");
            return job.assert_equals_an_undisturbed_run();
        }
        let pass = check_failure(&job, outcome);
        println!("{kib} KiB fill up in {pass}");
        disk.make_room();
        job.run("").succeeds();
        job.assert_equals_an_undisturbed_run();
    }
}
