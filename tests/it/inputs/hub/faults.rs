//! A Hub or a CDN that is busy, cuts connections, or answers wrongly.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{HubJob, REPO, count, parquet, parquet_with_text};
use crate::support::Outcome;
use crate::support::hub::{Fault, Request, Response, TOKEN};

const URL: &str = "hf://datasets/org/open";

#[test]
fn every_request_survives_a_busy_server_a_cut_answer_and_an_ignored_range() {
    let faults: [fn() -> Fault; 4] =
        [|| Fault::busy(429), || Fault::busy(503), || Fault::CutAnswer, || Fault::IgnoreRange];
    for (index, fault) in faults.into_iter().enumerate() {
        let (job, mut seen) = (HubJob::with_corpus(), HashSet::new());
        job.hub.commit(REPO, "main", &[("large.parquet", parquet_with_text(70..100, 20_000))]);
        // Each URL meets the fault once for each method, except that a server which lacks ranges always does.
        job.hub.set_faults(move |request, _| {
            (seen.insert((request.method.clone(), request.url.clone())) || index == 3).then(fault)
        });
        job.run(URL).succeeds();
        job.assert_ids(0..100);
    }
}

#[test]
fn a_read_of_many_megabytes_is_put_together_from_its_ranges() {
    let job = HubJob::new();
    let file = parquet_with_text(0..10, 2_000_000);
    job.hub.commit(REPO, "main", &[("a.parquet", &file)]);
    job.scratch.write("a.parquet", file);
    let mut is_cut = false;
    job.hub.set_faults(move |_, is_cdn| {
        is_cut ^= is_cdn;
        (is_cdn && is_cut).then_some(Fault::CutAnswer)
    });
    job.run(URL).succeeds();
    assert!(
        job.scratch.read_parquet("out/data/a.parquet").columns() == job.scratch.read_parquet("a.parquet").columns()
    );

    job.hub.set_faults(|_, _| Some(Fault::IgnoreRange));
    job.run(URL).afresh().fails(1).says(&["does not serve byte ranges"]);
}

#[test]
fn an_expired_url_is_renewed_once() {
    let (job, mut reads) = (HubJob::new(), 0);
    job.hub.commit(REPO, "main", &[("a.parquet", parquet_with_text(0..80, 20_000))]);
    job.hub.set_faults(move |_, is_cdn| {
        reads += usize::from(is_cdn);
        (is_cdn && reads == 6).then_some(Fault::Expire)
    });
    job.run(URL).env("ROCPIPE_PART_BYTES", "1").env("HF_TOKEN", TOKEN).succeeds();
    job.assert_ids(0..80);
    assert_eq!(count(&job.hub.take_log(), "/resolve/"), 2);
}

#[test]
fn a_lasting_fault_or_a_wrong_answer_fails_the_run_and_shows_no_secret() {
    type Case = (fn(&Request, bool) -> bool, fn() -> Fault, &'static str);
    fn listing(path: &str) -> Response {
        Response::new(200).with_body(json!([{ "type": "file", "oid": "1", "size": 1, "path": path }]).to_string())
    }
    let is_read: fn(&Request, bool) -> bool = |_, is_cdn| is_cdn;
    let is_listing: fn(&Request, bool) -> bool = |request, _| request.url.path().contains("/tree/");
    let cases: [Case; 9] = [
        (|_, _| true, || Fault::busy(429), "429"),
        (is_read, || Fault::busy(503), "503"),
        (is_read, || Fault::Answer(Response::new(403)), "403"),
        (is_read, || Fault::Answer(Response::new(200).with_body("<html>")), "did not send bytes"),
        (is_read, || Fault::Answer(Response::new(302).with("location", "?signature=0")), "redirects without end"),
        (is_listing, || Fault::Answer(Response::new(200).with_body("<html>")), "does not answer as the Hub"),
        (is_listing, || Fault::Answer(listing("../a.parquet")), "not in the folder"),
        (is_listing, || Fault::Answer(listing("a.parquet").with("link", "<?again>; rel=\"next\"")), "circle"),
        (|request, _| request.parameter("cursor").is_some(), || Fault::Answer(Response::new(404)), "page"),
    ];
    for (applies, fault, says) in cases {
        let job = HubJob::new();
        job.hub.commit(REPO, "main", &["a.parquet", "b/c.parquet", "d.parquet"].map(|path| (path, parquet(0..10))));
        job.hub.set_faults(move |request, is_cdn| applies(request, is_cdn).then(fault));
        let outcome = job.run(URL).env("HF_TOKEN", TOKEN).env("ROCPIPE_LOG", "trace").fails(1).says(&[says]);
        let printed = outcome.stdout + &outcome.stderr;
        assert!(!printed.contains(TOKEN) && !printed.contains("signature"), "{printed}");
        job.assert_ids([]);
    }
}

#[test]
fn a_signal_ends_the_wait_for_a_rate_limit() {
    let job = HubJob::with_corpus();
    let limit = || Fault::Answer(Response::new(429).with("ratelimit", "\"resolvers\";r=0;t=299"));
    job.hub.set_faults(move |request, _| request.url.path().ends_with("/f.parquet").then(limit));
    let mut child = job.run(URL).spawn();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("waiting 300 s")));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    Outcome::of(child).exited(143).says(&["stopped before the end"]);

    job.hub.set_faults(|_, _| None);
    job.run(URL).succeeds();
    job.assert_ids(0..70);
}
