//! `rocpipe init`.

use std::process::ExitCode;

use super::print;
use crate::error::Result;
use crate::inspect::pipeline_template;

#[derive(clap::Args)]
pub struct Args {
    /// The input: a file, folder, glob, or s3:// or hf:// URL
    path: String,
    /// The file or Hub name to tokenize text with [default: GPT-2, from the Hub]
    #[arg(long)]
    tokenizer: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    print::out(pipeline_template(&args.path, args.tokenizer.as_deref())?.lines())?;
    Ok(ExitCode::SUCCESS)
}
