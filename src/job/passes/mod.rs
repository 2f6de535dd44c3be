//! Passes: the steps of a job in which one input's result depends on the others.
//!
//! A pipeline whose stages see one row at a time has one [`Pass`], `write`. Each `dedup` stage puts three before it.
//! A pass is a set of tasks, and starts when all tasks of the pass before it are done.
//!
//! The tasks of `write` commit data files. Every other task commits one [`scratch`] file to the [`store`], under a key
//! that is a digest of all that it depends on. So no result is ever updated: when an input changes, some keys are new,
//! and their tasks are simply not done yet. [`gc`] removes the results whose keys are no longer wanted.
//!
//! The passes that read the inputs each run their own share of the stages, which [`plans`] derives from the pipeline's.
//! What the earlier stages found reaches them as [`stored_rows`].

pub mod gc;
pub mod plans;
pub mod row_values;
pub mod scratch;
pub mod store;
pub mod stored_rows;

use std::fmt::{self, Display};

use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::stages::Dedup;

/// They sort in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pass {
    /// A step of the pipeline's nth `dedup` stage, from 0.
    Dedup(usize, DedupStep),
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DedupStep {
    Sign,
    Match,
    Cluster,
}

impl DedupStep {
    pub const ALL: [Self; 3] = [Self::Sign, Self::Match, Self::Cluster];
}

impl Pass {
    pub fn all(plan: &Plan) -> Vec<Self> {
        let dedups = (0..Dedup::all(plan).len()).flat_map(|nth| DedupStep::ALL.map(|step| Self::Dedup(nth, step)));
        dedups.chain([Self::Write]).collect()
    }

    /// The pass that `--pass` names.
    pub fn named(name: &str, plan: &Plan) -> Result<Self> {
        let all = Self::all(plan);
        all.iter().copied().find(|pass| pass.to_string() == name).ok_or_else(|| {
            let names: Vec<String> = all.iter().map(Self::to_string).collect();
            Error::usage(format!("this pipeline has no pass `{name}`; its passes are {}", names.join(", ")))
        })
    }

    /// False for a pass that is always one task.
    pub fn is_sharded(self) -> bool {
        !matches!(self, Self::Dedup(_, DedupStep::Cluster))
    }

    /// The other passes run no stage, and so ignore `--device`.
    pub fn reads_inputs(self) -> bool {
        matches!(self, Self::Dedup(_, DedupStep::Sign) | Self::Write)
    }
}

/// The name of the pass in `--pass`, and of its folder.
impl Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Dedup(nth, step) = *self else { return f.write_str("write") };
        f.write_str(match step {
            DedupStep::Sign => "sign",
            DedupStep::Match => "match",
            DedupStep::Cluster => "cluster",
        })?;
        if nth == 0 { Ok(()) } else { write!(f, "-{}", nth + 1) }
    }
}
