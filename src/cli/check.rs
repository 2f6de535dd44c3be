//! `rocpipe check`: a pipeline's mistakes, and then what a run would do.

use std::process::ExitCode;

use indicatif::{DecimalBytes, HumanBytes};

use super::options::RunOptions;
use super::print;
use super::run::{label_width, stage_notes};
use crate::check::{CheckReport, Memory, StageUses, check};
use crate::error::Result;
use crate::job::{self, PassEstimate};
use crate::render::{plural, stage_label};

/// Only this many items of a list are printed. `--json` has them all.
const LISTED: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: RunOptions,
    /// Print only the passes, for scripts: a line for each, as NAME sharded|single device|cpu. Opens no GPU
    #[arg(long, conflicts_with = "json")]
    list_passes: bool,
}

pub fn run(Args { options, list_passes }: Args) -> Result<ExitCode> {
    if list_passes {
        print::out(job::dry_run(&options.pipeline()?, &options.job())?.passes.iter().map(pass_for_scripts))?;
        return Ok(ExitCode::SUCCESS);
    }
    let report = check(&options.pipeline()?, &options.job(), &print::warning)?;
    if !options.json {
        print::out(render(&report))?;
    }
    print::messages(report.errors().map(|error| format!("error: {error}")));
    print::conclude(options.json.then_some(&report), report.errors().next())
}

fn render(report: &CheckReport) -> Vec<String> {
    let mut lines = vec![format!("Input: {}, {}", plural(report.files, "file"), DecimalBytes(report.bytes))];
    lines.push(format!("Device: {}", report.device));
    lines.push(memory_line(&report.memory));
    lines.push(format!("Stages:{}", if report.stages.is_empty() { " none" } else { "" }));
    let labels: Vec<_> = report.stages.iter().map(|stage| stage_label(&stage.op, &stage.name)).collect();
    let width = label_width(&labels);
    for (StageUses { device, details, reads, writes, only, .. }, label) in report.stages.iter().zip(labels) {
        let made = if writes.is_empty() { String::new() } else { format!(" -> {}", writes.join(", ")) };
        let only = only.as_ref().map_or(String::new(), |names| format!(", only for {}", names.join(", ")));
        lines.push(format!("  {label:<width$} {}{made}{only}  ({})", reads.join(", "), stage_notes(device, details)));
    }
    lines.extend(pass_lines(&report.passes));
    lines.push(format!("Output: {}", report.output));
    let width = report.schema.iter().map(|column| column.name.chars().count()).max().unwrap_or(0);
    lines.extend(report.schema.iter().map(|column| format!("  {:<width$}  {}", column.name, column.r#type)));

    lines.push(format!(
        "A run would do {}; {} up to date.",
        plural(report.to_do.len() as u64, "file"),
        report.up_to_date
    ));
    lines.extend(first_few(report.to_do.iter().map(|item| format!("{}: {}", item.file, item.cause))));
    if report.up_to_date > 0 && report.passes.iter().any(|pass| pass.stage.is_some() && !pass.done) {
        lines.push("Of those that are up to date, it would also do the ones whose duplicates change.".to_owned());
    }
    if !report.stale.is_empty() {
        lines.push(format!("Stale: {}", plural(report.stale.len() as u64, "output")));
        lines.extend(first_few(report.stale.iter().cloned()));
    }
    lines
}

fn pass_lines(passes: &[PassEstimate]) -> Vec<String> {
    if passes.len() < 2 {
        return Vec::new();
    }
    let describe = |pass: &PassEstimate| {
        let mut notes = Vec::from_iter(pass.stage.map(|stage| format!("for stage {stage}")));
        notes.extend((!pass.sharded).then(|| "one task".to_owned()));
        let fate = if pass.scratch_is_kept { "kept" } else { "removed afterwards" };
        let scratch = (pass.stage.is_some() || pass.scratch_bytes > 0).then_some(DecimalBytes(pass.scratch_bytes));
        notes.extend(scratch.map(|bytes| format!("up to about {bytes} of scratch, {fate}")));
        notes.extend(pass.spill_bytes.map(|bytes| format!("may spill up to {}", DecimalBytes(bytes))));
        let state = if pass.done { "done" } else { "to do" };
        format!("  {:<10} {state:<6} {}", pass.name, notes.join("; ")).trim_end().to_owned()
    };
    ["Passes:".to_owned()].into_iter().chain(passes.iter().map(describe)).collect()
}

fn pass_for_scripts(pass: &PassEstimate) -> String {
    let tasks = if pass.sharded { "sharded" } else { "single" };
    format!("{} {tasks} {}", pass.name, if pass.uses_device { "device" } else { "cpu" })
}

fn memory_line(memory: &Memory) -> String {
    let on_top = [(memory.models, "loaded models"), (memory.gpu_runtime, "the GPU runtime")];
    let on_top = on_top.into_iter().filter_map(|(bytes, what)| {
        bytes.filter(|&bytes| bytes > 0).map(|bytes| format!(", plus {} for {what}", HumanBytes(bytes)))
    });
    format!("Memory: up to {}{}", HumanBytes(memory.budget), on_top.collect::<String>())
}

fn first_few(items: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    let more = (items.len() > LISTED).then(|| format!("and {} more", items.len() - LISTED));
    items.take(LISTED).chain(more).map(|item| format!("  {item}"))
}
