//! Reads the manifest of a rocpipe output, as far as it says which files are the dataset.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::contents::{Contents, ListedFile, Unlisted};
use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::store::Location;

pub const METADATA: &str = "_rocpipe";
pub const DATA: &str = "data/";

/// The newest format version of the manifest that is understood here.
pub const MANIFEST_VERSION: u32 = 1;

/// What to do about an output whose manifest does not say that it is complete.
#[derive(Clone, Copy, PartialEq)]
pub enum Unfinished {
    /// Whatever was made from it would look complete, and lack rows.
    Refuse,
    /// Takes the data files that are there so far, except those that the manifest disowns.
    Read,
}

#[derive(Default, Deserialize)]
struct Manifest {
    complete: bool,
    files: Vec<ManifestFile>,
    stale: Vec<String>,
    damaged: Vec<String>,
    foreign: Vec<String>,
    #[serde(default)]
    splits: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct ManifestFile {
    name: String,
    bytes: u64,
    split: Option<String>,
}

pub fn metadata(output: &Location) -> Location {
    output.join(METADATA)
}

pub fn manifest_location(output: &Location) -> Location {
    metadata(output).join("manifest.json")
}

/// A folder has a claim before it has a manifest, and keeps it if the manifest is deleted.
pub fn is_output(folder: &Location, cancel: &Cancel) -> Result<bool> {
    Ok(!metadata(folder).join("claims").list_names(cancel)?.is_empty() || manifest_location(folder).lookup()?.is_some())
}

/// `None` if `folder` is no output.
pub fn contents(folder: &Location, unfinished: Unfinished, cancel: &Cancel) -> Result<Option<Contents>> {
    let source = manifest_location(folder);
    let (manifest, why) = match source.contents()?.map(|text| parse(&text)) {
        Some(Ok(manifest)) => {
            (manifest, "its manifest says that it is not complete. Run its pipeline to the end".into())
        }
        Some(Err(why)) => (Manifest::default(), why),
        None if is_output(folder, cancel)? => {
            (Manifest::default(), "it has no manifest to say that it is complete. Run its pipeline again".into())
        }
        None => return Ok(None),
    };
    let listed = |name: String, bytes| ListedFile { name: format!("{DATA}{name}"), bytes };
    let files = if manifest.complete {
        manifest.files.into_iter().map(|file| listed(file.name, Some(file.bytes))).collect()
    } else if unfinished == Unfinished::Read {
        // A run commits files long before it writes the manifest again.
        let mut disowned = [manifest.stale, manifest.damaged, manifest.foreign].concat();
        let mut names = folder.join(DATA).list_names(cancel)?;
        disowned.sort();
        names.sort();
        names.into_iter().filter(|name| disowned.binary_search(name).is_err()).map(|name| listed(name, None)).collect()
    } else {
        return Err(Error::input(folder, format!("it is the output of a rocpipe pipeline, and {why}")));
    };
    // Only a glob that spells them out finds the files in `_rocpipe/`, such as the lists of bad rows.
    let others = |name: &str| if name.starts_with('_') { Unlisted::Read } else { Unlisted::LeftOut };
    Ok(Some(Contents { source, files, others }))
}

/// The names of the splits of `folder`. There are none if it is no output, or if only its data may be read.
pub fn splits(folder: &Location, cancel: &Cancel) -> Result<BTreeSet<String>> {
    let text = match manifest_location(&folder.with_cancel(cancel)).contents() {
        Err(error) if [ErrorKind::PermissionDenied, ErrorKind::NotADirectory].iter().any(|&kind| error.is_io(kind)) => {
            return Ok(BTreeSet::new());
        }
        text => text?,
    };
    match text.and_then(|text| parse(&text).ok()) {
        Some(Manifest { splits, files, .. }) => {
            Ok(splits.into_keys().chain(files.into_iter().filter_map(|file| file.split)).collect())
        }
        None => claimed_splits(folder, cancel),
    }
}

/// The keys of `split` in the latest claim, which an output has before its first data file and its manifest.
fn claimed_splits(folder: &Location, cancel: &Cancel) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Claim {
        settings: BTreeMap<String, IgnoredAny>,
    }
    let claims = metadata(folder).join("claims");
    let names = claims.list_names(cancel)?;
    let latest =
        names.iter().max_by_key(|name| name.strip_suffix(".json").and_then(|number| number.parse::<u64>().ok()));
    let text = latest.map(|name| claims.join(name).contents()).transpose()?.flatten();
    let claim = text.and_then(|text| serde_json::from_slice::<Claim>(&text).ok());
    let keys = claim.into_iter().flat_map(|claim| claim.settings.into_keys());
    Ok(keys.filter_map(|key| Some(key.strip_prefix("output.split.")?.to_owned())).collect())
}

/// The error says what is wrong with the output, and what to do.
fn parse(text: &[u8]) -> Result<Manifest, String> {
    #[derive(Deserialize)]
    struct Version {
        version: u32,
    }
    let damaged = |error| format!("its manifest is damaged ({error}). Run its pipeline again");
    match serde_json::from_slice(text).map_err(damaged)? {
        Version { version: ..=MANIFEST_VERSION } => serde_json::from_slice(text).map_err(damaged),
        Version { version } => Err(format!("its manifest has the newer format version {version}. Upgrade rocpipe")),
    }
}
