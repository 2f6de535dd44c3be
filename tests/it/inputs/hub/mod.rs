//! `hf://` inputs and models, against a mock of the Hub on loopback.

mod faults;
mod models;

use std::ops::Range;
use std::process::Command;
use std::sync::Arc;

use arrow_array::Int64Array;
use arrow_array::types::Int64Type;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use serde_json::json;

use crate::support::data::{scalar_rows, strings, table};
use crate::support::hub::{Exchange, Hub, TOKEN};
use crate::support::{Outcome, Rocpipe, Scratch, needed, repository};

const REPO: &str = "datasets/org/open";

/// A Parquet file with these ids, in row groups of 10. Each row has `text_bytes` of random text.
fn parquet_with_text(ids: Range<i64>, text_bytes: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(ids.start as u64);
    let texts = strings(ids.clone().map(|_| Some((0..text_bytes).map(|_| random.alphabetic()).collect::<String>())));
    let rows = table(vec![("id", Arc::new(Int64Array::from_iter_values(ids))), ("text", texts)]);
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(10)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
    writer.write(&rows).unwrap();
    writer.into_inner().unwrap()
}

fn parquet(ids: Range<i64>) -> Vec<u8> {
    parquet_with_text(ids, 20)
}

fn json_lines(ids: Range<i64>) -> Vec<u8> {
    ids.map(|id| format!("{}\n", json!({ "id": id, "text": "some text" }))).collect::<String>().into()
}

fn count(log: &[Exchange], route: &str) -> usize {
    log.iter().filter(|exchange| exchange.request.url.path().contains(route)).count()
}

struct HubJob {
    hub: Hub,
    scratch: Scratch,
}

impl HubJob {
    fn new() -> Self {
        Self { hub: Hub::start(), scratch: Scratch::new() }
    }

    /// The Hub has a dataset of the ids 0 to 69, whose listing takes several pages.
    fn with_corpus() -> Self {
        let job = Self::new();
        let files = [
            ("README.md", b"About".to_vec()),
            ("data/.hidden.parquet", parquet(100..110)),
            ("data/a.parquet", parquet(0..10)),
            ("data/b #1+ä%20?.parquet", parquet(10..20)),
            ("data/c[1].jsonl", json_lines(20..30)),
            ("data/d.jsonl.zst", zstd::encode_all(&*json_lines(30..40), 1).unwrap()),
            ("data/deep/er/e.parquet", parquet(40..60)),
            ("data2/f.parquet", parquet(60..70)),
        ];
        job.hub.commit(REPO, "main", &files);
        job
    }

    fn rocpipe(&self, args: &[&str]) -> Rocpipe {
        self.scratch.rocpipe(args).envs(self.hub.environment(&self.scratch))
    }

    /// `rest` is the pipeline after its `[output]` table's path.
    fn run_with(&self, path: &str, rest: &str) -> Rocpipe {
        let pipeline = format!("[input]\npath = '{path}'\n[output]\npath = 'out'\n{rest}");
        self.scratch.run(&pipeline).envs(self.hub.environment(&self.scratch))
    }

    fn run(&self, path: &str) -> Rocpipe {
        self.run_with(path, "")
    }

    #[track_caller]
    fn assert_ids(&self, expected: impl IntoIterator<Item = i64>) {
        let read = |name| scalar_rows::<Int64Type>(&self.scratch.read_parquet(format!("out/data/{name}")), "id");
        let mut ids: Vec<i64> = self.scratch.files("out/data").into_iter().flat_map(read).flatten().collect();
        ids.sort();
        assert_eq!(ids, Vec::from_iter(expected));
    }
}

#[test]
fn a_repository_folder_glob_or_file_gives_its_rows() {
    let job = HubJob::with_corpus();
    job.hub.commit(REPO, "refs/convert/parquet", &[("default/train/0000.parquet", parquet(200..210))]);
    job.hub.commit(REPO, "feature/x", &[("a.parquet", parquet(300..310))]);
    for (path, ids) in [
        ("open", 0..70),
        ("renamed/data/", 0..60),
        ("open/data/*.parquet", 0..20),
        ("open@main/**/e*.parquet", 40..60),
        ("open/data/*.jsonl.zst", 30..40),
        ("open/data/a.parquet", 0..10),
        ("open/data/c[1].jsonl", 20..30),
        ("open@refs/convert/parquet/default/train", 200..210),
        ("open@feature%2Fx", 300..310),
    ] {
        job.run(&format!("hf://datasets/org/{path}")).afresh().succeeds();
        job.assert_ids(ids);
    }
    assert!(!job.scratch.path("hf").exists(), "inputs are not cached");
}

#[test]
fn every_command_takes_a_url() {
    let (job, url) = (HubJob::with_corpus(), "hf://datasets/org/open/data/**/*.parquet");
    let inspected = job.rocpipe(&["inspect", url]).succeeds().stdout;
    assert!(inspected.contains("rows   40"), "{inspected}");

    let tokenizer = repository("sample-data/tokenizer.json");
    let pipeline = job.rocpipe(&["init", url, "--tokenizer", tokenizer.to_str().unwrap()]).succeeds().stdout;
    job.scratch.write("pipeline.toml", pipeline);
    let command = |name| job.rocpipe(&[name, "pipeline.toml", "--json"]);
    assert_eq!(command("preview").args(["--device", "cpu"]).succeeds().json()["rows_in"], 40);
    let paths =
        ["--input", "hf://datasets/org/open/data/deep", "--input", "hf://datasets/org/open/data2", "--output=out"];
    assert_eq!(command("run").args(paths).args(["--device", "cpu"]).succeeds().json()["rows_out"], 30);
    assert_eq!(job.scratch.files("out/data"), ["data/deep/er/e.parquet", "data2/f.parquet"]);
    assert_eq!(command("verify").args(paths).succeeds().json()["problems"], json!([]));
}

#[test]
fn an_output_stays_on_its_commit_and_another_commit_redoes_only_the_changed_files() {
    let (job, url) = (HubJob::new(), "hf://datasets/org/open/data");
    let first =
        job.hub.commit(REPO, "main", &[("data/a.parquet", parquet(0..10)), ("data/b.jsonl", json_lines(10..20))]);
    let counts = |url: &str| {
        let report = job.run(url).succeeds().json();
        json!([report["files_done"], report["files_skipped"]])
    };
    assert_eq!(counts(url), json!([2, 0]));
    let manifest = std::fs::read(job.scratch.path("out/_rocpipe/manifest.json")).unwrap();
    let manifest: serde_json::Value = serde_json::from_slice(&manifest).unwrap();
    assert_eq!(manifest["pins"], json!({ "input:datasets/org/open@main": first }));

    let second =
        job.hub.commit(REPO, "main", &[("data/b.jsonl", json_lines(10..25)), ("data/c.parquet", parquet(25..30))]);
    std::fs::remove_file(job.scratch.path("out/data/b.parquet")).unwrap();
    assert_eq!(counts(url), json!([1, 1]));
    job.assert_ids(0..20);

    assert_eq!(counts(&format!("hf://datasets/org/open@{second}/data")), json!([2, 1]));
    job.assert_ids(0..30);
}

#[test]
fn a_run_asks_the_hub_once_for_each_page_and_file_and_fetches_only_its_columns() {
    let job = HubJob::new();
    let files = [("a.parquet", parquet_with_text(0..50, 60_000)), ("b.parquet", parquet_with_text(50..100, 60_000))];
    job.hub.commit("datasets/org/private", "main", &files);
    let run = job.run_with("hf://datasets/org/private", "columns = ['id']").env("ROCPIPE_PART_BYTES", "1");
    run.env("HF_TOKEN", TOKEN).succeeds();
    job.assert_ids(0..100);

    let log = job.hub.take_log();
    let (reads, to_hub): (Vec<_>, Vec<_>) = log.into_iter().partition(|exchange| exchange.is_cdn);
    assert_eq!(["/revision/", "/tree/", "/resolve/", ""].map(|route| count(&to_hub, route)), [1, 1, 2, 4]);
    assert!(reads.len() >= 10 && reads.iter().all(|read| read.answer_bytes < 600_000), "{reads:#?}");
}

#[test]
fn mistakes_are_refused_with_the_way_out() {
    let job = HubJob::with_corpus();
    job.hub.commit("datasets/org/gated", "main", &[("data/a.parquet", parquet(0..10))]);
    job.hub.commit("datasets/org/private", "main", &[("a.parquet", parquet(0..10))]);
    for (path, says) in [
        ("datasets/org/absent", "check the name"),
        ("datasets/org/private", "set HF_TOKEN"),
        ("datasets/org/gated/data", "accept its terms"),
        ("org/open/data", "hf://datasets/"),
        ("datasets/org/open@v9/data", "no revision `v9`"),
        ("datasets/org/open/absent", "no such file or folder"),
        ("datasets/org/open/data/*.arrow", "matches nothing"),
        ("datasets/org/open/../private", "`..`"),
        ("datasets/org", "OWNER/NAME"),
    ] {
        job.run(&format!("hf://{path}")).fails(2).says(&["pipeline.toml:2", says]);
    }
    let url = "hf://datasets/org/open";
    job.run("hf://datasets/org/gated").fails(1).says(&["data/a.parquet", "accept its terms"]);
    job.run(url).env("HF_HUB_OFFLINE", "1").fails(2).says(&["HF_HUB_OFFLINE"]);
    job.run(url).env("HF_ENDPOINT", "hub").fails(2).says(&["HF_ENDPOINT"]);
    job.run(url).args(["--output", "hf://datasets/org/new"]).fails(2).says(&["only reads from the Hub", "hf upload"]);
    assert!(job.hub.take_log().iter().all(|exchange| matches!(&*exchange.request.method, "GET" | "HEAD")));
}

#[test]
#[ignore = "needs Python with huggingface_hub"]
fn huggingface_hub_reads_the_mock_and_shares_our_cache() {
    let job = HubJob::with_corpus();
    job.hub.commit(REPO, "refs/convert/parquet", &[("default/0.parquet", parquet(200..210))]);
    let tokenizer = std::fs::read(repository("sample-data/tokenizer.json")).unwrap();
    job.hub.commit("models/org/open", "main", &[("inner/tokenizer.json", tokenizer)]);
    let stage = "[[stage]]\nop = 'tokenize'\ninput = 'text'\noutput = 'ids'\ntokenizer = 'hf://org/open/inner/'";
    job.run_with("hf://datasets/org/open/data2", stage).succeeds();

    let mut python = Command::new(needed("ROCPIPE_TEST_PYTHON"));
    python.arg(repository("tests/it/inputs/hub/reference_client.py")).env("HF_HUB_DISABLE_TELEMETRY", "1");
    for (name, value) in job.hub.environment(&job.scratch) {
        if value.is_empty() {
            python.env_remove(name)
        } else {
            python.env(name, value)
        };
    }
    let ids = Vec::from_iter((0..20).chain(40..70).chain(200..210));
    let expected = json!({ "ids": ids, "downloaded_lines": 10, "cached_model": "BPE" });
    assert_eq!(Outcome::from(python.output().unwrap()).exited(0).json(), expected);
}

#[test]
fn several_inputs_are_named_apart_and_a_later_one_gets_the_pinned_commit() {
    let job = HubJob::with_corpus();
    let input = |name, path| format!("[[input]]\nname = '{name}'\npath = 'hf://datasets/org/open/{path}'\n");
    let run = |inputs: &str| {
        job.scratch.run(&format!("{inputs}[output]\npath = 'out'")).envs(job.hub.environment(&job.scratch)).succeeds()
    };
    let first = input("deep", "data/deep");
    run(&first);
    job.hub.commit(REPO, "main", &[("data2/f.parquet", parquet(500..510))]);
    assert_eq!(run(&(input("more", "data2/*.parquet") + &first)).json()["files_skipped"], 1);
    assert_eq!(job.scratch.files("out/data"), ["deep/er/e.parquet", "more/f.parquet"]);
    job.assert_ids(40..70);
}
