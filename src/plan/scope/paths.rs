//! Looks columns up as SQL does: by a path of names, in which case does not matter.

use arrow_schema::{DataType, FieldRef};

use super::Scope;
use super::names::{Resolved, child_field};
use crate::batch::{ColumnId, import};
use crate::plan::{ColumnKind, Located};

/// The index of `name` among `known`, or else of the only one that differs from it just in case.
pub fn find_spelling(name: &str, known: &[&str]) -> Option<usize> {
    known.iter().position(|other| *other == name).or_else(|| {
        let mut similar = (0..known.len()).filter(|&index| known[index].eq_ignore_ascii_case(name));
        similar.next().filter(|_| similar.next().is_none())
    })
}

impl Scope<'_> {
    /// Finds the column that `path` starts with, and returns it with the number of names that lead to it. Of an input's
    /// struct only the named field is loaded. Plain strings are loaded as text, which other stages and the output share.
    ///
    /// If there is no such column, the mistake's hint starts with `advice`.
    pub fn at_path(&mut self, path: &[Located<String>], advice: &str) -> Option<(ColumnId, usize)> {
        let known = self.names_and_partitions();
        let dotted = || Vec::from_iter(path.iter().map(|name| name.value.as_str())).join(".");
        let (value, mut used) = match find_spelling(&path[0].value, &known) {
            Some(index) => (known[index].to_owned(), 1),
            // A column's own name may have dots.
            None if self.resolve(&dotted()).is_some() => (dotted(), path.len()),
            None => return self.report_missing(&path[0], advice),
        };
        let name = Located { value, span: path[0].span.clone() };
        let Resolved::Field(mut field_path, mut field) = self.find(&name)? else {
            return Some((self.any(&name)?, used));
        };
        while let Some(child) = path.get(used).and_then(|name| find_child(&field, &name.value)) {
            field_path.push(child.name().clone());
            (field, used) = (child, used + 1);
        }
        let kind = if import::is_plain_string(&field) { ColumnKind::Text } else { ColumnKind::Arrow(field) };
        Some((self.load(&Located { value: field_path.join("."), ..name }, field_path, kind), used))
    }
}

fn find_child(parent: &FieldRef, name: &str) -> Option<FieldRef> {
    let DataType::Struct(children) = parent.data_type() else { return None };
    let index = find_spelling(name, &Vec::from_iter(children.iter().map(|child| child.name().as_str())))?;
    Some(child_field(parent, &children[index]))
}
