//! A mix whose inputs, scratch files and output are on S3.

use super::server::Server;
use super::{RemoteJob, count};
use crate::job::fixture::Job;
use crate::support::succeed_at_once;

#[test]
#[ignore = "needs ROCPIPE_TEST_WEED"]
fn a_mix_on_s3_resumes_after_kills_and_equals_a_local_one() {
    let (server, local) = (Server::start(), Job::mixed().finished());
    let remote = RemoteJob { job: Job::mixed(), ..RemoteJob::new(&server, "mix", |_| None) };
    remote.job.files("corpus").iter().for_each(|name| remote.upload(name));
    remote.job.edit_pipeline("'corpus/", "'s3://bucket/mix/corpus/");
    let assert_equals_the_local_one = || {
        let job = remote.download();
        assert!(job.snapshot() == local.snapshot() && job.is_complete());
        assert_eq!((job.scratch_counts(), server.open_uploads()), (local.scratch_counts(), 0));
    };

    for (pass, step) in [("count", "published"), ("mix", "sealed"), ("scatter", "published"), ("write", "checked")] {
        let run = |shard| remote.run(&format!("--pass {pass} --shard {shard}/2"));
        // With one thread, the kill cannot find another that has begun an upload and not yet noted its id.
        let killed = |shard| run(shard).args(["--threads", "1"]).env("ROCPIPE_FAULT", format!("{step}:kill"));
        let codes = [0, 1].map(|shard| killed(shard).finish().code);
        assert!(codes.contains(&None), "{pass}");
        succeed_at_once([0, 1].map(run));
    }
    assert_equals_the_local_one();
    remote.command("verify", "").succeeds();
    remote.proxy.take_log();
    remote.run("").succeeds();
    let log = remote.proxy.take_log();
    assert_eq!(count(&log, &["PUT"]) + count(&log, &["POST"]) + count(&log, &[".bin"]), 0, "{log:#?}");

    // A slow run has an upload ready, which must not be completed once another has finished with newer inputs.
    server.delete("mix/out/data/train/part-00000.parquet");
    remote.run("--pass scatter").succeeds();
    let slow = Job::pause(remote.run(""), "checked:stop");
    remote.add("b/h.parquet", 120..130);
    local.add("b/h.parquet", 120..130);
    [remote.run(""), local.run("")].into_iter().for_each(|run| _ = run.succeeds());
    slow.resume().exited(0);
    assert_equals_the_local_one();
}
