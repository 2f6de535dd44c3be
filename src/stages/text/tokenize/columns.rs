//! The columns and counters that the stage writes, on the CPU and on a GPU alike.

use crate::batch::{Batch, ColumnId, DType, HostColumn, Layout};
use crate::error::Result;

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
