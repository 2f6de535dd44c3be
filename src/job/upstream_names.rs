//! Names the inputs of a job that reads another job's output folder.
//!
//! They are named from that folder's `data/`, so that the outputs do not end up in `data/data/`. Version 0.1 named them
//! from the folder itself. An output that was begun that way keeps those names, or a rerun would write every row again.

use std::collections::HashSet;

use super::claim::Claim;
use super::folder::OutputFolder;
use super::inputs::{InputFiles, stem};
use super::record::part_of;
use crate::error::Result;

const DATA: &str = "data/";

/// Renames `inputs`, whose root is an output folder, unless `folder` was begun with their present names.
pub fn strip_data_prefix(inputs: &mut InputFiles, folder: Option<&OutputFolder>) -> Result<()> {
    let keeps_names = |inputs| folder.map_or(Ok(false), |folder| was_begun_with_prefix(inputs, folder));
    if inputs.files.keys().all(|name| name.starts_with(DATA)) && !keeps_names(inputs)? {
        let files = std::mem::take(&mut inputs.files).into_iter();
        inputs.files = files.map(|(name, file)| (name[DATA.len()..].to_owned(), file)).collect();
        inputs.root += DATA;
    }
    Ok(())
}

/// A `data/` in front does not settle it, because the upstream names may start with one of their own.
fn was_begun_with_prefix(inputs: &InputFiles, folder: &OutputFolder) -> Result<bool> {
    let Some(Claim { schema_source, .. }) = Claim::latest(folder)? else { return Ok(false) };
    // The claim names one input, also while `--overwrite` has emptied the folder.
    let identity = |name: &str| inputs.entry(name).map(|entry| &entry.identity);
    let claimed = &schema_source.name;
    if schema_source.is_unchanged_in(inputs) && identity(claimed) != identity(&format!("{DATA}{claimed}")) {
        return Ok(true);
    }

    // Otherwise the form that explains more of the data files wins. Each part that a run commits supports the form that
    // the run chose, so all shards choose alike.
    let stems: HashSet<&str> = inputs.files.keys().map(|name| stem(&name[DATA.len()..])).collect();
    let is_input = |part: &str| {
        let numbered = part.rsplit_once('-').filter(|(_, index)| index.parse::<u32>().is_ok());
        stems.contains(part) || numbered.is_some_and(|(stem, _)| stems.contains(stem))
    };
    let files = folder.data().list_names(&folder.cancel)?;
    let parts = || files.iter().map(|file| part_of(file)).chain([stem(claimed)]);
    let with_prefix = parts().filter(|part| part.strip_prefix(DATA).is_some_and(is_input)).count();
    Ok(with_prefix > parts().filter(|part| is_input(part)).count())
}
