//! Which rows an output that holds only tokens takes as documents, and how much of each.

use super::context::WrittenCounts;
use super::mix::NOT_DRAWN;
use super::pack::TooLong;
use crate::batch::{Batch, ColumnId};
use crate::error::Result;
use crate::plan::IGNORED_LABEL;
use crate::tensor::HostValues;

/// Every reason for which an output drops a row. The funnel tells them from the reader's by this list.
pub const DROP_REASONS: [&str; 4] = [EMPTY, NULL, TOO_LONG, NOT_DRAWN];
const EMPTY: &str = "empty";
const NULL: &str = "null";
pub const TOO_LONG: &str = "too_long";

/// The counters of the documents that `too_long` cut or dropped, and of the tokens that were lost so.
pub const ROWS_TOO_LONG: &str = "rows_too_long";
pub const TOKENS_TOO_LONG: &str = "tokens_too_long";

#[derive(Clone, Copy)]
pub struct DocumentRule {
    pub ids: ColumnId,
    pub(super) labels: Option<ColumnId>,
    /// The length of a packed row, and what becomes of a longer document.
    pub(super) length: usize,
    pub(super) too_long: TooLong,
}

impl DocumentRule {
    /// For each row of the batch that the stages kept, the reason for which the output drops it, if it does.
    pub fn reasons(&self, batch: &Batch) -> Result<Vec<Option<&'static str>>> {
        let ids = batch.layout(self.ids)?;
        let labels = self.labels.filter(|_| self.too_long == TooLong::Cut).map(|id| batch.host(id)).transpose()?;
        let keeps_a_label = |row| {
            labels.as_ref().is_none_or(|labels| {
                let (values, mut kept) = (HostValues::from(labels), labels.layout.range(row).take(self.length));
                kept.any(|index| values.get(index).to_f64() != f64::from(IGNORED_LABEL))
            })
        };
        let reason = |row: usize| match (ids.range(row).len(), self.too_long) {
            _ if !batch.keep()[row] => None,
            (0, _) => Some(if ids.is_valid(row) { EMPTY } else { NULL }),
            (tokens, _) if tokens <= self.length => None,
            (_, TooLong::Split) => None,
            (_, TooLong::Cut) if keeps_a_label(row) => None,
            (_, TooLong::Cut | TooLong::Drop) => Some(TOO_LONG),
        };
        Ok((0..batch.rows()).map(reason).collect())
    }

    /// The rows that are written. Counts the others, and what is cut off these.
    pub(super) fn select(&self, batch: &Batch, counts: &mut WrittenCounts) -> Result<Vec<u32>> {
        let (ids, mut rows) = (batch.layout(self.ids)?, Vec::new());
        for (row, reason) in self.reasons(batch)?.into_iter().enumerate().filter(|&(row, _)| batch.keep()[row]) {
            let tokens = ids.range(row).len();
            let lost = if reason.is_some() { tokens } else { tokens.saturating_sub(self.max_tokens()) };
            if lost > 0 {
                counts.count(ROWS_TOO_LONG, 1);
                counts.count(TOKENS_TOO_LONG, lost);
            }
            match reason {
                Some(reason) => *counts.dropped.entry(reason).or_default() += 1,
                None => rows.push(row as u32),
            }
        }
        Ok(rows)
    }

    /// The most that is written of one document.
    pub fn max_tokens(&self) -> usize {
        if self.too_long == TooLong::Cut { self.length } else { usize::MAX }
    }
}
