//! Decides which of the files under a path are the dataset.
//!
//! Some folders have a table of contents, and hold files that it no longer lists. Reading those would give deleted or
//! doubled rows. So [`select`] takes what [`store::find`](crate::store::find) listed, and looks for the [`markers`] of
//! such folders in it and above it. A [`table_format`] is refused. A folder of the [`datasets`] library or a rocpipe
//! [`output`] gives the files in its [`contents`]. Files that a [`path_glob`] asks for by name are read in any case,
//! unless they are in the held-out [`splits`] of an output.

mod contents;
mod datasets;
mod enclosing;
mod markers;
mod output;
mod path_glob;
mod splits;
mod table_format;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use self::contents::Contents;
use self::markers::{Kind, Marker};
pub use self::output::{MANIFEST_VERSION, Unfinished, manifest_location};
use self::path_glob::PathGlob;
use crate::error::Result;
use crate::source;
use crate::store::{Entry, FindOptions, FoundFiles, Location};

/// A file by its name below the root. An error stands for a file that cannot be opened.
pub type NamedFile = (String, Result<Entry>);

/// The files that a path stands for.
pub struct Selection {
    /// The folder, the file's folder, or the glob's fixed prefix. For an output that has splits, it is its `data/train`.
    pub root: Location,
    /// Sorted by name, except that the files of a table of contents are in its order.
    pub files: Vec<NamedFile>,
    /// Files whose suffix is not wanted.
    pub ignored: Vec<String>,
    /// Data files that their folder's table of contents does not list.
    pub unlisted: Vec<String>,
    /// The splits of rocpipe outputs that are left out, because the path does not name their folder.
    pub held_out: BTreeSet<String>,
    /// Whether `root` is a rocpipe output, and was read through its manifest.
    pub is_output: bool,
    /// For a path on the Hub, its revision and the commit that was listed.
    pub pins: BTreeMap<String, String>,
}

impl Selection {
    /// Beside other data, a file such as `dataset_info.json` describes that data and is not part of it.
    pub fn ignore_metadata(&mut self) {
        if self.files.iter().any(|(name, _)| !source::may_be_metadata(name)) {
            let metadata = self.files.extract_if(.., |(name, _)| source::may_be_metadata(name));
            self.ignored.extend(metadata.map(|(name, _)| name));
        }
    }
}

/// `found` is what `store::find` gave for `base`, `as_written` and `options`. A table format is an `Error::Usage`.
pub fn select(
    mut found: FoundFiles,
    base: &Path,
    as_written: &str,
    options: &FindOptions,
    unfinished: Unfinished,
) -> Result<Selection> {
    let glob = PathGlob::new(base, as_written, &found)?;
    let mut tables: Vec<(Marker, Contents)> = Vec::new();
    for marker in markers::find(&found, &glob, options)? {
        options.cancel.check()?;
        // The outermost table of contents decides for all that is below it.
        if tables.last().is_some_and(|(outer, _)| marker.prefix.starts_with(&outer.prefix)) {
            continue;
        }
        let contents = match marker.kind {
            Kind::Table(format) => return Err(format.refusal(&marker.folder)),
            Kind::Output => output::contents(&marker.folder, unfinished, options.cancel)?,
            Kind::DatasetDict => datasets::dict_contents(&marker.folder)?,
            Kind::SavedDataset => datasets::saved_contents(&marker.folder)?,
            Kind::DatasetCache => datasets::cache_contents(&marker.folder, &markers::files_in(&found, &marker.prefix))?,
        };
        tables.extend(contents.map(|contents| (marker, contents)));
    }

    // A look for splits costs a request, so a folder gets one only if the listing cannot have shown what it is.
    let mut may_have_splits = markers::above_data_folders(&found)?;
    let is_known_output = |folder: &Marker| {
        tables.iter().any(|(marker, _)| matches!(marker.kind, Kind::Output) && marker.prefix == folder.prefix)
    };
    may_have_splits.retain(|folder| glob.names_files() || is_known_output(folder));

    let mut all: Vec<NamedFile> = found.files.drain(..).map(|(name, entry)| (name, Ok(entry))).collect();
    all.extend(found.unreadable.drain(..).map(|(name, error)| (name, Err(error))));
    all.sort_by(|a, b| a.0.cmp(&b.0));
    let is_root = |marker: &Marker| marker.prefix.is_empty() && marker.inner.is_empty();
    let is_output = tables.iter().any(|(marker, _)| matches!(marker.kind, Kind::Output) && is_root(marker));
    let FoundFiles { root, ignored, pins, .. } = found;
    let files = Vec::with_capacity(all.len());
    let mut selection =
        Selection { root, files, ignored, unlisted: Vec::new(), held_out: BTreeSet::new(), is_output, pins };

    let mut rest = all.into_iter().peekable();
    for (marker, contents) in tables {
        selection.files.extend(std::iter::from_fn(|| rest.next_if(|(name, _)| *name < marker.prefix)));
        let present = std::iter::from_fn(|| rest.next_if(|(name, _)| name.starts_with(&marker.prefix)));
        contents.apply(&marker, present.collect(), &glob, options, &mut selection)?;
    }
    selection.files.extend(rest);
    splits::keep_train(&may_have_splits, &glob, &mut selection, options.cancel)?;
    Ok(selection)
}
