//! A kill, a failure or a signal in any pass.

use rustix::process::Signal;

use super::fixture::SHUFFLE;
use crate::job::crashes::{EVERY_TIME, Scenario};
use crate::job::fixture::Job;
use crate::job::passes::done;
use crate::support::repository;

/// One input has fewer parts, one is new, and one is gone.
fn incremental_run(output: &str) -> Scenario {
    let job = Job::shuffled();
    job.pipeline("", "", output);
    job.run("").succeeds();
    job.add("g.parquet", 20..40);
    job.add("h.parquet", 90..100);
    job.remove("corpus/f1.parquet");
    Scenario::new(job, "--prune")
}

fn megatron_mix() -> Job {
    let job = Job::mixed();
    let tokenizer = repository("tests/released/0.1.0/inputs/tokenizer.json");
    let stage = format!("[[stage]]\nop = 'tokenize'\ninput = 'text'\noutput = 'input_ids'\ntokenizer = {tokenizer:?}");
    job.mixing(&stage, "tokens = 1000");
    job.edit_pipeline("[output]", "[output]\nformat = 'megatron'");
    job
}

fn scenarios() -> [Scenario; 6] {
    let (grown, reweighted) = (megatron_mix().finished(), megatron_mix().finished());
    grown.add("b/h.parquet", 120..130);
    reweighted.edit_pipeline("tokens = 1000", "tokens = 500");
    [
        Scenario::new(Job::shuffled(), ""),
        Scenario::new(megatron_mix(), ""),
        incremental_run(SHUFFLE),
        Scenario::new(grown, ""),
        Scenario::new(reweighted, "--overwrite"),
        incremental_run("split = { validation = 0.2, test = 0.2 }\nrejected = true"),
    ]
}

#[test]
fn a_rerun_recovers_from_a_kill_in_each_pass() {
    Scenario::new(Job::shuffled(), "").inject(&["published"], "kill", EVERY_TIME);
    incremental_run(SHUFFLE).inject(&["removed"], "fail", 2);
}

#[test]
#[ignore = "needs an optimised build"]
fn a_rerun_recovers_from_every_fault_at_every_step_of_every_pass() {
    scenarios().iter().for_each(Scenario::inject_every_fault);
}

#[test]
#[ignore = "needs an optimised build"]
fn a_training_set_survives_signals_at_random_moments() {
    let mut random = fastrand::Rng::with_seed(10);
    for scenario in scenarios() {
        scenario.kill_at_random(10, Signal::KILL, &mut random);
        scenario.kill_at_random(5, Signal::TERM, &mut random);
    }
}

#[test]
fn sigterm_during_write_keeps_the_scattered_rows_and_the_finished_files() {
    let job = Job::shuffled();
    job.edit_pipeline("files = 3", "files = 40");
    job.run("--pass scatter").succeeds();
    let stuck = Job::pause(job.run("--threads 1"), "sealed:hang:3");
    stuck.signal(Signal::TERM);
    stuck.resume().exited(143);
    assert_eq!((job.outputs().len(), job.files("out/_rocpipe/tmp").len(), job.is_complete()), (2, 0, false));
    let report = job.run("").succeeds().json();
    assert_eq!((done(&report)[0], &report["files_skipped"]), (0, &2.into()));
    job.assert_complete(0..90);
}
