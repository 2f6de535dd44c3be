//! What `check` and a run's progress say of the passes.

use std::sync::Arc;

use arrow_array::Int64Array;
use serde_json::{Value, json};

use crate::job::fixture::Job;
use crate::support::data::{strings, table};

pub fn field(job: &Job, name: &str) -> Value {
    let report = job.command("check", "").succeeds().json();
    report["passes"].as_array().unwrap().iter().map(|pass| pass[name].clone()).collect()
}

#[test]
fn check_lists_the_passes_and_a_run_names_each() {
    let job = Job::with_files(2);
    let list = || job.rocpipe(&["check", "pipeline.toml", "--list-passes", "--device", "hip:999"]).succeeds().stdout;
    assert_eq!((list().as_str(), field(&job, "name")), ("write sharded device\n", json!(["write"])));

    job.deduplicating(1, "");
    assert_eq!(list(), "sign sharded device\nmatch sharded cpu\ncluster single cpu\nwrite sharded device\n");
    assert_eq!(field(&job, "sharded"), json!([true, true, false, true]));
    assert_eq!(field(&job, "uses_device"), json!([true, false, false, true]));
    job.run("--pass sign").succeeds().says(&["Pass 1 of 4, sign: "]);
    assert_eq!(field(&job, "done"), json!([true, false, false, false]));
    let shown = job.rocpipe(&["check", "pipeline.toml", "--device", "cpu"]).succeeds().stdout;
    assert!(["sign       done", "cluster    to do", "of scratch, kept"].iter().all(|it| shown.contains(it)), "{shown}");
    job.run("").succeeds().says(&["Pass 2 of 4, match: ", "Pass 3 of 4, cluster: ", "Pass 4 of 4, write: "]);
    assert_eq!(field(&job, "done"), json!([true, true, true, true]));
}

#[test]
fn the_scratch_estimate_is_near_the_real_size() {
    // The texts take 10 MB, so that only a sample of them is read. Most are copies, which need the most links.
    const ROWS: usize = 5000;
    let mut random = fastrand::Rng::with_seed(3);
    let originals: Vec<String> = (0..500).map(|_| (0..2000).map(|_| random.alphanumeric()).collect()).collect();
    let texts = || originals.iter().cycle().take(ROWS);
    for is_parquet in [true, false] {
        let job = Job::new();
        job.pipeline("", "[[stage]]\nop = 'dedup'\ninput = 'text'\nmethod = 'exact'", "");
        if is_parquet {
            let ids = Arc::new(Int64Array::from_iter_values(0..ROWS as i64));
            job.write_parquet("corpus/a.parquet", &table(vec![("id", ids), ("text", strings(texts().map(Some)))]));
        } else {
            let lines: String = texts().map(|text| format!("{{\"text\":\"{text}\"}}\n")).collect();
            // Real text does not repeat within the compressor's window, so each copy of the originals gets a frame.
            let frames = lines.as_bytes().chunks(lines.len() / 10).flat_map(|it| zstd::encode_all(it, 1).unwrap());
            job.write("corpus/a.jsonl.zst", Vec::from_iter(frames));
        }
        let (estimates, report) = (field(&job, "scratch_bytes"), job.run("").succeeds().json());
        let spilled = field(&job, "spill_bytes")[2].as_f64().unwrap() / ROWS as f64;
        assert!((30.0..70.0).contains(&spilled), "Parquet: {is_parquet}: {spilled} bytes a row");
        for pass in 0..3 {
            let real = report["passes"][pass]["bytes_written"].as_f64().unwrap();
            let ratio = estimates[pass].as_f64().unwrap() / real;
            assert!((0.7..1.5).contains(&ratio), "Parquet: {is_parquet}, pass {pass}: {estimates} against {real}");
        }
    }
}
