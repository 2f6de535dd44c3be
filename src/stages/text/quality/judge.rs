//! Turns the rows' counts into verdicts and signals, in the same way for every device.

use std::sync::Arc;

use super::signals::SignalsBuilder;
use crate::batch::{Batch, ColumnId};
use crate::error::Result;
use crate::plan::Verdicts;
use crate::quality::{Counts, QualityFilter};

#[derive(Clone)]
pub struct Quality {
    pub filter: Arc<QualityFilter>,
    pub verdicts: Verdicts,
    pub text: ColumnId,
    /// `Some` if `c4` is among the sets.
    pub edited: Option<ColumnId>,
    pub signals: Option<ColumnId>,
}

/// What a row has in the column of edited text.
pub enum RowText {
    Null,
    /// A flagged row that did not get through `c4` keeps its text.
    Original,
    Edited,
}

/// Is told of each kept row of one batch, in order.
pub struct Judge<'a> {
    stage: &'a Quality,
    failures: Vec<Option<usize>>,
    signals: Option<(ColumnId, SignalsBuilder<'a>)>,
}

impl<'a> Judge<'a> {
    pub fn new(stage: &'a Quality, batch: &Batch) -> Result<Self> {
        let signals = match stage.signals {
            Some(id) => Some((id, SignalsBuilder::new(stage.filter.signals(), batch)?)),
            None => None,
        };
        Ok(Self { stage, failures: vec![None; batch.rows()], signals })
    }

    /// A null row has the counts of an empty one.
    pub fn judge(&mut self, row: usize, counts: Counts, is_null: bool) -> RowText {
        let failure = self.stage.filter.first_failure(counts);
        self.failures[row] = failure;
        if let Some((_, signals)) = self.signals.as_mut().filter(|_| !is_null) {
            signals.push(row, counts);
        }
        if is_null || (failure.is_some() && self.stage.verdicts.drops_rows()) {
            RowText::Null
        } else if self.stage.filter.is_edited(failure) {
            RowText::Edited
        } else {
            RowText::Original
        }
    }

    pub fn finish(self, batch: &mut Batch) -> Result<()> {
        if let Some((id, signals)) = self.signals {
            batch.put_arrow(id, signals.finish(self.failures.len()));
        }
        self.stage.verdicts.apply(batch, |row| self.failures[row])
    }
}
