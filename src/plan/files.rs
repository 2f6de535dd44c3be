//! Reads the files that a pipeline names, such as weights. They may be local or on the Hugging Face Hub.

use std::io;
use std::path::PathBuf;

use super::table::Table;
use crate::error::Error;
use crate::store::{self, ModelPath};

impl Table<'_> {
    /// Like [`Table::path`], but also takes an `hf://` URL.
    pub fn model_path(&self, key: &str) -> Option<ModelPath> {
        let local = self.path(key)?;
        let parsed = ModelPath::parse(&self.unrecorded::<String>(key)?, local);
        parsed.map_err(|error| self.mistake(key, "this URL cannot be used", error.to_string())).ok()
    }

    /// Reads the file that the required `key` names, and records its contents. The path is for messages.
    pub fn read(&self, key: &str) -> Option<(PathBuf, Vec<u8>)> {
        let path = self.model_path(key)?;
        let file = path.read(&mut self.document().pins());
        let file = file.map_err(|error| self.unreadable(key, format!("cannot read {path}"), error)).ok()?;
        self.record_content(key, &file.bytes);
        Some((path.to_string().into(), file.bytes))
    }

    /// Reports that the file which `key` names cannot be read. That is the pipeline's mistake unless the Hub is down.
    pub fn unreadable(&self, key: &str, title: String, cause: io::Error) {
        self.mistake(key, &title, cause.to_string());
        if store::is_outage(&cause) {
            self.document().blame_outage(Error::unavailable(title).caused_by(cause));
        }
    }
}
