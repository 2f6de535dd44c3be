//! Runs the binary, and checks its exit status and output.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

/// One invocation of the binary. Create it with [`super::Scratch::rocpipe`].
pub struct Rocpipe {
    command: Command,
    afresh: bool,
}

impl Rocpipe {
    pub(super) fn new(command: Command) -> Self {
        Self { command, afresh: false }
    }

    /// Removes `out/` just before the start, because a rerun of the same pipeline would otherwise do nothing, even with
    /// `--overwrite`.
    pub fn afresh(self) -> Self {
        Self { afresh: true, ..self }
    }

    pub fn args<S: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = S>) -> Self {
        self.command.args(args);
        self
    }

    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn envs(mut self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        self.command.envs(variables);
        self
    }

    /// Starts the binary under the loader in `folder`, which takes libc and the other libraries from there.
    pub fn with_libc_in(self, folder: &Path) -> Self {
        let mut command = Command::new(folder.join("ld-linux-x86-64.so.2"));
        command.arg("--library-path").arg(folder).arg(self.command.get_program()).args(self.command.get_args());
        command.current_dir(self.command.get_current_dir().unwrap());
        for (name, value) in self.command.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        Self { command, ..self }
    }

    /// Cuts the input into batches of about this many bytes.
    pub fn batch_bytes(self, bytes: usize) -> Self {
        self.env("ROCPIPE_BATCH_BYTES", bytes.to_string())
    }

    pub fn spawn(mut self) -> Child {
        if self.afresh {
            _ = std::fs::remove_dir_all(self.command.get_current_dir().unwrap().join("out"));
        }
        self.command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("the binary starts")
    }

    pub fn finish(self) -> Outcome {
        Outcome::of(self.spawn())
    }

    #[track_caller]
    pub fn succeeds(self) -> Outcome {
        self.finish().exited(0)
    }

    #[track_caller]
    pub fn fails(self, code: i32) -> Outcome {
        self.finish().exited(code)
    }
}

/// Starts all commands, and then checks that each succeeds.
pub fn succeed_at_once(commands: impl IntoIterator<Item = Rocpipe>) -> Vec<Outcome> {
    let running = Vec::from_iter(commands.into_iter().map(Rocpipe::spawn));
    running.into_iter().map(|child| Outcome::of(child).exited(0)).collect()
}

/// How a process ended, and what it printed.
#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).expect("the output is UTF-8");
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Outcome {
    /// Waits for the process to end.
    pub fn of(child: Child) -> Self {
        child.wait_with_output().unwrap().into()
    }

    /// Checks the exit status, and that nothing panicked.
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        assert!(!self.stderr.contains("panicked") && !self.stderr.contains("internal error"), "{}", self.stderr);
        self
    }

    /// Checks that stderr has each of `phrases`.
    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Self {
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "expected {phrase:?} in:\n{}", self.stderr);
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.stdout))
    }
}
