//! Passes: the steps of a job in which one input's result depends on the others.
//!
//! A pipeline whose stages see one row at a time has one [`Pass`], `write`. Each `dedup` stage puts three before it, a mix
//! two, and a global shuffle one. A pass is a set of tasks, and starts when all tasks of the pass before it are done.
//!
//! The tasks of `scatter` and `write` have commit records. Every other task commits one [`scratch`] file to the [`store`],
//! under a key that is a digest of all that it depends on. So no result is ever updated: when an input changes, some keys
//! are new, and their tasks are simply not done yet. [`gc`] removes the results whose keys are no longer wanted.
//!
//! Deduplication and a mix both start with a [`scan`] of the inputs, and end with [`verdicts`] for each part. [`status`]
//! tells how far they are, and [`run`] does what is ready. The passes that read the inputs each run their own share of
//! the stages, which [`plans`] derives from the pipeline's. What the earlier stages found reaches them as [`stored_rows`].

pub mod estimate;
pub mod gc;
pub mod plans;
pub mod row_values;
pub mod run;
pub mod scan;
pub mod scratch;
pub mod status;
pub mod store;
pub mod stored_rows;
pub mod verdicts;
pub mod verify;

use std::fmt::{self, Display};

use crate::error::{Error, Result};
use crate::pipeline::CheckedPipeline;
use crate::stages::Dedup;

/// They sort in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pass {
    /// A step of the pipeline's nth `dedup` stage, from 0.
    Dedup(usize, DedupStep),
    Count,
    Mix,
    Scatter,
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
    pub fn all(CheckedPipeline { plan, sink, .. }: &CheckedPipeline) -> Vec<Self> {
        let dedups = (0..Dedup::all(plan).len()).flat_map(|nth| DedupStep::ALL.map(|step| Self::Dedup(nth, step)));
        let mix = sink.mix.iter().flat_map(|_| [Self::Count, Self::Mix]);
        dedups.chain(mix).chain(sink.global_shuffle().map(|_| Self::Scatter)).chain([Self::Write]).collect()
    }

    /// The pass that takes each part through the last stage, and commits it.
    pub fn of_parts(checked: &CheckedPipeline) -> Self {
        if checked.sink.global_shuffle().is_some() { Self::Scatter } else { Self::Write }
    }

    /// The pass that `--pass` names.
    pub fn named(name: &str, checked: &CheckedPipeline) -> Result<Self> {
        let all = Self::all(checked);
        all.iter().copied().find(|pass| pass.to_string() == name).ok_or_else(|| {
            let names: Vec<String> = all.iter().map(Self::to_string).collect();
            Error::usage(format!("this pipeline has no pass `{name}`; its passes are {}", names.join(", ")))
        })
    }

    /// False for a pass that is always one task.
    pub fn is_sharded(self) -> bool {
        !matches!(self, Self::Dedup(_, DedupStep::Cluster) | Self::Mix)
    }

    /// The other passes run no stage, and so ignore `--device`.
    pub fn reads_inputs(self, checked: &CheckedPipeline) -> bool {
        matches!(self, Self::Dedup(_, DedupStep::Sign) | Self::Count) || self == Self::of_parts(checked)
    }

    /// Its folder's path within the output.
    pub fn path(self) -> String {
        format!("_rocpipe/passes/{self}")
    }
}

/// The name of the pass in `--pass`, and of its folder.
impl Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Dedup(_, DedupStep::Sign) => "sign",
            Self::Dedup(_, DedupStep::Match) => "match",
            Self::Dedup(_, DedupStep::Cluster) => "cluster",
            Self::Count => "count",
            Self::Mix => "mix",
            Self::Scatter => "scatter",
            Self::Write => "write",
        })?;
        if let Self::Dedup(nth @ 1.., _) = self { write!(f, "-{}", nth + 1) } else { Ok(()) }
    }
}
