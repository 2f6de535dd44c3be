//! Which column a name refers to.

use arrow_schema::{DataType, FieldRef};

use super::Scope;
use crate::batch::ColumnId;
use crate::plan::{Located, suggestion};

pub(super) enum Resolved {
    StageOutput(ColumnId),
    Field(Vec<String>, FieldRef),
    Partition(FieldRef),
}

impl Scope<'_> {
    pub(super) fn find(&self, name: &Located<String>) -> Option<Resolved> {
        if let Some(id) = self.stage_output(&name.value) {
            return Some(Resolved::StageOutput(id));
        }
        self.schema.as_ref()?;
        if let Some((path, field)) = self.field(&name.value) {
            return Some(Resolved::Field(path, field));
        }
        if let Some((_, field)) = self.partition_fields.find(&name.value) {
            return Some(Resolved::Partition(field.clone()));
        }
        if self.unbuilt.iter().any(|output| name.value.starts_with(output)) {
            return None;
        }
        let mut names = self.names();
        let partitions = self.partition_fields.iter().map(|field| field.name().as_str());
        names.extend(partitions.filter(|name| !self.positions.contains_key(*name)));
        let nearest = suggestion(&name.value, names.iter().copied()).map_or(String::new(), |hint| format!("; {hint}"));
        let title = format!("no column `{}` in {}", name.value, self.file);
        if names.is_empty() {
            return self.mistake(name, title, "the file has no columns at all; is it empty?");
        }
        self.mistake(name, title, format!("the columns are {}{nearest}", names.join(", ")))
    }

    pub(super) fn stage_output(&self, name: &str) -> Option<ColumnId> {
        self.stage_outputs.iter().copied().find(|&id| self.column(id).name == name)
    }

    /// An input's field and its path, unless a stage has replaced the column that it is in.
    pub(super) fn field(&self, name: &str) -> Option<(Vec<String>, FieldRef)> {
        let fields = self.schema.as_ref()?.fields();
        let found = find_field(self.positions.get(name).map_or(fields, |&at| &fields[at..=at]), name);
        found.filter(|(path, _)| self.stage_output(&path[0]).is_none())
    }

    /// The input's columns, then those that stages have added.
    pub(super) fn names(&self) -> Vec<&str> {
        let fields = self.schema.iter().flat_map(|schema| schema.fields()).map(|field| field.name().as_str());
        let made = self.stage_outputs.iter().map(|&id| self.column(id).name.as_str());
        fields.chain(made.filter(|name| !self.positions.contains_key(*name))).collect()
    }
}

/// Finds the field with a dotted name, and its path. A field whose own name contains the dots is preferred to a nested
/// one.
fn find_field(fields: &[FieldRef], name: &str) -> Option<(Vec<String>, FieldRef)> {
    if let Some(field) = fields.iter().find(|field| field.name() == name) {
        return Some((vec![name.to_owned()], field.clone()));
    }
    fields.iter().find_map(|parent| {
        let DataType::Struct(children) = parent.data_type() else { return None };
        let (mut path, field) = find_field(children, name.strip_prefix(parent.name().as_str())?.strip_prefix('.')?)?;
        path.insert(0, parent.name().clone());
        // A null parent makes the field null.
        let nullable = field.is_nullable() || parent.is_nullable();
        Some((path, field.as_ref().clone().with_nullable(nullable).into()))
    })
}
