//! About the most space that the passes of a `dedup` stage take: if no earlier stage drops a row, and all are duplicates.

use crate::dedup::Link;
use crate::job::passes::DedupStep;
use crate::job::passes::scan::KeyShape;
use crate::stages::Dedup;

// Allowances for values whose sizes are not known before they are made.
const RANK_BYTES: usize = 32;
const CLUSTER_NAME_BYTES: usize = 64;
/// What the cluster pass was measured to spill for a row that is not alone.
const MEMBER_BYTES: usize = 48;

/// What one of its passes stores for so many `rows`, beyond what every scan does.
pub fn scratch_bytes(dedup: &Dedup, step: DedupStep, rows: u64) -> u64 {
    let (keys, if_so) = (dedup.method.keys_per_row(), |is_so: bool, bytes: usize| if is_so { bytes } else { 0 });
    match step {
        DedupStep::Sign => {
            rows * (keys * KeyShape::of_dedup(dedup.method).entry_bytes() + if_so(dedup.has_ranks(), RANK_BYTES)) as u64
        }
        DedupStep::Match => rows * (keys * size_of::<Link>()) as u64,
        DedupStep::Cluster => {
            rows.div_ceil(8) + rows * if_so(dedup.outputs.names_clusters(), CLUSTER_NAME_BYTES) as u64
        }
    }
}

/// The cluster pass spills the links first, and the clusters' members once those are gone.
pub fn spill_bytes(dedup: &Dedup, rows: u64) -> u64 {
    let member_bytes = MEMBER_BYTES + if dedup.has_ranks() { RANK_BYTES } else { 0 };
    rows * member_bytes.max(dedup.method.keys_per_row() * size_of::<Link>()) as u64
}
