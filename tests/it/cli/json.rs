//! `--json` prints exactly one object, however the command ends.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Output};
use std::time::{Duration, Instant};

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde_json::Value;

use super::small_job;
use crate::support::{Outcome, Rocpipe, Scratch};

const RUN: &str = "run pipeline.toml --device cpu --threads 1";

fn with_json(scratch: &Scratch, line: &str) -> Rocpipe {
    scratch.rocpipe(&[]).args(line.split(' ')).args(["--json"])
}

/// Checks that stdout is one line, with an object that has this `exit_code` and an `error` that contains `expected`.
#[track_caller]
fn failure(outcome: &Outcome, exit_code: i32, expected: &str) -> Value {
    let object = outcome.json();
    assert_eq!((outcome.stdout.lines().count(), &object["exit_code"]), (1, &exit_code.into()), "{outcome:?}");
    assert!(object["error"].as_str().unwrap().contains(expected), "expected {expected:?} in {object}");
    object
}

#[test]
fn wrong_arguments_and_wrong_pipelines_give_an_object() {
    let scratch = small_job();
    scratch.write("wrong.toml", "input.path = 'in'\noutput.path = 'out'\ncolour = 1");
    let mut lines = vec![
        ("run".to_owned(), "<FILE>"),
        ("devices --only x".to_owned(), "--self-test"),
        ("inspect absent".to_owned(), "absent"),
        ("kernels".to_owned(), "--target"),
        ("kernels --target gfx942 --file absent".to_owned(), "no kernel file `absent`"),
    ];
    for command in ["run", "check", "verify", "preview"] {
        lines.push((format!("{command} pipeline.toml --colour"), "unexpected argument '--colour'"));
        lines.push((format!("{command} absent.toml"), "absent.toml"));
        lines.push((format!("{command} wrong.toml"), "unknown key `colour`"));
    }
    for (line, expected) in lines {
        failure(&with_json(&scratch, &line).fails(2).says(&[expected]), 2, expected);
    }
    failure(&with_json(&scratch, RUN).env("ROCPIPE_LOG", "loud").fails(2), 2, "ROCPIPE_LOG");
}

#[test]
fn without_the_flag_a_failure_prints_nothing_on_stdout() {
    for args in
        [&["run", "absent.toml"][..], &["run", "--colour"], &["run", "--", "--json"], &["run", "a", "--", "--json"]]
    {
        assert_eq!(small_job().rocpipe(args).fails(2).stdout, "");
    }
}

#[test]
fn a_success_has_no_error() {
    let scratch = small_job();
    for line in [
        "check pipeline.toml --device cpu",
        "preview pipeline.toml --device cpu",
        RUN,
        "verify pipeline.toml",
        "inspect out",
        "devices",
    ] {
        let object = with_json(&scratch, line).succeeds().json();
        assert_eq!((object.is_object(), object.get("error"), object.get("exit_code")), (true, None, None));
    }
}

#[test]
fn a_failed_run_reports_what_it_committed() {
    let scratch = small_job();
    scratch.write("in/b.jsonl", "{\"text\": \"three\"}\nnot JSON\n");
    let report = failure(&with_json(&scratch, RUN).fails(1), 1, "b.jsonl, line 2");
    assert_eq!(scratch.files("out/data"), ["a.parquet"]);
    assert_eq!([&report["files_done"], &report["rows_in"], &report["rows_out"]], [1, 2, 2]);
    assert_eq!(report["bytes_written"], scratch.path("out/data/a.parquet").metadata().unwrap().len());
    assert_eq!(report["complete"], false);
    assert!(report["seconds"].as_f64() > Some(0.0));
}

#[test]
fn a_result_that_is_a_failure_keeps_its_fields() {
    let scratch = small_job();
    let pipeline = std::fs::read_to_string(scratch.path("pipeline.toml")).unwrap();
    scratch.write("pipeline.toml", format!("input.on_error = 'skip'\n{pipeline}"));
    scratch.write("in/c.parquet", "PAR1 cut off");
    for line in ["check pipeline.toml --device cpu", RUN] {
        let result = failure(&with_json(&scratch, line).fails(1), 1, "c.parquet");
        assert_eq!(result["unreadable"].as_array().unwrap().len(), 1);
    }
    let report = failure(&with_json(&scratch, "verify pipeline.toml").fails(1), 1, "1 problem");
    assert_eq!(report["problems"][0]["kind"], "unreadable");
}

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[test]
fn a_run_that_a_signal_stops_reports_what_it_committed() {
    let scratch = small_job();
    // The signal arrives on another thread, so the run needs enough files left that it cannot finish first.
    (0..500).for_each(|file| _ = scratch.write(&format!("in/c{file}.jsonl"), "{\"text\": \"more\"}\n"));
    let child = with_json(&scratch, RUN).env("ROCPIPE_FAULT", "published:stop").spawn();
    let (_, status) = waitpid(Some(Pid::from_child(&child)), WaitOptions::UNTRACED).unwrap().unwrap();
    assert!(status.stopped());
    signal(&child, Signal::TERM);
    signal(&child, Signal::CONT);

    let report = failure(&Outcome::of(child).exited(143), 143, "stopped");
    let written = scratch.files("out/data").len();
    assert!(written > 0);
    assert_eq!((&report["files_done"], &report["complete"]), (&written.into(), &false.into()));
}

/// Sends `stop` to a command that is waiting to read its pipeline from a named pipe, and so cannot stop by itself.
fn stopped_while_blocked(command: &str, stop: Signal) -> Output {
    let scratch = Scratch::new();
    mkfifoat(CWD, scratch.path("pipe.toml"), Mode::RWXU).unwrap();
    let child = with_json(&scratch, &format!("{command} pipe.toml")).spawn();
    // Opening a pipe to write, without blocking, fails until the command has opened it to read.
    let open = || File::options().write(true).custom_flags(libc::O_NONBLOCK).open(scratch.path("pipe.toml"));
    let deadline = Instant::now() + Duration::from_secs(120);
    let _writer = loop {
        match open() {
            Ok(writer) => break writer,
            Err(error) => assert!(Instant::now() < deadline, "{command} did not open its pipeline: {error}"),
        }
        std::thread::sleep(Duration::from_millis(10));
    };
    signal(&child, stop);
    child.wait_with_output().unwrap()
}

#[test]
fn a_command_that_cannot_stop_by_itself_still_gives_an_object() {
    for command in ["run", "verify"] {
        failure(&Outcome::from(stopped_while_blocked(command, Signal::INT)).exited(130), 130, "stopped");
    }
    // These have nothing to clean up, so they die of the signal, as they do without `--json`.
    for command in ["check", "preview"] {
        let output = stopped_while_blocked(command, Signal::TERM);
        assert_eq!(output.status.signal(), Some(Signal::TERM.as_raw()));
        failure(&output.into(), 143, "signal 15");
    }
}
