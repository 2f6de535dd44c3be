//! `rocpipe run`.

mod progress;
mod signals;
mod summary;

use std::process::ExitCode;

use super::{options::RunOptions, print};
use crate::cancel::Cancel;
use crate::engine::cores;
use crate::error::Result;
use crate::job;
use progress::Progress;
use signals::Signals;
pub(super) use summary::{plural, stage_notes};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: RunOptions,
}

pub fn run(Args { options }: Args) -> Result<ExitCode> {
    if let Some(threads) = options.job().resources.threads {
        // It fails only if the pool is already there, and nothing has used it yet.
        let _ = rayon::ThreadPoolBuilder::new().num_threads(threads.min(cores())).build_global();
    }
    let cancel = Cancel::default();
    let signals = Signals::watch(&cancel)?;
    let outcome = {
        let progress = Progress::new();
        job::run(&options.pipeline()?, &options.job(), &progress, &cancel)
    };
    let report = match (outcome, signals.exit_code()) {
        (Err(error), Some(code)) => {
            print::error(&error);
            return Ok(ExitCode::from(code));
        }
        (outcome, _) => outcome?,
    };
    print::message(&summary::render(&report));
    if options.json {
        print::json(&report)?;
    }
    Ok(if report.unreadable.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
