//! The columns that stages make.

use super::Scope;
use crate::batch::ColumnId;
use crate::plan::{ColumnKind, LabelledTokens, Located};

impl Scope<'_> {
    /// Defines a new column, which the stage being built will put in every batch.
    pub fn define(&mut self, name: &Located<String>, kind: ColumnKind) -> Option<ColumnId> {
        if name.value.is_empty() {
            return self.mistake(name, "a column needs a name", "this one is empty");
        }
        if self.names().contains(&name.value.as_str()) {
            return self.mistake(name, format!("there is already a column `{}`", name.value), "choose another name");
        }
        let id = self.push(name, kind);
        self.writes.push(id);
        self.stage_outputs.push(id);
        Some(id)
    }

    /// Adds a column that only the stage being built uses. `description` is for messages.
    pub fn unnamed(&mut self, description: &str, kind: ColumnKind) -> ColumnId {
        self.push(&Located { value: description.to_owned(), span: 0..0 }, kind)
    }

    pub fn set_labels(&mut self, labels: Option<LabelledTokens>) {
        self.labels.extend(labels);
    }

    /// For each column of labels that a stage has made: the tokens that it labels, and its own name.
    pub fn labels(&self) -> impl Iterator<Item = (ColumnId, &str)> {
        self.labels.iter().map(|made| (made.ids, self.column(made.labels).name.as_str()))
    }

    /// Like [`Scope::define`], but if the name is taken, the new column takes the old one's place for later stages and
    /// the output.
    pub fn replace(&mut self, name: &Located<String>, kind: ColumnKind) -> Option<ColumnId> {
        if self.field(&name.value).is_some_and(|(path, _)| path.len() > 1) {
            let title = format!("`{}` is a field of a struct, which cannot be replaced", name.value);
            return self.mistake(name, title, "give the result a new name with `output`, and leave the struct out of `columns` if its old value must not be written");
        }
        let earlier = self.stage_output(&name.value);
        if earlier.is_none() && !self.positions.contains_key(&name.value) {
            // SQL ignores case, so the expression may have read a column that the result would not replace.
            let lower = name.value.to_lowercase();
            let Some(other) = self.names().into_iter().find(|other| other.to_lowercase() == lower) else {
                // A later file may have such a column. One that hides a partition stays an error.
                if self.partition_fields.find(&name.value).is_none() {
                    self.used.replaced.push(name.value.clone());
                }
                return self.define(name, kind);
            };
            let title = format!("`{}` differs from the column `{other}` only in case", name.value);
            return self.mistake(
                name,
                title,
                format!("write `{other}` to replace that column, or choose another name"),
            );
        }
        let id = self.push(name, kind);
        self.writes.push(id);
        self.used_up.remove(&name.value);
        match self.stage_outputs.iter_mut().find(|output| Some(**output) == earlier) {
            Some(output) => *output = id,
            None => {
                self.stage_outputs.push(id);
                self.used.replaced.push(name.value.clone());
            }
        }
        Some(id)
    }
}
