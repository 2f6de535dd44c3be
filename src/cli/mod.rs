//! The command line. Each command has a file with its arguments and its `run` function.
//!
//! [`main`] parses the arguments, sets up [`logging`] and [`signals`], and reports the error that a command returns. All
//! output goes through [`print`](mod@print).
//!
//! A command with a `--json` flag prints exactly one object, however it ends. It prints its own result, and [`main`]
//! prints `error` and `exit_code` for a command that failed before it had one.

mod check;
mod devices;
mod init;
mod inspect;
mod kernels;
pub mod logging;
mod options;
mod preview;
pub mod print;
pub mod run;
mod signals;
mod usage;
mod verify;
mod vocab;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::engine::Resources;
use crate::error::{Error, Result};
use crate::plan::Interpreter;
use crate::{gpu, panics};

#[derive(Parser)]
// Without `bin_name`, the usage would quote the name that the program was started by, which may hold anything.
#[command(version, about, bin_name = "rocpipe")]
struct Cli {
    /// Log what is being done, on stderr; -vv logs more
    #[arg(short, long, action = ArgAction::Count, global = true, display_order = 100)]
    verbose: u8,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a pipeline
    Run(run::Args),
    /// Report a pipeline's mistakes and print its plan, without reading rows
    Check(check::Args),
    /// Run a pipeline on a sample: what each stage keeps, examples, histograms and estimates
    Preview(preview::Args),
    /// Check that a pipeline's output is complete, current and undamaged
    Verify(verify::Args),
    /// Show the schema, totals, histograms and a few rows of an input or output
    Inspect(inspect::Args),
    /// Print a commented pipeline that fits an input's columns
    Init(init::Args),
    /// List the back ends, and why any is unusable
    Devices(devices::Args),
    /// Compile every kernel, with no GPU present, and print its resources
    Kernels(kernels::Args),
    /// Work with trie vocabularies
    Vocab(vocab::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// `arguments` start with the program's name.
pub fn main(arguments: Vec<OsString>, interpreter: Option<Arc<dyn Interpreter>>) -> ExitCode {
    panics::silence_caught_panics();
    if let Some(interpreter) = interpreter {
        _ = options::INTERPRETER.set(interpreter);
    }
    let parsed = Cli::command().try_get_matches_from(&arguments).and_then(|matches| {
        let json = matches.subcommand().is_some_and(|(_, flags)| matches!(flags.try_get_one("json"), Ok(Some(true))));
        let slots = matches.subcommand().and_then(|(_, flags)| flags.try_get_one::<NonZeroUsize>("slots").ok()?);
        Ok((Cli::from_arg_matches(&matches)?, json, slots.map(|slots| slots.get())))
    });
    let (cli, json, slots) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => return usage::report(error, &arguments),
    };
    // This must come before the first thread starts.
    gpu::request_queues(Resources { slots, ..Resources::default() }.slots_per_gpu());
    gpu::on_abort(move |error| signals::exit_after_abort(error, json));
    let outcome = panics::catch_panic(|| {
        if json {
            signals::print_json_on_signal()?;
        }
        logging::install(cli.verbose)?;
        dispatch(cli.command)
    });
    outcome.unwrap_or_else(|panic| Err(Error::internal(panic))).unwrap_or_else(|error| {
        let exit_code = signals::exit_code(&error);
        print::error(&error);
        if json {
            // The error is on stderr already, and the exit status is a failure whether or not this can be written.
            _ = print::json_failure(&(), &error, exit_code);
        }
        ExitCode::from(exit_code)
    })
}

fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(args) => run::run(args),
        Command::Check(args) => check::run(args),
        Command::Preview(args) => preview::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Init(args) => init::run(args),
        Command::Devices(args) => devices::run(args),
        Command::Kernels(args) => kernels::run(args),
        Command::Vocab(args) => vocab::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "rocpipe", &mut script);
            print::out(String::from_utf8_lossy(&script).lines())?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
