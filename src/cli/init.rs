//! `rocpipe init`.

use std::process::ExitCode;

use super::print;
use crate::error::Result;
use crate::inspect::pipeline_template;

#[derive(clap::Args)]
pub struct Args {
    /// The input: a file, folder, glob, or s3:// or hf:// URL
    path: String,
    /// The file or Hub name to tokenize with [default: GPT-2 for text and SmolLM2 for chat, from the Hub]
    #[arg(long)]
    tokenizer: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (pipeline, warning) = pipeline_template(&args.path, args.tokenizer.as_deref())?;
    print::out(pipeline.lines())?;
    warning.iter().for_each(|warning| print::warning(warning));
    Ok(ExitCode::SUCCESS)
}
