//! Makes the labels: a token's id if it overlaps one of its row's spans, and otherwise −100.

use bytemuck::Pod;

use crate::batch::import::RowError;
use crate::batch::{Batch, ColumnId, DType, HostColumn};
use crate::error::Result;
use crate::plan::IGNORED_LABEL;
use crate::tokenizer::TokenOffsets;

/// The reason of a bad row that has no labelled token.
pub const NO_LABELS: &str = "no_labels";
/// The summary's count of rows that the `tokenizers` crate encoded again, to place their tokens.
const ROWS_ALIGNED_SLOWLY: &str = "rows_aligned_slowly";

pub struct Labeller {
    pub offsets: TokenOffsets,
    /// Of the messages' column.
    pub name: String,
    pub text: ColumnId,
    pub spans: ColumnId,
    pub ids: ColumnId,
    pub labels: ColumnId,
}

impl Labeller {
    pub fn run(&self, batch: &mut Batch) -> Result<()> {
        let ids = batch.host(self.ids)?;
        let bytes = ids.layout.values() * size_of::<i32>();
        let mut buffer = batch.buffer(bytes)?;
        if bytes > 0 {
            let labels = bytemuck::cast_slice_mut(&mut buffer[..bytes]);
            match ids.dtype {
                DType::U16 => self.fill::<u16>(labels, &ids, batch)?,
                _ => self.fill::<u32>(labels, &ids, batch)?,
            }
        }
        for row in (0..batch.rows()).filter(|&row| ids.layout.is_valid(row) && ids.layout.range(row).is_empty()) {
            RowError::new(NO_LABELS, "is rendered as no tokens").mark_bad(batch, row, &self.name);
        }
        batch.put_host(self.labels, HostColumn::new(ids.layout, DType::I32, buffer.freeze(bytes)));
        Ok(())
    }

    fn fill<T: Pod + Into<u32>>(&self, labels: &mut [i32], ids: &HostColumn, batch: &mut Batch) -> Result<()> {
        let (text, edges) = (batch.host(self.text)?, batch.host(self.spans)?);
        let (mut spans, mut labelled) = (Vec::new(), Vec::new());
        labels.fill(IGNORED_LABEL);
        for row in (0..batch.rows()).filter(|&row| !ids.layout.range(row).is_empty()) {
            batch.cancel().check()?;
            spans.clear();
            spans.extend(edges.row::<i32>(row).as_chunks().0.iter().map(|&[start, end]| start as usize..end as usize));
            let (row_ids, labels) =
                (bytemuck::cast_slice::<_, T>(ids.row_bytes(row)), &mut labels[ids.layout.range(row)]);
            let error = match self.offsets.overlapping(text.text(row)?, row_ids, &spans, &mut labelled) {
                Ok(_) if labelled.is_empty() && spans.iter().all(|span| span.is_empty()) => {
                    RowError::new(NO_LABELS, "has only empty text between the template's `generation` tags")
                }
                Ok(_) if labelled.is_empty() => {
                    let detail = format!("has no labelled token among the {} that `max_tokens` keeps", row_ids.len());
                    RowError::new(NO_LABELS, detail)
                }
                Ok(was_slow) => {
                    batch.count(ROWS_ALIGNED_SLOWLY, was_slow.into());
                    for tokens in &labelled {
                        let pairs = labels[tokens.clone()].iter_mut().zip(&row_ids[tokens.clone()]);
                        pairs.for_each(|(label, &id)| *label = id.into() as i32);
                    }
                    continue;
                }
                Err(cause) => RowError::new("untokenizable", format!("has tokens that cannot be placed: {cause}")),
            };
            error.mark_bad(batch, row, &self.name);
        }
        Ok(())
    }
}
