//! What happened to each sampled row of a batch, and the counts that a run would make of those rows.

use super::values::WeightedRow;
use crate::batch::{Batch, StageCounts};
use crate::engine::FunnelCounter;
use crate::error::Result;
use crate::interned::Interned;
use crate::job::Counts;
use crate::pipeline::CheckedPipeline;
use crate::plan::{Plan, Verdicts};
use crate::sink::Sink;

/// A place where rows can be dropped. Places sort in the order in which a row reaches them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DropPoint {
    Input,
    Stage(usize),
    Output,
}

/// Where and why a row is dropped or flagged.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Verdict {
    pub point: DropPoint,
    pub is_flag: bool,
    pub reason: Interned,
}

/// The verdicts on one row.
#[derive(Clone, Default)]
pub struct Fate {
    flags: Vec<Verdict>,
    dropped: Option<Verdict>,
}

impl Fate {
    pub fn verdicts(&self) -> impl Iterator<Item = Verdict> {
        self.flags.iter().copied().chain(self.dropped)
    }

    pub fn reaches(&self, point: DropPoint) -> bool {
        self.dropped.is_none_or(|dropped| dropped.point >= point)
    }

    pub fn passes(&self, point: DropPoint) -> bool {
        self.dropped.is_none_or(|dropped| dropped.point > point)
    }
}

/// Reads the fates of rows from a batch that has been through all stages, and counts them. The engine's own counts do
/// not serve, because each sampled row has a weight.
pub struct FateCounter<'a> {
    plan: &'a Plan,
    funnel: FunnelCounter,
    sink: &'a Sink,
}

impl<'a> FateCounter<'a> {
    pub fn new(CheckedPipeline { plan, sink, .. }: &'a CheckedPipeline) -> Self {
        Self { plan, funnel: FunnelCounter::new(plan), sink }
    }

    /// One for each row of the batch.
    pub fn fates(&self, batch: &Batch) -> Result<Vec<Fate>> {
        let verdict = |point, is_flag, reason: &str| Verdict { point, is_flag, reason: Interned::new(reason) };
        let mut fates = vec![Fate::default(); batch.rows()];
        if let Some(rule) = &self.sink.document_rule {
            for (fate, reason) in fates.iter_mut().zip(rule.reasons(batch)?) {
                fate.dropped = reason.map(|reason| verdict(DropPoint::Output, false, reason));
            }
        }
        for dropped in batch.drops() {
            let point = dropped.stage.map_or(DropPoint::Input, DropPoint::Stage);
            fates[dropped.row].dropped = Some(verdict(point, false, dropped.reason));
        }
        for (index, planned) in self.plan.stages.iter().enumerate() {
            let Some(flag) = planned.stage.verdicts().and_then(Verdicts::flag) else { continue };
            let flags = batch.host(flag)?;
            for row in (0..batch.rows()).filter(|&row| flags.layout.is_valid(row)) {
                fates[row].flags.push(verdict(DropPoint::Stage(index), true, flags.text(row)?));
            }
        }
        Ok(fates)
    }

    /// Counts each of `rows` as many times as its weight. `rows_out` is before any packing.
    pub fn count(&self, batch: &Batch, fates: &[Fate], rows: &[WeightedRow]) -> Result<Counts> {
        let tokens = self.sink.token_counter(batch)?;
        let stages = (0..self.plan.stages.len()).map(|index| self.count_stage(index, batch, fates, rows));
        let mut counts = Counts { stages: stages.collect::<Result<_>>()?, ..Counts::default() };
        for &(row, weight) in rows {
            counts.rows_in += weight;
            for Verdict { is_flag, reason, .. } in fates[row].verdicts() {
                let by_reason = if is_flag { &mut counts.rows_flagged } else { &mut counts.rows_dropped };
                *by_reason.entry(reason.to_string()).or_default() += weight;
            }
            if fates[row].passes(DropPoint::Output) {
                counts.rows_out += weight;
                counts.tokens += weight * tokens(row);
            }
        }
        Ok(counts)
    }

    fn count_stage(&self, index: usize, batch: &Batch, fates: &[Fate], rows: &[WeightedRow]) -> Result<StageCounts> {
        let (planned, point) = (&self.plan.stages[index], DropPoint::Stage(index));
        let rows: Vec<_> = rows.iter().copied().filter(|&(row, _)| fates[row].reaches(point)).collect();
        let bytes = |index| self.funnel.row_bytes(index, batch, rows.iter().map(|&(row, _)| row));
        let is_skipped = self.plan.skips(index, batch);
        let nulls = self.plan.text_read_by(planned).filter(|_| !is_skipped).map_or(Ok(None), |id| batch.nulls(id))?;
        let mut counts = planned.empty_counts();
        for ((&(row, weight), before), after) in rows.iter().zip(bytes(index)?).zip(bytes(index + 1)?) {
            counts.rows_in += weight;
            counts.rows_unjudged += if is_skipped { weight } else { 0 };
            counts.bytes_in += weight * before;
            counts.rows_null += if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) { weight } else { 0 };
            counts.bytes_out += if fates[row].passes(point) { weight * after } else { 0 };
            for verdict in fates[row].verdicts().filter(|verdict| verdict.point == point) {
                let by_reason = if verdict.is_flag {
                    counts.rows_flagged += weight;
                    &mut counts.flagged_by_reason
                } else {
                    counts.rows_dropped += weight;
                    counts.bytes_dropped += weight * before;
                    &mut counts.dropped_by_reason
                };
                *by_reason.entry(verdict.reason).or_default() += weight;
            }
        }
        Ok(counts)
    }
}
