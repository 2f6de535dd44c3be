//! The emulated GPU and the CPU take turns at one job, with a kill after each turn.

use super::fixture::{Dataset, undisturbed};
use super::killer::repeat_until;
use crate::gpu::double;
use crate::job::fixture::Job;

/// Scores differ by rounding between devices. But no file has them, and no page is near the threshold.
#[test]
fn devices_that_alternate_between_kills_write_the_same_rows() {
    let (job, mut devices) = (Job::pretraining(), ["cpu", "hip"].into_iter().cycle());
    repeat_until("the job", || {
        let run = job.rocpipe(&["run", "pipeline.toml", "--threads", "1", "--device", devices.next().unwrap()]);
        let run = run.envs(Job::variables()).envs(double::environment(32));
        let outcome = run.env("ROCPIPE_FAULT", "recorded:kill:5").finish();
        outcome.code.map(|_| outcome.exited(0)).is_some()
    });
    job.command("verify", "--sample 13").succeeds();
    assert_eq!(job.files("out/_rocpipe/tmp"), [""; 0]);

    let (mut found, expected) = (Dataset::of(&job), undisturbed());
    assert_eq!(found.manifest["devices"].as_array().unwrap().len(), 2);
    // The counters say where pages were decoded, for example.
    ["devices", "counters"].into_iter().for_each(|key| found.manifest[key] = expected.manifest[key].clone());
    found.assert_equals(expected);
}
