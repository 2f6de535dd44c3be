//! An input that arrives when the job has begun, or has ended.

use super::fixture::{FIRST_INPUT, LAST_INPUT, PASSES, undisturbed};
use crate::job::fixture::Job;
use crate::job::passes::done;

#[test]
fn a_file_that_arrives_between_two_passes_sends_the_job_back_to_the_first() {
    for pass in &PASSES[1..] {
        let job = Job::pretraining().without(FIRST_INPUT);
        job.advance_to(pass);
        job.deliver(FIRST_INPUT);
        let report = job.run(&format!("--pass {pass}")).succeeds().json();
        assert_eq!((&report["waiting_for"], job.is_complete()), (&"sign".into(), false), "{pass}");
        assert_eq!(done(&job.run("").succeeds().json())[0], 1, "only the new file is signed");
        job.assert_equals_an_undisturbed_run();
    }
}

#[test]
fn a_file_that_arrives_during_any_pass_leaves_the_dataset_incomplete_until_the_next_run() {
    for pass in PASSES {
        let job = Job::pretraining().without(FIRST_INPUT);
        job.advance_to(pass);
        let paused = job.paused_at("published", "");
        job.deliver(FIRST_INPUT);
        let outcome = paused.resume().exited(0).says(&["warning", "incomplete"]);
        assert!(!job.is_complete(), "{pass}: {}", outcome.stderr);
        job.run("").succeeds();
        job.assert_equals_an_undisturbed_run();
    }
}

#[test]
fn a_slow_run_that_has_not_seen_the_file_leaves_the_finished_dataset_as_it_is() {
    let job = Job::pretraining().without(FIRST_INPUT);
    job.advance_to("cluster");
    let slow = job.paused_at("sealed", "");
    job.deliver(FIRST_INPUT);
    job.run("").succeeds();
    slow.resume().exited(0);
    job.assert_equals_an_undisturbed_run();
}

#[test]
fn a_file_that_arrives_after_the_end_takes_the_place_of_its_copies_if_it_sorts_first() {
    for input in [FIRST_INPUT, LAST_INPUT] {
        let job = Job::pretraining().without(input).finished();
        assert!(job.is_complete());
        let is_outdated =
            |(name, bytes): (String, _)| name.starts_with("_rejected") && undisturbed().files[&name] != bytes;
        assert_eq!(job.snapshot().into_iter().any(is_outdated), input == FIRST_INPUT);
        job.deliver(input);
        job.command("verify", "").fails(1);
        job.run("").succeeds();
        job.assert_equals_an_undisturbed_run();
    }
}
