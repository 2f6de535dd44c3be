//! `rocpipe preview`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use super::inspect::show;
use super::options::PipelineOptions;
use super::run::ProgressDisplay;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::preview::{PreviewOptions, preview};

#[derive(clap::Args)]
#[command(mut_arg("output", |output| output.help("Use this output path instead of the pipeline's; nothing is written to it")))]
pub struct Args {
    #[command(flatten)]
    options: PipelineOptions,
    /// How many rows to sample
    #[arg(long, value_name = "N", default_value = "10000")]
    rows: NonZeroUsize,
    /// How many dropped or flagged rows to show for each reason
    #[arg(long, value_name = "N", default_value_t = 3)]
    examples: usize,
    /// Also write the preview as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print the preview as one JSON object on stdout
    #[arg(long)]
    json: bool,
}

pub fn run(Args { options, rows, examples, html, json }: Args) -> Result<ExitCode> {
    options.limit_threads();
    // A preview writes nothing that needs cleaning up, so a signal may end it at once.
    let cancel = Cancel::default();
    let preview_options = PreviewOptions { resources: options.resources(), rows: rows.get(), examples };
    let preview = preview(&options.pipeline(true)?, &preview_options, &ProgressDisplay::new(), &cancel)?;
    show(&preview.page(), html.as_deref(), json.then_some(&preview))
}
