//! `tokenize` on the CPU double of a GPU, with the `tokenizers` crate as the oracle.

mod families;
mod patterns;
mod real;
mod rows;
mod sentencepiece;

use serde_json::Value;

use crate::gpu::double;
use crate::support::Rocpipe;
use crate::tokenize::harness::{Job, oracle, pipeline};

const WAVES: [u32; 2] = [32, 64];

/// A run on the double into a fresh output. `keys` are more lines of the stage.
fn command(job: &Job, wave: u32, tokenizer: &str, keys: &str) -> Rocpipe {
    job.scratch.run_on("hip", &pipeline(tokenizer, keys)).afresh().envs(double::environment(wave))
}

/// Checks that the stage ran on the device, and returns the report.
#[track_caller]
fn on_device(command: Rocpipe) -> Value {
    let report = command.succeeds().json();
    let stage = &report["stages"][0];
    assert!(stage["device"].as_str().unwrap().starts_with("hip"), "{stage}");
    report
}

fn host_rows(report: &Value) -> usize {
    report["counters"]["rows_tokenized_on_host"].as_u64().unwrap_or(0) as usize
}

fn host_bytes(report: &Value) -> usize {
    report["counters"]["bytes_tokenized_on_host"].as_u64().unwrap_or(0) as usize
}

/// Checks the ids against the oracle's, and returns the report.
#[track_caller]
fn exact_report(job: &Job, wave: u32, case: &str, json: &str, special_text: &str) -> Value {
    job.scratch.write("tokenizer.json", json);
    let report = on_device(command(job, wave, "tokenizer.json", &format!("special_text = '{special_text}'")));
    let case = format!("{case}, {special_text}, waves of {wave}");
    job.assert_ids(&job.expected(&oracle(json, special_text), false), &case);
    report
}

/// Checks the ids against the oracle's, and returns how many rows the kernels left to the host.
#[track_caller]
fn assert_exact(job: &Job, wave: u32, case: &str, json: &str, special_text: &str) -> usize {
    host_rows(&exact_report(job, wave, case, json, special_text))
}
