//! Chooses what an example shows of its row: the values that a stage judged, the document, and what identifies it.

use std::cmp::Reverse;

use super::column::AnyColumn;
use super::fate::DropPoint;
use crate::batch::{Batch, ColumnId};
use crate::error::Result;
use crate::inspect::TEXT_COLUMN_NAMES;
use crate::inspect::arrays::leaf_fields;
use crate::plan::{ColumnKind, Plan};
use crate::render::Cell;

/// How many of the input's columns an example quotes, besides the document and those that decided it.
const OTHER_COLUMNS: usize = 2;

pub struct Quoter<'a> {
    plan: &'a Plan,
    /// Before each stage and after the last: the input's columns that are not nested, or the edits that have replaced
    /// them by then.
    quotable: Vec<Vec<ColumnId>>,
}

impl<'a> Quoter<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let is_quotable = |id: &ColumnId| match &plan.column(*id).kind {
            ColumnKind::Arrow(field) => !field.data_type().is_nested(),
            kind => matches!(kind, ColumnKind::Text | ColumnKind::Stored { .. }),
        };
        let mut quotable = vec![Vec::from_iter(plan.inputs.iter().map(|input| input.id).filter(is_quotable))];
        for (index, planned) in plan.stages.iter().enumerate() {
            quotable.push(quotable[index].iter().map(|&old| plan.replacement(planned, old)).collect());
        }
        Self { plan, quotable }
    }

    /// The columns that [`Quoter::quote`] may read, apart from those that stages judge.
    pub fn columns(&self) -> impl Iterator<Item = ColumnId> {
        self.quotable.iter().flatten().copied()
    }

    /// The row as it was when it reached `point`.
    pub fn quote(&self, batch: &Batch, row: usize, point: DropPoint) -> Result<Vec<(String, Cell)>> {
        let (mut cells, index) = match point {
            DropPoint::Input => (Vec::new(), 0),
            DropPoint::Stage(index) => (self.judged_values(batch, row, index)?, index),
            DropPoint::Output => (Vec::new(), self.plan.stages.len()),
        };
        let named = |&id: &ColumnId| Ok((&self.plan.column(id).name, AnyColumn::of(batch, self.plan, id)?));
        let columns = self.quotable[index].iter().map(named).collect::<Result<Vec<_>>>()?;
        // The document is the text that has one of the usual names, or else the row's longest.
        let document = columns.iter().filter(|(_, column)| column.is_text()).min_by_key(|(name, column)| {
            let usual = TEXT_COLUMN_NAMES.iter().position(|usual| usual == name);
            (usual.unwrap_or(usize::MAX), Reverse(column.text_bytes(row)))
        });
        let mut quote = |(name, column): &(&String, AnyColumn)| {
            let is_new = cells.iter().all(|(quoted, _)| quoted != *name);
            is_new.then(|| cells.push(((*name).clone(), column.cell(row))))
        };
        document.and_then(&mut quote);
        columns.iter().filter_map(quote).take(OTHER_COLUMNS).for_each(drop);
        Ok(cells)
    }

    /// What the stage at `index` read, if it judges rows.
    fn judged_values(&self, batch: &Batch, row: usize, index: usize) -> Result<Vec<(String, Cell)>> {
        let planned = &self.plan.stages[index];
        let condition = self.plan.settings.get(&format!("stage.{}.where", index + 1)).map_or("", String::as_str);
        let mut cells = Vec::new();
        for &id in planned.reads.iter().filter(|_| planned.stage.verdicts().is_some()) {
            let (name, column) = (&self.plan.column(id).name, AnyColumn::of(batch, self.plan, id)?);
            let fields = named_fields(name, &column, row, condition);
            if !fields.is_empty() {
                cells.extend(fields);
            } else if cells.iter().all(|(quoted, _)| quoted != name) {
                cells.push((name.clone(), column.cell(row)));
            }
        }
        Ok(cells)
    }
}

/// The fields of a struct that `condition` names. An excerpt of the whole struct might end before them.
fn named_fields(name: &str, column: &AnyColumn, row: usize, condition: &str) -> Vec<(String, Cell)> {
    let AnyColumn::Arrow(array) = column else { return Vec::new() };
    let words = || condition.split(|c: char| !c.is_alphanumeric() && c != '_');
    let is_named = |path: &str| path.split('.').all(|field| words().any(|word| word.eq_ignore_ascii_case(field)));
    let fields = leaf_fields(&array.slice(row, 1)).into_iter().filter(|(path, _)| is_named(path));
    fields.map(|(path, values)| (format!("{name}.{path}"), Cell::value(&values, 0))).collect()
}
