//! Which column a name refers to.

use arrow_schema::{DataType, FieldRef};

use super::Scope;
use crate::batch::ColumnId;
use crate::plan::{Located, list_choices};

pub(super) enum Resolved {
    StageOutput(ColumnId),
    Field(Vec<String>, FieldRef),
    Partition(FieldRef),
}

impl Scope<'_> {
    pub(super) fn find(&self, name: &Located<String>) -> Option<Resolved> {
        let advice = if name.value.contains('(') { "make a column of an expression with `compute` first" } else { "" };
        self.resolve(&name.value).or_else(|| self.report_missing(name, advice))
    }

    pub(super) fn resolve(&self, name: &str) -> Option<Resolved> {
        let field = || self.field(name).map(|(path, field)| Resolved::Field(path, field));
        let partition = || self.partition_fields.find(name).map(|(_, field)| Resolved::Partition(field.clone()));
        self.stage_output(name).map(Resolved::StageOutput).or_else(field).or_else(partition)
    }

    /// Reports that there is no such column, unless that follows from an earlier mistake. The hint starts with `advice`.
    pub(super) fn report_missing<T>(&self, name: &Located<String>, advice: &str) -> Option<T> {
        if self.schema.is_none() || self.unbuilt.iter().any(|output| name.value.starts_with(output)) {
            return None;
        }
        let names = self.names_and_partitions();
        let title = format!("no column `{}` in {}", name.value, self.file);
        if names.is_empty() {
            return self.mistake(name, title, "the file has no columns at all; is it empty?");
        }
        if self.upcoming.iter().any(|output| {
            name.value.strip_prefix(output).is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '.']))
        }) {
            return self.mistake(name, title, "a later stage seems to make it; put that stage before this one");
        }
        let parent = name.value.split_once('.').and_then(|(parent, _)| self.stage_output(parent));
        if parent.is_some() && advice.is_empty() {
            return self.mistake(name, title, "only SQL reads a field of a stage's output; use `where` or `compute`");
        }
        let separator = if advice.is_empty() { "" } else { "; " };
        self.mistake(name, title, format!("{advice}{separator}the columns are {}", list_choices(&name.value, &names)))
    }

    pub(super) fn names_and_partitions(&self) -> Vec<&str> {
        let partitions = self.partition_fields.iter().map(|field| field.name().as_str());
        let is_visible = |name: &&str| !self.positions.contains_key(*name) && self.stage_output(name).is_none();
        self.names().into_iter().chain(partitions.filter(is_visible)).collect()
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
        Some((path, child_field(parent, &field)))
    })
}

/// A field within `parent`, as a column of its own. A null parent makes it null.
pub(super) fn child_field(parent: &FieldRef, field: &FieldRef) -> FieldRef {
    field.as_ref().clone().with_nullable(field.is_nullable() || parent.is_nullable()).into()
}
