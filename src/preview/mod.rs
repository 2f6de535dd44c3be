//! Runs a pipeline on a sample of its inputs, for `rocpipe preview`. It never touches the output folder.
//!
//! [`strata`] chooses files, [`span`] finds the ranges of rows in them that are cheap to reach, and [`sample`] picks rows
//! from those spans and weights them. [`work`] takes the rows through the engine as a job would. [`findings`] records
//! each row's [`fate`], the examples that [`quote`] makes, the [`values`] of the [`scores`], and the [`labelled`]
//! tokens. [`size`] estimates the output's size, and [`dedup`] says which figures a sample cannot give. The result is a
//! [`Preview`], which `--json` prints as it is and [`Preview::page`] puts into words.

mod column;
mod dedup;
mod fate;
mod findings;
mod labelled;
mod page;
mod quote;
mod reader;
mod report;
mod sample;
mod scores;
mod size;
mod span;
mod strata;
mod values;
mod work;

use std::sync::Arc;

pub use report::Preview;

use crate::batch::import::Drift;
use crate::cancel::Cancel;
use crate::engine::{Engine, Observer, Resources, Startup};
use crate::error::{Error, Result};
use crate::job;
use crate::memory::MIB;
use crate::pipeline::{CheckedPipeline, PipelineFile};
use crate::plan::OnError;
use crate::source::Depth;
use findings::{Findings, Probe};
use report::Measurements;
use sample::Sample;
use size::DrySink;
use work::SampleWork;

/// The most of the sample's output that is kept for estimating sizes. It is less under a small `--memory`.
const MAX_COPY_BYTES: usize = 32 * MIB;

/// The schema is taken from this many files, spread over each input table, where a run takes it from all.
const SURVEYED_FILES: usize = 32;

pub struct PreviewOptions {
    pub resources: Resources,
    pub rows: usize,
    /// How many rows to quote for each reason.
    pub examples: usize,
}

pub fn preview(
    pipeline: &PipelineFile,
    options: &PreviewOptions,
    observer: &dyn Observer,
    cancel: &Cancel,
) -> Result<Preview> {
    let startup = Startup::begin(&options.resources);
    let inputs = job::InputFiles::find(pipeline, &Default::default(), cancel)?;
    let mut surveyed = Vec::new();
    for table in pipeline.input_tables().all() {
        let files =
            Vec::from_iter(inputs.of_table(table).filter(|(_, file)| file.is_ok()).map(|(name, _)| name.as_str()));
        surveyed.extend(files.iter().copied().step_by(files.len().div_ceil(SURVEYED_FILES).max(1)));
    }
    let pool = job::InputPool::new(&options.resources, cancel);
    let checked = job::plan(pipeline, &inputs, &surveyed, Depth::ShortSample, &pool)?;
    let attempt = Attempt { pipeline, inputs: &inputs, options, observer, pool: &pool };
    let drifting = match attempt.run(checked, startup, true)? {
        Outcome::Done(preview) => return Ok(*preview),
        Outcome::Drifting(names) => names,
    };
    // A run would widen the schema for these files.
    surveyed.extend(drifting.iter().map(String::as_str));
    let checked = job::plan(pipeline, &inputs, &surveyed, Depth::LongSample, &pool)?;
    match attempt.run(checked, Startup::begin(&options.resources), false)? {
        Outcome::Done(preview) => Ok(*preview),
        Outcome::Drifting(_) => Err(Error::internal("a reader asked for a wider schema, which it may not")),
    }
}

struct Attempt<'a> {
    pipeline: &'a PipelineFile,
    inputs: &'a job::InputFiles,
    options: &'a PreviewOptions,
    observer: &'a dyn Observer,
    pool: &'a job::InputPool,
}

enum Outcome {
    Done(Box<Preview>),
    /// The names of the inputs whose values need a wider schema.
    Drifting(Vec<String>),
}

impl Attempt<'_> {
    fn run(&self, mut checked: CheckedPipeline, mut startup: Startup, can_widen: bool) -> Result<Outcome> {
        let &Self { pipeline, inputs, options, observer, pool } = self;
        let cancel = &pool.cancel;
        let plan = Arc::get_mut(&mut checked.plan).ok_or_else(|| Error::internal("a new plan is shared"))?;
        // Bad rows are to be shown, so they must not stop the engine.
        plan.input_tables.all_mut().iter_mut().for_each(|table| table.on_error = OnError::Skip);
        plan.input_rules.reports_drift = can_widen;
        // The size of the output is measured on one file for all splits, since a sample gives the others too few rows.
        let splits = std::mem::take(&mut Arc::make_mut(&mut checked.sink).splits);
        let mut sample = Sample::choose(inputs, &checked.plan, options.rows, pool)?;
        tracing::info!(spans = sample.spans.len(), is_everything = sample.is_everything, "chose the sample");

        let probe = Probe::new(&checked, options.examples);
        let copy_bytes = MAX_COPY_BYTES.min(options.resources.memory_bytes() / 16);
        let mut needs = checked.sink.needs(&checked.plan);
        needs.columns.extend(probe.columns());
        // The probe quotes and copies the rows, so it needs their text on the host.
        needs.device_encoders.clear();
        needs.fixed_bytes += copy_bytes;
        let engine = Engine::new(&mut startup, &checked.plan, &needs)?;
        let sink = DrySink { checked: &checked, memory: engine.output_memory(), cancel };
        let work = SampleWork {
            spans: &sample.spans,
            probe: &probe,
            sink: &sink,
            copy_bytes_per_row: copy_bytes as f64 / options.rows as f64,
            results: Default::default(),
        };
        engine.run(&work, &work, observer, cancel)?;

        let results = work.results.into_inner();
        for (&index, error) in results.iter().filter_map(|(index, result)| Some((index, result.as_ref().err()?))) {
            sample.unreadable.entry(sample.spans[index].name.clone()).or_insert_with(|| error.clone());
        }
        let drifting = sample.unreadable.iter().filter(|(_, error)| can_widen && Drift::of(error).is_some());
        let drifting: Vec<String> = drifting.map(|(name, _)| name.clone()).collect();
        if !drifting.is_empty() {
            return Ok(Outcome::Drifting(drifting));
        }
        let (mut findings, mut outputs) = (Findings::default(), Vec::new());
        for (index, result) in results {
            let span = &sample.spans[index];
            // A run writes nothing of a part that it cannot read to the end, so the file's other spans do not count either.
            if let (Ok((more, output)), false) = (result, sample.unreadable.contains_key(&span.name)) {
                probe.merge(&mut findings, more);
                outputs.push((span, output));
            }
        }
        let measurements = Measurements {
            device: engine.device(),
            findings,
            rows_out: outputs.iter().map(|(_, output)| output.written.rows as u64).sum(),
            output: sink.estimate(&outputs)?,
            has_other_files: splits.count() > 1 || checked.sink.global_shuffle().is_some(),
        };
        Ok(Outcome::Done(Preview::new(pipeline, inputs, &checked, &sample, &probe.scores, measurements).into()))
    }
}
