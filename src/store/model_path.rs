//! The name of a tokenizer, of weights or of a model's folder, which are read whole and may be on the Hub.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io;
use std::path::PathBuf;

use super::failure::unless_missing;
use super::hub::{self, HubPath};
use super::slash_path;

#[derive(Clone, Debug)]
pub enum ModelPath {
    Local(PathBuf),
    /// A folder is told by its spelling, so that a cached model needs no request: it is a repository, or ends in `/`.
    Hub {
        path: HubPath,
        is_folder: bool,
    },
}

pub struct ModelFile {
    pub bytes: Vec<u8>,
    /// For a file on the Hub, the commit that it is from.
    pub commit: Option<String>,
}

impl ModelPath {
    /// `local` is what `as_written` means unless it is an `hf://` URL.
    pub fn parse(as_written: &str, local: PathBuf) -> io::Result<Self> {
        match as_written.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("hf") => {
                let path = HubPath::parse(rest)?;
                Ok(Self::Hub { is_folder: path.path.is_empty() || rest.ends_with('/'), path })
            }
            _ => Ok(Self::Local(local)),
        }
    }

    /// The model that is called `NAME` or `OWNER/NAME` on the Hub, if `name` has that form.
    pub fn of_hub_name(name: &str) -> Option<Self> {
        hub::is_repo_name(name).then(|| Self::Hub { path: HubPath::of_model(name), is_folder: true })
    }

    /// A local path has no revisions, and stays as it is.
    pub fn with_revision(self, revision: Option<&str>) -> io::Result<Self> {
        Ok(match (self, revision) {
            (Self::Hub { path, is_folder }, Some(revision)) => {
                Self::Hub { path: path.with_revision(revision)?, is_folder }
            }
            (other, _) => other,
        })
    }

    pub fn is_folder(&self) -> bool {
        match self {
            Self::Local(path) => path.is_dir(),
            Self::Hub { is_folder, .. } => *is_folder,
        }
    }

    /// A file below this folder.
    pub fn join(&self, name: &str) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.join(name)),
            Self::Hub { path, .. } => Self::Hub { path: path.join(name), is_folder: false },
        }
    }

    /// `pins` has the commit that each revision on the Hub first resolved to, and gets those that it lacks.
    pub fn read(&self, pins: &mut BTreeMap<String, String>) -> io::Result<ModelFile> {
        Ok(match self {
            Self::Local(path) => ModelFile { bytes: std::fs::read(path)?, commit: None },
            Self::Hub { path, .. } => {
                let (commit, bytes) = hub::download(path, pins)?;
                ModelFile { bytes, commit: Some(commit) }
            }
        })
    }

    /// For a file beside one that has been read with the same `pins`.
    pub fn read_if_present(&self, pins: &mut BTreeMap<String, String>) -> io::Result<Option<Vec<u8>>> {
        match self {
            Self::Local(path) => unless_missing(std::fs::read(path)),
            Self::Hub { path, .. } => hub::download_if_present(path, pins),
        }
    }

    /// The folder that it is in, if the file is called `name`.
    pub fn folder_of(&self, name: &str) -> Option<Self> {
        match self {
            Self::Local(path) => path.parent().filter(|_| path.ends_with(name)).map(|it| Self::Local(it.to_owned())),
            Self::Hub { path, .. } => {
                let (folder, file) = slash_path::split(&path.path);
                (file == name).then(|| Self::Hub { path: path.with_path(folder), is_folder: true })
            }
        }
    }

    /// A name that gives `file` again without any pins. `file` must have been read from this path.
    pub fn exact_name(&self, file: &ModelFile) -> String {
        match (self, &file.commit) {
            (Self::Hub { path, .. }, Some(commit)) => path.url_at(commit),
            _ => self.to_string(),
        }
    }
}

impl Display for ModelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::Hub { path, .. } => path.fmt(f),
        }
    }
}
