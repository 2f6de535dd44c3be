//! The ways a command can fail. Callers decide by variant, never by the text.

use std::cell::Cell;
use std::fmt::{self, Display};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// Every mistake found in a pipeline file, each already rendered at its line.
    Pipeline(String),
    /// A wrong command line, or a request that is refused before any row is read.
    Usage(String),
    /// An input file that cannot be read. `on_error = "skip"` goes on with the other files.
    Input { file: String, cause: String },
    /// A bad row under `on_error = "fail"`.
    Row { file: String, place: String, cause: String },
    /// The system or an object store refused. `action` reads as in "cannot {action} {path}".
    Io { action: &'static str, path: String, cause: String },
    /// An output, or a record of one, that cannot be encoded or is not as it should be.
    Output(String),
    /// A GPU library is missing or one of its calls failed.
    Device(String),
    /// The device cannot hold this batch. The engine splits the batch and tries again.
    DeviceMemory { device: String, wanted: u64 },
    /// A column would outgrow its batch. The engine splits the batch and tries again.
    TooLarge { bytes: u64 },
    /// Two ways of computing one result disagree.
    Mismatch(String),
    /// The run was asked to stop.
    Cancelled,
    /// A fault in rocpipe itself.
    Internal(String),
}

impl Error {
    pub fn input(file: impl Display, cause: impl Display) -> Self {
        Self::Input { file: file.to_string(), cause: cause.to_string() }
    }

    pub fn io(action: &'static str, path: impl Display, cause: impl Display) -> Self {
        Self::Io { action, path: path.to_string(), cause: cause.to_string() }
    }

    /// 2 for what the user wrote, 1 for what happened while running.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Pipeline(_) | Self::Usage(_) => 2,
            _ => 1,
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pipeline(text) | Self::Usage(text) | Self::Output(text) | Self::Device(text) => f.write_str(text),
            Self::Mismatch(text) => f.write_str(text),
            Self::Input { file, cause } => write!(f, "cannot read {file}: {cause}"),
            Self::Row { file, place, cause } => {
                write!(
                    f,
                    "{file}, {place}: {cause}\nTo drop and count bad rows, set `on_error = \"skip\"` under [input]."
                )
            }
            Self::Io { action, path, cause } => write!(f, "cannot {action} {path}: {cause}"),
            Self::DeviceMemory { device, wanted } => write!(
                f,
                "{device} is out of memory: {} more were needed. Raise --device-memory, free the card, or use --device cpu",
                indicatif::HumanBytes(*wanted)
            ),
            Self::TooLarge { bytes } => {
                write!(f, "one row would make {} of values, more than a row may hold", indicatif::HumanBytes(*bytes))
            }
            Self::Cancelled => {
                f.write_str("stopped before the end; finished files are kept, and a rerun does the rest")
            }
            Self::Internal(text) => write!(f, "internal error, please report it: {text}"),
        }
    }
}

impl std::error::Error for Error {}

/// `text` with its control characters spelled out, so that data cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders_text {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Runs `work`, and turns a panic into its message without printing it. Third-party decoders panic on some damaged
/// files, and a worker that died silently would leave the others waiting.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    thread_local! {
        static CATCHING: Cell<bool> = const { Cell::new(false) };
        static CAUGHT: Cell<Option<String>> = const { Cell::new(None) };
    }
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let outer = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !CATCHING.get() {
                return outer(info);
            }
            let place = info
                .location()
                .map(|at| format!(" ({}:{})", at.file().rsplit("/src/").next().unwrap_or(""), at.line()));
            CAUGHT.set(Some(format!("{}{}", info.payload_as_str().unwrap_or("no message"), place.unwrap_or_default())));
        }));
    });
    let was_catching = CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(was_catching);
    result.map_err(|_| CAUGHT.take().unwrap_or_else(|| "a helper thread failed".to_owned()))
}
