//! Garbage collection: every removal of data files, records and damage marks from an output folder.

use std::collections::HashSet;
use std::sync::Arc;

use super::claim::Claim;
use super::damage_mark::DamageMark;
use super::data_file::DataFile;
use super::folder::OutputFolder;
use super::inventory::Inventory;
use super::name_list::abbreviated;
use super::record::{Record, RecordedFile, part_of};
use super::status::DatasetStatus;
use super::{failpoint, parallel, shuffle};
use crate::error::{Error, Result};

/// Removes a data file if it is ours and `keep` accepts none of the records that it may come from. That is checked
/// again here, because another process may have committed a file under this name since the inventory was read.
pub fn remove_output(
    folder: &OutputFolder,
    inventory: &Inventory,
    name: &str,
    keep: impl Fn(&Record) -> bool,
) -> Result<()> {
    let Some(file) = inventory.recheck(folder, name)?.filter(|file| file.is_unwanted(keep)) else { return Ok(()) };
    failpoint::reached("removing")?;
    folder.temp.remove_if_unchanged(&file.entry)?;
    if let Some(record) = file.origins().find(|record| record.counts.bad_rows > 0) {
        folder.bad_rows(&record.part.name).remove()?;
    }
    tracing::debug!(?name, "removed a data file");
    failpoint::reached("removed")
}

/// `names` must be sorted. A part's files are removed in reverse order, so that an index never outlives its data.
fn remove_outputs(
    folder: &OutputFolder,
    inventory: &Inventory,
    names: &[impl AsRef<str> + Sync],
    keep: impl Fn(&Record) -> bool + Sync,
) -> Result<()> {
    let parts: Vec<_> = names.chunk_by(|a, b| part_of(a.as_ref()) == part_of(b.as_ref())).collect();
    parallel::try_for_each(&parts, &folder.cancel, |files| {
        files.iter().rev().try_for_each(|name| remove_output(folder, inventory, name.as_ref(), &keep))
    })
}

/// Removes the files of other pipelines, and revokes those that they are about to publish. `claim` must be stored.
pub fn remove_other_pipelines(folder: &OutputFolder, inventory: &Inventory, claim: &Claim) -> Result<()> {
    let listed_now = folder.records.list_all()?.intact;
    // If our claim is still in force, none of the records listed so far comes from a pipeline that is newer than ours.
    claim.check_in_force(folder)?;
    let others =
        || listed_now.iter().chain(&inventory.records.intact).filter(|record| *record.fingerprint != claim.fingerprint);
    let files = || others().flat_map(|record| &record.files);

    revoke_unpublished(folder, files())?;
    let mut names: Vec<&str> = files().map(|file| file.name.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    tracing::info!(files = names.len(), "removing the output of other pipelines");
    let ids: HashSet<&str> = others().map(|record| record.id.as_str()).collect();
    remove_outputs(folder, inventory, &names, |record| !ids.contains(record.id.as_str()))
}

/// Keeps other processes from publishing those of `files` that are still in the temporary folder.
pub fn revoke_unpublished<'a>(folder: &OutputFolder, files: impl Iterator<Item = &'a RecordedFile>) -> Result<()> {
    let unpublished: HashSet<String> = folder.temp.names()?.into_iter().collect();
    files.filter(|file| unpublished.contains(&file.temporary)).try_for_each(|file| folder.temp.revoke(&file.temporary))
}

/// The outputs that `--prune` would remove, or under a global shuffle the inputs whose rows it would. Without `force`, it
/// fails if removing them looks like a mistake.
pub fn prunable(status: &DatasetStatus, force: bool) -> Result<Vec<String>> {
    let (inventory, paths) = (&status.inventory, status.inputs.paths_digest());
    let has_other_paths = |record: &&Arc<Record>| *record.input.paths != paths;
    let (names, what, all, from_other_paths) = if status.shuffle.is_some() {
        let gone = status.gone_inputs();
        let is_gone =
            |record: &&Arc<Record>| status.is_this_pipeline(record) && gone.binary_search(&record.input.name).is_ok();
        let all = gone.len() + status.inputs.files.len();
        (
            gone.to_vec(),
            "the shuffle's inputs",
            all,
            inventory.records.intact.iter().filter(is_gone).find(has_other_paths),
        )
    } else {
        let is_this_pipeline = |file: &&DataFile| file.origins().any(|record| status.is_this_pipeline(record));
        let from_other_paths = status.orphans().find(|file| file.origins().all(|record| has_other_paths(&record)));
        let names = status.orphans().map(|file| file.name.clone()).collect();
        let all = inventory.files.values().filter(is_this_pipeline).count();
        (names, "the output's files", all, from_other_paths.and_then(|file| file.origins().next()))
    };
    let why = match from_other_paths {
        _ if force => return Ok(names),
        Some(record) => format!(
            "the input paths differ from the recorded ones: they were under {}, and are now {}",
            record.input.root,
            abbreviated(&status.inputs.paths)
        ),
        None if names.len() * 2 > all => format!("that is more than half of the {all}"),
        None => return Ok(names),
    };
    let refusal = format!("--prune would remove {} of {what} ({}), but {why}.", names.len(), abbreviated(&names));
    Err(Error::usage(refusal).with_line("If that is meant, add --force."))
}

/// Removes the files whose inputs are gone.
pub fn prune(folder: &OutputFolder, status: &DatasetStatus) -> Result<()> {
    let keep = |record: &Record| !status.is_this_pipeline(record) || status.has_input(record);
    remove_outputs(folder, &status.inventory, &Vec::from_iter(status.orphans().map(|file| &file.name)), keep)
}

/// Old parts of an input whose new parts are all there. A slow duplicate of an earlier run can leave one behind.
/// Also the old data files of a global shuffle, once the new ones can be made.
pub fn superseded(status: &DatasetStatus) -> Vec<String> {
    let is_shuffled = status.shuffle.as_ref().is_some_and(|it| it.has_scattered_files || it.is_written());
    let is_replaced = |record: &Arc<Record>| match record.gathered {
        Some(_) => is_shuffled && status.is_this_pipeline(record),
        None => status.is_done(&record.input.name),
    };
    let is_superseded = |file: &&DataFile| file.origins().all(is_replaced);
    status.stale().filter(is_superseded).map(|file| file.name.clone()).collect()
}

/// Removes the files that [`superseded`] gave.
pub fn remove_superseded(folder: &OutputFolder, status: &DatasetStatus, names: &[String]) -> Result<()> {
    // A record that is newer than the inventory may be for a newer version of the input than we have listed.
    let is_newer =
        |record: &Record| status.inventory.records.intact.binary_search_by(|known| known.id.cmp(&record.id)).is_err();
    remove_outputs(folder, &status.inventory, names, |record| status.is_wanted(record) || is_newer(record))
}

/// Brings the records and damage marks up to date with the data files. That keeps the next run quick and the folder
/// small, and changes nothing about what the dataset holds.
pub fn compact_metadata(folder: &OutputFolder, status: &DatasetStatus) -> Result<()> {
    record_new_identities(folder, status)?;
    remove_obsolete_records(folder, status)?;
    let inventory = &status.inventory;
    parallel::try_for_each(&inventory.records.damaged, &folder.cancel, |id| folder.records.remove(id))?;
    parallel::try_for_each(&inventory.marks.intact, &folder.cancel, |mark| {
        let applies = inventory.recheck(folder, &mark.file)?.is_some_and(|file| file.is_marked_damaged());
        if applies { Ok(()) } else { DamageMark::remove(folder, &mark.file) }
    })
}

/// Adds records for the files that had to be recognised by their checksums, so that no later run has to read them.
fn record_new_identities(folder: &OutputFolder, status: &DatasetStatus) -> Result<()> {
    let files = &status.inventory.files;
    let lacks_identity =
        |record: &&Arc<Record>| record.files.iter().any(|file| !is_identity_recorded(&files[&file.name]));
    parallel::try_for_each(&Vec::from_iter(status.committed().filter(lacks_identity)), &folder.cancel, |record| {
        let identities = record.files.iter().map(|file| files[&file.name].entry.identity.clone());
        folder.records.publish(record.with_identities(identities)).map(drop)
    })
}

/// A record is removed only if its files can no longer be published, and a check after that shows that they were not.
pub fn remove_obsolete_records(folder: &OutputFolder, status: &DatasetStatus) -> Result<()> {
    let inventory = &status.inventory;
    let current: HashSet<&str> = status.committed().map(|record| record.id.as_str()).collect();
    let seems_obsolete = |record: &&Arc<Record>| {
        !current.contains(record.id.as_str())
            && !shuffle::gc::must_keep(status, record)
            && !record.files.iter().any(|file| depends_on(inventory.files.get(&file.name), record))
    };
    let candidates: Vec<&Arc<Record>> = inventory.records.intact.iter().filter(seems_obsolete).collect();
    if candidates.is_empty() {
        return Ok(());
    }
    let unpublished: HashSet<String> = folder.temp.names()?.into_iter().collect();
    parallel::try_for_each(&candidates, &folder.cancel, |record| {
        for file in &record.files {
            if unpublished.contains(&file.temporary) {
                return Ok(());
            }
            let (listed, now) = (inventory.files.get(&file.name), inventory.recheck(folder, &file.name)?);
            let has_changed = listed.map(|file| &file.entry.identity) != now.as_ref().map(|file| &file.entry.identity);
            if has_changed || depends_on(now.as_ref(), record) {
                return Ok(());
            }
        }
        shuffle::gc::remove_outdated_bad_rows(folder, status, record)?;
        folder.records.remove(&record.id)
    })
}

fn is_identity_recorded(file: &DataFile) -> bool {
    file.records.iter().any(|record| file.matches_by_identity(record))
}

/// Whether there is a file, and it might not be recognised as ours without this record.
fn depends_on(file: Option<&DataFile>, record: &Record) -> bool {
    file.is_some_and(|file| file.matches_by_identity(record) || !is_identity_recorded(file))
}
