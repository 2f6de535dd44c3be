//! What to tell a user whose file lacks the tensor that a stage wants.
//!
//! The advice must be something that the pipeline can follow. So a near name is suggested only for a name that the user
//! wrote, and `prefix` only to a stage that has that key.

use super::tensor::list;
use super::{FileContent, TensorFile};
use crate::plan::suggestion_clause;

impl TensorFile {
    /// The values of `prefix` under which the file has a tensor called `name`.
    pub fn layers_with(&self, name: &str) -> Vec<String> {
        let layer = |full_name: &String| Some(full_name.strip_suffix(name)?.strip_suffix('.')?.to_owned());
        self.names().iter().filter_map(layer).collect()
    }

    /// The error for a tensor whose name the op fixes, such as `weight`.
    pub(super) fn missing(&self, name: &str) -> String {
        let lacks = format!("it has no tensor `{}`", self.full_name(name));
        if !matches!(self.content, FileContent::Safetensors { .. }) {
            return format!("{lacks}; use a safetensors file, whose tensors have names");
        }
        let layers = self.layers_with(name);
        match self.prefix.as_deref() {
            Some(_) if self.names().iter().any(|other| other == name) && layers.is_empty() => {
                format!("{lacks}, but it has `{name}`; remove `prefix`")
            }
            Some(prefix) if !layers.is_empty() => {
                let nearest = prefix
                    .strip_suffix('.')
                    .map(|written| suggestion_clause(written, layers.iter().map(String::as_str)));
                format!(
                    "{lacks}; the layers that `prefix` can pick are {}{}",
                    list(&layers),
                    nearest.unwrap_or_default()
                )
            }
            _ => format!("{lacks}, only {}; save the one that you mean as `{name}`", self.shapes(&self.names())),
        }
    }

    /// The error for a matrix that the user named with `column`.
    pub(super) fn missing_matrix(&self, written: &str) -> String {
        if !matches!(self.content, FileContent::Safetensors { .. }) {
            return "a .npy file has one matrix, with no name; remove `column`".to_owned();
        }
        let mut matrices = self.names();
        matrices.retain(|name| self.shape(name).len() == 2);
        let nearest = suggestion_clause(written, matrices.iter().map(String::as_str));
        format!(
            "it has no tensor `{written}`; the matrices that `column` can pick are {}{nearest}",
            self.shapes(&matrices)
        )
    }

    fn shape(&self, full_name: &str) -> &[usize] {
        let FileContent::Safetensors { metadata, .. } = &self.content else { return &[] };
        metadata.info(full_name).map_or(&[], |info| &info.shape)
    }

    /// Lists tensors with their shapes, which often say more than their names do.
    fn shapes(&self, names: &[String]) -> String {
        list(&names.iter().map(|name| format!("{name} {:?}", self.shape(name))).collect::<Vec<_>>())
    }
}
