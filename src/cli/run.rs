//! `rocpipe run`.

mod progress;
mod summary;

use std::process::ExitCode;

use super::options::RunOptions;
use super::{print, signals};
use crate::error::Result;
use crate::job::{self, RunFailure, Unreadable};
pub use progress::ProgressDisplay;
pub(super) use summary::{label_width, stage_notes};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: RunOptions,
}

pub fn run(Args { options }: Args) -> Result<ExitCode> {
    options.common.limit_threads();
    let cancel = signals::cancel_on_signal()?;
    // The progress bar is dropped, and so cleared, before anything else is printed.
    let outcome = job::run(&options.pipeline()?, &options.job(), &ProgressDisplay::new(), &cancel);
    let report = outcome.map_err(|RunFailure { error, report }| {
        if let Some(report) = report.filter(|_| options.json) {
            // The run's error matters more than a failure to print its report.
            _ = print::json_failure(&report, &error, signals::exit_code(&error));
        }
        error
    })?;
    print::messages(summary::render(&report));
    let failure = Unreadable::summary(&report.unreadable);
    print::conclude(options.json.then_some(&report), failure)
}
