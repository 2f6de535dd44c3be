//! How one plan serves several `[[input]]` tables.
//!
//! All tables share the plan's columns and stages. A reader gets a copy of the plan that has its own table's `rename`,
//! `types` and `tensors`, and marks each batch with that table. The engine then knows which stages to skip.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{ColumnKind, InputColumn, InputTable, Plan};
use crate::batch::{Batch, ColumnId};

impl Plan {
    /// The plan for reading the input file of this relative name.
    pub fn for_input(self: &Arc<Self>, file: &str) -> Arc<Self> {
        self.for_table(self.input_tables.index_of(file))
    }

    /// The plan for reading the files of the table at `index`.
    pub fn for_table(self: &Arc<Self>, index: usize) -> Arc<Self> {
        if !self.input_tables.are_named() {
            return self.clone();
        }
        let (mut plan, table) = (Self::clone(self), &self.input_tables.all()[index]);
        plan.input_table = Some(index);
        plan.input_rules.renames = table.renames.clone();
        plan.input_rules.uses.add_pins(&table.types);
        for input in &mut plan.inputs {
            input.declared = table.tensors.get(&self.column(input.id).name).cloned().unwrap_or_default();
        }
        Arc::new(plan)
    }

    /// The `[[input]]` table whose files this plan reads.
    pub fn table(&self) -> Option<&InputTable> {
        self.input_table.map(|index| &self.input_tables.all()[index])
    }

    pub fn table_of(&self, batch: &Batch) -> &InputTable {
        &self.input_tables.all()[batch.input_table()]
    }

    /// Whether the `only` of the stage at `index` leaves out the batch's input.
    pub fn skips(&self, index: usize, batch: &Batch) -> bool {
        self.table_of(batch).skipped_stages.contains(&index)
    }

    /// Whether the files of this plan's table may lack a column even though some stage reads it.
    pub fn may_lack(&self, id: ColumnId) -> bool {
        self.table().is_some_and(|table| !table.required.contains(&id))
    }

    /// Whether only stages that skip this plan's table use the column. It is then null, whatever the file has.
    pub fn leaves_unread(&self, id: ColumnId) -> bool {
        self.table().is_some_and(|table| table.unread.contains(&id))
    }

    /// Whether every file must have this input.
    pub fn requires(&self, input: &InputColumn) -> bool {
        self.is_computed_on(input) && !self.may_lack(input.id)
    }

    /// Works out which columns each table must have. `written` are those that the output or `_rejected/` takes.
    pub fn note_table_needs(&mut self, written: &[ColumnId]) {
        let is_read = |id: &ColumnId| self.stages.iter().any(|planned| planned.reads.contains(id));
        let inputs = || self.inputs.iter().map(|input| input.id);
        let is_packed = |id: &ColumnId| !matches!(self.columns[id.0].kind, ColumnKind::Arrow(_)) && !is_read(id);
        let packed: BTreeSet<ColumnId> = inputs().filter(is_packed).collect();
        for table in self.input_tables.all_mut() {
            let (mut required, mut used) = (packed.clone(), BTreeSet::from_iter(written.iter().copied()));
            for (index, planned) in self.stages.iter().enumerate().rev() {
                for needed in [&mut required, &mut used] {
                    if table.skipped_stages.contains(&index) {
                        let edit = planned.stage.edit().filter(|edit| needed.contains(&edit.edited));
                        needed.extend(edit.map(|edit| edit.original));
                    } else {
                        needed.extend(&planned.reads);
                    }
                }
            }
            table.unread = inputs().filter(|id| !used.contains(id) && is_read(id)).collect();
            table.required = required;
        }
    }
}
