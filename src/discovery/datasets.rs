//! The folders of Hugging Face's `datasets` library: what `save_to_disk` writes, and its cache of loaded datasets.
//!
//! `map`, `filter` and `shuffle` put their results beside the data as `cache-*.arrow`, and saving again in fewer shards
//! leaves the old ones behind.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::contents::{Contents, ListedFile, Unlisted};
use crate::error::{Error, Result};
use crate::store::Location;

pub const DICT_FILE: &str = "dataset_dict.json";
pub const STATE_FILE: &str = "state.json";
pub const INFO_FILE: &str = "dataset_info.json";

#[derive(Deserialize)]
struct Dict {
    splits: Vec<String>,
}

#[derive(Deserialize)]
struct State {
    #[serde(rename = "_data_files")]
    data_files: Option<Vec<DataFile>>,
    /// Early versions saved a selection of rows as all of them and a file of row numbers.
    #[serde(rename = "_indices_data_files")]
    indices_files: Option<Vec<DataFile>>,
}

#[derive(Deserialize)]
struct DataFile {
    filename: String,
}

#[derive(Deserialize)]
struct Info {
    dataset_name: Option<String>,
    builder_name: Option<String>,
    splits: Option<BTreeMap<String, Split>>,
}

#[derive(Deserialize)]
struct Split {
    shard_lengths: Option<Vec<u64>>,
}

/// Whether `marker`, in a folder that has `files`, may be the library's. A saved dataset may have lost all its shards.
pub fn may_be_dataset(files: &[&str], marker: &str) -> bool {
    files.iter().any(|name| name.ends_with(".arrow") || (marker == STATE_FILE && *name == INFO_FILE))
}

/// The files of every split of a saved `DatasetDict`.
pub fn dict_contents(folder: &Location) -> Result<Option<Contents>> {
    let source = folder.join(DICT_FILE);
    let Some(Dict { splits }) = read(&source, "splits")? else { return Ok(None) };
    let mut files = Vec::new();
    for split in splits {
        let lacks_state = || Error::input(&source, format!("it lists the split `{split}`, which has no {STATE_FILE}"));
        let names = saved_files(&folder.join(&split))?.ok_or_else(lacks_state)?;
        files.extend(names.into_iter().map(|name| format!("{split}/{name}")));
    }
    Ok(Some(contents(source, files)))
}

/// The files of a saved `Dataset`. `None` if `state.json` is some other program's.
pub fn saved_contents(folder: &Location) -> Result<Option<Contents>> {
    Ok(saved_files(folder)?.map(|files| contents(folder.join(STATE_FILE), files)))
}

/// The files of a dataset that `load_dataset` has prepared, which are named after the dataset and its splits. `None` if
/// the `present` files are just Arrow files that were published with a description.
pub fn cache_contents(folder: &Location, present: &[&str]) -> Result<Option<Contents>> {
    let source = folder.join(INFO_FILE);
    let has_cached_results = present.iter().any(|name| name.starts_with("cache-") && name.ends_with(".arrow"));
    let info = match read::<Info>(&source, "builder_name") {
        Err(Error::Input { .. }) if !has_cached_results => None,
        info => info?,
    };
    let Some(info) = info else { return Ok(None) };
    let Some(dataset) = info.dataset_name.or(info.builder_name) else { return Ok(None) };
    let mut files = Vec::new();
    for (split, Split { shard_lengths }) in info.splits.unwrap_or_default() {
        match shard_lengths.map_or(1, |lengths| lengths.len()) {
            0 | 1 => files.push(format!("{dataset}-{split}.arrow")),
            of => files.extend((0..of).map(|shard| format!("{dataset}-{split}-{shard:05}-of-{of:05}.arrow"))),
        }
    }
    let is_cache = has_cached_results || files.iter().any(|name| present.contains(&name.as_str()));
    Ok(is_cache.then(|| contents(source, files)))
}

fn saved_files(folder: &Location) -> Result<Option<Vec<String>>> {
    let source = folder.join(STATE_FILE);
    let Some(state) = read::<State>(&source, "_data_files")? else { return Ok(None) };
    if state.indices_files.is_some_and(|files| !files.is_empty()) {
        let cause = "it picks rows by a file of indices, which rocpipe does not follow. Load it with the version of \
                     `datasets` that saved it, and save `flatten_indices()` to a new folder";
        return Err(Error::input(source, cause));
    }
    Ok(state.data_files.map(|files| files.into_iter().map(|file| file.filename).collect()))
}

/// `None` if there is no such file, or if it is JSON without `key`, and so not the library's.
fn read<T: DeserializeOwned>(file: &Location, key: &str) -> Result<Option<T>> {
    let Some(text) = file.contents()? else { return Ok(None) };
    let damaged = |error| Error::input(file, format!("it is damaged ({error}); restore it, or save the dataset again"));
    let value: Value = serde_json::from_slice(&text).map_err(damaged)?;
    value.get(key).map(|_| T::deserialize(&value).map_err(damaged)).transpose()
}

fn contents(source: Location, names: Vec<String>) -> Contents {
    let others = |name: &str| match name.rsplit('/').next() {
        Some(DICT_FILE | STATE_FILE | INFO_FILE) => Unlisted::Metadata,
        _ => Unlisted::LeftOut,
    };
    Contents { source, files: names.into_iter().map(|name| ListedFile { name, bytes: None }).collect(), others }
}
