//! Finds the file that a tokenizer's name means: a file or a model folder, here or on the Hugging Face Hub.

use std::io;
use std::path::Path;

use crate::plan::Pins;
use crate::store::{ModelFile, ModelPath};

/// The tokenizer's file in a model folder or a Hub repository.
const FILE_NAME: &str = "tokenizer.json";

pub struct TokenizerFile {
    /// The file as messages name it.
    pub name: String,
    /// An absolute path, a Hub name or an `hf://` URL, by which the file can be found again.
    pub location: String,
    pub bytes: Vec<u8>,
    /// For a file on the Hub, the commit that it is from.
    pub commit: Option<String>,
    /// The model's folder, if the file has the name that it has in one.
    pub(super) folder: Option<ModelPath>,
}

/// What could not be read, and why.
pub struct TokenizerFileError {
    pub title: String,
    pub cause: io::Error,
}

impl TokenizerFile {
    /// Reads `path`, which is where `name` would be on this machine, or else downloads `name` from the Hub.
    ///
    /// `pins` remembers the commit that each Hub name resolved to, so that a resumed run gets the same file.
    pub fn read(name: &str, path: &Path, revision: Option<&str>, pins: &mut Pins) -> Result<Self, TokenizerFileError> {
        let is_file_name = [".json", ".dat", ".tiktoken", ".model"].iter().any(|suffix| name.ends_with(suffix));
        if let Some(model) = ModelPath::of_hub_name(name).filter(|_| !is_file_name && !path.exists()) {
            let fetched =
                model.with_revision(revision).and_then(|model| Ok((model.join(FILE_NAME).read(pins)?, model)));
            let title = format!("cannot get `{name}` from the Hugging Face Hub, and there is no such file");
            let (ModelFile { bytes, commit }, model) = fetched.map_err(|cause| TokenizerFileError { title, cause })?;
            return Ok(Self {
                name: format!("{name}/{FILE_NAME}"),
                location: name.into(),
                bytes,
                commit,
                folder: Some(model),
            });
        }
        let named = ModelPath::parse(name, path.to_owned()).and_then(|named| named.with_revision(revision));
        let named = named.map_err(|cause| TokenizerFileError { title: "this URL cannot be used".into(), cause })?;
        let path = if named.is_folder() { named.join(FILE_NAME) } else { named };
        let mut read = || {
            let file = path.read(pins)?;
            let location = match &path {
                ModelPath::Local(path) => std::path::absolute(path)?.display().to_string(),
                ModelPath::Hub { .. } => path.exact_name(&file),
            };
            let folder = path.folder_of(FILE_NAME);
            Ok(Self { name: path.to_string(), location, bytes: file.bytes, commit: file.commit, folder })
        };
        read().map_err(|cause| TokenizerFileError { title: format!("cannot read {path}"), cause })
    }
}
