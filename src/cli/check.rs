//! `rocpipe check`: a pipeline's mistakes, and then what a run would do.

use std::collections::BTreeMap;
use std::process::ExitCode;

use arrow_schema::DataType;
use indicatif::{DecimalBytes, HumanBytes};
use serde::Serialize;

use super::options::RunOptions;
use super::print;
use super::run::{label_width, stage_notes};
use crate::batch::ColumnId;
use crate::engine::{Engine, StageReport, Startup, Timings};
use crate::error::Result;
use crate::interned::Interned;
use crate::job::{self, PassEstimate};
use crate::memory::measure_growth;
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

#[derive(Serialize)]
struct CheckReport {
    device: String,
    memory: Memory,
    files: u64,
    bytes: u64,
    stages: Vec<StageUses>,
    passes: Vec<PassEstimate>,
    output: String,
    schema: Vec<Column>,
    up_to_date: u64,
    to_do: Vec<FileAndCause>,
    stale: Vec<String>,
    unreadable: Vec<FileAndCause>,
}

/// Bytes of host memory. The last two come on top of the budget, and are `None` where they cannot be measured.
#[derive(Serialize)]
struct Memory {
    budget: u64,
    models: Option<u64>,
    gpu_runtime: Option<u64>,
}

/// A stage as a run reports it, but without counts of rows, since nothing has run.
#[derive(Serialize)]
struct StageUses {
    op: String,
    name: Interned,
    device: String,
    /// Always 0. Version 0.1 printed it.
    seconds: f64,
    #[serde(flatten)]
    details: BTreeMap<String, String>,
    reads: Vec<String>,
    writes: Vec<String>,
    /// The inputs that it judges, unless that is all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    only: Option<Vec<String>>,
}

#[derive(Serialize)]
struct Column {
    name: String,
    r#type: String,
}

#[derive(Serialize)]
struct FileAndCause {
    file: String,
    cause: String,
}

pub fn run(Args { options, list_passes }: Args) -> Result<ExitCode> {
    if list_passes {
        print::out(job::dry_run(&options.pipeline()?, &options.job())?.passes.iter().map(pass_for_scripts))?;
        return Ok(ExitCode::SUCCESS);
    }
    let report = check(&options)?;
    if !options.json {
        print::out(render(&report))?;
    }
    let mut errors = report.unreadable.iter().map(|input| format!("cannot read {}: {}", input.file, input.cause));
    print::messages(errors.clone().map(|error| format!("error: {error}")));
    print::conclude(options.json.then_some(&report), errors.next())
}

fn check(options: &RunOptions) -> Result<CheckReport> {
    let (file, job_options) = (options.pipeline()?, options.job());
    let dry_run = job::dry_run(&file, &job_options)?;
    dry_run.warnings.iter().chain(&dry_run.checked.plan.warnings()).for_each(|warning| print::warning(warning));
    let (plan, resources) = (&dry_run.checked.plan, &job_options.resources);
    let (engine, runtime_bytes) =
        measure_growth(|| Engine::new(&mut Startup::begin(resources), &dry_run.engine_plan, &dry_run.output_needs));
    let engine = engine?;
    let ((), table_bytes) = measure_growth(|| engine.prepare_host_stages());
    let memory = Memory {
        budget: resources.memory_bytes() as u64,
        models: dry_run.checked.model_bytes.zip(table_bytes).map(|(loaded, tables)| loaded + tables),
        gpu_runtime: if engine.has_opened_gpu() { runtime_bytes } else { Some(0) },
    };
    let (device, reports) = (engine.device(), Timings::sum(plan, &[engine.timings()]).stages);

    let names = |ids: &[ColumnId]| ids.iter().map(|&id| plan.column(id).name.clone()).collect();
    let stages = plan.stages.iter().zip(reports).enumerate();
    let schema = dry_run.checked.sink.schema();
    let columns = schema.fields().iter();
    Ok(CheckReport {
        device,
        memory,
        files: dry_run.files as u64,
        bytes: dry_run.stored_bytes,
        stages: stages
            .map(|(index, (uses, StageReport { op, device, seconds, counts, details }))| StageUses {
                op,
                name: counts.name,
                device,
                seconds,
                details,
                reads: names(&uses.reads),
                writes: names(&uses.writes),
                only: plan.input_tables.only(index),
            })
            .collect(),
        passes: dry_run.passes,
        output: file.output().to_string(),
        schema: columns
            .map(|field| Column { name: field.name().clone(), r#type: type_name(field.data_type()) })
            .collect(),
        up_to_date: dry_run.up_to_date as u64,
        to_do: dry_run.to_do.into_iter().map(|(file, why)| FileAndCause { file, cause: why.to_string() }).collect(),
        stale: dry_run.stale,
        unreadable: dry_run
            .unreadable
            .into_iter()
            .map(|input| FileAndCause { file: input.file, cause: input.cause })
            .collect(),
    })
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

/// The usual types get the names that pyarrow gives them.
fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) => format!("list<{}>", type_name(item.data_type())),
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => "string".to_owned(),
        DataType::Boolean => "bool".to_owned(),
        number if number.is_integer() || number.is_floating() => number.to_string().to_lowercase(),
        other => other.to_string(),
    }
}
