//! Removes the scratch files that no rerun needs, with their records.

use super::Pass;
use super::status::PassStatus;
use super::store::TaskResult;
use crate::error::Result;
use crate::job::folder::OutputFolder;
use crate::job::state::JobState;
use crate::job::{failpoint, parallel};

/// Removes all that `_rocpipe/passes/` holds beyond the current results, once the passes before `write` are done.
/// Until then it cannot be told which results will be current.
pub fn remove_unwanted(state: &JobState) -> Result<()> {
    let JobState { folder, planned, status, .. } = state;
    let may_have_any = status.passes.has_any() || planned.claim.overwrite;
    // An input that is gone but not pruned may come back, as after a missing mount, and then its keys are of use.
    if !may_have_any || !status.passes.are_done() || status.awaits_pruning() {
        return Ok(());
    }
    let mut names = folder.passes().list_names(&folder.cancel)?;
    // A global shuffle removes its own.
    names.retain(|name| status.shuffle.is_none() || !name.starts_with(&format!("{}/", Pass::Scatter)));
    keep_unwanted(&mut names, &status.passes);
    if names.is_empty() {
        return Ok(());
    }
    // Another process may have made some of them, for an input or an earlier output that has just changed, or under a
    // newer claim. That shows in what is read after the listing.
    let Some((passes, _)) = state.present_passes()? else { return Ok(()) };
    planned.claim.check_in_force(folder)?;
    keep_unwanted(&mut names, &passes);
    if passes.are_done() { remove_all(folder, &names) } else { Ok(()) }
}

fn keep_unwanted(names: &mut Vec<String>, passes: &PassStatus) {
    let wanted = passes.wanted_names();
    names.retain(|name| !wanted.contains(name.rsplit('/').next().unwrap_or(name)));
}

/// Removes results of one pass that the next has used up.
pub fn remove_results<'a, T: 'a>(
    folder: &OutputFolder,
    pass: Pass,
    results: impl Iterator<Item = &'a TaskResult<T>>,
) -> Result<()> {
    let names = results.flat_map(TaskResult::names).map(|name| format!("{pass}/{name}"));
    remove_all(folder, &Vec::from_iter(names))
}

/// `names` are relative to `_rocpipe/passes/`.
pub fn remove_all(folder: &OutputFolder, names: &[String]) -> Result<()> {
    parallel::try_for_each(names, &folder.cancel, |name| {
        failpoint::reached("removing")?;
        folder.passes().join(name).remove()?;
        failpoint::reached("removed")
    })
}
