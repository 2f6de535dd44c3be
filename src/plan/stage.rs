//! What an op implements.

use std::any::Any;
use std::sync::Arc;

use super::{Scope, Table, Verdicts};
use crate::batch::{Batch, ColumnId};
use crate::error::Result;
use crate::gpu::{Gpu, Slot};

/// Builds a stage from its `[[stage]]` table. `None` only after a mistake was reported.
pub type Build = fn(&Table, &mut Scope) -> Option<Box<dyn Stage>>;

/// One step of a pipeline. Many threads call it at once, each with a batch of its own.
///
/// A null input gives a null output. A row that the stage cannot take goes to [`Batch::mark_bad`] and gets a null too.
/// So does a row that is already dropped, on which the stage should do no work.
pub trait Stage: Any + Send + Sync {
    /// Reads host columns and puts host columns. This code defines the op.
    fn run(&self, batch: &mut Batch) -> Result<()>;

    /// Is called before the first batch of each pass. A stage that picks a device of its own follows `device`, which is
    /// written as for `--device`.
    fn start(&self, _device: &str) -> Result<()> {
        Ok(())
    }

    /// Such code is slow, and may give other values the next time. So passes store its columns whatever their size,
    /// and `verify` does not run it.
    fn runs_user_code(&self) -> bool {
        false
    }

    /// `Some` for a stage that starts with work which no device can do. [`Stage::run`] then reads only what that puts.
    fn host_step(&self) -> Option<&dyn HostStep> {
        None
    }

    /// `Some` for a stage that judges rows, and drops or flags those that fail.
    fn verdicts(&self) -> Option<&Verdicts> {
        None
    }

    /// Takes the place of [`Stage::run`] on any device, for a batch whose input `only` leaves out. It reads no column,
    /// and puts all of the stage's own but the [edited](Stage::edit) one.
    fn skip(&self, batch: &mut Batch) -> Result<()> {
        self.verdicts().map_or(Ok(()), |verdicts| verdicts.apply(batch, |_| None))
    }

    /// `Some` for a stage that judges rows and also edits their text. Where it is skipped, the text stays as it was.
    fn edit(&self) -> Option<Edit> {
        None
    }

    /// A stage that puts the same columns with less work, if every row that is left is known to pass this one. A later
    /// pass runs it to make a column again.
    fn for_rows_that_passed(&self) -> Option<Arc<dyn Stage>> {
        None
    }

    fn placement(&self) -> Placement {
        Placement::Anywhere
    }

    /// Compiles kernels and uploads constants, once for each device. Not called for [`Placement::Host`].
    fn on_device(&self, gpu: &Arc<Gpu>) -> Result<Box<dyn DeviceStage>> {
        Err(crate::error::Error::internal(format!("a host stage was placed on {}", gpu.info().label)))
    }

    /// Whether a threshold or a tie explains that a device's result differs from the CPU's. An audit asks this.
    fn allows(&self, _disagreement: &Disagreement) -> Result<bool> {
        Ok(false)
    }

    /// How rounding can change the floats that it writes. `verify` allows as much.
    fn sensitivity(&self) -> Sensitivity {
        Sensitivity::Smooth
    }

    /// Whether the text that it writes is short, whatever the row's length. A job of several passes stores such columns,
    /// and makes other text again.
    fn writes_labels(&self) -> bool {
        false
    }

    /// Builds now the tables that [`Stage::run`] would build on first use, so that their memory can be measured.
    fn prepare_host(&self) {}

    /// The host memory that it adds to a batch for each byte of input, if that is more than ids or edited text take.
    fn added_bytes_per_byte(&self) -> usize {
        0
    }

    /// The memory that [`Stage::run`] would like to keep for each thread. [`Batch::cache_bytes`] says what it gets.
    fn wanted_cache_bytes(&self) -> usize {
        0
    }

    /// Whether [`Stage::run`] needs many times a row's size while it works on it. If so, the run sets a share of its
    /// memory aside, which the stage reserves from through [`Batch::scratch_memory`].
    fn wants_scratch_memory(&self) -> bool {
        false
    }

    /// What the user is told about this stage when a run starts.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// For a stage that makes tokens and ends a row with no token of its own, how to make it add one.
    fn missing_end_token(&self) -> Option<&'static str> {
        None
    }

    /// Facts for `check`, the summary and this stage's object in `--json`, such as `("engine", "native")`.
    fn details(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }
}

/// The first part of a stage. If no earlier stage is on a device, it runs before the batch takes a slot, so that it can
/// use every core.
pub trait HostStep {
    /// Reads the stage's inputs on the host, and puts host columns.
    fn run(&self, batch: &mut Batch) -> Result<()>;

    /// The columns that it puts. They need not have names in the pipeline.
    fn writes(&self) -> Vec<ColumnId>;
}

/// The label that PyTorch's losses ignore.
pub const IGNORED_LABEL: i32 = -100;

/// A column of tokens, and one that has each token's id or [`IGNORED_LABEL`].
#[derive(Clone, Copy)]
pub struct LabelledTokens {
    pub ids: ColumnId,
    pub labels: ColumnId,
}

/// The text that a stage reads, and the one that it makes of that.
#[derive(Clone, Copy)]
pub struct Edit {
    pub original: ColumnId,
    pub edited: ColumnId,
}

/// One row of one column in which two devices differ. Both batches have the stage's inputs and results on the host.
pub struct Disagreement<'a> {
    pub on_device: &'a Batch,
    pub on_cpu: &'a Batch,
    pub column: ColumnId,
    pub row: usize,
}

/// A stage made ready for one device.
pub trait DeviceStage: Send + Sync {
    /// Reads device columns and puts device or host columns, with the results of [`Stage::run`].
    fn run(&self, batch: &mut Batch, slot: &mut Slot) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    Anywhere,
    /// On the CPU even in a GPU run, for a reason that the user is told.
    Host(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sensitivity {
    /// Within the tolerance.
    Smooth,
    /// By any amount in a few rows, but only if its inputs differ, as with `floor(x)`.
    JumpsWithInput,
    /// By a step in a few rows, even for equal inputs.
    Stepped,
}
