//! What the job itself needs of the memory budget: its list of files, and its uploads.

use super::state::JobState;
use crate::engine::{OutputNeeds, Resources};
use crate::memory::MIB;
use crate::store::UploadLimit;

/// What a run holds at its peak for each input file: its listing, its work item, its new commit record and its entry in
/// the manifest. `bench/many_files.py` measures this and the next.
const BYTES_PER_INPUT: usize = 4 << 10;
/// What it holds in addition for each commit record that it will replace or remove.
const BYTES_PER_OLD_RECORD: usize = 2 << 10;
/// Sixteen upload parts in flight keep a fast link busy.
const MAX_UPLOAD_BYTES: usize = 128 * MIB;

/// The sink's needs, with the job's own added.
pub fn output_needs(state: &JobState, resources: &Resources) -> OutputNeeds {
    let checked = &state.planned.checked;
    let mut needs = checked.sink.needs(&checked.plan);
    let status = &state.status;
    let old_records = status.inventory.records.intact.len() - status.current().count();
    needs.fixed_bytes += status.inputs.files.len() * BYTES_PER_INPUT + old_records * BYTES_PER_OLD_RECORD;
    needs.fixed_bytes += upload_bytes(state, resources);
    let files = checked.sink.suffixes().len() + usize::from(checked.sink.rejected().is_some());
    needs.fixed_part_bytes += files * state.folder.root.write_buffer_bytes();
    needs
}

pub fn upload_limit(state: &JobState, resources: &Resources) -> UploadLimit {
    UploadLimit::new(upload_bytes(state, resources))
}

fn upload_bytes(state: &JobState, resources: &Resources) -> usize {
    let is_uploaded = state.folder.root.write_buffer_bytes() > 0;
    if is_uploaded { MAX_UPLOAD_BYTES.min(resources.memory_bytes() / 16) } else { 0 }
}
