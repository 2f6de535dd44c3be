//! Counts the rows and bytes that reach each stage of a batch, and those that it drops.
//!
//! A row's bytes are those of its strings: each of the input's string columns that a stage or the output reads, as
//! the stages so far have left it.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::ArrayRef;

use crate::batch::{Batch, ColumnId, Layout, StageCounts, import};
use crate::error::Result;
use crate::plan::{ColumnKind, Plan, PlannedStage};

pub struct FunnelCounter {
    /// The string columns before each stage, and after the last.
    strings: Vec<Vec<ColumnId>>,
    /// For each stage, its counts for no rows.
    empty: Vec<StageCounts>,
}

impl FunnelCounter {
    pub fn new(plan: &Plan) -> Self {
        let is_strings = |id: ColumnId| match &plan.column(id).kind {
            ColumnKind::Arrow(field) => import::is_plain_string(field),
            kind => *kind == ColumnKind::Text,
        };
        let mut paths = BTreeSet::new();
        let inputs = plan.inputs.iter().filter(|input| {
            is_strings(input.id) && !plan.only_rejected.contains(&input.id) && paths.insert(&input.path)
        });
        let mut strings = vec![Vec::from_iter(inputs.map(|input| input.id))];
        for planned in &plan.stages {
            let after = strings[strings.len() - 1].iter().map(|&old| plan.replacement(planned, old));
            strings.push(after.filter(|&id| is_strings(id)).collect());
        }
        let empty = plan.stages.iter().map(PlannedStage::empty_counts);
        Self { strings, empty: empty.collect() }
    }

    /// Call this after the last stage.
    pub fn count(&self, plan: &Plan, batch: &Batch) -> Result<Vec<StageCounts>> {
        let mut counts = self.empty.clone();
        // Drops are in the order of their stages, so the rows that are gone before a stage are a prefix of them.
        let gone_before = |index| batch.drops().partition_point(|dropped| dropped.stage < Some(index));
        let rows = |drops: std::ops::Range<usize>| batch.drops()[drops].iter().map(|dropped| dropped.row);
        let mut before: Option<(&[ColumnId], RowBytes, u64)> = None;
        for (index, (counts, planned)) in counts.iter_mut().zip(&plan.stages).enumerate() {
            let (start, end) = (gone_before(index), gone_before(index + 1));
            let measure = |columns, gone| {
                let sizes = RowBytes::of(columns, batch)?;
                let bytes = sizes.total() - sizes.sum(rows(0..gone));
                Result::<_>::Ok((columns, sizes, bytes))
            };
            let (columns, sizes, bytes_in) = before.take().map_or_else(|| measure(&self.strings[0][..], start), Ok)?;
            counts.rows_in = (batch.rows() - start) as u64;
            counts.rows_dropped = (end - start) as u64;
            counts.dropped_by_reason =
                StageCounts::tally(batch.drops()[start..end].iter().map(|dropped| dropped.reason));
            counts.bytes_in = bytes_in;
            counts.bytes_dropped = sizes.sum(rows(start..end));
            let after = match &self.strings[index + 1][..] {
                same if same == columns => (columns, sizes, bytes_in - counts.bytes_dropped),
                edited => measure(edited, end)?,
            };
            counts.bytes_out = after.2;
            before = Some(after);

            if let Some(flag) = planned.stage.verdicts().and_then(|verdicts| verdicts.flag()) {
                let flags = batch.host(flag)?;
                let flagged = (0..batch.rows()).filter(|&row| flags.layout.is_valid(row));
                counts.flagged_by_reason =
                    StageCounts::tally(flagged.map(|row| flags.text(row)).collect::<Result<Vec<_>>>()?);
                counts.rows_flagged = counts.flagged_by_reason.values().sum();
            }
            if plan.skips(index, batch) {
                counts.rows_unjudged = counts.rows_in;
            } else if let Some(nulls) = plan.text_read_by(planned).map_or(Ok(None), |text| batch.nulls(text))? {
                counts.rows_null =
                    (nulls.null_count() - rows(0..start).filter(|&row| nulls.is_null(row)).count()) as u64;
            }
        }
        Ok(counts)
    }

    /// The bytes of each of `rows` before the stage at `index`. The number of stages gives those after the last.
    pub fn row_bytes(&self, index: usize, batch: &Batch, rows: impl Iterator<Item = usize>) -> Result<Vec<u64>> {
        let sizes = RowBytes::of(&self.strings[index], batch)?;
        Ok(rows.map(|row| sizes.sum(row..row + 1)).collect())
    }
}

/// The sizes of the rows of some string columns.
struct RowBytes(Vec<Strings>);

enum Strings {
    Text(Arc<Layout>),
    Arrow(ArrayRef),
}

impl RowBytes {
    fn of(columns: &[ColumnId], batch: &Batch) -> Result<Self> {
        let strings = |&id: &ColumnId| match batch.is_arrow(id) {
            true => batch.arrow(id).map(Strings::Arrow),
            false => batch.layout(id).map(Strings::Text),
        };
        columns.iter().map(strings).collect::<Result<_>>().map(Self)
    }

    fn total(&self) -> u64 {
        let total = |strings: &Strings| match strings {
            Strings::Text(layout) => layout.values(),
            Strings::Arrow(array) => import::string_bytes(array, 0..array.len()),
        };
        self.0.iter().map(total).sum::<usize>() as u64
    }

    fn sum(&self, rows: impl Iterator<Item = usize> + Clone) -> u64 {
        let sum = |strings: &Strings| match strings {
            Strings::Text(layout) => rows.clone().map(|row| layout.range(row).len()).sum(),
            Strings::Arrow(array) => import::string_bytes(array, rows.clone()),
        };
        self.0.iter().map(sum).sum::<usize>() as u64
    }
}
