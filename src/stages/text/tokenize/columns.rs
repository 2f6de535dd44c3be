//! The columns and counters that the stage writes, on the CPU and on a GPU alike.

use crate::batch::{Batch, ColumnId, DType, HostColumn, Layout, TensorType};
use crate::error::Result;
use crate::plan::{ColumnKind, Scope, Table};

/// The summary's count of rows that `max_tokens` shortened.
pub const ROWS_CUT: &str = "rows_cut";
/// The summary's count of bytes that a trie had no token for.
pub const UNKNOWN_BYTES: &str = "unknown_bytes";
/// The summary's count of rows that spell out a special token, which was encoded as ordinary text.
pub const ROWS_WITH_SPECIAL_TEXT: &str = "rows_with_special_text";

#[derive(Clone, Copy)]
pub struct TokenizeColumns {
    pub text: ColumnId,
    pub ids: ColumnId,
    /// `U16` if every id fits, and `I32` otherwise.
    pub id_type: DType,
    pub count: Option<ColumnId>,
}

impl TokenizeColumns {
    /// Defines the `count` column, if the stage has that key. `text` and `ids` are `None` after a mistake.
    pub fn new(
        table: &Table,
        scope: &mut Scope,
        text: Option<ColumnId>,
        ids: Option<ColumnId>,
        vocabulary: usize,
    ) -> Option<Self> {
        let number = ColumnKind::Tensor(TensorType::scalar(DType::I32));
        let count = table.item("count").and_then(|item| scope.define(&item.located()?, number));
        let id_type = if vocabulary <= 1 << u16::BITS { DType::U16 } else { DType::I32 };
        Some(Self { text: text?, ids: ids?, id_type, count })
    }

    /// Puts the `count` column, if there is one, for ids that have this layout.
    pub fn put_count(&self, batch: &mut Batch, ids: &Layout) -> Result<()> {
        if let Some(column) = self.count {
            let counts = (0..ids.rows()).filter(|&row| ids.is_valid(row)).map(|row| ids.range(row).len() as i32);
            batch.put_host(
                column,
                HostColumn::from_vec(Layout::uniform(ids.rows(), &[], ids.nulls())?, counts.collect()),
            );
        }
        Ok(())
    }
}
