//! What the job itself needs of the memory budget: its list of files, its uploads, and the passes that run no engine.

use super::passes::scratch::Frames;
use super::runner::Runner;
use super::state::JobState;
use crate::engine::{OutputNeeds, PROGRAM_BYTES, Resources, memory_limit};
use crate::error::Result;
use crate::memory::{MIB, Workspace};
use crate::pipeline::CheckedPipeline;
use crate::stages::Dedup;
use crate::store::UploadLimit;

/// What a run holds at its peak for each input file: its listing, its work item, its new commit record and its entry in
/// the manifest. `bench/many_files.py` measures this and the next.
pub(super) const BYTES_PER_INPUT: usize = 4 << 10;
/// What it holds in addition for each commit record that it will replace or remove.
const BYTES_PER_OLD_RECORD: usize = 2 << 10;
/// What it holds for each part of each scan.
const BYTES_PER_SCANNED_PART: usize = 3 << 10;
/// What a GPU's runtime has grown by in an earlier pass, and does not give back, as measured with CUDA 13.
const GPU_LEFTOVER_BYTES: usize = 28 * MIB;
/// With less than this, a task would mostly spill.
const MIN_WORKSPACE_BYTES: usize = 16 * MIB;
/// Sixteen upload parts in flight keep a fast link busy.
const MAX_UPLOAD_BYTES: usize = 128 * MIB;

/// What the pass that commits the parts needs.
pub fn output_needs(state: &JobState, resources: &Resources) -> OutputNeeds {
    let CheckedPipeline { plan, sink, .. } = &state.planned.checked;
    let files = if sink.global_shuffle().is_some() { 1 } else { sink.splits.count() * sink.suffixes().len() };
    with_job_needs(sink.needs(plan), files + usize::from(sink.rejected().is_some()), state, resources)
}

/// Adds the job's own needs to those of an output that writes so many `files` for each part.
pub fn with_job_needs(mut needs: OutputNeeds, files: usize, state: &JobState, resources: &Resources) -> OutputNeeds {
    needs.fixed_bytes += fixed_bytes(state, resources);
    needs.fixed_part_bytes += files * state.folder.root.write_buffer_bytes();
    needs
}

fn fixed_bytes(state: &JobState, resources: &Resources) -> usize {
    let (status, CheckedPipeline { plan, sink, .. }) = (&state.status, &state.planned.checked);
    let scans = Dedup::all(plan).len() + usize::from(sink.mix.is_some());
    let old_records = status.inventory.records.intact.len() - status.current().count();
    let parts =
        status.passes.sources().next().map_or(0, |first| first.scan().parts.len()).max(status.inputs.files.len());
    let scanned_parts = parts * scans + state.earlier.parts();
    let shuffled_files = status.shuffle.as_ref().map_or(0, |shuffle| shuffle.files().count());
    (status.inputs.files.len() + shuffled_files) * BYTES_PER_INPUT
        + old_records * BYTES_PER_OLD_RECORD
        + scanned_parts * BYTES_PER_SCANNED_PART
        + upload_bytes(state, resources)
}

/// For a pass that runs no engine: how many of its `tasks` can run at once, and the workspace of each. `buffers` is
/// what a task needs for its files, on top of its workspace.
pub fn workspaces(state: &JobState, runner: &Runner, tasks: usize, buffers: usize) -> Result<(usize, Workspace)> {
    let (resources, has_used_gpu) = (runner.resources(), runner.progress.lock().compiler.is_some());
    let (memory, program) =
        (memory_limit(resources)?, PROGRAM_BYTES + if has_used_gpu { GPU_LEFTOVER_BYTES } else { 0 });
    // The rest is for what the allocator holds on to.
    let usable = memory.saturating_sub(program + fixed_bytes(state, resources)).max(memory / 4) / 3 * 2;
    let wanted = resources.thread_count().min(tasks);
    let threads = wanted.min(usable / (MIN_WORKSPACE_BYTES + buffers)).max(1);
    Ok((threads, workspace(state, (usable / threads).saturating_sub(buffers).max(MIN_WORKSPACE_BYTES / 2))))
}

/// The buffers of a task that reads so many scratch files at a time, and writes one.
pub fn scratch_buffers(state: &JobState, readers: usize) -> usize {
    readers * Frames::BUFFER_BYTES + state.folder.root.write_buffer_bytes()
}

pub fn workspace(state: &JobState, bytes: usize) -> Workspace {
    Workspace { bytes, spill_dir: state.folder.temp.scratch_folder(), cancel: state.folder.cancel.clone() }
}

pub fn upload_limit(state: &JobState, resources: &Resources) -> UploadLimit {
    UploadLimit::new(upload_bytes(state, resources))
}

fn upload_bytes(state: &JobState, resources: &Resources) -> usize {
    let is_uploaded = state.folder.root.write_buffer_bytes() > 0;
    if is_uploaded { MAX_UPLOAD_BYTES.min(resources.memory_bytes() / 16) } else { 0 }
}
