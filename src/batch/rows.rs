//! Where a batch's rows came from, and which of them were dropped and why.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::interned::Interned;

/// Where a batch's rows are in their input file.
#[derive(Clone, Debug)]
pub struct Origin {
    /// The file as messages name it.
    pub file: Arc<str>,
    /// The index in the file, from 0, of the batch's first row.
    pub first_row: u64,
    /// For text formats, each row's line, from 1.
    pub lines: Option<Vec<u64>>,
}

impl Origin {
    /// Names a row of the batch for a message, such as "row 12" or "line 13".
    pub fn place(&self, row: usize) -> String {
        match &self.lines {
            Some(lines) => format!("line {}", lines[row]),
            None => format!("row {}", self.first_row + row as u64),
        }
    }

    pub(super) fn slice(&self, rows: Range<usize>) -> Self {
        let first_row = self.first_row + rows.start as u64;
        Self { file: self.file.clone(), first_row, lines: self.lines.as_ref().map(|lines| lines[rows].to_vec()) }
    }
}

/// A row that could not be processed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadRow {
    /// Its index in the input file, from 0.
    pub row: u64,
    /// Its place in the file, from [`Origin::place`].
    pub place: String,
    /// The key under which `rows_dropped` counts the row, in snake_case.
    pub reason: &'static str,
    pub cause: String,
}

/// The counts of one batch, or the sum over many.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BatchCounts {
    pub rows_in: u64,
    /// Tokens made for the rows that were kept.
    pub tokens: u64,
    /// The number of dropped rows for each reason, bad rows included.
    pub dropped: BTreeMap<&'static str, u64>,
    /// The funnel: one for each stage. The engine fills it in after the last.
    pub stages: Vec<StageCounts>,
    /// What readers and stages count for the summary, by snake_case name.
    pub counters: BTreeMap<&'static str, u64>,
}

/// One stage's step of the funnel. Bytes are those of the rows' strings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StageCounts {
    /// The stage's `name`, or else its op.
    pub name: Interned,
    pub rows_in: u64,
    /// The bad rows that it found are among them.
    pub rows_dropped: u64,
    pub rows_flagged: u64,
    /// Those of `rows_in` that passed untouched, because `only` leaves out their input.
    #[serde(skip_serializing_if = "is_zero")]
    pub rows_unjudged: u64,
    /// The rows that it was given with null in place of the text that it reads.
    pub rows_null: u64,
    pub bytes_in: u64,
    pub bytes_dropped: u64,
    /// The bytes of the rows that it kept, after any edit of their text.
    pub bytes_out: u64,
    /// `rows_dropped` by reason. A job's totals cannot give this, since stages may share a name or a kind of bad row.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub dropped_by_reason: BTreeMap<Interned, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub flagged_by_reason: BTreeMap<Interned, u64>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl StageCounts {
    pub fn new(name: Interned) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn rows_judged(&self) -> u64 {
        self.rows_in.saturating_sub(self.rows_unjudged)
    }

    /// Counts each reason first and interns it afterwards, because interning takes a lock.
    pub fn tally<'a>(reasons: impl IntoIterator<Item = &'a str>) -> BTreeMap<Interned, u64> {
        let mut counts = BTreeMap::new();
        reasons.into_iter().for_each(|reason| *counts.entry(reason).or_default() += 1);
        counts.into_iter().map(|(reason, rows)| (Interned::new(reason), rows)).collect()
    }

    /// Adds up two funnels of one pipeline. `sums` may be empty.
    pub fn add_all(sums: &mut Vec<Self>, more: &[Self]) {
        sums.extend(more.iter().skip(sums.len()).map(|stage| Self::new(stage.name)));
        for (sum, more) in sums.iter_mut().zip(more) {
            sum.rows_in += more.rows_in;
            sum.rows_dropped += more.rows_dropped;
            sum.rows_flagged += more.rows_flagged;
            sum.rows_unjudged += more.rows_unjudged;
            sum.rows_null += more.rows_null;
            sum.bytes_in += more.bytes_in;
            sum.bytes_dropped += more.bytes_dropped;
            sum.bytes_out += more.bytes_out;
            for (&reason, rows) in &more.dropped_by_reason {
                *sum.dropped_by_reason.entry(reason).or_default() += rows;
            }
            for (&reason, rows) in &more.flagged_by_reason {
                *sum.flagged_by_reason.entry(reason).or_default() += rows;
            }
        }
    }
}
