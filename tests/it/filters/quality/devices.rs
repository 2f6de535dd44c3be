//! The kernels' counts, verdicts and text must be the CPU's exactly.

use serde_json::{Value, json};

use super::text::{awkward_rows, real_rows, repeated_numbers};
use super::{OUTPUT, fineweb_recipe, pipeline, side_by_side, unusual_settings, with_rows};
use crate::gpu::double;
use crate::gpu::rocm::Rocm;
use crate::support::{Outcome, Rocpipe};

/// Returns the report of the run that `on_device` makes of a command with `--device hip`.
#[track_caller]
fn compare(rows: &[Option<String>], stages: &[Value], on_device: impl Fn(Rocpipe) -> Outcome) -> Value {
    let (scratch, pipeline) = (with_rows(rows), pipeline(stages));
    let on_cpu = scratch.run(&pipeline).succeeds().json();
    let expected = scratch.read_parquet(OUTPUT);
    let check = |report: Value| {
        let found = scratch.read_parquet(OUTPUT);
        assert_eq!((&report["rows_dropped"], found.num_rows()), (&on_cpu["rows_dropped"], expected.num_rows()));
        for row in 0..expected.num_rows() {
            assert_eq!(found.slice(row, 1), expected.slice(row, 1), "row {row}");
        }
        let mut stages = report["stages"].as_array().unwrap().iter();
        assert!(stages.all(|stage| stage["op"] != "quality" || stage["device"] != "cpu"), "{report}");
        report
    };
    if let Ok(device) = std::env::var("ROCPIPE_TEST_DEVICE") {
        check(scratch.run_on(&device, &pipeline).afresh().succeeds().json());
    }
    check(on_device(scratch.run_on("hip", &pipeline).afresh()).exited(0).json())
}

fn emulated(wave: u32) -> impl Fn(Rocpipe) -> Outcome {
    move |run| run.envs(double::environment(wave)).finish()
}

fn host_rows(report: &Value) -> u64 {
    report["counters"]["quality_rows_on_host"].as_u64().unwrap_or(0)
}

fn all_settings() -> Vec<Value> {
    side_by_side(&[unusual_settings(), vec![fineweb_recipe()]].concat())
}

#[test]
fn awkward_rows_are_measured_as_on_the_cpu() {
    for wave in [32, 64] {
        assert_eq!(host_rows(&compare(&awkward_rows(wave.into(), 60), &all_settings(), emulated(wave))), 0);
    }
}

#[test]
fn rows_that_are_dropped_before_or_by_the_stage_leave_the_others_text_alone() {
    let lenient = json!({"rules": ["c4", "fineweb"], "c4": {"min_num_sentences": 1}, "signals": "signals"});
    let stages = [json!({"op": "filter", "column": "n", "min": 30}), lenient, json!({"rules": ["gopher_repetition"]})];
    let report = compare(&awkward_rows(3, 120), &stages, |run| emulated(32)(run.batch_bytes(6000)));
    assert!(report["rows_out"].as_u64().unwrap() > 5, "{report}");
}

#[test]
fn only_rows_that_one_thread_would_take_too_long_over_go_to_the_host() {
    let sentences = "One two three. Four [1] five six.\n".repeat(3);
    let at_the_limit = ["x".repeat(8192), format!("[{}]", "1".repeat(8190)), format!("So. {}on", ", ".repeat(4000))];
    let beyond = ["x".repeat(8193), format!("[{}]", "1".repeat(9000)), format!("So. {}on", ", ".repeat(4100))];
    let rows =
        at_the_limit.iter().chain(&beyond).map(|text| Some(format!("{sentences}It is {text} now.\n{sentences}")));
    let mut stage = fineweb_recipe();
    stage["c4"]["max_word_length"] = json!(8192);
    assert_eq!(host_rows(&compare(&Vec::from_iter(rows), &side_by_side(&[stage]), emulated(64))), 3);
}

#[test]
fn sentences_in_place_of_lines_put_the_stage_on_the_cpu() {
    let stage = json!({"rules": ["c4"], "c4": {"split_paragraph": false}});
    let scratch = with_rows(&[Some("text")]);
    let report = emulated(64)(scratch.run_on("hip", &pipeline(&[stage]))).exited(0).json();
    assert_eq!(report["stages"][0]["device"], "cpu");
    assert!(report["stages"][0].to_string().contains("`split_paragraph = false` has no kernels"), "{report}");
}

#[test]
#[ignore = "needs time"]
fn many_awkward_rows_are_measured_as_on_the_cpu() {
    assert_eq!(host_rows(&compare(&awkward_rows(4, 1500), &all_settings(), emulated(32))), 0);
}

#[test]
#[ignore = "needs time to compile the kernels with sanitizers"]
fn the_kernels_stay_within_their_arrays() {
    compare(&awkward_rows(5, 100), &all_settings(), |run| run.envs(double::sanitized_environment(32)).finish());
}

/// With over 2 MiB in a batch, a thread that ranks tiles has more than one.
#[test]
#[ignore = "needs ROCPIPE_TEST_FILTER_DATA"]
fn real_text_is_measured_as_on_the_cpu() {
    let rows = [real_rows("prose", 1_000_000), real_rows("mails", 1_000_000), real_rows("speeches", 400_000)].concat();
    let in_one_batch = |run: Rocpipe| emulated(64)(run.batch_bytes(8 << 20));
    assert_eq!(host_rows(&compare(&rows, &side_by_side(&[fineweb_recipe()]), in_one_batch)), 0);
}

#[test]
#[ignore = "needs time"]
fn a_row_of_over_16_mib_goes_to_the_host() {
    let rows = [
        Some("It is short.".to_owned()),
        Some(format!("Yes it is long.\n{}", format!("{} no\n", "x".repeat(1000)).repeat(17_000))),
    ];
    let stage = json!({"rules": ["c4"], "c4": {"min_num_sentences": 1}});
    assert_eq!(host_rows(&compare(&rows, &[stage], emulated(64))), 1);
}

#[test]
#[ignore = "needs hipRTC in ROCPIPE_TEST_ROCM, and ROCPIPE_TEST_ROCM7"]
fn amds_machine_code_measures_as_the_cpu_does() {
    for rocm in [Rocm::Six, Rocm::Seven] {
        compare(&awkward_rows(rocm as u64, 150), &all_settings(), |run| rocm.interpret(run));
    }
}

#[test]
fn a_row_that_does_not_fit_the_device_is_measured_on_the_cpu() {
    let rows = [Some(repeated_numbers(100_000))];
    let small = |run: Rocpipe| emulated(64)(run.args(["--device-memory", "24MiB", "--slots", "1"]));
    assert_eq!(host_rows(&compare(&rows, &side_by_side(&[fineweb_recipe()]), small)), 1);
}
