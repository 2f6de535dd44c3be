//! A GPU that goes wrong in the sign pass of a `dedup` stage. Nothing that it stored may outlast `verify`.

use std::fs;

use super::double;
use super::job::{self, GpuJob};
use crate::support::{Rocpipe, Scratch};

/// Hashes only the first byte of the rows that start with `cc`. The self-test has none.
const WRONG_KEYS: &str = "--replace=hash_short(text.input(row),~len,=>\
    hash_short(text.input(row),len>3&&(text.input(row).read32(0)&0xFFFF)==0x6363?1:len,";

const DEDUP: &str = "[[stage]]\nop = 'dedup'\ninput = 'text'\nmethod = 'exact'\n";

fn on_the_double(scratch: &Scratch, pipeline: &str) -> Rocpipe {
    scratch.run_on("hip", pipeline).envs(double::environment(64)).args(["--threads", "1"])
}

fn verify(scratch: &Scratch, sample: &str) -> Rocpipe {
    scratch.rocpipe(&["verify", "pipeline.toml", "--sample", sample])
}

/// The first file is signed with a fault that no audit sees. The audit of the second fails, and the CPU does the rest.
fn fail_an_audit_late(scratch: &Scratch, pipeline: &str, faulty: impl Fn() -> Rocpipe) {
    fs::rename(scratch.path("in/b.parquet"), scratch.path("b.parquet")).unwrap();
    faulty().env("ROCPIPE_AUDIT", "off").args(["--pass", "sign"]).succeeds();
    fs::rename(scratch.path("b.parquet"), scratch.path("in/b.parquet")).unwrap();
    faulty().env("ROCPIPE_AUDIT", "all").fails(1).says(&["audit failed", "b.parquet", "`rocpipe verify`"]);
    assert_eq!(scratch.files("out/_rocpipe/failed_audits").len(), 1);
    scratch.run(pipeline).succeeds().says(&["`rocpipe verify` will recompute: a.parquet"]);
    scratch.run(pipeline).args(["--output", "right"]).succeeds();
    assert!(!is_right(scratch));
}

fn is_right(scratch: &Scratch) -> bool {
    let read = |folder: &str| ["a", "b"].map(|name| scratch.read_parquet(format!("{folder}/data/{name}.parquet")));
    read("out") == read("right")
}

#[track_caller]
fn assert_the_advice_repairs_it(scratch: &Scratch, pipeline: &str, problem: &str) {
    verify(scratch, "0").fails(1).says(&[problem]);
    scratch.run(pipeline).succeeds();
    assert!(is_right(scratch));
    verify(scratch, "0").succeeds();
    assert_eq!(scratch.files("out/_rocpipe/failed_audits"), [""; 0]);
}

#[test]
fn wrong_keys_are_found_although_floats_come_before_them() {
    let scratch = GpuJob::new(200).scratch;
    let with = |dedup: &str| {
        let filter = "[[stage]]\nop = 'filter'\ncolumn = 'residual'\nmin = 0\n";
        job::PIPELINE.replace("[output]", &format!("{filter}{dedup}[output]"))
    };
    let faulty = |pipeline: &str| on_the_double(&scratch, pipeline).env("ROCPIPE_KERNEL_FLAGS", WRONG_KEYS);

    // The same rows reach the stage, so no float explains other keys.
    faulty(&with(DEDUP)).env("ROCPIPE_AUDIT", "off").args(["--pass", "sign"]).succeeds();
    scratch.run(&with(DEDUP)).succeeds();
    verify(&scratch, "2").fails(1).says(&["damaged: _rocpipe/passes/sign/", "other keys"]);

    // Here one could, but the kernels have failed an audit.
    fs::remove_dir_all(scratch.path("out")).unwrap();
    let pipeline = &with(&format!("{DEDUP}keep = {{ max = 'residual' }}\n"));
    fail_an_audit_late(&scratch, pipeline, || faulty(pipeline));
    assert_the_advice_repairs_it(&scratch, pipeline, "other keys");
}

#[test]
fn wrong_values_that_the_sign_pass_stored_are_not_written_again() {
    let scratch = GpuJob::new(20).scratch;
    let pipeline = &job::PIPELINE.replace("[output]", &format!("{DEDUP}[output]"));
    fail_an_audit_late(&scratch, pipeline, || {
        on_the_double(&scratch, pipeline).env("DOUBLE_FAULT", "rocblas_gemm_ex:1+:0")
    });

    // Only its data file can show them, so the mark stays while that is missing.
    fs::remove_file(scratch.path("out/data/a.parquet")).unwrap();
    verify(&scratch, "0").fails(1).says(&["missing"]);
    scratch.run(pipeline).succeeds();
    assert_the_advice_repairs_it(&scratch, pipeline, "damaged: data/a.parquet");
}

/// The floats are wrong in the scattered rows, or with a mix already in what `count` has stored for `scatter`.
#[test]
fn wrong_values_do_not_outlast_verify_in_a_global_shuffle() {
    for (pass, mix) in [("scatter", ""), ("count", "mix = { tokens = 1000 }")] {
        let scratch = GpuJob::new(20).scratch;
        let pipeline = format!("{}rejected = true\nshuffle = {{ seed = 1, scope = 'global' }}\n{mix}", job::PIPELINE);
        let pipeline = &pipeline.replace("\"projected\", \"residual\"]", "\"residual\"]");
        let faulty = || on_the_double(&scratch, pipeline).env("DOUBLE_FAULT", "rocblas_gemm_ex:1+:0");
        fs::rename(scratch.path("in/b.parquet"), scratch.path("b.parquet")).unwrap();
        faulty().env("ROCPIPE_AUDIT", "off").args(["--pass", pass]).succeeds();
        fs::rename(scratch.path("b.parquet"), scratch.path("in/b.parquet")).unwrap();
        faulty().env("ROCPIPE_AUDIT", "all").fails(1).says(&["audit failed", "b.parquet"]);

        scratch.run(pipeline).succeeds().says(&["`rocpipe verify` will recompute", "part-00000.parquet"]);
        scratch.run(pipeline).args(["--output", "right"]).succeeds();
        let read = |folder: &str| scratch.read_parquet(format!("{folder}/data/part-00000.parquet"));
        assert!(read("out") != read("right"), "{pass}");
        verify(&scratch, "0").fails(1).says(&["the shuffled rows of a.parquet are wrong"]);
        scratch.run(pipeline).succeeds();
        assert!(read("out") == read("right"), "{pass}");
        verify(&scratch, "0").succeeds();
        assert_eq!(scratch.files("out/_rocpipe/failed_audits"), [""; 0]);
    }
}
