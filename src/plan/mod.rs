//! A checked pipeline ([`Plan`]), and the types with which a stage builds its share of one.
//!
//! A stage is built from its [`Table`] of the pipeline file, finds and defines columns through the [`Scope`], and then
//! executes as a [`Stage`] or a [`DeviceStage`]. Mistakes in the file go to the [`TomlDocument`], which reports them all at
//! once.

mod column;
mod document;
mod files;
mod scope;
mod stage;
mod table;
mod tolerance;

use arrow_schema::SchemaRef;

pub use column::{ColumnInfo, ColumnKind, InputColumn};
pub use document::{EquivalentSettings, Located, Settings, TomlDocument, content_hash, expand_home, suggestion};
pub use scope::{Pins, Scope};
pub use stage::{Build, DeviceStage, Disagreement, Placement, Stage};
pub use table::{Item, Table};
pub use tolerance::{TOLERANCE, first_far_value};

use crate::batch::ColumnId;
use crate::gpu::SelfTestCase;

/// The columns to read, the stages to apply and the columns to write.
pub struct Plan {
    /// Indexed by [`ColumnId`].
    pub columns: Vec<ColumnInfo>,
    /// The columns that readers load. A field may be listed twice: converted for a stage, and unchanged for the output.
    pub inputs: Vec<InputColumn>,
    pub stages: Vec<PlannedStage>,
    /// The columns that the sink reads.
    pub outputs: Vec<ColumnId>,
    /// The first input's schema, if the output has no `columns` and so passes every other column through. Readers then
    /// refuse a field that is not in it, because that field would be lost.
    pub passthrough_schema: Option<SchemaRef>,
    pub on_error: OnError,
    pub settings: Settings,
    pub equivalent_settings: EquivalentSettings,
    pub pins: Pins,
    /// Makes the cases that the plan's kernels must pass on a device before they are used.
    pub self_test_cases: fn() -> Vec<SelfTestCase>,
}

impl Plan {
    pub fn column(&self, id: ColumnId) -> &ColumnInfo {
        &self.columns[id.0]
    }
}

pub struct PlannedStage {
    pub op: &'static str,
    pub stage: Box<dyn Stage>,
    pub reads: Vec<ColumnId>,
    pub writes: Vec<ColumnId>,
}

/// What a bad row or an unreadable file does to the run: `on_error` under `[input]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnError {
    Fail,
    Skip,
}
