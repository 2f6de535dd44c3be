//! The dry run behind `rocpipe check`.

use std::sync::Arc;

use super::claim::Claim;
use super::dedup::{self, PassEstimate};
use super::folder::OutputFolder;
use super::input_pool::InputPool;
use super::memory;
use super::options::Options;
use super::passes::plans;
use super::pending::PendingReason;
use super::report::Unreadable;
use super::run::{Run, permanently_stale};
use super::state::JobState;
use super::widening::Widening;
use crate::batch::import::Drift;
use crate::cancel::Cancel;
use crate::engine::OutputNeeds;
use crate::error::Result;
use crate::pipeline::{CheckedPipeline, PipelineFile};
use crate::plan::Plan;
use crate::source::Depth;

/// What a run would do.
pub struct DryRun {
    pub checked: CheckedPipeline,
    /// With `output_needs`, this starts an engine that places every stage as its pass would.
    pub engine_plan: Arc<Plan>,
    pub output_needs: OutputNeeds,
    /// The number of input files.
    pub files: usize,
    pub stored_bytes: u64,
    /// The parts to do, each named by its first data file.
    pub to_do: Vec<(String, PendingReason)>,
    pub up_to_date: usize,
    pub stale: Vec<String>,
    pub unreadable: Vec<Unreadable>,
    pub passes: Vec<PassEstimate>,
    pub warnings: Vec<String>,
}

/// Plans a run, and writes nothing. It reads only the start of a JSON file, so a run may widen the schema further.
pub fn dry_run(pipeline: &PipelineFile, options: &Options) -> Result<DryRun> {
    let folder = OutputFolder::new(pipeline.output(), &Cancel::default());
    let pool = InputPool::new(&options.resources, &folder.cancel);
    let mut state = JobState::load(pipeline, &folder, &pool, Claim::latest(&folder)?, options.takeover())?;
    let mut widening = Widening::new(options, Depth::ShortSample);
    let work_list = loop {
        let Run { state: planned, mut work_list, .. } = Run::plan(state, options)?;
        state = planned;
        work_list.exclude_schema_conflicts(&state.planned.checked, &pool)?;
        match work_list.unreadable.values().find_map(Drift::of) {
            Some(drift) => widening.widen(&mut state, drift)?,
            None => break work_list,
        }
    };
    let output_needs = memory::output_needs(&state, &options.resources);
    let passes = dedup::estimate(&state)?;
    let JobState { planned, status, .. } = state;
    let suffix = planned.checked.sink.suffixes()[0];
    Ok(DryRun {
        files: status.inputs.files.len(),
        stored_bytes: status.inputs.bytes(),
        to_do: work_list.items.iter().map(|item| (format!("{}{suffix}", item.part.name), item.reason)).collect(),
        up_to_date: work_list.up_to_date,
        stale: permanently_stale(&status, &work_list.unreadable),
        unreadable: Unreadable::all(&work_list.unreadable),
        engine_plan: plans::for_checking(&planned.checked.plan),
        passes,
        checked: planned.checked,
        warnings: planned.warnings,
        output_needs,
    })
}
