//! Shards: how the parts of a job are divided among the processes of a cluster.

use std::str::FromStr;

use serde::Serialize;
use twox_hash::XxHash3_64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    /// The single shard of an unsharded run.
    pub(super) const WHOLE: Self = Self { index: 0, count: 1 };

    /// It depends only on the part's name, so adding input files never moves a part to another shard.
    pub(super) fn contains(self, part: &str) -> bool {
        XxHash3_64::oneshot(part.as_bytes()) % self.count == self.index
    }

    /// For a pass whose tasks are numbered.
    pub(super) fn has_task(self, task: usize) -> bool {
        task as u64 % self.count == self.index
    }

    /// For `tasks` that are best done in consecutive blocks.
    pub(super) fn has_block_with(self, task: usize, tasks: usize) -> bool {
        task as u128 * u128::from(self.count) / tasks as u128 == u128::from(self.index)
    }

    fn new(index: u64, count: u64) -> Result<Self, String> {
        match count {
            0 => Err("there must be at least one shard".into()),
            _ if index >= count => Err(format!("shards count from 0, so the last of {count} is {}/{count}", count - 1)),
            _ => Ok(Self { index, count }),
        }
    }

    /// Reads `--shard auto` from the environment. `ROCPIPE_SHARDS` gives the count where the scheduler cannot: on
    /// Kubernetes, and when only some tasks of a Slurm array are submitted again.
    fn from_scheduler(variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let number = |name: &str| {
            let parse = |text: String| text.trim().parse::<u64>().map_err(|_| format!("{name}={text} is not a number"));
            variable(name).map(parse).transpose()
        };
        match (number("SLURM_ARRAY_TASK_ID")?, number("JOB_COMPLETION_INDEX")?, number("ROCPIPE_SHARDS")?) {
            (Some(index), _, Some(count)) | (None, Some(index), Some(count)) => Self::new(index, count),
            (Some(task), _, None) => {
                let needed = |name| number(name)?.ok_or_else(|| format!("SLURM_ARRAY_TASK_ID is set, but not {name}"));
                let count = needed("SLURM_ARRAY_TASK_COUNT")?;
                let first = number("SLURM_ARRAY_TASK_MIN")?.unwrap_or(0);
                let step = number("SLURM_ARRAY_TASK_STEP")?.unwrap_or(1).max(1);
                let index_of = |id: u64| id.checked_sub(first).filter(|from| from % step == 0).map(|from| from / step);
                let last = number("SLURM_ARRAY_TASK_MAX")?;
                match index_of(task) {
                    Some(index) if last.is_none_or(|last| index_of(last) == count.checked_sub(1)) => {
                        Self::new(index, count)
                    }
                    _ => Err("this Slurm array has gaps; set ROCPIPE_SHARDS to the full number of shards".into()),
                }
            }
            (None, Some(_), None) => {
                Err("Kubernetes gives no count; set ROCPIPE_SHARDS to the Job's completions".into())
            }
            (None, None, _) => Err("`auto` needs a Slurm array (SLURM_ARRAY_TASK_ID) or a Kubernetes indexed Job \
                                    (JOB_COMPLETION_INDEX); elsewhere give I/N"
                .into()),
        }
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "auto" {
            return Self::from_scheduler(|name| std::env::var(name).ok());
        }
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let (index, count) = numbers.ok_or("give I/N, such as 0/8, or `auto`")?;
        Self::new(index, count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn auto(variables: &str) -> Result<(u64, u64), String> {
        let variables = variables.replace('$', "SLURM_ARRAY_TASK_");
        let value = |name: &str| variables.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        Shard::from_scheduler(|name| value(name).map(String::from)).map(|shard| (shard.index, shard.count))
    }

    #[test]
    fn auto_reads_the_shard_from_slurm_or_kubernetes() {
        assert_eq!(auto("$ID=2 $COUNT=4 $MIN=0 $MAX=3 $STEP=1"), Ok((2, 4)));
        assert_eq!(auto("$ID=4 $COUNT=4 $MIN=1 $MAX=4"), Ok((3, 4)));
        assert_eq!(auto("$ID=14 $COUNT=3 $MIN=10 $MAX=14 $STEP=2"), Ok((2, 3)));
        assert_eq!(auto("$ID=7 $COUNT=2 $MIN=3 $MAX=7 ROCPIPE_SHARDS=8"), Ok((7, 8)));
        assert_eq!(auto("JOB_COMPLETION_INDEX=5 ROCPIPE_SHARDS=8"), Ok((5, 8)));
    }

    #[test]
    fn an_ambiguous_or_invalid_shard_is_refused() {
        assert!(auto("$ID=3 $COUNT=2 $MIN=3 $MAX=7").unwrap_err().contains("gaps"));
        assert!(auto("JOB_COMPLETION_INDEX=5").unwrap_err().contains("ROCPIPE_SHARDS"));
        assert!(auto("$ID=x").unwrap_err().contains("not a number"));
        assert!(auto("").unwrap_err().contains("give I/N"));
        for wrong in ["4/4", "0/0", "-1/4", "1", "a/b"] {
            assert!(wrong.parse::<Shard>().is_err(), "{wrong}");
        }
    }
}
