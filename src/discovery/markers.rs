//! Finds the folders that have a table of contents, among those that a path covers and those that it lies in.
//!
//! Below the path, the names in its listing show them, so a store gets no request for each folder. [`enclosing`] looks
//! above it.

use std::collections::{BTreeMap, BTreeSet};

use super::path_glob::PathGlob;
use super::table_format::{TABLE_FORMATS, TableFormat};
use super::{datasets, enclosing, output};
use crate::error::Result;
use crate::store::{FindOptions, FoundFiles, Location};

#[derive(Clone, Copy)]
pub enum Kind {
    Table(&'static TableFormat),
    Output,
    DatasetDict,
    SavedDataset,
    DatasetCache,
}

/// A folder that is a table, or that may have a table of contents of another kind.
pub struct Marker {
    pub kind: Kind,
    pub folder: Location,
    /// What the names of the listed files that lie in `folder` start with. It is empty or ends in a slash.
    pub prefix: String,
    /// The path from `folder` down to `prefix`, in the same form. It is empty unless the path leads into `folder`.
    pub inner: String,
}

/// The markers that concern a file which the path does not ask for by name. Outer folders come before inner ones.
pub fn find(found: &FoundFiles, glob: &PathGlob, options: &FindOptions) -> Result<Vec<Marker>> {
    let search = Search { found, glob, options };
    let mut markers = Vec::new();
    for (prefix, folder) in entrances(found)?.into_iter().filter(|(prefix, _)| search.takes(prefix)) {
        markers.extend(enclosing::markers(&folder, prefix, options.cancel)?);
    }
    search.look_for_tables(&mut markers)?;
    search.look_for_listings(&mut markers);
    markers.retain(|marker| !options.except.iter().any(|own| output::metadata(&marker.folder).is_within(own)));
    // The sort is stable, so the markers of one folder stay in the order in which they take precedence.
    markers.sort_by(|a, b| a.prefix.cmp(&b.prefix));
    Ok(markers)
}

/// The folders that would be outputs with splits, to judge by names: the path finds files in a folder of their `data/`.
pub fn above_data_folders(found: &FoundFiles) -> Result<Vec<Marker>> {
    let is_data = |name: &str| Some(name) == output::DATA.strip_suffix('/');
    let mut markers = Vec::new();
    for (prefix, folder) in entrances(found)? {
        if is_data(folder.file_name()) && names_below(found, prefix).any(|name| name[prefix.len()..].contains('/')) {
            let (folder, prefix, inner) = (folder.parent(), prefix.to_owned(), output::DATA.to_owned());
            markers.push(Marker { kind: Kind::Output, folder, prefix, inner });
        }
    }
    let below =
        names_below(found, "").flat_map(components).filter(|(_, name, rest)| is_data(name) && rest.contains('/'));
    let prefixes: BTreeSet<&str> = below.map(|(prefix, ..)| prefix).collect();
    markers.extend(prefixes.into_iter().map(|prefix| marker_below(found, Kind::Output, prefix)));
    Ok(markers)
}

/// The names of the files directly in the folder `prefix`.
pub fn files_in<'a>(found: &'a FoundFiles, prefix: &'a str) -> Vec<&'a str> {
    names_below(found, prefix).map(|name| &name[prefix.len()..]).filter(|name| !name.contains('/')).collect()
}

/// The names that the path selects and that start with `prefix`, whatever their suffix.
fn names_below<'a>(found: &'a FoundFiles, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    let files = &found.files[found.files.partition_point(|(name, _)| name.as_str() < prefix)..];
    let ignored = &found.ignored[found.ignored.partition_point(|name| name.as_str() < prefix)..];
    let is_below = move |name: &&str| name.starts_with(prefix);
    let files = files.iter().map(|(name, _)| name.as_str()).take_while(is_below);
    files.chain(ignored.iter().map(String::as_str).take_while(is_below))
}

/// Each component of `name`, with the text before it and the text after its slash.
fn components(name: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    let starts = std::iter::once(0).chain(name.match_indices('/').map(|(at, _)| at + 1));
    starts.map(move |start| {
        let (component, rest) = name[start..].split_once('/').unwrap_or((&name[start..], ""));
        (&name[..start], component, rest)
    })
}

struct Search<'a> {
    found: &'a FoundFiles,
    glob: &'a PathGlob,
    options: &'a FindOptions<'a>,
}

impl<'a> Search<'a> {
    fn all_components(&self) -> impl Iterator<Item = (&'a str, &'a str, &'a str)> + use<'a> {
        names_below(self.found, "").chain(self.found.skipped.iter().map(String::as_str)).flat_map(components)
    }

    /// Whether the path takes the folder `prefix` as a whole, or a file in it that it does not ask for by name.
    fn takes(&self, prefix: &str) -> bool {
        let is_hidden = |(_, name, _): (&str, &str, &str)| name.starts_with(['.', '_']);
        names_below(self.found, prefix).any(|name| !self.glob.asks_for(name))
            || (self.glob.covers(prefix) && !components(prefix).any(is_hidden))
    }

    fn look_for_tables(&self, markers: &mut Vec<Marker>) -> Result<()> {
        for format in &TABLE_FORMATS {
            // For each folder, whether a name has shown it to be a table. A folder that was not entered shows none.
            let mut folders: BTreeMap<&str, bool> = BTreeMap::new();
            for (prefix, name, rest) in self.all_components() {
                let log = format.log.as_ref().filter(|log| log.folder == name);
                if (format.is_own_file)(name) || log.is_some_and(|log| !rest.is_empty() && (log.has_file)(rest)) {
                    folders.insert(prefix, true);
                } else if log.is_some() && rest.is_empty() {
                    folders.entry(prefix).or_default();
                }
            }
            for (prefix, is_certain) in folders.into_iter().filter(|(prefix, _)| self.takes(prefix)) {
                let marker = marker_below(self.found, Kind::Table(format), prefix);
                if is_certain || format.has_log_in(&marker.folder, self.options.cancel)? {
                    markers.push(marker);
                }
            }
        }
        Ok(())
    }

    fn look_for_listings(&self, markers: &mut Vec<Marker>) {
        let kinds = [
            (output::METADATA, Kind::Output),
            (datasets::DICT_FILE, Kind::DatasetDict),
            (datasets::STATE_FILE, Kind::SavedDataset),
            (datasets::INFO_FILE, Kind::DatasetCache),
        ];
        for (marker_name, kind) in kinds {
            let marked = self.all_components().filter(|(_, name, _)| *name == marker_name);
            let folders: BTreeSet<&str> = marked.map(|(prefix, ..)| prefix).collect();
            let applies = |prefix: &&str| match kind {
                Kind::Output => self.takes(prefix) || self.takes(&format!("{prefix}{}", output::DATA)),
                Kind::DatasetDict => self.takes(prefix),
                // Other programs use these names too, and reading every such file would cost a request for each.
                _ => self.takes(prefix) && datasets::may_be_dataset(&files_in(self.found, prefix), marker_name),
            };
            markers.extend(folders.into_iter().filter(applies).map(|prefix| marker_below(self.found, kind, prefix)));
        }
    }
}

fn marker_below(found: &FoundFiles, kind: Kind, prefix: &str) -> Marker {
    let folder = match prefix.trim_end_matches('/') {
        "" => found.root.clone(),
        name => found.root.join(name),
    };
    Marker { kind, folder, prefix: prefix.to_owned(), inner: String::new() }
}

/// The folders at which the path may enter a table part way down, by their prefix: the root, and linked folders.
fn entrances(found: &FoundFiles) -> Result<Vec<(&str, Location)>> {
    let root = &found.root;
    let mut entrances = vec![("", root.absolute()?)];
    if let Location::Local(path) = root.absolute()? {
        let folders: BTreeSet<&str> = names_below(found, "").flat_map(components).map(|part| part.0).collect();
        for prefix in folders {
            let folder = path.join(prefix.trim_end_matches('/'));
            if prefix.is_empty() || folder.is_symlink() {
                let target = folder.canonicalize().ok().filter(|target| *target != folder);
                entrances.extend(target.map(|target| (prefix, Location::Local(target))));
            }
        }
    }
    Ok(entrances)
}
