//! Input and output on a real S3 server, through a proxy that misbehaves. Every client is given a loopback endpoint and
//! keys, so that none looks for them elsewhere.

mod passes;
pub mod proxy;
pub mod server;
mod tables;
mod training;
mod variants;

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use arrow_array::{BinaryArray, RecordBatch};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::fixture::{Job, wait_until};
use crate::support::data::{row_numbers, table};
use crate::support::{Outcome, Rocpipe, succeed_at_once};
use proxy::{Exchange, FAULTS, Fault, Proxy};
use server::{KEY_ID, SECRET, Server};

/// A job on S3. The local `corpus/` and `out/` of `job` are copies of those in the bucket.
pub struct RemoteJob<'a> {
    pub job: Job,
    server: &'a Server,
    pub proxy: Proxy,
    prefix: &'static str,
}

impl<'a> RemoteJob<'a> {
    pub fn new(
        server: &'a Server,
        prefix: &'static str,
        faults: impl FnMut(&str) -> Option<Fault> + Send + 'static,
    ) -> Self {
        Self { job: Job::new(), server, proxy: Proxy::start(server.port, faults), prefix }
    }

    fn add(&self, name: &str, ids: Range<i64>) {
        self.job.add(name, ids);
        self.upload(name);
    }

    fn add_20_megabytes(&self, name: &str) -> RecordBatch {
        let mut random = fastrand::Rng::with_seed(4);
        let mut bytes = vec![0; 20_000_000];
        random.fill(&mut bytes);
        let blobs = BinaryArray::from_iter_values(bytes.chunks(100_000));
        let rows = table(vec![("id", row_numbers(200)), ("blob", Arc::new(blobs))]);
        self.job.write_parquet(&format!("corpus/{name}"), &rows);
        self.upload(name);
        rows
    }

    pub fn upload(&self, name: &str) {
        let bytes = fs::read(self.job.path("corpus").join(name)).unwrap();
        self.server.put([(format!("{}/corpus/{name}", self.prefix), bytes)]);
    }

    pub fn command(&self, command: &str, flags: &str) -> Rocpipe {
        let pipeline = fs::read_to_string(self.job.path("pipeline.toml")).unwrap();
        let input = if flags.contains("--input") || pipeline.contains("[[input]]") {
            String::new()
        } else {
            format!("--input s3://bucket/{}/corpus", self.prefix)
        };
        let endpoint = format!("http://127.0.0.1:{}", self.proxy.port);
        let command = self.job.command(command, &format!("{input} --output s3://bucket/{}/out {flags}", self.prefix));
        let command = command.env("AWS_ENDPOINT_URL", &endpoint).env("AWS_ENDPOINT_URL_S3", &endpoint);
        command.env("AWS_ACCESS_KEY_ID", KEY_ID).env("AWS_SECRET_ACCESS_KEY", SECRET).env("NO_PROXY", "127.0.0.1")
    }

    pub fn run(&self, flags: &str) -> Rocpipe {
        self.command("run", flags)
    }

    pub fn download(&self) -> &Job {
        let _ = fs::remove_dir_all(self.job.path("out"));
        for (key, bytes) in self.server.get(&format!("{}/out", self.prefix)) {
            assert!(![SECRET, KEY_ID].iter().any(|secret| String::from_utf8_lossy(&bytes).contains(secret)), "{key}");
            self.job.write(&key[self.prefix.len() + 1..], bytes);
        }
        &self.job
    }
}

fn count(log: &[Exchange], parts: &[&str]) -> usize {
    log.iter().filter(|exchange| parts.iter().all(|part| exchange.request.contains(part))).count()
}

/// The cases share one server, because it is slow to start.
#[test]
#[ignore = "needs ROCPIPE_TEST_WEED"]
fn s3_keeps_the_same_guarantees() {
    let server = Server::start();
    reruns_overwrites_prunes_and_verifies(&server);
    a_rerun_recovers_from_a_kill_at_each_step(&server);
    large_files_use_upload_parts_and_unused_columns_are_not_fetched(&server);
    refusals_are_clear_and_keep_secrets(&server);
    an_object_that_changes_is_not_committed(&server);
    more_files_take_no_more_listings(&server);
    a_read_error_marks_nothing_as_damaged(&server);
    a_stalled_upload_stays_within_memory_and_sigterm_aborts_it(&server);
    sigterm_aborts_the_upload_of_a_thread_that_never_returns(&server);
    // This is last, because an upload whose id was lost on the way stays open.
    every_kind_of_request_survives_every_fault(&server);
}

#[test]
#[ignore = "needs ROCPIPE_TEST_WEED"]
fn a_preview_fetches_only_the_sampled_and_surveyed_objects_and_nothing_of_the_output() {
    let server = Server::start();
    let remote = RemoteJob::new(&server, "preview", |_| None);
    (0..100).for_each(|file| remote.add(&format!("{file:03}.parquet"), 0..50));
    let report = remote.command("preview", "--rows 40").succeeds().json();
    assert_eq!([&report["files_sampled"], &report["estimates"]["rows_in"]], [10, 5000]);
    let log = remote.proxy.take_log();
    // Every fourth file is opened for the schema.
    let fetched = (0..100).filter(|file| file % 4 != 0 && count(&log, &[&format!("/{file:03}.parquet")]) > 0).count();
    assert!(fetched <= 10 && count(&log, &["preview/out"]) + count(&log, &["preview%2Fout"]) == 0, "{log:#?}");
}

fn reruns_overwrites_prunes_and_verifies(server: &Server) {
    let remote = RemoteJob::new(server, "plain", |_| None);
    remote.add("a=1/ä b+c%20.parquet", 0..10);
    remote.add("big.parquet", 10..130);
    remote.add("gone.parquet", 130..140);
    remote.run("").succeeds();
    remote.job.run("").succeeds();
    let local = remote.job.snapshot();
    assert!(remote.download().snapshot() == local);

    remote.proxy.take_log();
    assert_eq!(remote.run("--input s3://bucket/plain/corpus/**/*.parquet").succeeds().json()["files_skipped"], 5);
    let log = remote.proxy.take_log();
    assert_eq!(count(&log, &["GET /bucket/", ".parquet"]), 0, "{log:#?}");

    remote.add("big.parquet", 10..70);
    server.delete("plain/corpus/gone.parquet");
    remote.run("--prune").succeeds();
    remote.download().assert_complete(0..70);
    // The first part of `big` has the same bytes as before, and so the same ETag. Its old record still matches it.
    assert_eq!(remote.job.files("out/_rocpipe/records").len(), 3 + 1);

    remote.job.tokenizing("format = 'megatron'");
    remote.run("").fails(2).says(&["different pipeline"]);
    remote.run("--overwrite").succeeds();
    assert_eq!(remote.download().outputs().len(), 6);
    server.put([("plain/out/data/big-00001.bin".into(), b"cut".into())]);
    remote.command("verify", "").fails(1).says(&["damaged: data/big-00001.bin"]);
    assert_eq!(remote.run("").succeeds().json()["files_done"], 1);
    remote.command("verify", "").succeeds();
}

fn a_rerun_recovers_from_a_kill_at_each_step(server: &Server) {
    let remote = RemoteJob::new(server, "kills", |_| None);
    for (step, rows) in ["written", "sealed", "recorded", "checked", "cleared", "published"].into_iter().zip(10..) {
        remote.add("a.parquet", 0..rows);
        assert_eq!(remote.run("").env("ROCPIPE_FAULT", format!("{step}:kill")).finish().code, None);
        assert_eq!(server.open_uploads(), usize::from(step != "published"), "{step}");
        let report = remote.run("").succeeds().json();
        assert_eq!(report["files_done"], u64::from(step != "published"), "{step}");
        remote.download().assert_complete(0..rows);
        assert_eq!(server.open_uploads(), 0, "{step}");
    }
}

fn large_files_use_upload_parts_and_unused_columns_are_not_fetched(server: &Server) {
    let remote = RemoteJob::new(server, "large", |_| None);
    let rows = remote.add_20_megabytes("a.parquet");
    remote.run("--input s3://bucket/large/corpus/a.parquet").succeeds();
    assert!(remote.download().read_parquet("out/data/a.parquet").columns() == rows.columns());
    assert_eq!(count(&remote.proxy.take_log(), &["PUT", "partNumber"]), 3);

    remote.job.change_pipeline();
    remote.run("--overwrite").succeeds();
    let fetched: usize = remote.proxy.take_log().iter().map(|exchange| exchange.answer_bytes).sum();
    assert!(fetched < 2_000_000, "{fetched} bytes were fetched for one small column of 20 MB");
}

fn refusals_are_clear_and_keep_secrets(server: &Server) {
    let remote = RemoteJob::new(server, "refused", |request| request.starts_with("PUT").then_some(Fault::Refuse));
    remote.add("a.parquet", 0..10);
    let outcomes = [
        remote
            .run("")
            .env("AWS_SECRET_ACCESS_KEY", format!("{SECRET}-wrong"))
            .fails(1)
            .says(&["403", "SignatureDoesNotMatch"]),
        remote.run("").env("AWS_MAX_ATTEMPTS", "2").fails(1).says(&["cannot write s3://bucket/refused/out", "503"]),
        remote.run("--input s3://bucket/refused/*.jsonl").fails(2).says(&["matches nothing"]),
        remote.run(&format!("--input s3://{KEY_ID}:{SECRET}@bucket/a")).fails(2).says(&["AWS_*"]),
    ];
    for outcome in outcomes {
        assert!(!outcome.stderr.contains(SECRET) && !outcome.stderr.contains(KEY_ID), "{}", outcome.stderr);
    }
}

fn an_object_that_changes_is_not_committed(server: &Server) {
    let remote = RemoteJob::new(server, "changing", |_| None);
    remote.add("a.parquet", 0..10);
    let paused = Job::pause(remote.run(""), "claimed:stop");
    remote.add("a.parquet", 10..20);
    paused.resume().exited(1).says(&["a.parquet", "changed while it was read"]);
    assert!(remote.download().outputs().is_empty());
}

fn more_files_take_no_more_listings(server: &Server) {
    let listings = |prefix, files: i64| {
        let remote = RemoteJob::new(server, prefix, |_| None);
        let run = |flags| {
            remote.run(flags).succeeds();
            count(&remote.proxy.take_log(), &["list-type"])
        };
        let write_inputs = |rows| (0..files).for_each(|file| remote.add(&format!("f{file}.parquet"), 0..rows));
        write_inputs(10);
        let first = run("");
        remote.job.change_pipeline();
        let overwrite = run("--overwrite");
        write_inputs(11);
        let changed = run("");
        (1..files).for_each(|file| server.delete(&format!("{prefix}/corpus/f{file}.parquet")));
        let prune = run("--prune --force");
        remote.download().assert_complete(0..11);
        [first, overwrite, changed, prune]
    };
    assert_eq!(listings("many", 12), listings("few", 2));
}

fn a_read_error_marks_nothing_as_damaged(server: &Server) {
    static REFUSES_READS: AtomicBool = AtomicBool::new(false);
    let remote = RemoteJob::new(server, "unreadable", |request| {
        let is_read = request.starts_with("GET /bucket/unreadable/out/data/");
        (is_read && REFUSES_READS.load(Ordering::Relaxed)).then_some(Fault::Refuse)
    });
    remote.add("a.parquet", 0..10);
    remote.run("").succeeds();
    let before = remote.download().contents("out");
    REFUSES_READS.store(true, Ordering::Relaxed);
    remote.command("verify", "").env("AWS_MAX_ATTEMPTS", "1").fails(1).says(&["unreadable: data/a.parquet", "503"]);
    assert!(remote.download().contents("out") == before);
}

fn a_stalled_upload_stays_within_memory_and_sigterm_aborts_it(server: &Server) {
    static UPLOAD_PARTS: AtomicUsize = AtomicUsize::new(0);
    let remote = RemoteJob::new(server, "stalled", |request| {
        request.contains("partNumber").then(|| UPLOAD_PARTS.fetch_add(1, Ordering::Relaxed)).map(|_| Fault::Stall)
    });
    remote.add_20_megabytes("a.parquet");
    // This budget allows one upload part in flight. The pause gives a second one the time to be sent wrongly.
    let child = remote.run("--memory 128MiB").spawn();
    wait_until("an upload part", || UPLOAD_PARTS.load(Ordering::Relaxed) > 0);
    std::thread::sleep(Duration::from_secs(1));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let outcome = Outcome::of(child).exited(143);
    assert_eq!(UPLOAD_PARTS.load(Ordering::Relaxed), 1);
    // Only a run that stopped by itself has a report. A forced exit prints just the error.
    assert_eq!(outcome.json()["files_done"], 0);
    assert_eq!((server.open_uploads(), remote.download().files("out/_rocpipe/tmp").len()), (0, 0));
}

fn sigterm_aborts_the_upload_of_a_thread_that_never_returns(server: &Server) {
    let remote = RemoteJob::new(server, "stuck", |_| None);
    remote.add("a.parquet", 0..10);
    let stuck = Job::pause(remote.run(""), "written:hang");
    assert_eq!(server.open_uploads(), 1);
    stuck.signal(Signal::TERM);
    stuck.resume().exited(143);
    assert_eq!((server.open_uploads(), remote.download().files("out/_rocpipe/tmp").len()), (0, 0));
}

fn every_kind_of_request_survives_every_fault(server: &Server) {
    // Every other request of a kind gets a fault, each of them in turn. Each kind that is checked at the end needs a
    // count of its own, or the faults that it meets would depend on how the shards' requests interleave.
    let mut seen: HashMap<String, usize> = HashMap::new();
    let remote = RemoteJob::new(server, "flaky", move |request| {
        let marks = "GET PUT POST HEAD list-type continuation uploads uploadId claims corpus /records/".split(' ');
        let nth = seen.entry(marks.filter(|mark| request.contains(mark)).collect()).or_default();
        *nth += 1;
        (*nth % 2 == 1 && *nth < 24).then(|| FAULTS[*nth / 2 % FAULTS.len()])
    });
    // A listing has pages of 1,000, so the inputs are on the second.
    server.put((0..1000).map(|index| (format!("flaky/corpus/.{index}.crc"), vec![0])));
    (0..8).for_each(|file| remote.add(&format!("f{file}.parquet"), file * 10..file * 10 + 10));

    let outcomes = succeed_at_once(["0/2", "1/2"].map(|shard| remote.run(&format!("--shard {shard}"))));
    assert_eq!(outcomes.iter().map(|outcome| outcome.json()["rows_out"].as_u64().unwrap()).sum::<u64>(), 80);
    remote.download().assert_complete(0..80);
    assert_eq!(remote.command("verify", "").succeeds().json()["problems"], json!([]));

    let log = remote.proxy.take_log();
    assert!(count(&log, &["continuation-token"]) > 0);
    for kind in [
        &["GET", "list-type"],
        &["GET", ".parquet"],
        &["PUT", "partNumber"],
        &["POST", "uploadId"],
        &["PUT", "/records/"],
    ] {
        for fault in FAULTS {
            let faulted: Vec<_> = log.iter().filter(|exchange| exchange.fault == Some(fault)).cloned().collect();
            assert!(count(&faulted, kind) > 0, "no {kind:?} met {fault:?}");
        }
    }
}
