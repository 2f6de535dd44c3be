//! The command-line options of a run.

use super::planning::Takeover;
use super::shard::Shard;
use crate::engine::Resources;

#[derive(Clone, Default)]
pub struct Options {
    pub resources: Resources,
    pub shard: Option<Shard>,
    /// The name of the only pass to do.
    pub pass: Option<String>,
    /// Replace the output of a different pipeline.
    pub overwrite: bool,
    /// Remove outputs whose input is gone.
    pub prune: bool,
    /// Prune even when that looks like a mistake.
    pub force: bool,
}

impl Options {
    pub(super) fn takeover(&self) -> Takeover {
        if self.overwrite { Takeover::Overwrite } else { Takeover::IfEmpty }
    }
}
