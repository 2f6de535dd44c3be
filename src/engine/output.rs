//! What the engine's caller provides: the parts to read, and an output that takes their batches in order.

use std::sync::Arc;

use crate::batch::{BadRow, Batch, BatchCounts, ColumnId, DeviceColumn, OutputColumn};
use crate::error::{Error, Result};
use crate::gpu::{HostPool, Slot};
use crate::memory::Budget;
use crate::source::Reader;

/// The parts of a run, numbered from 0.
pub trait PartReaders: Sync {
    fn parts(&self) -> usize;

    fn open(&self, part: usize) -> Result<Box<dyn Reader>>;

    /// Is given the [`Error::Input`] of a part. `Ok` lets the run go on with the other parts.
    fn unreadable(&self, part: usize, error: Error) -> Result<()>;

    /// Whether the part failed an audit in an earlier run. Then all of its rows are audited.
    fn has_failed_audit(&self, _part: usize) -> bool {
        false
    }

    /// Is told that the part has failed an audit, which ends the run.
    fn fail_audit(&self, _part: usize, _error: &Error) {}
}

/// Where finished batches go: data files, a comparison, a preview.
pub trait Output: Sync {
    /// What [`Output::encode`] makes of a batch.
    type Encoded: Send;

    fn create(&self, part: usize) -> Result<Box<dyn PartOutput<Self::Encoded> + '_>>;

    /// Does the work on a batch that needs no order. Many threads call it at once. The batch still has its dropped rows.
    fn encode(&self, part: usize, batch: Batch) -> Result<Self::Encoded>;

    /// About the memory that an encoded batch holds while it waits for its turn.
    fn encoded_bytes(&self, encoded: &Self::Encoded) -> usize;
}

/// Takes one part's batches in order. If it is dropped unfinished, it leaves nothing behind.
pub trait PartOutput<Encoded>: Send {
    /// `bad_rows` are in the order of their rows.
    fn write(&mut self, batch: Encoded, counts: &BatchCounts, bad_rows: &[BadRow]) -> Result<()>;

    /// The memory that [`PartOutput::finish`] needs beyond [`OutputMemory::part_bytes`], such as for one huge row.
    fn finish_bytes(&self) -> usize {
        0
    }

    /// Is called after the part's last batch.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// Does an output's work on one column while that is on a device.
pub trait DeviceEncoder: Send + Sync {
    /// At least one row is kept. `None` leaves the column to [`Output::encode`].
    fn encode(&self, column: &DeviceColumn, keep: &[bool], slot: &mut Slot) -> Result<Option<Box<dyn OutputColumn>>>;
}

/// What the engine must know of an output before it places the stages and divides the memory.
#[derive(Clone, Default)]
pub struct OutputNeeds {
    /// The columns that [`Output::encode`] reads. The engine brings them to the host.
    pub columns: Vec<ColumnId>,
    /// Those of them that it also takes as a device has encoded them.
    pub device_encoders: Vec<(ColumnId, Arc<dyn DeviceEncoder>)>,
    /// The columns that it reads in dropped rows. They are brought to the host too, but a device may decode them.
    pub dropped_columns: Vec<ColumnId>,
    /// The columns whose values count as the run's tokens.
    pub token_columns: Vec<ColumnId>,
    /// Whether a part's rows are held until its end, as a shuffle holds them.
    pub holds_rows: bool,
    /// Whether it takes all batches in one order, so that a part is read only after those before it.
    pub takes_parts_in_order: bool,
    /// The memory that the caller uses for the whole run, such as its list of files.
    pub fixed_bytes: usize,
    /// The memory that each open part uses whatever [`OutputMemory::part_bytes`] is.
    pub fixed_part_bytes: usize,
}

/// The memory that the engine leaves to the output. Clones share it.
#[derive(Clone)]
pub struct OutputMemory {
    /// What each open part may use for its buffers.
    pub part_bytes: usize,
    /// What all parts together may use for the rows that they hold. They fill and drain at different times, so sharing
    /// it spills less than dividing it would.
    pub shuffle_budget: Budget,
    /// Apart from the batches' pool, so that these buffers are never pinned.
    pub pool: HostPool,
}
