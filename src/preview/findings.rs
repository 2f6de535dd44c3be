//! What the sampled rows show: how many are dropped where and why, examples of them, and the values of the scores.
//!
//! A [`Probe`] makes the [`Findings`] of each batch. They are merged in the order of the inputs.

use std::collections::{BTreeMap, BTreeSet};

use twox_hash::XxHash3_64;

use super::column::AnyColumn;
use super::fate::{DropPoint, Fate, FateCounter, Verdict};
use super::labelled::LabelProbe;
use super::quote::Quoter;
use super::sample::SampledSpan;
use super::scores::Score;
use super::values::{Values, WeightedRow};
use crate::batch::{Batch, ColumnId};
use crate::error::Result;
use crate::job::Counts;
use crate::pipeline::CheckedPipeline;
use crate::plan::Plan;
use crate::render::{Excerpt, LabelledShare};

#[derive(Default)]
pub struct Findings {
    pub sampled: Counts,
    /// For the whole job.
    pub estimated: Counts,
    pub verdicts: BTreeMap<Verdict, JudgedRows>,
    /// The sampled rows that are bad, by the index of their input table.
    pub bad_rows: BTreeMap<usize, u64>,
    /// By the index in [`Probe::scores`].
    pub scores: BTreeMap<usize, Values>,
    /// By the name of the labels' column. The counts are for the whole job.
    pub labelled: BTreeMap<String, LabelledShare>,
}

/// The rows that got one verdict.
#[derive(Default)]
pub struct JudgedRows {
    pub sampled: u64,
    pub estimated: u64,
    /// How many of the sampled rows are bad rows.
    pub bad_rows: u64,
    /// Keyed by a hash of file and row. Keeping the smallest keys picks at random, but the same on every preview.
    pub examples: BTreeMap<u64, Example>,
}

pub struct Example {
    pub excerpt: Excerpt,
    /// "row 12" or "line 13".
    pub place: String,
    /// What is wrong with a bad row.
    pub cause: Option<String>,
}

/// Knows what to look at in each batch.
pub struct Probe<'a> {
    plan: &'a Plan,
    pub scores: Vec<Score>,
    labels: Vec<LabelProbe>,
    counter: FateCounter<'a>,
    quoter: Quoter<'a>,
    max_examples: usize,
}

impl<'a> Probe<'a> {
    pub fn new(checked: &'a CheckedPipeline, max_examples: usize) -> Self {
        let plan = &checked.plan;
        let (counter, quoter) = (FateCounter::new(checked), Quoter::new(plan));
        Self { plan, scores: Score::all(plan), labels: LabelProbe::all(plan), counter, quoter, max_examples }
    }

    /// The columns that [`Probe::examine`] reads on the host. Of tokens that it does not quote, it reads only the lengths.
    pub fn columns(&self) -> BTreeSet<ColumnId> {
        let scores = self.scores.iter().filter(|score| score.is_judged || !score.is_tokens);
        scores.map(|score| score.column).chain(self.quoter.columns()).collect()
    }

    /// `batch` has been through all stages.
    pub fn examine(&self, batch: &Batch, span: &SampledSpan) -> Result<Findings> {
        let (fates, first_row) = (self.counter.fates(batch)?, batch.origin().first_row);
        let weighted = |row: usize| Some((row, span.weight(first_row + row as u64)?));
        let rows: Vec<WeightedRow> = (0..batch.rows()).filter_map(weighted).collect();
        let unweighted: Vec<WeightedRow> = rows.iter().map(|&(row, _)| (row, 1)).collect();
        let causes: BTreeMap<usize, &String> =
            batch.bad_rows().iter().map(|bad| ((bad.row - first_row) as usize, &bad.cause)).collect();

        let mut findings = Findings {
            sampled: self.counter.count(batch, &fates, &unweighted)?,
            estimated: self.counter.count(batch, &fates, &rows)?,
            ..Findings::default()
        };
        findings.sampled.counters.extend(batch.counts().counters.iter().map(|(&name, &count)| (name.into(), count)));
        for &(row, weight) in &rows {
            let number = first_row + row as u64;
            for verdict in fates[row].verdicts() {
                let judged = findings.verdicts.entry(verdict).or_default();
                let cause = causes.get(&row).filter(|_| !verdict.is_flag);
                judged.sampled += 1;
                judged.estimated += weight;
                judged.bad_rows += u64::from(cause.is_some());
                *findings.bad_rows.entry(batch.input_table()).or_default() += u64::from(cause.is_some());
                let key = XxHash3_64::oneshot_with_seed(number, span.name.as_bytes());
                if judged.examples.range(..key).count() < self.max_examples {
                    let cells = self.quoter.quote(batch, row, verdict.point)?;
                    let excerpt = Excerpt { file: span.name.clone(), row: number, cells };
                    let (place, cause) = (batch.origin().place(row), cause.map(|&cause| cause.clone()));
                    judged.examples.insert(key, Example { excerpt, place, cause });
                    judged.keep_examples(self.max_examples);
                }
            }
        }
        for (index, score) in self.scores.iter().enumerate().filter(|(_, score)| !self.plan.skips(score.stage, batch)) {
            let has_value = |&(row, _): &WeightedRow| is_measured(score, &fates[row], causes.contains_key(&row));
            let rows: Vec<_> = rows.iter().copied().filter(has_value).collect();
            let values = match score.is_tokens {
                true => Values::of_lengths(&*batch.layout(score.column)?, &rows),
                false => Values::of(&AnyColumn::of(batch, self.plan, score.column)?, &rows),
            };
            findings.scores.insert(index, values);
        }
        let written = Vec::from_iter(rows.into_iter().filter(|&(row, _)| fates[row].passes(DropPoint::Output)));
        for labels in &self.labels {
            findings.labelled.insert(labels.name.clone(), labels.measure(batch, span, &written, self.max_examples)?);
        }
        Ok(findings)
    }

    /// Adds `more` to `findings`.
    pub fn merge(&self, findings: &mut Findings, more: Findings) {
        findings.sampled.add(&more.sampled);
        findings.estimated.add(&more.estimated);
        more.bad_rows.into_iter().for_each(|(table, rows)| *findings.bad_rows.entry(table).or_default() += rows);
        for (verdict, more) in more.verdicts {
            let judged = findings.verdicts.entry(verdict).or_default();
            judged.sampled += more.sampled;
            judged.estimated += more.estimated;
            judged.bad_rows += more.bad_rows;
            judged.examples.extend(more.examples);
            judged.keep_examples(self.max_examples);
        }
        more.scores.into_iter().for_each(|(index, more)| findings.scores.entry(index).or_default().merge(more));
        for (name, more) in more.labelled {
            findings.labelled.entry(name).or_default().merge(more, self.max_examples);
        }
    }
}

/// A histogram has the rows that its stage drops, so that it shows both sides of a threshold. It has no row that the
/// stage could not take.
fn is_measured(score: &Score, fate: &Fate, is_bad: bool) -> bool {
    let stage = DropPoint::Stage(score.stage);
    if is_bad { fate.passes(stage) } else { fate.reaches(stage) }
}

impl JudgedRows {
    fn keep_examples(&mut self, count: usize) {
        while self.examples.len() > count {
            self.examples.pop_last();
        }
    }
}
