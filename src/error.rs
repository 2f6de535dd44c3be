//! The ways a command can fail. Callers decide by variant, never by the text.
//!
//! Messages quote file names, column names and values, which may hold anything. So an error prints as one line with its
//! control characters spelled out, and a further line exists only where the code asks for it with [`Error::with_line`].

use std::error::Error as StdError;
use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub enum Error {
    /// Every mistake found in a pipeline file, each already rendered at its line.
    Pipeline(String),
    /// A wrong command line, or a request that is refused before any row is read.
    Usage(Message),
    /// An input file that cannot be read. `on_error = "skip"` goes on with the other files.
    Input { file: String, cause: Cause },
    /// A bad row under `on_error = "fail"`. `table` names the table that has that key, as in "[input]".
    Row { file: String, place: String, cause: String, table: String },
    /// The system or an object store refused. `action` reads as in "cannot {action} {path}".
    Io { action: &'static str, path: String, cause: Cause },
    /// A server that a pipeline needs is down or busy, so the same command may work later.
    Unavailable(Message),
    /// An output, or a record of one, that cannot be encoded or is not as it should be.
    Output(Message),
    /// A GPU library is missing or one of its calls failed.
    Device(Message),
    /// The device cannot hold this batch. The engine splits the batch and tries again.
    DeviceMemory { device: String, wanted: u64 },
    /// A column would outgrow its batch. The engine splits the batch and tries again.
    TooLarge { bytes: u64 },
    /// Two ways of computing one result disagree.
    Mismatch(Message),
    /// A kernel failed the self-test before the run used it.
    SelfTest(Message),
    /// The function of a `python` stage raised an exception, or returned something else than it should.
    Function(Message),
    /// The run was asked to stop.
    Cancelled,
    /// A fault in rocpipe itself.
    Internal(Message),
}

/// The lower-level error behind one of ours, or plain text where there is none.
pub type Cause = Arc<dyn StdError + Send + Sync>;

/// Anything that can become a [`Cause`]: an error, a `String` or a `&str`.
pub type BoxedError = Box<dyn StdError + Send + Sync>;

/// The text of an error, and the error that led to it.
#[derive(Clone, Debug)]
pub struct Message {
    lines: Vec<String>,
    source: Option<Cause>,
}

impl Error {
    pub fn usage(text: impl Into<String>) -> Self {
        Self::Usage(Message::new(text))
    }

    pub fn unavailable(text: impl Into<String>) -> Self {
        Self::Unavailable(Message::new(text))
    }

    pub fn output(text: impl Into<String>) -> Self {
        Self::Output(Message::new(text))
    }

    pub fn device(text: impl Into<String>) -> Self {
        Self::Device(Message::new(text))
    }

    pub fn mismatch(text: impl Into<String>) -> Self {
        Self::Mismatch(Message::new(text))
    }

    pub fn self_test(text: impl Into<String>) -> Self {
        Self::SelfTest(Message::new(text))
    }

    pub fn function(text: impl Into<String>) -> Self {
        Self::Function(Message::new(text))
    }

    pub fn internal(text: impl Into<String>) -> Self {
        Self::Internal(Message::new(text))
    }

    /// Pass the lower-level error itself as `cause`, not its text, so that `source()` returns it.
    pub fn input(file: impl Display, cause: impl Into<BoxedError>) -> Self {
        Self::Input { file: file.to_string(), cause: cause.into().into() }
    }

    /// Pass the lower-level error itself as `cause`, not its text, so that `source()` returns it.
    pub fn io(action: &'static str, path: impl Display, cause: impl Into<BoxedError>) -> Self {
        Self::Io { action, path: path.to_string(), cause: cause.into().into() }
    }

    /// Appends ": {source}" to the text of a variant that holds a [`Message`], and keeps `source` for `source()`.
    pub fn caused_by(self, source: impl Into<BoxedError>) -> Self {
        self.edit(|message| {
            let source = source.into();
            message.lines[0] += &format!(": {source}");
            message.source = Some(source.into());
        })
    }

    /// Adds a line, such as the way out, to a variant that holds a [`Message`].
    pub fn with_line(self, line: impl Into<String>) -> Self {
        self.edit(|message| message.lines.push(line.into()))
    }

    fn edit(mut self, change: impl FnOnce(&mut Message)) -> Self {
        match &mut self {
            Self::Usage(message)
            | Self::Unavailable(message)
            | Self::Output(message)
            | Self::Device(message)
            | Self::Mismatch(message)
            | Self::Function(message)
            | Self::SelfTest(message)
            | Self::Internal(message) => change(message),
            other => debug_assert!(false, "{other:?} holds no message"),
        }
        self
    }

    /// Whether this is an [`Error::Io`] whose cause is of that kind.
    pub fn is_io(&self, kind: ErrorKind) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == kind))
    }

    /// 2 for what the user wrote, 1 for what happened while running.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Pipeline(_) | Self::Usage(_) => 2,
            _ => 1,
        }
    }
}

impl Message {
    fn new(text: impl Into<String>) -> Self {
        Self { lines: vec![text.into()], source: None }
    }
}

impl Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n"))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pipeline(report) => f.write_str(report),
            Self::Usage(message)
            | Self::Unavailable(message)
            | Self::Output(message)
            | Self::Device(message)
            | Self::Mismatch(message)
            | Self::Function(message)
            | Self::SelfTest(message) => message.fmt(f),
            Self::Input { file, cause } => f.write_str(&printable(&format!("cannot read {file}: {cause}"))),
            Self::Row { file, place, cause, table } => {
                let row = printable(&format!("{file}, {place}: {cause}"));
                write!(f, "{row}\nTo drop and count bad rows, set `on_error = \"skip\"` under {table}.")
            }
            Self::Io { action, path, cause } => f.write_str(&printable(&format!("cannot {action} {path}: {cause}"))),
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
            Self::Internal(message) => write!(f, "internal error, please report it: {message}"),
        }
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match self {
            Self::Input { cause, .. } | Self::Io { cause, .. } => Some(&**cause),
            Self::Usage(message)
            | Self::Unavailable(message)
            | Self::Output(message)
            | Self::Device(message)
            | Self::Mismatch(message)
            | Self::Function(message)
            | Self::SelfTest(message)
            | Self::Internal(message) => message.source.as_deref().map(|source| source as _),
            _ => None,
        }
    }
}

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
