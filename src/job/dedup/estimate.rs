//! What `check` says of each pass: whether it is done, and the scratch space that it needs.

use serde::Serialize;

use super::signed::{FIRST_KEY_SECTION, KEY_RANGES, entry_bytes};
use crate::dedup::Link;
use crate::error::Result;
use crate::job::passes::{DedupStep, Pass, plans};
use crate::job::state::JobState;
use crate::source;
use crate::stages::Dedup;
use crate::store::Entry;

/// The rows are estimated from the first [`SAMPLE_BYTES`] of so many inputs.
const SAMPLED_FILES: usize = 32;
const SAMPLE_BYTES: usize = 4 << 20;

// Allowances for values whose sizes are not known before they are made.
const STORED_COLUMN_BYTES: usize = 8;
const RANK_BYTES: usize = 32;
const CLUSTER_NAME_BYTES: usize = 64;
/// What the cluster pass was measured to spill for a row that is not alone.
const MEMBER_BYTES: usize = 48;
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
    /// About the most that it stores under `_rocpipe/passes/`: if no earlier stage drops a row, and all are duplicates.
    pub scratch_bytes: u64,
    /// Whether that stays when the job is complete.
    pub scratch_is_kept: bool,
    /// For `cluster`, about the most that it spills to temporary files. A task of any other pass spills only its own
    /// share of the keys.
    pub spill_bytes: Option<u64>,
}

pub fn estimate(state: &JobState) -> Result<Vec<PassEstimate>> {
    let (plan, status) = (&state.planned.checked.plan, &state.status);
    let (dedups, files) = (Dedup::all(plan), status.inputs.files.len() as u64);
    let rows = if dedups.is_empty() { 0 } else { estimate_rows(state)? };
    let estimate = |pass: Pass| {
        let done = status.passes.waiting_for().is_none_or(|unfinished| pass < unfinished);
        let (stage, done, scratch_bytes) = match pass {
            Pass::Write => (None, done && status.pending().next().is_none(), 0),
            Pass::Dedup(nth, step) => {
                let (index, dedup) = dedups[nth];
                let stored = plans::stored_columns(plan, index).len();
                (Some(index + 1), done, scratch_bytes(dedup, step, stored, rows, files))
            }
        };
        let scratch_is_kept = !matches!(pass, Pass::Dedup(_, DedupStep::Match) | Pass::Write);
        PassEstimate {
            name: pass.to_string(),
            stage,
            sharded: pass.is_sharded(),
            uses_device: pass.reads_inputs(),
            done,
            scratch_bytes,
            scratch_is_kept,
            spill_bytes: match pass {
                Pass::Dedup(nth, DedupStep::Cluster) => Some(rows * spill_bytes_per_row(dedups[nth].1) as u64),
                _ => None,
            },
        }
    };
    Ok(Pass::all(plan).into_iter().map(estimate).collect())
}

fn scratch_bytes(dedup: &Dedup, step: DedupStep, stored_columns: usize, rows: u64, files: u64) -> u64 {
    let (keys, if_so) = (dedup.method.keys_per_row(), |is_so: bool, bytes: usize| if is_so { bytes } else { 0 });
    match step {
        DedupStep::Sign => {
            let others = stored_columns * STORED_COLUMN_BYTES + if_so(dedup.has_ranks(), RANK_BYTES);
            rows * (keys * entry_bytes(dedup.method) + others + 1) as u64 + files * BYTES_PER_FILE as u64
        }
        DedupStep::Match => rows * (keys * size_of::<Link>()) as u64,
        DedupStep::Cluster => {
            rows.div_ceil(8) + rows * if_so(dedup.outputs.names_clusters(), CLUSTER_NAME_BYTES) as u64
        }
    }
}

/// The links are spilled first, and the clusters' members once those are gone.
fn spill_bytes_per_row(dedup: &Dedup) -> usize {
    let member_bytes = MEMBER_BYTES + if dedup.has_ranks() { RANK_BYTES } else { 0 };
    member_bytes.max(dedup.method.keys_per_row() * size_of::<Link>())
}

/// Files that cannot be read are left out of the sample. `check` reports them anyway.
fn estimate_rows(state: &JobState) -> Result<u64> {
    let files: Vec<&Entry> = state.status.inputs.files.values().flatten().collect();
    let sampled: Vec<&Entry> = files.iter().copied().step_by(files.len().div_ceil(SAMPLED_FILES).max(1)).collect();
    let rows =
        state.pool.map(&sampled, |file| source::estimate_rows(file, &state.planned.checked.plan, SAMPLE_BYTES))?;
    let known = sampled.iter().zip(rows).filter_map(|(file, rows)| Some((rows.ok()?, file.size)));
    let (rows, bytes) = known.fold((0, 0), |sums, (rows, bytes)| (sums.0 + rows, sums.1 + bytes));
    Ok((rows as f64 * state.status.inputs.bytes() as f64 / bytes.max(1) as f64) as u64)
}
