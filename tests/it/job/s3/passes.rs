//! A job of several passes whose scratch files are on S3.

use std::collections::HashMap;

use super::proxy::FAULTS;
use super::server::Server;
use super::{RemoteJob, count};
use crate::support::succeed_at_once;

#[test]
#[ignore = "needs ROCPIPE_TEST_WEED"]
fn a_dedup_job_on_s3_equals_a_local_one() {
    let server = Server::start();
    killed_shards_resume(&server);
    an_output_on_s3_serves_for_against(&server);
    // This is last, because an upload whose id was lost on the way stays open.
    the_commit_of_a_task_survives_every_fault(&server);
}

fn add_inputs(remote: &RemoteJob, stages: usize) {
    remote.add("a.parquet", 0..70);
    remote.add("b.parquet", 40..90);
    remote.job.deduplicating(stages, "");
}

fn killed_shards_resume(server: &Server) {
    let remote = RemoteJob::new(server, "killed", |_| None);
    add_inputs(&remote, 2);
    let mut steps = ["written", "sealed", "checked", "published", "recorded"].into_iter().cycle();
    for (pass, ..) in remote.job.passes() {
        let fault = format!("{}:kill", if pass == "cluster-2" { "removed" } else { steps.next().unwrap() });
        let run = |shard| remote.run(&format!("--pass {pass} --shard {shard}/2"));
        // With one thread, the kill cannot find another that has begun an upload and not yet noted its id.
        let killed = |shard| run(shard).args(["--threads", "1"]).env("ROCPIPE_FAULT", &fault);
        let codes = [0, 1].map(|shard| killed(shard).finish().code);
        assert!(codes.contains(&None), "{pass} {fault}");
        succeed_at_once([0, 1].map(run));
    }
    remote.download().assert_complete(0..90);
    remote.job.assert_equals_a_run_from_nothing();
    assert_eq!(server.open_uploads(), 0);
    assert_eq!(remote.command("verify", "").succeeds().json()["signed_again"], 6);

    remote.proxy.take_log();
    remote.run("").succeeds();
    let log = remote.proxy.take_log();
    assert_eq!(count(&log, &["PUT"]) + count(&log, &["POST"]) + count(&log, &[".bin"]), 0, "{log:#?}");
}

/// Reads the output of [`killed_shards_resume`].
fn an_output_on_s3_serves_for_against(server: &Server) {
    let remote = RemoteJob::new(server, "later", |_| None);
    remote.add("c.parquet", 80..100);
    remote.job.deduplicating(1, "");
    remote.job.edit_pipeline("ngram = 7", "ngram = 7\nagainst = 's3://bucket/killed/out'");
    remote.run("").succeeds();
    remote.download().assert_complete(90..100);
    let log = remote.proxy.take_log();
    assert_eq!(count(&log, &["GET", "/killed/"]) + count(&log, &["HEAD", "/killed/"]), count(&log, &["/killed/"]));
}

fn the_commit_of_a_task_survives_every_fault(server: &Server) {
    // Every other request of a kind gets a fault, each of them in turn.
    let mut seen: HashMap<String, usize> = HashMap::new();
    let remote = RemoteJob::new(server, "faults", move |request| {
        let marks = "GET PUT POST uploads uploadId .bin .json".split(' ').filter(|mark| request.contains(mark));
        let nth = seen.entry(marks.collect()).or_default();
        *nth += usize::from(request.contains("/passes/"));
        (request.contains("/passes/") && *nth % 2 == 1 && *nth < 8).then(|| FAULTS[*nth / 2])
    });
    add_inputs(&remote, 1);
    remote.run("").succeeds();
    remote.download().assert_complete(0..90);
    remote.job.assert_equals_a_run_from_nothing();
    let faulted = Vec::from_iter(remote.proxy.take_log().into_iter().filter(|exchange| exchange.fault.is_some()));
    for kind in [["PUT", ".json"], ["POST", "uploadId"], ["GET", ".bin"]] {
        assert_eq!(count(&faulted, &kind), FAULTS.len(), "{kind:?}");
    }
}
