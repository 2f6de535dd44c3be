//! The funnel: how many rows and bytes each step of a job dropped, and why. A run, `inspect` and `preview` all show it.

use std::collections::BTreeMap;
use std::fmt::Display;

use indicatif::{DecimalBytes, HumanCount};
use serde::Serialize;

use super::format::{percent, plural};
use super::page::{Body, FigureRow, Section, Shares};
use crate::batch::StageCounts;
use crate::job::Counts;
use crate::sink;

const HEADER: [&str; 6] = ["dropped", "rows left", "share", "flagged", "text removed", "text left"];

type RowsByReason = BTreeMap<String, u64>;

/// The fields that a run's report has too mean the same here.
#[derive(Serialize)]
pub struct Funnel {
    pub rows_in: u64,
    pub rows_out: u64,
    /// The input's rows that reached the output. It differs from `rows_out` only if they were packed.
    documents_out: u64,
    rows_dropped: RowsByReason,
    rows_flagged: RowsByReason,
    /// `None` for an output that version 0.1 wrote some of, since that did not count by stage.
    #[serde(flatten)]
    steps: Option<Steps>,
    #[serde(skip)]
    not_estimated: Vec<NotEstimated>,
}

/// A stage of which a preview cannot tell how many rows it drops or flags.
#[derive(Clone, Copy)]
pub struct NotEstimated {
    /// From 1.
    pub stage: usize,
    pub only_flags: bool,
    /// Whether the figures from this stage on are upper bounds.
    pub starts_upper_bounds: bool,
}

#[derive(Serialize)]
struct Steps {
    dropped_by_reader: RowsByReason,
    stages: Vec<StageCounts>,
    dropped_by_output: RowsByReason,
}

impl Funnel {
    /// `stage_count` is the number of the pipeline's stages.
    pub fn new(
        Counts { rows_in, rows_out, rows_dropped, rows_flagged, stages, .. }: Counts,
        stage_count: usize,
    ) -> Self {
        let documents_out = rows_in.saturating_sub(total(&rows_dropped));
        let steps = (stages.len() == stage_count).then(|| Steps::new(rows_dropped.clone(), stages));
        Self { rows_in, rows_out, documents_out, rows_dropped, rows_flagged, steps, not_estimated: Vec::new() }
    }

    pub fn with_not_estimated(self, not_estimated: Vec<NotEstimated>) -> Self {
        Self { not_estimated, ..self }
    }

    /// `None` if no row was dropped, flagged or edited, as every line would then be the same.
    pub fn section(&self, heading: &str) -> Option<Section> {
        let stages = self.steps.as_ref().map_or(&[][..], |steps| &steps.stages);
        let is_edited = stages.iter().any(|stage| bytes_kept(stage) != stage.bytes_out);
        if self.rows_dropped.is_empty() && self.rows_flagged.is_empty() && !is_edited && self.not_estimated.is_empty() {
            return None;
        }
        let has_text = stages.iter().any(|stage| stage.bytes_in > 0);
        let mut table = Table { rows_in: self.rows_in, rows_left: self.rows_in, has_text, ..Table::default() };
        table.step("rows read", 0);
        match &self.steps {
            Some(steps) => table.steps(steps, &self.not_estimated),
            None => {
                table.step("all stages (version 0.1 did not count each)", total(&self.rows_dropped));
                table.dropped(&self.rows_dropped);
                table.flagged(&self.rows_flagged);
            }
        }
        let packed = (self.rows_out != self.documents_out).then(|| plural(self.rows_out, "row"));
        table.step(packed.map_or("rows out".to_owned(), |rows| format!("documents out, in {rows}")), 0);
        // The bytes of the rows that the output dropped are not counted.
        if let Some(last) = stages.last()
            && self.steps.as_ref().is_some_and(|steps| steps.dropped_by_output.is_empty())
        {
            table.bytes(0, last.bytes_out);
        }
        Some(Section::new(heading, Body::figures(HEADER.map(String::from), table.lines.into_iter().map(Line::row))))
    }
}

impl Steps {
    fn new(mut elsewhere: RowsByReason, stages: Vec<StageCounts>) -> Self {
        for (reason, &rows) in stages.iter().flat_map(|stage| &stage.dropped_by_reason) {
            if let Some(all) = elsewhere.get_mut(reason.as_str()) {
                *all = all.saturating_sub(rows);
            }
        }
        let elsewhere = elsewhere.into_iter().filter(|&(_, rows)| rows > 0);
        let (dropped_by_output, dropped_by_reader) =
            elsewhere.partition(|(reason, _)| sink::DROP_REASONS.contains(&reason.as_str()));
        Self { dropped_by_reader, stages, dropped_by_output }
    }
}

/// Such as "english (filter)", or "filter" for a stage that has no name of its own.
pub fn stage_label(op: &str, name: &str) -> String {
    if name.is_empty() || name == op { op.to_owned() } else { format!("{name} ({op})") }
}

fn total(reasons: &RowsByReason) -> u64 {
    reasons.values().fold(0, |sum, &rows| sum.saturating_add(rows))
}

/// The bytes of the rows that a stage kept, before it edited them.
fn bytes_kept(stage: &StageCounts) -> u64 {
    stage.bytes_in.saturating_sub(stage.bytes_dropped)
}

/// Builds the lines from the top down. What is left on a line is what was left above it, less what the line removes.
#[derive(Default)]
struct Table {
    rows_in: u64,
    rows_left: u64,
    has_text: bool,
    /// Whether the lines from here on are upper bounds.
    is_upper_bound: bool,
    lines: Vec<Line>,
}

#[derive(Default)]
struct Line {
    label: String,
    is_detail: bool,
    dropped: u64,
    rows_left: Option<u64>,
    flagged: u64,
    /// Negative if edits made the text longer.
    bytes_removed: i128,
    bytes_left: Option<u64>,
    shares: Option<Shares>,
    is_upper_bound: bool,
    not_estimated: Option<NotEstimated>,
}

impl Table {
    fn steps(
        &mut self,
        Steps { dropped_by_reader, stages, dropped_by_output }: &Steps,
        not_estimated: &[NotEstimated],
    ) {
        self.step_if_it_drops("bad rows in the input", dropped_by_reader);
        // Bytes are first counted after the reader.
        if let Some(first) = stages.first() {
            self.bytes(0, first.bytes_in);
        }
        for (stage, number) in stages.iter().zip(1..) {
            self.stage(number, stage, not_estimated.iter().copied().find(|it| it.stage == number));
        }
        let mut without_tokens = dropped_by_output.clone();
        let [too_long, not_drawn] = [sink::TOO_LONG, sink::NOT_DRAWN].map(|reason| without_tokens.remove(reason));
        self.step_if_it_drops("no tokens to write", &without_tokens);
        if let Some(rows) = too_long {
            self.step("too long to pack", rows);
        }
        if let Some(rows) = not_drawn {
            self.step("not taken by the mix", rows);
        }
    }

    fn stage(&mut self, number: usize, stage: &StageCounts, not_estimated: Option<NotEstimated>) {
        self.is_upper_bound |= not_estimated.is_some_and(|it| it.starts_upper_bounds);
        let remark = if not_estimated.is_some() { " (not estimated)" } else { "" };
        self.step(format!("{number} {}{remark}", stage.name), stage.rows_dropped);
        self.bytes(stage.bytes_dropped, bytes_kept(stage));
        if let Some(line) = self.last_step() {
            (line.flagged, line.not_estimated) = (stage.rows_flagged, not_estimated);
        }
        // A reason that is only the stage's name would repeat the line above it.
        if stage.dropped_by_reason.keys().any(|&reason| reason != stage.name) {
            self.dropped(&stage.dropped_by_reason);
        }
        if stage.flagged_by_reason.keys().any(|&reason| reason != stage.name) {
            self.flagged(&stage.flagged_by_reason);
        }
        let bytes_removed = i128::from(bytes_kept(stage)) - i128::from(stage.bytes_out);
        if bytes_removed != 0 {
            let (label, bytes_left) = ("edits to the rows kept".to_owned(), Some(stage.bytes_out));
            let is_upper_bound = self.is_upper_bound;
            self.lines.push(Line {
                label,
                is_detail: true,
                bytes_removed,
                bytes_left,
                is_upper_bound,
                ..Line::default()
            });
        }
    }

    fn step(&mut self, label: impl Into<String>, dropped: u64) {
        self.rows_left = self.rows_left.saturating_sub(dropped);
        let shares = Some(Shares { kept: self.share(self.rows_left), lost: self.share(dropped) });
        let (label, rows_left, is_upper_bound) = (label.into(), Some(self.rows_left), self.is_upper_bound);
        self.lines.push(Line { label, dropped, rows_left, shares, is_upper_bound, ..Line::default() });
    }

    fn step_if_it_drops(&mut self, label: &str, reasons: &RowsByReason) {
        if !reasons.is_empty() {
            self.step(label, total(reasons));
            self.dropped(reasons);
        }
    }

    /// Gives the latest step its bytes.
    fn bytes(&mut self, removed: u64, left: u64) {
        if self.has_text
            && let Some(line) = self.last_step()
        {
            (line.bytes_removed, line.bytes_left) = (removed.into(), Some(left));
        }
    }

    fn dropped(&mut self, reasons: &BTreeMap<impl Display, u64>) {
        for (label, dropped) in commonest_first(reasons) {
            let shares = Some(Shares { kept: 0.0, lost: self.share(dropped) });
            self.lines.push(Line { label, is_detail: true, dropped, shares, ..Line::default() });
        }
    }

    fn flagged(&mut self, reasons: &BTreeMap<impl Display, u64>) {
        let line = |(label, flagged)| Line { label, is_detail: true, flagged, ..Line::default() };
        self.lines.extend(commonest_first(reasons).into_iter().map(line));
    }

    fn last_step(&mut self) -> Option<&mut Line> {
        self.lines.iter_mut().rfind(|line| !line.is_detail)
    }

    fn share(&self, rows: u64) -> f64 {
        (rows as f64 / self.rows_in.max(1) as f64).min(1.0)
    }
}

fn commonest_first(reasons: &BTreeMap<impl Display, u64>) -> Vec<(String, u64)> {
    let mut reasons: Vec<_> = reasons.iter().map(|(reason, &rows)| (reason.to_string(), rows)).collect();
    reasons.sort_by_key(|&(_, rows)| std::cmp::Reverse(rows));
    reasons
}

impl Line {
    /// The figures are in the order of [`HEADER`].
    fn row(self) -> FigureRow {
        let unless_zero = |rows: u64| (rows > 0).then(|| HumanCount(rows).to_string());
        let sign = if self.bytes_removed < 0 { "+" } else { "" };
        let removed = DecimalBytes(self.bytes_removed.unsigned_abs() as u64);
        // An empty cell would say that there are none.
        let unknown = |flags| self.not_estimated.filter(|it| it.only_flags == flags).map(|_| "?".to_owned());
        let bound = if self.is_upper_bound { "≤ " } else { "" };
        let figures = [
            unless_zero(self.dropped).or(unknown(false)),
            self.rows_left.map(|rows| format!("{bound}{}", HumanCount(rows))),
            self.rows_left.and(self.shares).map(|shares| format!("{bound}{}", percent(shares.kept))),
            unless_zero(self.flagged).or(unknown(true)),
            (self.bytes_removed != 0).then(|| format!("{sign}{removed}")),
            self.bytes_left.map(|bytes| format!("{bound}{}", DecimalBytes(bytes))),
        ];
        let figures = figures.into_iter().map(Option::unwrap_or_default).collect();
        FigureRow { label: self.label, is_detail: self.is_detail, figures, bar: self.shares }
    }
}
