//! Which tensor columns are known to have several values in a row.
//!
//! An axis of unknown length that comes from the input may well be 1 in every row. One that a stage has added is not: it
//! counts tokens or windows.

use super::Scope;
use crate::batch::ColumnId;
use crate::plan::ColumnKind;

impl Scope<'_> {
    pub fn has_several_values(&self, id: ColumnId) -> bool {
        self.windowed.contains(&id) || self.shape(id).iter().any(|axis| axis.is_some_and(|len| len != 1))
    }

    /// Call this after a stage is built.
    pub(super) fn note_windowed_outputs(&mut self) {
        let reads_windows = self.reads.iter().any(|id| self.windowed.contains(id));
        let rank_read = self.reads.iter().map(|&id| self.shape(id).len()).max().unwrap_or(0);
        let is_windowed = |&id: &ColumnId| {
            let shape = self.shape(id);
            shape.contains(&None) && (reads_windows || shape.len() > rank_read)
        };
        let outputs = Vec::from_iter(self.writes.iter().copied().filter(is_windowed));
        self.windowed.extend(outputs);
    }

    fn shape(&self, id: ColumnId) -> &[Option<usize>] {
        match &self.column(id).kind {
            ColumnKind::Tensor(tensor) => &tensor.shape,
            ColumnKind::Tokens { .. } => &[None],
            ColumnKind::Text | ColumnKind::Arrow(_) | ColumnKind::Stored { .. } => &[],
        }
    }
}
