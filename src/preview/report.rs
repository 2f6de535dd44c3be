//! The result of a preview, as `--json` prints it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::dedup::{Accuracy, DedupEffects};
use super::fate::{DropPoint, Verdict};
use super::findings::{Example, Findings, JudgedRows};
use super::sample::Sample;
use super::scores::{Score, ScoreHistogram};
use super::size::OutputSize;
use super::span::Coverage;
use crate::batch::{ColumnId, StageCounts};
use crate::error::Error;
use crate::interned::Interned;
use crate::job::{self, Counts};
use crate::pipeline::{CheckedPipeline, PipelineFile};
use crate::plan::{OnError, Plan, PlannedStage};
use crate::render::{Excerpt, Funnel, LabelledShare, plural, serialize_unreadable};
use crate::sink;

/// What running the sample gave.
pub(super) struct Measurements {
    pub device: String,
    pub findings: Findings,
    /// The rows that were written for the sample.
    pub rows_out: u64,
    /// An estimate for the whole job.
    pub output: OutputSize,
    /// Whether a run divides the rows among its files in another way than by input, as the sample's were.
    pub has_other_files: bool,
}

/// Stages are numbered from 1, as messages and the manifest's settings number them.
#[derive(Serialize)]
pub struct Preview {
    pub(super) pipeline: String,
    pub(super) device: String,
    pub(super) files: u64,
    pub(super) files_sampled: u64,
    pub(super) input_bytes: u64,
    pub(super) every_row: bool,
    /// Whether the estimates are what a run would report: the sample is every row, and there is no `dedup` stage, split or
    /// global shuffle.
    pub(super) exact: bool,
    /// The `dedup` stages, and those that judge rows by their columns.
    pub(super) not_estimated: Vec<usize>,
    #[serde(flatten)]
    pub(super) sample: Totals,
    pub(super) estimates: Estimates,
    pub(super) stages: Vec<StageRows>,
    pub(super) reasons: Vec<Reason>,
    pub(super) examples: Vec<ExampleRow>,
    pub(super) histograms: Vec<ScoreHistogram>,
    pub(super) labelled: Vec<LabelledShare>,
    pub(super) notes: Vec<String>,
    pub(super) warnings: Vec<String>,
    #[serde(serialize_with = "serialize_unreadable")]
    pub(super) unreadable: Vec<Error>,
}

/// These fields mean what they do in a run's report.
#[derive(Serialize)]
pub(super) struct Totals {
    pub rows_in: u64,
    pub rows_out: u64,
    pub rows_dropped: BTreeMap<String, u64>,
    pub rows_flagged: BTreeMap<String, u64>,
    pub tokens: u64,
}

#[derive(Serialize)]
pub(super) struct Estimates {
    #[serde(flatten)]
    pub funnel: Funnel,
    pub tokens: u64,
    pub bytes_written: u64,
    /// How far `rows_out`, `tokens` and `bytes_written` hold for the job.
    pub accuracy: Accuracy,
    /// Whether those three are of all that the inputs have, before a mix takes its share of each.
    pub before_mix: bool,
    #[serde(skip)]
    pub is_packed: bool,
}

#[derive(Serialize)]
pub(super) struct StageRows {
    pub op: &'static str,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// Of the sample.
    #[serde(flatten)]
    pub counts: StageCounts,
    pub estimated_rows_in: u64,
    /// `None` for a stage that is not estimated.
    pub estimated_rows_dropped: Option<u64>,
}

/// The rows that one stage, or the input or the output, drops or flags for one reason.
#[derive(Serialize)]
pub(super) struct Reason {
    #[serde(skip)]
    pub point: DropPoint,
    /// `None` for the input and the output.
    pub stage: Option<usize>,
    pub reason: Interned,
    pub flagged: bool,
    pub bad: bool,
    pub rows: u64,
    pub estimated_rows: u64,
}

#[derive(Serialize)]
pub(super) struct ExampleRow {
    pub stage: Option<usize>,
    pub reason: Interned,
    pub flagged: bool,
    pub place: String,
    pub cause: Option<String>,
    #[serde(flatten)]
    pub excerpt: Excerpt,
}

impl Preview {
    pub(super) fn new(
        pipeline: &PipelineFile,
        inputs: &job::InputFiles,
        CheckedPipeline { plan, sink, .. }: &CheckedPipeline,
        sample: &Sample,
        scores: &[Score],
        Measurements { device, mut findings, rows_out, output, has_other_files }: Measurements,
    ) -> Self {
        // A sample with no rows has counted no stage.
        let no_rows: Vec<_> = plan.stages.iter().map(PlannedStage::empty_counts).collect();
        StageCounts::add_all(&mut findings.sampled.stages, &no_rows);
        StageCounts::add_all(&mut findings.estimated.stages, &no_rows);
        let counters = output.counters.iter().map(|(&name, count)| (name.to_owned(), count.round() as u64)).collect();
        let mut warnings = Vec::from_iter(inputs.warning());
        warnings.extend(job::overlap_warning(inputs, &plan.input_tables));
        warnings.extend(stop_warnings(pipeline, sample, &findings));
        let scope = if sample.is_everything { "" } else { "in the sample, " };
        let dedup = DedupEffects::new(plan);
        let counts = Counts { stages: dedup.without_dependents(&findings.sampled.stages), ..findings.sampled.clone() };
        warnings.extend(job::stage_warnings(plan, &counts).iter().map(|it| format!("{scope}{it}")));
        // A global shuffle has one remainder for each of its own files, and not for each input.
        warnings.extend(sink::warnings(&counters).into_iter().filter(|_| sink.global_shuffle().is_none()));
        warnings.extend(sink.warning.clone());

        let Findings { sampled, mut estimated, verdicts, scores: mut values, labelled, .. } = findings;
        if sink.packs() {
            estimated.rows_out = output.rows.round() as u64;
        }
        let measured =
            scores.iter().enumerate().map(|(index, score)| (score, values.remove(&index).unwrap_or_default()));
        let measured = measured.filter(|(score, _)| !dedup.decides(score.column));
        let not_estimated: Vec<usize> = dedup.not_estimated().iter().map(|it| it.stage).collect();
        let stage = |index| StageRows::new(plan, index, &sampled, &estimated, !not_estimated.contains(&(index + 1)));
        let stages = (0..plan.stages.len()).map(stage).collect();
        let Counts { rows_in, rows_dropped, rows_flagged, tokens, .. } = sampled;
        let mut verdicts = Vec::from_iter(verdicts);
        // As in the funnel, a stage's commonest reason comes first.
        verdicts.sort_by_key(|(verdict, judged)| (verdict.point, verdict.is_flag, Reverse(judged.estimated)));
        Self {
            pipeline: pipeline.path().map_or("a dict".to_owned(), |path| path.display().to_string()),
            device,
            files: inputs.files.len() as u64,
            files_sampled: sample.spans.iter().map(|span| &span.name).collect::<BTreeSet<_>>().len() as u64,
            input_bytes: inputs.bytes(),
            every_row: sample.is_everything,
            exact: sample.is_everything && not_estimated.is_empty() && !has_other_files,
            not_estimated,
            sample: Totals { rows_in, rows_out, rows_dropped, rows_flagged, tokens },
            estimates: Estimates {
                tokens: estimated.tokens,
                funnel: Funnel::new(estimated, plan.stages.len()).with_not_estimated(dedup.not_estimated()),
                bytes_written: output.bytes.round() as u64,
                accuracy: dedup.accuracy(),
                before_mix: sink.mix.is_some(),
                is_packed: sink.packs(),
            },
            stages,
            reasons: verdicts.iter().map(|(verdict, judged)| Reason::new(*verdict, judged)).collect(),
            histograms: ScoreHistogram::all(plan, measured),
            labelled: labelled.into_iter().map(|(column, share)| LabelledShare { column, ..share }).collect(),
            notes: [dedup.notes(), notes(sample)].concat(),
            warnings,
            examples: verdicts.into_iter().flat_map(|(verdict, judged)| examples(verdict, judged)).collect(),
            unreadable: sample.unreadable.values().cloned().collect(),
        }
    }
}

fn stage_number(point: DropPoint) -> Option<usize> {
    if let DropPoint::Stage(index) = point { Some(index + 1) } else { None }
}

impl StageRows {
    fn new(plan: &Plan, index: usize, sampled: &Counts, estimated: &Counts, is_estimated: bool) -> Self {
        let names = |ids: &[ColumnId]| ids.iter().map(|&id| plan.column(id).name.clone()).collect();
        let planned = &plan.stages[index];
        Self {
            op: planned.op,
            reads: names(&planned.reads),
            writes: names(&planned.writes),
            counts: sampled.stages[index].clone(),
            estimated_rows_in: estimated.stages[index].rows_in,
            estimated_rows_dropped: is_estimated.then_some(estimated.stages[index].rows_dropped),
        }
    }
}

impl Reason {
    fn new(Verdict { point, is_flag, reason }: Verdict, judged: &JudgedRows) -> Self {
        let (rows, estimated_rows, bad) = (judged.sampled, judged.estimated, judged.bad_rows > 0);
        Self { point, stage: stage_number(point), reason, flagged: is_flag, bad, rows, estimated_rows }
    }
}

/// In the order of the inputs.
fn examples(Verdict { point, is_flag, reason }: Verdict, judged: JudgedRows) -> impl Iterator<Item = ExampleRow> {
    let mut examples: Vec<_> = judged.examples.into_values().collect();
    examples.sort_by_key(|example| (example.excerpt.file.clone(), example.excerpt.row));
    examples.into_iter().map(move |Example { excerpt, place, cause }| ExampleRow {
        stage: stage_number(point),
        reason,
        flagged: is_flag,
        place,
        cause,
        excerpt,
    })
}

/// Says where the sample may not be representative.
fn notes(sample: &Sample) -> Vec<String> {
    let start_only = |coverage, noun, why| {
        let count = sample.spans.iter().filter(|sampled| sampled.span.coverage == coverage).count() as u64;
        let what = plural(count, noun);
        (count > 0).then(|| format!("Only the start of {what} was sampled, {why}. Later rows may differ."))
    };
    let notes = [
        start_only(Coverage::StartOfFile, "file", "as JSON Lines and Arrow IPC are read in order"),
        start_only(Coverage::StartOfRowGroup, "large row group", "to keep the preview quick"),
        (!sample.unreadable.is_empty()).then(|| "The figures leave out the files that cannot be read.".to_owned()),
    ];
    notes.into_iter().flatten().collect()
}

/// Names what the preview went past but a run would stop at.
fn stop_warnings(pipeline: &PipelineFile, sample: &Sample, findings: &Findings) -> Vec<String> {
    let (tables, mut warnings) = (pipeline.input_tables(), Vec::new());
    for (index, table) in tables.all().iter().enumerate().filter(|(_, table)| table.on_error == OnError::Fail) {
        let unreadable = sample.unreadable.keys().filter(|name| tables.index_of(name) == index).count() as u64;
        let faults =
            [(findings.bad_rows.get(&index).copied().unwrap_or(0), "bad row"), (unreadable, "unreadable file")];
        warnings.extend(faults.into_iter().filter(|&(count, _)| count > 0).map(|(count, noun)| {
            let (found, advice) = (plural(count, noun), "to go on, set `on_error = \"skip\"` under");
            format!("the sample has {found}, and a run would stop at the first; {advice} {}", table.heading())
        }));
    }
    warnings
}
