//! What a run would do, as `check --json` prints it.

use std::collections::BTreeMap;

use arrow_schema::DataType;
use serde::Serialize;

use crate::engine::{Engine, StageReport, Startup, Timings};
use crate::error::Result;
use crate::interned::Interned;
use crate::job::{self, PassEstimate};
use crate::memory::measure_growth;
use crate::pipeline::PipelineFile;

#[derive(Serialize)]
pub struct CheckReport {
    pub device: String,
    pub memory: Memory,
    pub files: u64,
    pub bytes: u64,
    pub stages: Vec<StageUses>,
    pub passes: Vec<PassEstimate>,
    pub output: String,
    pub schema: Vec<Column>,
    pub up_to_date: u64,
    pub to_do: Vec<FileAndCause>,
    pub stale: Vec<String>,
    pub unreadable: Vec<FileAndCause>,
}

/// Bytes of host memory. The last two come on top of the budget, and are `None` where they cannot be measured.
#[derive(Serialize)]
pub struct Memory {
    pub budget: u64,
    pub models: Option<u64>,
    pub gpu_runtime: Option<u64>,
}

/// A stage as a run reports it, but without counts of rows, since nothing has run.
#[derive(Serialize)]
pub struct StageUses {
    pub op: String,
    pub name: Interned,
    pub device: String,
    /// Always 0. Version 0.1 printed it.
    pub seconds: f64,
    #[serde(flatten)]
    pub details: BTreeMap<String, String>,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// The inputs that it judges, unless that is all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only: Option<Vec<String>>,
}

#[derive(Serialize)]
pub struct Column {
    pub name: String,
    pub r#type: String,
}

#[derive(Serialize)]
pub struct FileAndCause {
    pub file: String,
    pub cause: String,
}

impl CheckReport {
    pub fn errors(&self) -> impl Iterator<Item = String> {
        self.unreadable.iter().map(|input| format!("cannot read {}: {}", input.file, input.cause))
    }
}

pub fn check(file: &PipelineFile, options: &job::Options, warn: &dyn Fn(&str)) -> Result<CheckReport> {
    let dry_run = job::dry_run(file, options)?;
    let (plan, resources) = (&dry_run.checked.plan, &options.resources);
    let (started, started_bytes) = measure_growth(|| plan.start_stages(&resources.device.to_string()));
    started?;
    dry_run.warnings.iter().chain(&plan.warnings()).for_each(|warning| warn(warning));
    let (engine, runtime_bytes) =
        measure_growth(|| Engine::new(&mut Startup::begin(resources), &dry_run.engine_plan, &dry_run.output_needs));
    let engine = engine?;
    let ((), table_bytes) = measure_growth(|| engine.prepare_host_stages());
    let memory = Memory {
        budget: resources.memory_bytes() as u64,
        models: [dry_run.checked.model_bytes, started_bytes, table_bytes].into_iter().sum(),
        gpu_runtime: if engine.has_opened_gpu() { runtime_bytes } else { Some(0) },
    };
    let (device, reports) = (engine.device(), Timings::sum(plan, &[engine.timings()]).stages);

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
                reads: plan.column_names(&uses.reads),
                writes: plan.column_names(&uses.writes),
                only: plan.input_tables.only(index),
            })
            .collect(),
        passes: dry_run.passes,
        output: file.output()?.to_string(),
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
