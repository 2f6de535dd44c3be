//! The dry run behind `rocpipe check`.

use std::sync::Arc;

use super::claim::Claim;
use super::folder::OutputFolder;
use super::input_pool::InputPool;
use super::memory;
use super::name_list::abbreviated;
use super::options::Options;
use super::passes::estimate::{PassEstimate, estimate};
use super::passes::plans;
use super::pending::PendingReason;
use super::report::Unreadable;
use super::run::{Run, permanently_stale};
use super::shuffle::ShuffleStatus;
use super::state::JobState;
use super::warnings::GONE_INPUTS;
use super::widening::Widening;
use super::work_list::WorkItem;
use crate::batch::import::Drift;
use crate::cancel::Cancel;
use crate::engine::OutputNeeds;
use crate::error::Result;
use crate::pipeline::{CheckedPipeline, PipelineFile};
use crate::plan::Plan;
use crate::sink::TRAIN;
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
    /// The parts to do, each named by its first data file. A global shuffle has its inputs, and its data files once they are known.
    pub to_do: Vec<(String, PendingReason)>,
    pub up_to_date: usize,
    pub stale: Vec<String>,
    pub unreadable: Vec<Unreadable>,
    pub passes: Vec<PassEstimate>,
    pub warnings: Vec<String>,
}

/// Plans a run, and writes nothing. It reads only the start of a JSON file, so a run may widen the schema further.
pub fn dry_run(pipeline: &PipelineFile, options: &Options) -> Result<DryRun> {
    let folder = OutputFolder::new(pipeline.output()?, &Cancel::default());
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
    let passes = estimate(&state, &options.resources)?;
    let JobState { planned, status, .. } = state;
    let sink = &planned.checked.sink;
    let first_file = |split, part: &str| sink.file_names(split, part).next().unwrap_or_default();
    let name = |item: &WorkItem| {
        if status.shuffle.is_some() { item.input.clone() } else { first_file(TRAIN, &item.part.name) }
    };
    let mut to_do = Vec::from_iter(work_list.items.iter().map(|item| (name(item), item.reason)));
    let (gone, mut warnings) = (status.gone_inputs(), planned.warnings);
    warnings.extend(sink.warning.clone().into_iter().chain(status.inputs.warning()));
    if !gone.is_empty() && options.prune {
        let done = status.current().filter(|record| options.shard.is_none_or(|it| it.contains(&record.part.name)));
        let unscattered = done.filter(|record| status.inventory.scattered_file(record).is_none());
        to_do.extend(unscattered.map(|record| (record.input.name.clone(), PendingReason::ShuffledAgain)));
    } else if !gone.is_empty() {
        to_do.clear();
        warnings.push(format!("{GONE_INPUTS}: {}", abbreviated(gone)));
    }
    let shuffled = status.shuffle.iter().flat_map(ShuffleStatus::pending);
    to_do.extend(
        shuffled.map(|file| (ShuffleStatus::file_names(file, sink).swap_remove(0), PendingReason::OutputMissing)),
    );
    Ok(DryRun {
        files: status.inputs.files.len(),
        stored_bytes: status.inputs.bytes(),
        to_do,
        up_to_date: status.shuffle.as_ref().map_or(work_list.up_to_date, |shuffle| shuffle.done.len()),
        stale: permanently_stale(&status, &work_list.unreadable),
        unreadable: Unreadable::all(&work_list.unreadable),
        engine_plan: plans::for_checking(&planned.checked.plan),
        passes,
        warnings,
        checked: planned.checked,
        output_needs,
    })
}
