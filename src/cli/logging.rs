//! Prints `tracing` events on stderr, as `-v` and `ROCPIPE_LOG` ask. Only the command and the Python package do
//! this: a program that uses the Rust library installs a subscriber of its own, or none.

use std::env::{self, VarError};
use std::io::{self, Write};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use super::print;
use crate::error::{Error, Result};

const FILTER_VARIABLE: &str = "ROCPIPE_LOG";
/// The target of all our events starts with this.
const OUR_TARGET: &str = env!("CARGO_CRATE_NAME");

/// `verbosity` is the number of `-v` flags.
pub fn install(verbosity: u8) -> Result<()> {
    let wrong = || Error::usage(format!("{FILTER_VARIABLE} is not a log filter"));
    let advice = "Give a level (off, error, warn, info, debug or trace), or a list such as info,rocpipe::job=debug.";
    let setting = match env::var(FILTER_VARIABLE) {
        Err(VarError::NotPresent) => String::new(),
        other => other.map_err(|error| wrong().caused_by(error))?,
    };
    let directives = directives(&setting, verbosity).map_err(|cause| wrong().caused_by(cause).with_line(advice))?;
    let filter = EnvFilter::builder().parse(directives).map_err(|error| wrong().caused_by(error).with_line(advice))?;
    let subscriber = tracing_subscriber::fmt().with_env_filter(filter).with_writer(|| LogLine(Vec::new())).finish();
    // This fails only if a program that calls `rocpipe::main` has a subscriber already, which then gets the events.
    _ = tracing::subscriber::set_global_default(subscriber);
    Ok(())
}

/// The filter in `EnvFilter`'s syntax. A directive that names no target is limited to ours, so that the logs of a
/// dependency stay off unless it is named. Of two directives for one target the later wins, so `-v` comes last.
fn directives(setting: &str, verbosity: u8) -> Result<String, String> {
    let mut directives = vec![format!("{OUR_TARGET}=warn")];
    for directive in setting.split(',').map(str::trim).filter(|directive| !directive.is_empty()) {
        directives.push(match directive {
            level if level.parse::<LevelFilter>().is_ok() => format!("{OUR_TARGET}={level}"),
            span if span.starts_with('[') => format!("{OUR_TARGET}{span}"),
            named if named.contains('=') || named.starts_with(OUR_TARGET) => named.to_owned(),
            // `EnvFilter` would take a misspelled level for a target, and log nothing.
            other => return Err(format!("`{other}` is neither a level nor TARGET=LEVEL")),
        });
    }
    match verbosity {
        0 => {}
        1 => directives.push(format!("{OUR_TARGET}=info")),
        _ => directives.push(format!("{OUR_TARGET}=debug")),
    }
    Ok(directives.join(","))
}

/// Collects the text of one event, and prints it as one line when it is dropped.
struct LogLine(Vec<u8>);

impl Write for LogLine {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for LogLine {
    fn drop(&mut self) {
        let text = String::from_utf8_lossy(self.0.strip_suffix(b"\n").unwrap_or(&self.0));
        print::message(&hide_credentials(&text));
    }
}

/// Our own events hold no credential, but a dependency's may quote a server's answer, and S3 repeats the key in some.
fn hide_credentials(line: &str) -> String {
    let is_credential = |name: &str| {
        ["AWS_", "HF_", "HUGGING_FACE_"].iter().any(|prefix| name.starts_with(prefix))
            && ["_KEY", "_TOKEN"].iter().any(|word| name.contains(word))
    };
    let variables =
        env::vars_os().filter(|(name, value)| name.to_str().is_some_and(is_credential) && !value.is_empty());
    variables.fold(line.to_owned(), |line, (_, value)| line.replace(&*value.to_string_lossy(), "[hidden]"))
}
