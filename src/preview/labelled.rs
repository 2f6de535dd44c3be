//! Measures the labels that a `chat` stage makes, in the sampled rows that are written.

use super::sample::SampledSpan;
use super::values::WeightedRow;
use crate::batch::{Batch, ColumnId};
use crate::error::Result;
use crate::plan::{LabelledTokens, Plan};
use crate::render::{LabelledRow, LabelledShare, Vocabulary};
use crate::stages::labels_and_vocabulary;
use crate::tensor::HostValues;

pub struct LabelProbe {
    columns: LabelledTokens,
    pub name: String,
    vocabulary: Vocabulary,
}

impl LabelProbe {
    pub fn all(plan: &Plan) -> Vec<Self> {
        let stages = plan.stages.iter().filter_map(|planned| labels_and_vocabulary(&*planned.stage));
        stages
            .map(|(columns, vocabulary)| Self { columns, name: plan.column(columns.labels).name.clone(), vocabulary })
            .collect()
    }

    /// Quotes up to `shown` of `rows`.
    pub fn measure(
        &self,
        batch: &Batch,
        span: &SampledSpan,
        rows: &[WeightedRow],
        shown: usize,
    ) -> Result<LabelledShare> {
        let integers = |id: ColumnId, row| {
            let column = batch.host(id)?;
            let values = HostValues::from(&column);
            Result::<Vec<i64>>::Ok(column.layout.range(row).map(|index| values.get(index).to_f64() as i64).collect())
        };
        let mut share = LabelledShare::default();
        for &(row, weight) in rows {
            let labels = integers(self.columns.labels, row)?;
            share.add(&labels, weight);
            if share.conversations.len() < shown && !labels.is_empty() {
                let (number, ids) = (batch.origin().first_row + row as u64, integers(self.columns.ids, row)?);
                share.conversations.push(LabelledRow::new(&span.name, number, &ids, &labels, &self.vocabulary));
            }
        }
        Ok(share)
    }
}
