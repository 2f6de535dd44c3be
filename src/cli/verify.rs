//! `rocpipe verify`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use indicatif::DecimalBytes;

use super::options::read_options;
use super::{print, signals};
use crate::engine::Resources;
use crate::error::Result;
use crate::job::{self, VerifyReport};
use crate::pipeline::PipelineFile;
use crate::render::plural;
use crate::size::parse_size;

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline's TOML file
    file: PathBuf,
    /// How many output files to compute again on the CPU, chosen at random
    #[arg(long, value_name = "N", default_value_t = 4)]
    sample: usize,
    /// Threads to recompute them with [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Host memory to stay within, as for `run`
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// The run's --input, if it had any
    #[arg(long, value_name = "PATH")]
    input: Vec<String>,
    /// The run's --output, if it had one
    #[arg(long, value_name = "PATH")]
    output: Option<String>,
    /// Print the result as one JSON object on stdout
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let cancel = signals::cancel_on_signal()?;
    let pipeline = PipelineFile::read(&args.file, read_options(args.input, args.output))?;
    let resources = Resources { threads: args.threads.map(usize::from), memory: args.memory, ..Resources::default() };
    let report = job::verify(&pipeline, args.sample, &resources, &print::warning, &cancel)?;
    print::messages(render(&report));
    let failure = (!report.ok).then(|| format!("the output has {}", plural(report.problems.len() as u64, "problem")));
    print::conclude(args.json.then_some(&report), failure)
}

fn render(report: &VerifyReport) -> Vec<String> {
    let problems = report.problems.iter();
    let mut lines: Vec<_> =
        problems.map(|problem| format!("{}: {}: {}", problem.kind, problem.file, problem.cause)).collect();
    lines.extend(report.inconclusive.iter().map(|part| {
        format!("note: {part} differs on the CPU, which a single row close to a filter's threshold would explain")
    }));
    lines.extend(report.not_recomputed.iter().map(|it| {
        let columns = Vec::from_iter(it.columns.iter().map(|name| format!("`{name}`"))).join(", ");
        let rest = if it.affects_all { "; the rows depend on such a column, so no file was" } else { "" };
        format!("note: stage {} runs Python code, so {columns} could not be recomputed{rest}", it.stage)
    }));
    let recomputed = match report.not_recomputed.iter().any(|it| it.affects_all) {
        true => " by checksum alone".to_owned(),
        false => format!("; {} agreed when recomputed on the CPU", report.recomputed.len()),
    };
    lines.push(format!(
        "Checked {} ({}){recomputed}.",
        plural(report.files as u64, "file"),
        DecimalBytes(report.bytes)
    ));
    if report.scratch_files > 0 {
        let (files, parts) =
            (plural(report.scratch_files as u64, "scratch file"), plural(report.signed_again as u64, "part"));
        lines.push(format!("Checked {files} of the passes; {parts} got the same keys on the CPU."));
    }
    lines.push(match report.problems.len() {
        0 => "The output is complete, current and undamaged.".to_owned(),
        count => format!(
            "{}. `rocpipe run` redoes what is missing, damaged or outdated; an output whose input is gone needs --prune, and what a different pipeline made needs --overwrite.",
            plural(count as u64, "problem")
        ),
    });
    lines
}
