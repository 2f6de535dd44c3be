//! A folder's table of contents, and how it is matched with the files that are there.

use std::collections::{BTreeMap, HashSet};

use super::markers::Marker;
use super::path_glob::PathGlob;
use super::{NamedFile, Selection};
use crate::error::{Error, Result};
use crate::store::{Entry, FindOptions, Location, slash_path};

/// Names are relative to the folder that has the table of contents.
pub struct Contents {
    /// The file that holds it.
    pub source: Location,
    /// In the order of their rows.
    pub files: Vec<ListedFile>,
    /// What becomes of a file that is not among `files`.
    pub others: fn(&str) -> Unlisted,
}

pub struct ListedFile {
    pub name: String,
    /// `None` if the table of contents gives no size.
    pub bytes: Option<u64>,
}

pub enum Unlisted {
    /// It may hold rows, so the user is told that it is left out.
    LeftOut,
    /// It only describes the data.
    Metadata,
    /// The table of contents has no say over it.
    Read,
}

impl Contents {
    /// Adds to `selection` the listed files that the path covers. `present` is what was found under the marker.
    pub fn apply(
        self,
        marker: &Marker,
        mut present: BTreeMap<String, Result<Entry>>,
        glob: &PathGlob,
        options: &FindOptions,
        selection: &mut Selection,
    ) -> Result<()> {
        self.check_names()?;
        for listed in &self.files {
            let Some(below) = listed.name.strip_prefix(&marker.inner) else { continue };
            let name = format!("{}{below}", marker.prefix);
            let file = match present.remove(&name) {
                Some(file) => file,
                None if !options.wants(below) || !glob.covers(&name) => continue,
                // A listing leaves out hidden names, and a table of contents may have those.
                None => selection.root.join(&name).lookup()?.ok_or_else(|| {
                    Error::input(selection.root.join(&name), format!("it is missing, though {} lists it", self.source))
                }),
            };
            selection.files.push((name, file.and_then(|entry| self.check_size(listed, entry))));
        }
        for (name, file) in present {
            self.place_unlisted((name, file), marker, glob, selection);
        }
        Ok(())
    }

    fn place_unlisted(&self, file: NamedFile, marker: &Marker, glob: &PathGlob, selection: &mut Selection) {
        let name = &file.0;
        match (self.others)(&format!("{}{}", marker.inner, &name[marker.prefix.len()..])) {
            _ if glob.asks_for(name) => selection.files.push(file),
            Unlisted::Read => selection.files.push(file),
            Unlisted::LeftOut => selection.unlisted.push(file.0),
            Unlisted::Metadata => {}
        }
    }

    /// Each name must be that of a different file below the folder.
    fn check_names(&self) -> Result<()> {
        let mut seen = HashSet::new();
        for ListedFile { name, .. } in &self.files {
            if !slash_path::is_plain(name) {
                return Err(Error::input(&self.source, format!("it lists `{name}`, which is no file in its folder")));
            }
            if !seen.insert(name) {
                return Err(Error::input(&self.source, format!("it lists `{name}` twice")));
            }
        }
        Ok(())
    }

    fn check_size(&self, listed: &ListedFile, entry: Entry) -> Result<Entry> {
        let Some(bytes) = listed.bytes.filter(|&bytes| bytes != entry.size) else { return Ok(entry) };
        Err(Error::input(&entry.location, format!("it has {} bytes, but {} says {bytes}", entry.size, self.source)))
    }
}
