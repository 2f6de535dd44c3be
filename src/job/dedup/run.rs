//! Does a shard's share of the passes before `write`. It never waits for another shard.

use super::status::DedupStatus;
use super::{clustering, matching, sign};
use crate::error::{Error, Result};
use crate::job::passes::{DedupStep, Pass};
use crate::job::runner::Runner;
use crate::job::state::JobState;

/// Goes through the passes until one is not ready. The inputs are not listed again meanwhile, so that a run comes to an
/// end even if files keep arriving.
pub fn run_ready_passes(state: &mut JobState, runner: &Runner) -> Result<()> {
    let mut has_worked = false;
    for pass in Pass::all(&state.planned.checked.plan) {
        let Pass::Dedup(nth, step) = pass else { break };
        if state.status.passes.waiting_for().is_some_and(|unfinished| unfinished < pass) {
            break;
        }
        if !runner.wants(pass) {
            continue;
        }
        let outcome = run_pass(state, &state.status.passes.dedups[nth], step, runner, has_worked);
        let has_changed = std::mem::take(&mut runner.progress.lock().has_changed_passes);
        has_worked |= has_changed;
        match outcome {
            Ok(()) if has_changed => state.refresh_passes()?,
            Ok(()) => {}
            // Another shard may have found the clusters first, and removed the links that this one was reading.
            Err(error @ Error::Io { .. }) if step == DedupStep::Cluster => {
                if state.refresh_passes().is_err() || state.status.passes.waiting_for().is_some_and(|it| it <= pass) {
                    return Err(error);
                }
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn run_pass(state: &JobState, dedup: &DedupStatus, step: DedupStep, runner: &Runner, has_worked: bool) -> Result<()> {
    // A shard that has just finished a pass also does the next if that is one task, which saves a round of runs.
    let is_mine = |task: &usize, tasks: usize| runner.shard().has_task(*task) || (tasks == 1 && has_worked);
    let tasks = if step == DedupStep::Match { dedup.matches.len() } else { 1 };
    let mine: Vec<usize> = (0..tasks).filter(|task| is_mine(task, tasks)).collect();
    match step {
        DedupStep::Sign => sign::run(state, dedup, runner),
        _ if dedup.clustered.is_some() || mine.is_empty() => {
            runner.progress.lock().skip_tasks(dedup.pass(step), mine.len());
            Ok(())
        }
        DedupStep::Match => matching::run(state, dedup, runner, &mine),
        DedupStep::Cluster => clustering::run(state, dedup, runner),
    }
}
