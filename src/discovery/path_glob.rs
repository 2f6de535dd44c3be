//! What a path says about the files below it: whether it asks for them by name, or only selects their folder.

use std::path::Path;

use glob::{MatchOptions, Pattern};

use crate::error::{Error, Result};
use crate::store::{FoundFiles, Location, is_pattern, slash_path};

/// Names are relative to the path's fixed prefix.
pub enum PathGlob {
    File,
    Folder,
    /// `names_files` is false if the last component is only wildcards: `table/*` says no more than `table/` does.
    Glob {
        pattern: Pattern,
        names_files: bool,
    },
}

impl PathGlob {
    pub fn new(base: &Path, as_written: &str, found: &FoundFiles) -> Result<Self> {
        let components: Vec<&str> = as_written.split('/').collect();
        // A local name such as `data[1]` is taken literally if it exists.
        let is_literal = |at: usize| !Location::is_url(as_written) && base.join(components[..=at].join("/")).exists();
        let start = (0..components.len()).find(|&at| is_pattern(components[at]) && !is_literal(at));
        let found_only_itself = matches!(&found.files[..], [(name, _)] if components.last() == Some(&name.as_str()))
            && found.skipped.is_empty()
            && found.ignored.is_empty();
        let Some(start) = start.filter(|_| !found_only_itself) else {
            return Ok(if found_only_itself { Self::File } else { Self::Folder });
        };
        let patterns: Vec<&str> = components[start..].iter().copied().filter(|part| !part.is_empty()).collect();
        let names_files = patterns.last().is_some_and(|last| last.contains(|c| c != '*'));
        let pattern = Pattern::new(&patterns.join("/"))
            .map_err(|error| Error::usage(format!("`{as_written}` is not a valid glob: {}", error.msg)))?;
        Ok(Self::Glob { pattern, names_files })
    }

    /// Whether the path picks this file by its own name, as `table/*.parquet` does and `tables/*` does not.
    pub fn asks_for(&self, name: &str) -> bool {
        match self {
            Self::File => true,
            Self::Folder => false,
            Self::Glob { pattern, names_files } => *names_files && matches(pattern, name),
        }
    }

    pub fn names_files(&self) -> bool {
        matches!(self, Self::Glob { names_files: true, .. })
    }

    /// Whether a glob spells out `folder` in the name `{above}{folder}/{below}`, and does not reach it by a wildcard.
    pub fn names_folder(&self, above: &str, folder: &str, below: &str) -> bool {
        let Self::Glob { pattern, .. } = self else { return false };
        // The same word may stand for a folder at another depth. Then the glob also covers any other name at this one.
        pattern.as_str().split('/').any(|component| component == folder)
            && !self.covers(&format!("{above}{folder}{folder}/{below}"))
    }

    /// Whether the path covers this file or folder, which need not exist.
    pub fn covers(&self, name: &str) -> bool {
        match self {
            Self::File => false,
            Self::Folder => true,
            Self::Glob { pattern, .. } => {
                slash_path::ancestors(name).any(|folder| matches(pattern, folder))
                    || matches(pattern, name.trim_end_matches('/'))
            }
        }
    }
}

fn matches(pattern: &Pattern, name: &str) -> bool {
    pattern.matches_with(name, MatchOptions { require_literal_separator: true, ..MatchOptions::new() })
}
