//! `rocpipe inspect`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;

use super::print;
use crate::error::{Error, Result};
use crate::inspect::{InspectOptions, inspect};
use crate::render::Page;

#[derive(clap::Args)]
pub struct Args {
    /// An input or an output: a file, folder, glob, or s3:// or hf:// URL
    path: String,
    /// Also write the report as one self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// How many of the worst rows, the first rows and the pairs of duplicates to show
    #[arg(long, value_name = "N", default_value_t = 3)]
    rows: usize,
    /// Decode tokens with this file or Hub name [default: the one that made the output]
    #[arg(long)]
    tokenizer: Option<String>,
    /// Read every row, also of more than 1 GiB, which is otherwise sampled
    #[arg(long)]
    all: bool,
    /// Print the report as one JSON object on stdout
    #[arg(long)]
    json: bool,
}

pub fn run(Args { path, html, rows, tokenizer, all, json }: Args) -> Result<ExitCode> {
    let inspection = inspect(&path, &InspectOptions { rows, tokenizer, all })?;
    show(&inspection.page(), html.as_deref(), json.then_some(&inspection))
}

/// Prints `page`, or `json` in its place, and writes the page to `html`. The status is 1 if the page has errors.
pub(super) fn show(page: &Page, html: Option<&Path>, json: Option<&impl Serialize>) -> Result<ExitCode> {
    if json.is_none() {
        print::out(page.lines())?;
    }
    page.warnings.iter().for_each(|warning| print::warning(warning));
    page.errors.iter().for_each(print::error);
    if let Some(path) = html {
        page.write_html(path)?;
        print::message(&format!("wrote {}", path.display()));
    }
    print::conclude(json, page.errors.first().map(Error::to_string))
}
