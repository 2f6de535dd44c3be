//! The Python package on the emulated GPU. `tests/python/` has its other tests.

use std::fs;

use serde_json::json;

use super::double;
use super::job::{GpuJob, PIPELINE};
use crate::support::{Rocpipe, needed};

/// A stage between two on the device, which gives the second one's input back unchanged.
fn with_python_stage(job: &GpuJob) {
    let stage = "op = \"python\"\nfunction = \"same.py:f\"\ninputs = [\"projected\", \"input_ids\"]\n\
                 outputs = { projected = \"list<float32>\" }\n\n[[stage]]\nop = \"sheaf\"";
    job.scratch.write("pipeline.toml", PIPELINE.replace("op = \"sheaf\"", stage));
    job.scratch.write("same.py", "def f(batch): return batch");
}

fn wheel(job: &GpuJob, args: &[&str]) -> Rocpipe {
    job.scratch.program(&needed("ROCPIPE_TEST_WHEEL"), args).envs(double::environment(64))
}

#[test]
#[ignore = "needs ROCPIPE_TEST_WHEEL"]
fn a_function_runs_between_device_stages() {
    let job = GpuJob::new(40);
    with_python_stage(&job);
    let report = wheel(&job, &["run", "pipeline.toml", "--device", "hip", "--json"]).succeeds().json();
    let devices = Vec::from_iter(report["stages"].as_array().unwrap().iter().map(|stage| stage["device"].clone()));
    assert_eq!(devices, ["hip:0", "hip:0", "cpu", "hip:0"]);
    assert!(job.is_complete_and_right());
}

#[test]
#[ignore = "needs ROCPIPE_TEST_WHEEL"]
fn a_file_that_is_in_doubt_and_cannot_be_recomputed_is_made_again() {
    let job = GpuJob::new(20);
    with_python_stage(&job);
    let run = |device| wheel(&job, &["run", "pipeline.toml", "--json", "--device", device]);
    let faulty = || run("hip").env("DOUBLE_FAULT", "rocblas_gemm_ex:1+:0");
    fs::rename(job.scratch.path("in/b.parquet"), job.scratch.path("b.parquet")).unwrap();
    faulty().env("ROCPIPE_AUDIT", "off").succeeds();
    fs::rename(job.scratch.path("b.parquet"), job.scratch.path("in/b.parquet")).unwrap();
    faulty().fails(1).says(&["audit failed"]);
    assert!(!job.published_files_are_right());

    wheel(&job, &["verify", "pipeline.toml"]).fails(1).says(&["damaged: data/a.parquet", "a `python` stage keeps it"]);
    assert_eq!(run("cpu").succeeds().json()["recheck"], json!([]));
    assert!(job.is_complete_and_right());
    wheel(&job, &["verify", "pipeline.toml"]).succeeds();
}

#[test]
#[ignore = "needs ROCPIPE_TEST_WHEEL"]
fn a_stream_from_the_device_has_the_cpu_s_rows_after_it_has_ended() {
    let job = GpuJob::new(40);
    let script = "import pyarrow as pa, pyarrow.parquet as pq, rocpipe\n\
                  stream = rocpipe.stream('pipeline.toml', device='hip', threads=3)\n\
                  print(pa.Table.from_batches(stream) == pq.read_table('cpu/data'), stream.report['device'])";
    let python = job.scratch.program(&needed("ROCPIPE_TEST_WHEEL").with_file_name("python"), &["-c", script]);
    assert_eq!(python.envs(double::environment(64)).batch_bytes(1800).succeeds().stdout, "True hip:0\n");
}
