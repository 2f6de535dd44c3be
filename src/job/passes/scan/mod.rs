//! Scans: the passes that take each part through some stages, and store keys of its rows.
//!
//! `sign` stores the keys that duplicates share, and `count` the keys by which a mix samples. Each has a task for each
//! part, which writes one [`scanned`] file. [`status`] tells which are done, and [`run`](mod@run) does the others.

mod run;
mod scanned;
mod status;

use std::sync::Arc;

pub use run::run;
pub use scanned::{
    EntryMaker, FIRST_KEY_SECTION, KEY_RANGES, KeyShape, RANKS_SECTION, ROWS_SECTION, RowKeys, Scanned, ScannedBatch,
    ScannedPart, ScannedRows, WEIGHTS_SECTION,
};
pub use status::ScanStatus;

use super::{Pass, plans};
use crate::batch::Batch;
use crate::engine::OutputNeeds;
use crate::error::Result;
use crate::job::mix;
use crate::pipeline::CheckedPipeline;
use crate::plan::Plan;
use crate::stages::Dedup;

/// Is given a batch that the stages have run on, and the name of its input.
type KeysOf<'a> = Box<dyn Fn(&Batch, &str) -> Result<RowKeys> + Sync + 'a>;

/// What one scan runs, and how it finds its keys.
pub struct ScanPlan<'a> {
    pub plan: Arc<Plan>,
    /// What the pass's output reads.
    pub needs: OutputNeeds,
    pub shape: KeyShape,
    keys_of: KeysOf<'a>,
}

impl<'a> ScanPlan<'a> {
    pub fn new(CheckedPipeline { plan: whole, sink, .. }: &'a CheckedPipeline, scan: &ScanStatus) -> Self {
        let (plan, reads, shape, keys_of): (_, Vec<_>, _, KeysOf) = match scan.pass {
            Pass::Dedup(nth, _) => {
                let ((_, dedup), (plan, keys)) = (Dedup::all(whole)[nth], plans::for_signing(whole, nth));
                let keys_of = move |batch: &Batch, _: &str| {
                    Ok(RowKeys { keys: batch.host(keys)?, groups: dedup.groups(batch)?, ranks: dedup.ranks(batch)? })
                };
                let reads = dedup.compared_columns().chain([keys]).collect();
                (plan, reads, KeyShape::of_dedup(dedup.method), Box::new(keys_of))
            }
            _ => {
                // Lists of tokens need not leave the device, since their lengths are on the host.
                let counts = sink.mix.iter().filter(|mix| mix.has_counts).map(|mix| mix.column);
                let keys_of = |batch: &Batch, input: &str| mix::sampling_keys(batch, input, sink);
                (
                    plans::after_dedup(whole),
                    counts.chain(sink.splits.column()).collect(),
                    mix::KEY_SHAPE,
                    Box::new(keys_of),
                )
            }
        };
        let columns = plans::stored_columns(whole, scan.index).into_iter().chain(reads).collect();
        Self { plan, needs: OutputNeeds { columns, ..OutputNeeds::default() }, shape, keys_of }
    }
}
