//! The self-test that a run gives each kernel before it first uses it.

use std::fs;

use serde_json::Value;

use super::double;
use super::job::GpuJob;
use crate::support::Rocpipe;

// Faults that the self-test's inputs reach.
const WRONG_TRIE: &str = "--replace=starts~|=~1u~<<=>starts~=~1u~<<";
const WRONG_SHEAF: &str = "--replace=out[first~+~number]~=~distance=>out[first+number]=distance+1";
const WRONG_SNAPPY: &str = "--replace=if~(*broken)~return;=>return;";

fn with_own_cache(job: &GpuJob, device: &str) -> Rocpipe {
    job.start(device, 64).env("XDG_CACHE_HOME", job.scratch.path("cache"))
}

fn devices(report: &Value) -> Vec<&str> {
    report["stages"].as_array().unwrap().iter().map(|stage| stage["device"].as_str().unwrap()).collect()
}

#[test]
fn a_pass_is_remembered_for_one_source_compiler_and_architecture() {
    let job = GpuJob::new(5);
    // Of this job's ops, none but the self-test's `sheaf` cases launches `glue`.
    let is_tested = |run: Rocpipe| {
        run.succeeds();
        assert!(job.is_complete_and_right());
        job.logged("launch 0").contains(&"glue".to_owned())
    };
    let run = || with_own_cache(&job, "hip");
    assert_eq!([is_tested(run()), is_tested(run())], [true, false]);
    assert!(is_tested(run().env("ROCPIPE_KERNEL_FLAGS", "--replace=no~such~text=>")));
    assert!(is_tested(run().env("DOUBLE_WAVE", "32")));
    let other_compiler = double::with_broken(&job.scratch, "libhiprtc.so.6");
    fs::copy(double::ROOT.join("lib/libhiprtc.so.6"), other_compiler.join("lib/libhiprtc.so.6")).unwrap();
    assert!(is_tested(run().env("ROCM_PATH", other_compiler)));

    let edited = double::edited("sheaf.hip", &[("\nKERNEL(", "\n// Edited.\nKERNEL(")]);
    assert!(is_tested(run().env("ROCPIPE_KERNEL_DIR", edited.path("hip"))));
    assert!(!is_tested(run()));
}

#[test]
fn a_wrong_kernel_stops_a_named_device_and_moves_its_stage_off_an_automatic_one() {
    let job = GpuJob::new(20);
    for (edit, kernel, case, expected) in [
        (WRONG_TRIE, "tokenize_trie/mark_chains", "tokenize: trie", ["cpu", "hip:0", "hip:0"]),
        (WRONG_SHEAF, "sheaf/residuals", "sheaf: sections", ["hip:0", "hip:0", "cpu"]),
    ] {
        let findings = [kernel, "hip:0 (", "fails the self-test", "gfx942", case, "the CPU", "devices --self-test"];
        job.start("hip", 64).env("ROCPIPE_KERNEL_FLAGS", edit).fails(1).says(&findings);
        assert_eq!(job.scratch.files("out"), [""; 0]);

        let outcome = job.start("auto", 64).env("ROCPIPE_KERNEL_FLAGS", edit).succeeds();
        assert_eq!(devices(&outcome.says(&findings).says(&["warning", "runs on the CPU"]).json()), expected);
        assert!(job.is_complete_and_right());
    }
}

#[test]
fn a_wrong_page_decoder_stops_a_named_device_and_leaves_pages_to_the_cpu_on_an_automatic_one() {
    let job = GpuJob::new(40);
    let run = |device| job.start(device, 64).env("ROCPIPE_KERNEL_FLAGS", WRONG_SNAPPY).env("ROCPIPE_PAGES", "device");
    run("hip").fails(1).says(&["snappy/expand_tags", "fails the self-test"]);
    assert_eq!(job.scratch.files("out/data"), [""; 0]);

    let outcome = run("auto").batch_bytes(2000).succeeds();
    assert_eq!(outcome.stderr.matches("pages are decoded and encoded on the CPU").count(), 1, "{}", outcome.stderr);
    assert_eq!(devices(&outcome.json()), ["hip:0"; 3]);
    assert!(job.is_complete_and_right() && outcome.json()["counters"]["text_bytes_decoded_on_device"].is_null());
}

#[test]
fn a_wrong_matrix_product_is_found_and_the_failure_is_not_remembered() {
    let job = GpuJob::new(5);
    let skipping_products = |device| with_own_cache(&job, device).env("DOUBLE_FAULT", "rocblas_gemm_ex:1+:0");
    skipping_products("hip").fails(1).says(&["fails the self-test of blas/f32"]);
    assert_eq!(devices(&skipping_products("auto").succeeds().json()), ["hip:0", "cpu", "hip:0"]);
    assert_eq!(devices(&with_own_cache(&job, "auto").succeeds().json()), ["hip:0"; 3]);
}

#[test]
fn a_wrong_kernel_that_the_run_does_not_use_does_not_stop_it() {
    let job = GpuJob::new(5);
    let wrong_layers = "--replace=load<double>(a,~item)~+=>load<double>(a,item)-";
    job.scratch
        .rocpipe(&["devices", "--self-test", "--only", "add:"])
        .envs(double::environment(64))
        .env("ROCPIPE_KERNEL_FLAGS", wrong_layers)
        .fails(1);
    with_own_cache(&job, "hip").env("ROCPIPE_KERNEL_FLAGS", wrong_layers).succeeds();
    assert!(job.is_complete_and_right());
}

#[test]
fn the_self_test_needs_no_tmpdir() {
    let job = GpuJob::new(5);
    with_own_cache(&job, "hip").env("TMPDIR", job.scratch.path("absent")).succeeds();
    assert!(job.is_complete_and_right());
}
