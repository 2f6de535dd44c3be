//! Does a shard's share of the passes that decide about rows. It never waits for another shard.

use super::{DedupStep, Pass, scan};
use crate::error::{Error, Result};
use crate::job::dedup::{clustering, matching};
use crate::job::mix;
use crate::job::runner::Runner;
use crate::job::state::JobState;

/// Goes through the passes until one is not ready. The inputs are not listed again meanwhile, so that a run comes to an
/// end even if files keep arriving.
pub fn run_ready_passes(state: &mut JobState, runner: &Runner) -> Result<()> {
    let mut has_worked = false;
    for pass in Pass::all(&state.planned.checked).into_iter().filter(|&pass| pass < Pass::Scatter) {
        if state.status.passes.waiting_for().is_some_and(|unfinished| unfinished < pass) {
            break;
        }
        if !runner.wants(pass) {
            continue;
        }
        let outcome = run_pass(state, pass, runner, has_worked);
        let has_changed = std::mem::take(&mut runner.progress.lock().has_changed_passes);
        has_worked |= has_changed;
        match outcome {
            Ok(()) if has_changed => state.refresh_passes()?,
            Ok(()) => {}
            // Another shard may have found the clusters first, and removed the links that this one was reading.
            Err(error @ Error::Io { .. }) if !pass.is_sharded() => {
                if state.refresh_passes().is_err() || state.status.passes.waiting_for().is_some_and(|it| it <= pass) {
                    return Err(error);
                }
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn run_pass(state: &JobState, pass: Pass, runner: &Runner, has_worked: bool) -> Result<()> {
    let passes = &state.status.passes;
    if let Some(source) = passes.sources().find(|source| source.scan().pass == pass) {
        return scan::run(state, source.scan(), runner);
    }
    let (tasks, is_done) = match pass {
        Pass::Dedup(nth, DedupStep::Match) => {
            (passes.dedups[nth].matches.len(), passes.dedups[nth].clustered.is_some())
        }
        _ => (1, passes.waiting_for() != Some(pass)),
    };
    // A shard that has just finished a pass also does the next if that is one task, which saves a round of runs.
    let is_mine = |task: &usize| runner.shard().has_task(*task) || (tasks == 1 && has_worked);
    let mine: Vec<usize> = (0..tasks).filter(is_mine).collect();
    match pass {
        _ if is_done || mine.is_empty() => {
            runner.progress.lock().skip_tasks(pass, mine.len());
            Ok(())
        }
        Pass::Dedup(nth, DedupStep::Match) => matching::run(state, &passes.dedups[nth], runner, &mine),
        Pass::Dedup(nth, _) => clustering::run(state, &passes.dedups[nth], runner),
        _ => passes.mix.iter().try_for_each(|status| mix::run(state, status, runner)),
    }
}
