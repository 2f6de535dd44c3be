//! Removes the scattered files that are of no more use, and the records of inputs that are pruned.

use std::collections::HashSet;

use crate::error::Result;
use crate::job::passes::Pass;
use crate::job::passes::gc::remove_all;
use crate::job::record::Record;
use crate::job::state::JobState;
use crate::job::{gc, parallel};

/// Removes the files of the records that `is_outdated` accepts, to make room for new ones.
pub fn remove_scattered(state: &JobState, is_outdated: impl Fn(&Record) -> bool) -> Result<()> {
    let inventory = &state.status.inventory;
    let outdated = inventory.records.intact.iter().filter(|record| is_outdated(record));
    let names = outdated.filter_map(|record| record.scattered.as_ref()).map(|scattered| &scattered.file);
    remove_files(state, names.filter(|name| inventory.scattered.contains_key(*name)))
}

/// Forgets the inputs that are gone, so that the shuffle goes on without them.
pub fn prune(state: &JobState) -> Result<()> {
    let JobState { folder, status, .. } = state;
    let is_gone =
        |record: &Record| status.is_this_pipeline(record) && record.scattered.is_some() && !status.has_input(record);
    remove_scattered(state, is_gone)?;
    let gone = Vec::from_iter(status.inventory.records.intact.iter().filter(|record| is_gone(record)));
    parallel::try_for_each(&gone, &folder.cancel, |record| {
        folder.bad_rows(&record.part.name).remove()?;
        folder.records.remove(&record.id)
    })
}

/// Once the dataset is complete, removes all scattered files, and makes sure that no slower run can still publish a file of
/// other rows. Call it before the manifest says complete. Returns whether the status has to be read again.
pub fn conclude(state: &JobState) -> Result<bool> {
    let JobState { folder, planned, status, .. } = state;
    let Some(shuffle) = status.shuffle.as_ref().filter(|_| status.is_complete()) else { return Ok(false) };
    let is_outdated =
        |record: &Record| status.is_this_pipeline(record) && record.gathered.is_some() && !shuffle.accepts(record);
    if status.inventory.scattered.is_empty()
        && !status.inventory.records.intact.iter().any(|record| is_outdated(record))
    {
        return Ok(false);
    }
    planned.claim.check_in_force(folder)?;
    // If a part has two records, only their files tell which one the data files were made from.
    gc::remove_obsolete_records(folder, status)?;
    // These were listed before the inputs, so none is for an input that is newer than the dataset.
    remove_files(state, status.inventory.scattered.keys())?;

    // A slower run publishes its record, and then looks for the scattered files. So it either fails, or is found here.
    let (records, unpublished) =
        (folder.records.list_all()?.intact, HashSet::<String>::from_iter(folder.temp.names()?));
    let files = records.iter().filter(|record| is_outdated(record)).flat_map(|record| &record.files);
    files
        .filter(|file| unpublished.contains(&file.temporary))
        .try_for_each(|file| folder.temp.revoke(&file.temporary))?;
    Ok(true)
}

fn remove_files<'a>(state: &JobState, names: impl Iterator<Item = &'a String>) -> Result<()> {
    remove_all(state.folder, &Vec::from_iter(names.map(|name| format!("{}/{name}", Pass::Scatter))))
}
