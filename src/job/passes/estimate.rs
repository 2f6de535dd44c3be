//! What `check` says of each pass: whether it is done, and the scratch space that it needs.

use serde::Serialize;

use super::scan::{FIRST_KEY_SECTION, KEY_RANGES};
use super::{DedupStep, Pass, plans};
use crate::engine::Resources;
use crate::error::Result;
use crate::job::state::JobState;
use crate::job::{dedup, mix, shuffle};
use crate::source;
use crate::stages::Dedup;
use crate::store::Entry;

/// The rows are estimated from the first [`SAMPLE_BYTES`] of so many inputs.
const SAMPLED_FILES: usize = 32;
const SAMPLE_BYTES: usize = 4 << 20;

/// An allowance for a value whose size is not known before it is made.
const STORED_COLUMN_BYTES: usize = 8;
/// A file of keys has a frame and an entry of the index for each section, and a record.
const BYTES_PER_FILE: usize = (FIRST_KEY_SECTION + KEY_RANGES) * 32 + (1 << 10);

#[derive(Serialize)]
pub struct PassEstimate {
    pub name: String,
    /// The number of its `dedup` stage, from 1.
    pub stage: Option<usize>,
    /// False if it is always one task.
    pub sharded: bool,
    /// False if it never needs a GPU.
    pub uses_device: bool,
    pub done: bool,
    /// About the most that it stores under `_rocpipe/passes/`.
    pub scratch_bytes: u64,
    /// Whether that stays when the job is complete.
    pub scratch_is_kept: bool,
    /// About the most that a run spills to temporary files, for the passes in which that is more than a part's share.
    pub spill_bytes: Option<u64>,
}

/// An input, and about how many rows it has.
pub struct SampledFile<'a> {
    pub name: &'a str,
    pub entry: &'a Entry,
    pub rows: u64,
    /// How many such files the inputs amount to.
    pub weight: f64,
}

pub fn estimate(state: &JobState, resources: &Resources) -> Result<Vec<PassEstimate>> {
    let (checked, status) = (&state.planned.checked, &state.status);
    let (plan, passes) = (&checked.plan, Pass::all(checked));
    let sample = if passes.len() > 1 { sample_files(state)? } else { Vec::new() };
    let rows = sample.iter().map(|file| file.rows as f64 * file.weight).sum::<f64>() as u64;
    let scattered =
        passes.contains(&Pass::Scatter).then(|| shuffle::estimate(state, &sample, resources)).transpose()?;
    let scan_bytes = |index| {
        rows * (plans::stored_columns(plan, index).len() * STORED_COLUMN_BYTES + 1) as u64
            + (status.inputs.files.len() * BYTES_PER_FILE) as u64
    };
    let estimate = |pass: Pass| {
        let (mut stage, mut spill_bytes) = (None, None);
        let scratch_bytes = match pass {
            Pass::Dedup(nth, step) => {
                let (index, dedup) = Dedup::all(plan)[nth];
                stage = Some(index + 1);
                spill_bytes = (step == DedupStep::Cluster).then(|| dedup::estimate::spill_bytes(dedup, rows));
                dedup::estimate::scratch_bytes(dedup, step, rows)
                    + if step == DedupStep::Sign { scan_bytes(index) } else { 0 }
            }
            Pass::Count => scan_bytes(plan.stages.len()) + rows * mix::KEY_SHAPE.entry_bytes() as u64,
            Pass::Mix => 0,
            Pass::Scatter => scattered.map_or(0, |estimate| estimate.scratch_bytes),
            Pass::Write => {
                spill_bytes = scattered.map(|estimate| estimate.spill_bytes);
                0
            }
        };
        let is_written =
            || status.pending().next().is_none() && status.shuffle.as_ref().is_none_or(|it| it.is_written());
        PassEstimate {
            name: pass.to_string(),
            stage,
            sharded: pass.is_sharded(),
            uses_device: pass.reads_inputs(checked),
            done: status.waiting_for().is_none_or(|unfinished| pass < unfinished)
                && (pass < Pass::Write || is_written()),
            scratch_bytes,
            scratch_is_kept: !matches!(pass, Pass::Dedup(_, DedupStep::Match) | Pass::Scatter | Pass::Write),
            spill_bytes,
        }
    };
    Ok(passes.into_iter().map(estimate).collect())
}

/// Some files of each `[[input]]` table. Those that cannot be read are left out, since `check` reports them anyway.
fn sample_files<'a>(state: &'a JobState) -> Result<Vec<SampledFile<'a>>> {
    let (plan, mut sample) = (&state.planned.checked.plan, Vec::new());
    let tables = plan.input_tables.all().len();
    for table in 0..tables {
        let files = Vec::from_iter(
            state.status.inputs.readable().filter(|(name, _)| plan.input_tables.index_of(name) == table),
        );
        let step = files.len().div_ceil(SAMPLED_FILES.div_ceil(tables)).max(1);
        let chosen: Vec<_> = files.iter().copied().step_by(step).collect();
        let rows =
            state.pool.map(&chosen, |(name, file)| source::estimate_rows(file, &plan.for_input(name), SAMPLE_BYTES))?;
        let known: Vec<_> = chosen.into_iter().zip(rows).filter_map(|(file, rows)| Some((file, rows.ok()?))).collect();
        let known_bytes: u64 = known.iter().map(|((_, entry), _)| entry.size).sum();
        let weight = files.iter().map(|(_, entry)| entry.size).sum::<u64>() as f64 / known_bytes.max(1) as f64;
        sample.extend(known.into_iter().map(|((name, entry), rows)| SampledFile { name, entry, rows, weight }));
    }
    Ok(sample)
}
