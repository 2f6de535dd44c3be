//! Input and output on an S3 server that misbehaves, while shards are killed and a file arrives late.

use super::fixture::{Dataset, FIRST_INPUT, THREE_SHARDS, assert_only_tidies, undisturbed};
use super::killer::{Killer, repeat_until};
use crate::job::fixture::Job;
use crate::job::s3::RemoteJob;
use crate::job::s3::proxy::FAULTS;
use crate::job::s3::server::Server;

#[test]
#[ignore = "needs ROCPIPE_TEST_WEED"]
fn faults_of_s3_and_kills_among_three_shards_change_nothing() {
    let (server, mut random, mut killer) = (Server::start(), fastrand::Rng::with_seed(5), Killer::new(5));
    let mut remote = RemoteJob::new(&server, "whole", move |_| random.choice(FAULTS).filter(|_| random.u8(..40) == 0));
    remote.job = Job::pretraining();
    remote.job.files("corpus").iter().filter(|name| *name != FIRST_INPUT).for_each(|name| remote.upload(name));

    let mut run_until = |goal: &str, is_reached: &dyn Fn(&Job) -> bool| {
        repeat_until(goal, || {
            killer.round_without_errors(THREE_SHARDS.map(|shard| remote.run(shard)));
            is_reached(remote.download())
        });
    };
    run_until("a data file", &|job| !job.outputs().is_empty());
    remote.upload(FIRST_INPUT);
    let all_rows = &undisturbed().manifest["rows_in"];
    run_until("the job", &|job| job.is_complete() && job.manifest()["rows_in"] == *all_rows);

    assert_only_tidies(remote.run(""));
    Dataset::of(remote.download()).assert_equals(undisturbed());
    assert_eq!(remote.job.files("out/_rocpipe/tmp"), [""; 0]);
    remote.command("verify", "").succeeds();

    let log = remote.proxy.take_log();
    let faults = FAULTS.map(|fault| (fault, log.iter().filter(|exchange| exchange.fault == Some(fault)).count()));
    println!("{} kills: {:?}; {} requests: {faults:?}", killer.total, killer.counts, log.len());
    assert!(killer.total > 0 && faults.iter().all(|&(_, count)| count > 0));
}
