//! Removes the scattered files that are of no more use, and the records of inputs that are pruned.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::Result;
use crate::job::folder::OutputFolder;
use crate::job::passes::Pass;
use crate::job::passes::gc::remove_all;
use crate::job::record::Record;
use crate::job::state::JobState;
use crate::job::status::DatasetStatus;
use crate::job::{gc, parallel};

/// Removes the files of the records that `is_outdated` accepts, to make room for new ones.
pub fn remove_scattered(state: &JobState, is_outdated: impl Fn(&Record) -> bool) -> Result<()> {
    let inventory = &state.status.inventory;
    let outdated = inventory.records.intact.iter().filter(|record| is_outdated(record));
    let names = outdated.filter_map(|record| record.scattered.as_ref()).map(|scattered| &scattered.file);
    remove_files(state, names.filter(|name| inventory.scattered.contains_key(*name)))
}

/// Whether a scattered part's record has to stay, although it is not current.
pub fn must_keep(status: &DatasetStatus, record: &Record) -> bool {
    if record.scattered.is_none() || !status.is_this_pipeline(record) {
        return false;
    }
    // Which of two equal records is current depends on the scratch files that a run has listed, so two runs could each
    // remove the other's choice. A data file would settle that. Without one, the lowest id always stays.
    let outranks = |current: &Arc<Record>| {
        record.files.is_empty()
            && record.id < current.id
            && status.is_wanted(record)
            && record.has_scattered_the_same(current)
    };
    // Until its input is done, the record is all that says that the data files have rows of that input.
    !status.is_done(&record.input.name) || status.record_of(&record.input.name, &record.part).is_some_and(outranks)
}

/// Call this before an obsolete record is removed. Other jobs remove a part's list of bad rows with its data file.
pub fn remove_outdated_bad_rows(folder: &OutputFolder, status: &DatasetStatus, record: &Record) -> Result<()> {
    let input = &record.input.name;
    // Until then, another shard may have just written a list of the same name.
    let is_settled = status.is_done(input) || !status.has_input(record);
    let has_successor = || status.parts_of(input).iter().any(|current| current.part.name == record.part.name);
    if record.scattered.is_some() && record.counts.bad_rows > 0 && is_settled && !has_successor() {
        folder.bad_rows(&record.part.name).remove()?;
    }
    Ok(())
}

/// Has a part scattered again, because its rows are wrong. All data files are stale until then.
pub fn withdraw(JobState { folder, status, .. }: &JobState, wrong: &[&Record]) -> Result<()> {
    let by_part: HashMap<&str, &Record> = wrong.iter().map(|&record| (record.part.name.as_str(), record)).collect();
    // A duplicate's record would take its place.
    let is_wrong =
        |record: &&Arc<Record>| by_part.get(&*record.part.name).is_some_and(|it| it.has_scattered_the_same(record));
    for record in status.inventory.records.intact.iter().filter(is_wrong) {
        // Without its record, the file of rejected rows would be foreign, and no run could replace it.
        for file in &record.files {
            gc::remove_output(folder, &status.inventory, &file.name, |_| false)?;
        }
        folder.records.remove(&record.id)?;
    }
    Ok(())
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

/// Removes all scattered files once the dataset is complete. Returns whether there were any.
pub fn remove_all_scattered(state: &JobState) -> Result<bool> {
    let JobState { folder, planned, status, .. } = state;
    if status.shuffle.is_none() || status.inventory.scattered.is_empty() || !status.is_complete() {
        return Ok(false);
    }
    planned.claim.check_in_force(folder)?;
    // If a part has two records, only their files tell which one the data files were made from.
    gc::remove_obsolete_records(folder, status)?;
    // These were listed before the inputs, so none is for an input that is newer than the dataset.
    remove_files(state, status.inventory.scattered.keys())?;
    Ok(true)
}

fn remove_files<'a>(state: &JobState, names: impl Iterator<Item = &'a String>) -> Result<()> {
    remove_all(state.folder, &Vec::from_iter(names.map(|name| format!("{}/{name}", Pass::Scatter))))
}
