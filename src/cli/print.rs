//! All terminal output.
//!
//! File names, column names and arguments may hold any character. So these functions take lines, never text that they
//! split, and they escape every control character in a line, newlines included. A name can therefore neither start a
//! line of its own nor drive the terminal. Unlike `println!`, they do not panic on a closed pipe.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::{ProgressBar, WeakProgressBar};
use parking_lot::Mutex;
use serde::Serialize;

use crate::error::{Error, Result, printable};

/// The progress bar that shares stderr with the messages, for as long as it lives.
static PROGRESS_BAR: Mutex<Option<WeakProgressBar>> = Mutex::new(None);
static JSON_STARTED: AtomicBool = AtomicBool::new(false);
/// Takes the place of stdout, once it is set. Users' code can then be given another one.
pub static RESULT_STREAM: OnceLock<File> = OnceLock::new();

/// Prints the lines of a command's result on stdout.
pub fn out(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
    let stdout = io::stdout().lock();
    let written = match RESULT_STREAM.get() {
        Some(stream) => write_lines(stream, lines),
        None => write_lines(stdout, lines),
    };
    match written {
        // The reader has seen enough, as `head` does.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.map_err(|error| Error::io("write to", "standard output", error)),
    }
}

/// Prints the one object of `--json` on stdout, as one line. Only the first call in a process prints, so an error or a
/// signal that comes afterwards cannot add a second object.
pub fn json(value: &impl Serialize) -> Result<()> {
    let text =
        serde_json::to_string(value).map_err(|error| Error::internal("cannot encode the result").caused_by(error))?;
    // JSON leaves some control characters raw. They occur only in strings, where an escape means the same.
    let escape = |c: char| match printable(c.encode_utf8(&mut [0; 4])) {
        shown if shown.starts_with(c) => shown,
        _ => format!("\\u{:04x}", u32::from(c)),
    };
    let line: String = text.chars().map(escape).collect();
    let _stdout = io::stdout().lock();
    if JSON_STARTED.swap(true, Ordering::Relaxed) { Ok(()) } else { out([line]) }
}

/// Like [`json`], for a command that fails: the fields of `result`, then `error` and `exit_code`. Pass `&()` if there is
/// no result.
pub fn json_failure(result: &impl Serialize, error: &impl ToString, exit_code: u8) -> Result<()> {
    #[derive(Serialize)]
    struct Failure<T> {
        #[serde(flatten)]
        result: T,
        error: String,
        exit_code: u8,
    }
    json(&Failure { result, error: error.to_string(), exit_code })
}

/// Ends a command that has a result even when it fails, as `verify` does. `result` is printed as JSON if it is given.
/// A `failure` is added to it, and makes the exit status 1.
pub fn conclude(result: Option<&impl Serialize>, failure: Option<String>) -> Result<ExitCode> {
    match (result, &failure) {
        (Some(result), None) => json(result)?,
        (Some(result), Some(error)) => json_failure(result, error, 1)?,
        (None, _) => {}
    }
    Ok(if failure.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Whether [`json`] has begun to print.
pub fn json_started() -> bool {
    JSON_STARTED.load(Ordering::Relaxed)
}

/// Prints lines on stderr, above the progress bar if there is one. A failed write is ignored, because a log that
/// cannot be written should not stop a run.
pub fn messages(lines: impl IntoIterator<Item = impl AsRef<str>>) {
    let write = || _ = write_lines(io::stderr().lock(), lines);
    let bar = PROGRESS_BAR.lock().as_ref().and_then(WeakProgressBar::upgrade);
    match bar {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Prints one line on stderr.
pub fn message(line: &str) {
    messages([line]);
}

pub fn warning(line: &str) {
    message(&format!("warning: {line}"));
}

/// Prints an error on stderr. Its text has already escaped what it quotes, so the newlines in it are its own.
pub fn error(error: &Error) {
    // Each mistake in a pipeline's report starts with its own "error: ".
    let prefix = if matches!(error, Error::Pipeline(_)) { "" } else { "error: " };
    messages(format!("{prefix}{error}").lines());
}

/// Makes every later message clear `bar` first and draw it again afterwards.
pub fn keep_messages_above(bar: &ProgressBar) {
    *PROGRESS_BAR.lock() = Some(bar.downgrade());
}

fn write_lines(mut stream: impl Write, lines: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<()> {
    let shown: String = lines.into_iter().map(|line| printable(line.as_ref()) + "\n").collect();
    stream.write_all(shown.as_bytes())?;
    stream.flush()
}
