//! Keeps the held-out splits of a rocpipe output out of a selection, unless the path names their folder.
//!
//! This holds for globs too, even for those that ask for files by name and so bypass the table of contents. Otherwise
//! `out/data/*/*.parquet` would put the validation rows into a training set.

use std::collections::BTreeSet;

use super::markers::Marker;
use super::path_glob::PathGlob;
use super::{Selection, output};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::sink::TRAIN_NAME;

/// `markers` are of the folders that may be outputs, and whose `data/` has folders that the path reaches.
pub fn keep_train(markers: &[Marker], glob: &PathGlob, selection: &mut Selection, cancel: &Cancel) -> Result<()> {
    let (mut held_out_folder, mut train_of_root) = (None, None);
    for marker in markers {
        let splits = output::splits(&marker.folder, cancel)?;
        if splits.is_empty() {
            continue;
        }
        let data = format!("{}{}", marker.prefix, &output::DATA[marker.inner.len()..]);
        let held_out = leave_out(&data, &splits, glob, selection);
        if let Some(split) = held_out.first() {
            held_out_folder = Some(marker.folder.join(&format!("{}{split}", output::DATA)));
        }
        if marker.prefix.is_empty() {
            train_of_root = Some(format!("{data}{TRAIN_NAME}/"));
        }
        selection.held_out.extend(held_out);
    }
    if let Some(folder) = held_out_folder.filter(|_| selection.files.is_empty() && selection.ignored.is_empty()) {
        return Err(Error::usage(format!(
            "the path gives only held-out rows; to read those, name their folder: {folder}"
        )));
    }
    if let Some(train) = train_of_root.filter(|_| matches!(glob, PathGlob::Folder)) {
        move_root(&train, selection);
    }
    Ok(())
}

/// Removes the held-out files whose names start with `data`, and returns their splits.
fn leave_out(data: &str, splits: &BTreeSet<String>, glob: &PathGlob, selection: &mut Selection) -> BTreeSet<String> {
    let mut held_out = BTreeSet::new();
    let mut keeps = |name: &str| {
        let Some((split, rest)) = name.strip_prefix(data).and_then(|below| below.split_once('/')) else { return true };
        let is_kept = split == TRAIN_NAME || !splits.contains(split) || glob.names_folder(data, split, rest);
        held_out.extend((!is_kept).then(|| split.to_owned()));
        is_kept
    };
    selection.files.retain(|(name, _)| keeps(name));
    selection.unlisted.retain(|name| keeps(name));
    selection.ignored.retain(|name| keeps(name));
    held_out
}

/// Names the files from the folder `train`, as if the path had named it, so that their outputs are not in a `train/`.
fn move_root(train: &str, selection: &mut Selection) {
    if selection.files.iter().all(|(name, _)| name.starts_with(train)) {
        selection.files.iter_mut().for_each(|(name, _)| name.replace_range(..train.len(), ""));
        selection.root = selection.root.join(train.trim_end_matches('/'));
        selection.is_output = false;
    }
}
