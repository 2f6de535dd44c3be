//! No name or argument can start a line of its own, or send a control character to the terminal.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::tokenize;
use crate::support::data::{row_numbers, strings, table};
use crate::support::{Outcome, Rocpipe, Scratch, binary, repository};

/// It has a newline, an escape sequence, a carriage return, a C1 control and a right-to-left override.
const NAME: &str = "x\nFORGED\u{1b}[31m\r\u{9b}\u{202e}y";
/// [`NAME`] as a TOML string writes it.
const IN_TOML: &str = r"x\nFORGED\u001b[31m\r\u009b\u202ey";

/// Checks that the output has [`NAME`]'s newline as an escape, and nothing of it raw.
#[track_caller]
fn assert_escaped(outcome: Outcome) {
    let text = outcome.stdout + &outcome.stderr;
    assert!(text.contains(r"x\nFORGED"), "the name is not in:\n{text}");
    // `init` prints TOML strings, which have an escape of their own.
    let escaped = text.matches(r"\nFORGED").count() + text.matches(r"\u000aFORGED").count();
    assert_eq!(text.matches("FORGED").count(), escaped, "the name starts a line in:\n{text}");
    assert!(!text.contains(|c: char| c != '\n' && c.is_control() || c == '\u{202e}'), "{text:?}");
}

/// The pipeline's file, its input and output folders, an input file and a column are all called [`NAME`].
struct Job(Scratch);

impl Job {
    fn new() -> Self {
        let job = Self(Scratch::new());
        job.add_input("1");
        job.pipeline("skip", "");
        job
    }

    fn add_input(&self, suffix: &str) {
        let rows = table(vec![(NAME, strings([Some(NAME)])), (&format!("{NAME} id"), row_numbers(1))]);
        self.0.write_parquet(&format!("{NAME}/{NAME}{suffix}.parquet"), &rows);
    }

    fn pipeline(&self, on_error: &str, more: &str) {
        let paths = format!("input.path = \"{IN_TOML}\"\noutput.path = \"{IN_TOML} out\"");
        let text = format!("{paths}\ninput.on_error = '{on_error}'\n{}{more}", tokenize(IN_TOML));
        self.0.write(&format!("{NAME}.toml"), text);
    }

    fn command(&self, command: &str) -> Rocpipe {
        let device = if command == "verify" { &[][..] } else { &["--device", "cpu"] };
        self.0.rocpipe(&[command, &format!("{NAME}.toml")]).args(device)
    }
}

#[test]
fn plans_summaries_warnings_and_logs() {
    let job = Job::new();
    assert_escaped(job.command("check").succeeds());
    assert_escaped(job.command("check").args(["--json"]).succeeds());
    assert_escaped(job.command("preview").args(["-vv"]).succeeds());
    assert_escaped(job.command("verify").fails(1).says(&["missing"]));
    assert_escaped(job.command("run").args(["-vv"]).succeeds().says(&["DEBUG"]));

    job.0.write(&format!("{NAME}/{NAME}.notes"), "");
    job.0.write(&format!("{NAME} out/data/{NAME}.foreign"), "");
    assert_escaped(job.command("run").succeeds().says(&["warning: "]));
    job.add_input("2");
    fs::remove_file(job.0.path(format!("{NAME}/{NAME}1.parquet"))).unwrap();
    assert_escaped(job.command("check").succeeds());
    assert_escaped(job.command("verify").fails(1).says(&["stale", "foreign"]));
}

#[test]
fn unreadable_files_and_bad_rows() {
    for on_error in ["skip", "fail"] {
        let job = Job::new();
        job.pipeline(on_error, "");
        job.0.write(&format!("{NAME}/{NAME}2.parquet"), "PAR1 cut off");
        for command in ["check", "run", "verify"] {
            assert_escaped(job.command(command).fails(1));
            assert_escaped(job.command(command).args(["--json"]).fails(1));
        }
        assert_escaped(job.0.rocpipe(&["inspect", NAME]).fails(1));
    }
    let job = Job::new();
    job.pipeline("fail", "");
    job.0.write(&format!("{NAME}/{NAME}2.jsonl"), format!("{{\"{IN_TOML}\": \"a\"}}\n{{\"{IN_TOML} key\": 1}}\n"));
    job.command("run").succeeds();
    job.0.write(&format!("{NAME}/{NAME}3.jsonl"), format!("{{\"{IN_TOML}\": \"a\", \"{IN_TOML} key\": \"\u{85}\"}}\n"));
    assert_escaped(job.command("run").fails(1).says(&["would have to change"]));
}

#[test]
fn mistakes_in_a_pipeline() {
    let job = Job::new();
    job.command("run").succeeds();
    job.pipeline("skip", &format!("count = \"{IN_TOML} count\""));
    assert_escaped(job.command("run").fails(2).says(&["a different pipeline"]));
    job.pipeline("skip", &format!("\"{IN_TOML}\" = 1"));
    for command in ["check", "run", "verify", "preview"] {
        assert_escaped(job.command(command).fails(2).says(&["unknown key"]));
        assert_escaped(job.0.rocpipe(&[command, &format!("{NAME} absent")]).fails(2));
    }
}

#[test]
fn inspect_init_vocab_and_kernels() {
    let job = Job::new();
    job.command("run").succeeds();
    let (scratch, tokenizer) = (&job.0, repository("sample-data/tokenizer.json"));
    for path in [NAME, &format!("{NAME} out")] {
        assert_escaped(scratch.rocpipe(&["inspect", path, "--html", &format!("{NAME}.html")]).succeeds());
    }
    assert_escaped(scratch.rocpipe(&["init", NAME, "--tokenizer"]).args([tokenizer]).succeeds());

    scratch.write("vocab.json", "[\"a\", \"b\"]");
    assert_escaped(scratch.rocpipe(&["vocab", "build", "vocab.json", &format!("{NAME}.dat")]).succeeds());
    assert_escaped(scratch.rocpipe(&["vocab", "build", NAME, "out.dat"]).fails(2));
    assert_escaped(scratch.rocpipe(&["kernels", "--target", "gfx942", "--file", NAME]).fails(2));
}

#[test]
fn wrong_arguments() {
    let (scratch, flag) = (Scratch::new(), format!("--{NAME}"));
    let lines = [
        &[NAME][..],
        &["vocab", NAME],
        &["completions", NAME],
        &["run", &flag],
        &["run", "pipeline.toml", NAME],
        &["run", "pipeline.toml", "--json", "--memory", NAME],
        &["run", "pipeline.toml", "--device", NAME],
        &["run", "pipeline.toml", "--shard", NAME],
        &["run", "pipeline.toml", &format!("--prune={NAME}")],
        &["inspect", "in", "--rows", NAME],
    ];
    for line in lines {
        assert_escaped(scratch.rocpipe(line).fails(2));
    }
    assert_escaped(scratch.rocpipe(&["devices"]).env("ROCPIPE_LOG", NAME).fails(2));
    let not_utf8 = [NAME.as_bytes(), b"\xff"].concat();
    assert_escaped(scratch.rocpipe(&["run", "pipeline.toml"]).args([OsStr::from_bytes(&not_utf8)]).fails(2));
}

#[test]
fn the_usage_does_not_quote_the_programs_name() {
    for args in [&["--help"][..], &["run", "--help"], &["run"], &[]] {
        let outcome = Outcome::from(Command::new(binary()).arg0(NAME).args(args).output().unwrap());
        let text = outcome.stdout + &outcome.stderr;
        assert!(text.contains("Usage: rocpipe") && !text.contains("FORGED"), "{text}");
    }
}
