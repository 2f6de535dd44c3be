//! Where a row's sections are. [`Sections`] knows what the schema tells, and [`BatchSections`] knows it for each row.

use std::sync::Arc;

use super::overlap::{Overlaps, Side};
use crate::batch::{Batch, Layout, MAX_VALUES};
use crate::error::{Error, Result};
use crate::limits::OVERLAPS;
use crate::plan::{Scope, Table};
use crate::tensor::{BadRowCause, Gather, InputColumn, LiveRows, RowNumbers};

/// Columns of one vector each, or one column of shape `[K, D]`.
pub struct Sections {
    pub columns: Vec<InputColumn>,
}

impl Sections {
    pub fn read(table: &Table, scope: &mut Scope) -> Option<Self> {
        let item = table.required_item("sections")?;
        let items = if item.is_text() { vec![item] } else { item.list()? };
        let found: Vec<_> = items.iter().map(|item| InputColumn::named(item.located()?, scope)).collect();
        let columns: Vec<InputColumn> = found.into_iter().collect::<Option<_>>()?;
        let listed = table.item("overlaps").is_some_and(|overlaps| overlaps.is_list());
        match columns.as_slice() {
            [] => {
                table.mistake("sections", "there are no sections", "name two columns, or one of shape [K, D]");
                return None;
            }
            // Listed overlaps can compare parts of one vector.
            [only] if listed && only.tensor.rank() == 1 => {}
            [only] => {
                let name = &only.name.value;
                let needs =
                    format!("a lone column must be [K, D]: name a second, or a `shape` in [input.tensors.{name}]");
                only.require(table, only.tensor.rank() == 2, needs)?;
            }
            several => {
                let fits =
                    |column: &InputColumn| column.require(table, column.tensor.rank() == 1, "each must be one vector");
                several.iter().map(fits).fold(Some(()), Option::and)?;
            }
        }
        Some(Self { columns })
    }

    /// Whether the sections are the rows of one `[K, D]` column.
    pub fn is_stacked(&self) -> bool {
        self.columns[0].tensor.rank() == 2
    }

    /// The index in `columns` of the one that holds a section.
    pub fn column(&self, section: usize) -> usize {
        if self.is_stacked() { 0 } else { section }
    }

    /// The number of sections, if the schema tells it.
    pub fn count(&self) -> Option<usize> {
        if self.is_stacked() { self.columns[0].tensor.shape[0] } else { Some(self.columns.len()) }
    }

    /// A section's width, if the schema tells it.
    pub fn width(&self, section: usize) -> Option<usize> {
        *self.columns[self.column(section)].tensor.shape.last()?
    }

    pub fn locate(&self, batch: &Batch) -> Result<BatchSections<'_>> {
        let layouts = self.columns.iter().map(|column| batch.layout(column.id)).collect::<Result<_>>()?;
        Ok(BatchSections { sections: self, layouts })
    }
}

/// The sections of one batch.
pub struct BatchSections<'a> {
    pub sections: &'a Sections,
    pub layouts: Vec<Arc<Layout>>,
}

impl BatchSections<'_> {
    pub fn count(&self, row: usize) -> usize {
        if self.sections.is_stacked() { self.layouts[0].axis(row, 0) } else { self.layouts.len() }
    }

    pub fn width(&self, row: usize, section: usize) -> usize {
        let layout = &self.layouts[self.sections.column(section)];
        layout.axis(row, layout.rank() - 1)
    }

    /// Where a section starts in its column's row.
    pub fn offset(&self, row: usize, section: usize) -> usize {
        if self.sections.is_stacked() { section * self.width(row, 0) } else { 0 }
    }

    /// Plans an output of one vector per row, whose length `len` gives from the row's shapes.
    pub fn rows(
        &self,
        batch: &mut Batch,
        mut len: impl FnMut(usize) -> Result<usize, BadRowCause>,
    ) -> Result<LiveRows> {
        let inputs: Vec<&Layout> = self.layouts.iter().map(Arc::as_ref).collect();
        LiveRows::plan_by_shape(batch, &inputs, 1, |row, shape| len(row).map(|len| shape[0] = len))
    }

    /// Plans the residuals, one for each overlap. A row that some overlap does not fit is marked bad.
    pub fn residual_rows(&self, batch: &mut Batch, overlaps: &Overlaps) -> Result<LiveRows> {
        self.rows(batch, |row| {
            let sections = self.count(row);
            for overlap in overlaps.listed() {
                let checked = overlap.check(Some(sections), |section| Some(self.width(row, section)));
                checked.map_err(|cause| format!("{}: {cause}", self.names()))?;
            }
            match overlaps.count(sections) {
                count @ ..=OVERLAPS => Ok(count),
                count => Err(BadRowCause::too_large(format!(
                    "the {sections} sections of {} make {count} overlaps, and a row may have {OVERLAPS}",
                    self.names()
                ))),
            }
        })
    }

    fn names(&self) -> String {
        let names: Vec<String> =
            self.sections.columns.iter().map(|column| format!("`{}`", column.name.value)).collect();
        names.join(", ")
    }

    /// The copy that puts a side's selected values end to end.
    pub fn gather(&self, rows: &LiveRows, side: &Side) -> Result<Gather> {
        let layout = &self.layouts[self.sections.column(side.section)];
        let starts =
            rows.per_row(|row| layout.range(row).start + self.offset(row, side.section) + side.selection.start());
        let lengths = rows.per_row(|row| side.selection.len(self.width(row, side.section)));
        // An index list or a map can make more values than the column has.
        let mapped = side.map.as_ref().map_or(0, |map| map.outputs * rows.count());
        match lengths.sum().max(mapped) {
            ..=MAX_VALUES => Ok(Gather { starts, offsets: lengths.prefix_sums() }),
            values => Err(Error::TooLarge { bytes: (values * size_of::<f32>()) as u64 }),
        }
    }

    /// The number of values that an overlap with this side compares in each row.
    pub fn compared_widths(&self, rows: &LiveRows, side: &Side) -> RowNumbers {
        let selected = |row| side.selection.len(self.width(row, side.section));
        rows.per_row(|row| side.map.as_ref().map_or_else(|| selected(row), |map| map.outputs))
    }
}
