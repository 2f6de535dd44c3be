//! `verify` for the passes that decide about rows: every scratch file's checksums, and the keys of a sample of parts.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::scan::{EntryMaker, ScanPlan, ScanStatus, ScannedBatch, ScannedPart, ScannedRows};
use super::status::PassStatus;
use crate::batch::{BadRow, Batch, BatchCounts};
use crate::engine::{Engine, Observer, Output, PartOutput, PartReaders, Resources, Startup};
use crate::error::{Error, Result};
use crate::job::name_list::abbreviated;
use crate::job::passes::scratch::ScratchFile;
use crate::job::passes::store::PassFolder;
use crate::job::passes::{DedupStep, Pass};
use crate::job::readers::open_part;
use crate::job::record::{Part, Producer};
use crate::job::state::JobState;
use crate::job::verify::{CANNOT_BE_CLEARED, ProblemKind, VerifyReport, may_differ_between_devices};
use crate::job::{memory, parallel};
use crate::source::Reader;

/// Scans the parts again that are named in `sampled`, or whose producer `is_in_doubt`. Returns those that differ, for
/// [`withdraw_part`]. The record of a damaged file is withdrawn here, so that the next run does its task again.
pub fn verify_passes<'a>(
    state: &'a JobState,
    sampled: &HashSet<&str>,
    is_in_doubt: impl Fn(&Producer) -> bool,
    resources: &Resources,
    observer: &dyn Observer,
    report: &mut VerifyReport,
) -> Result<Vec<(&'a str, &'a Part)>> {
    let (passes, mut wrong) = (&state.status.passes, Vec::new());
    report_unfinished_pass(state, report)?;
    let problems_before = report.problems.len();
    for scan in passes.sources().map(|source| source.scan()) {
        // This scan's parts are read with the results of those before it.
        let are_earlier_stages_right = report.problems.len() == problems_before;
        let mut parts =
            Vec::from_iter(scan.parts.iter().map(Arc::as_ref).filter(|part| part.facts.unreadable.is_none()));
        let files = parts.iter().map(|part| &part.file).collect();
        let mut are_intact = check_files(state, scan.pass, files, report)?.into_iter();
        if let Some(dedup) = passes.dedups.iter().find(|dedup| dedup.scan.pass == scan.pass) {
            let verdicts = dedup.clustered.iter().map(|done| &done.file).collect();
            check_files(state, dedup.pass(DedupStep::Cluster), verdicts, report)?;
            let links = dedup.matches.iter().flat_map(|task| &task.result).filter(|_| dedup.clustered.is_none());
            check_files(state, dedup.pass(DedupStep::Match), links.map(|done| &done.file).collect(), report)?;
        }
        parts.retain(|_| are_intact.next() == Some(true));
        parts.retain(|part| sampled.contains(part.facts.part.name.as_str()) || is_in_doubt(&part.facts.made_by));
        if state.planned.checked.plan.stages[..scan.index].iter().any(|planned| planned.stage.runs_user_code()) {
            for ScannedPart { file, facts, .. } in parts.into_iter().filter(|part| is_in_doubt(&part.facts.made_by)) {
                report.add(ProblemKind::Damaged, format!("{}/{}", scan.pass.path(), file.name()), CANNOT_BE_CLEARED);
                wrong.push((facts.input.as_str(), &facts.part));
            }
        } else if are_earlier_stages_right {
            wrong.extend(scan_again(state, scan, &parts, &is_in_doubt, resources, observer, report)?);
        }
    }
    Ok(wrong)
}

/// Has the next run scan a part again. That is for every stage, since each stores the columns of the one before it.
pub fn withdraw_part(passes: &PassStatus, input: &str, part: &Part) -> Result<()> {
    let mut scanned = passes.sources().filter_map(|source| source.scan().parts_of(input).get(part.index));
    scanned.try_for_each(|scanned| scanned.file.withdraw())
}

/// A damaged record, or a file that is cut or gone, only makes its task seem not done. So those are looked for here.
fn report_unfinished_pass(state: &JobState, report: &mut VerifyReport) -> Result<()> {
    let passes = &state.status.passes;
    let Some((unfinished, scan)) = passes.waiting_for().zip(passes.sources().last().map(|source| source.scan())) else {
        return Ok(());
    };
    let inputs = if scan.pending.is_empty() { "the present inputs".to_owned() } else { abbreviated(&scan.pending) };
    report.add(ProblemKind::Missing, unfinished.path(), format!("this pass is not done for {inputs}"));
    for pass in Pass::all(&state.planned.checked).into_iter().filter(|pass| (scan.pass..Pass::Scatter).contains(pass)) {
        for (name, cause) in PassFolder::new(state.folder, pass).find_damage()? {
            report.add(ProblemKind::Damaged, format!("{}/{name}", pass.path()), cause);
        }
    }
    Ok(())
}

/// Returns for each file whether it is intact.
pub fn check_files(
    state: &JobState,
    pass: Pass,
    files: Vec<&ScratchFile>,
    report: &mut VerifyReport,
) -> Result<Vec<bool>> {
    let cancel = &state.folder.cancel;
    let outcomes = parallel::map(&files, cancel, |file| file.check(cancel))?;
    for (file, outcome) in files.iter().zip(&outcomes) {
        let name = format!("{}/{}", pass.path(), file.name());
        match outcome {
            Ok(()) => report.scratch_files += 1,
            Err(Error::Output(_)) => report.add(ProblemKind::Damaged, name, "it does not have its checksums"),
            Err(error) => report.add(ProblemKind::Unreadable, name, error),
        }
    }
    Ok(outcomes.iter().map(Result::is_ok).collect())
}

/// Returns the parts that differ, with the names of their inputs.
fn scan_again<'a>(
    state: &JobState,
    status: &ScanStatus,
    parts: &[&'a ScannedPart],
    is_in_doubt: impl Fn(&Producer) -> bool,
    resources: &Resources,
    observer: &dyn Observer,
    report: &mut VerifyReport,
) -> Result<Vec<(&'a str, &'a Part)>> {
    if parts.is_empty() {
        return Ok(Vec::new());
    }
    let whole = &state.planned.checked.plan;
    let plan = ScanPlan::new(&state.planned.checked, status);
    let needs = memory::with_job_needs(plan.needs.clone(), 0, state, resources);
    let engine = Engine::new(&mut Startup::begin(resources), &plan.plan, &needs)?;
    let again = ScanningAgain { state, status, plan: &plan, parts, outcomes: Mutex::default() };
    engine.run(&again, &again, observer, &state.folder.cancel)?;

    let (pass, mut wrong) = (status.pass, Vec::new());
    for (part, outcome) in again.outcomes.into_inner() {
        let (ScannedPart { file, facts, .. }, name) = (parts[part], &parts[part].facts.part.name);
        match outcome {
            Ok(rows)
                if (&rows.drops_digest, &rows.keys_digest) == (&facts.rows.drops_digest, &facts.rows.keys_digest) =>
            {
                report.signed_again += 1;
            }
            // A wrong key spoils other parts too, so kernels that have failed an audit get no benefit of the doubt.
            Ok(rows)
                if !is_in_doubt(&facts.made_by)
                    && may_differ_between_devices(
                        whole,
                        status.index,
                        rows.drops_digest != facts.rows.drops_digest,
                    ) =>
            {
                report.inconclusive.push(name.clone());
            }
            Ok(_) => {
                let cause = format!("the CPU computes other keys or drops other rows for {name}");
                report.add(ProblemKind::Damaged, format!("{}/{}", pass.path(), file.name()), cause);
                wrong.push((facts.input.as_str(), &facts.part));
            }
            Err(error) => report.add(ProblemKind::Unreadable, &facts.input, error),
        }
    }
    Ok(wrong)
}

struct ScanningAgain<'a> {
    state: &'a JobState<'a>,
    status: &'a ScanStatus,
    plan: &'a ScanPlan<'a>,
    parts: &'a [&'a ScannedPart],
    /// An error is that of an input that could not be read.
    outcomes: Mutex<Vec<(usize, Result<ScannedRows>)>>,
}

impl PartReaders for ScanningAgain<'_> {
    fn parts(&self) -> usize {
        self.parts.len()
    }

    fn open(&self, part: usize) -> Result<Box<dyn Reader>> {
        let (scanned, JobState { status, planned, .. }) = (&self.parts[part].facts, self.state);
        let (input, previous) = (status.inputs.files[&scanned.input].clone()?, status.passes.before(self.status));
        let verdicts = previous.and_then(|previous| previous.verdicts(&scanned.input, &scanned.part));
        open_part(
            &input,
            &scanned.part,
            &planned.checked.plan.for_input(&scanned.input),
            verdicts,
            self.plan.shape.bytes_per_row,
        )
    }

    fn unreadable(&self, part: usize, error: Error) -> Result<()> {
        self.outcomes.lock().push((part, Err(error)));
        Ok(())
    }
}

impl Output for ScanningAgain<'_> {
    type Encoded = ScannedBatch;

    fn create(&self, part: usize) -> Result<Box<dyn PartOutput<ScannedBatch> + '_>> {
        Ok(Box::new(PartAgain { again: self, part, entries: EntryMaker::new(self.plan.shape) }))
    }

    fn encode(&self, part: usize, batch: Batch) -> Result<ScannedBatch> {
        ScannedBatch::new(&batch, &self.parts[part].facts.input, self.plan)
    }

    fn encoded_bytes(&self, encoded: &ScannedBatch) -> usize {
        encoded.bytes()
    }
}

struct PartAgain<'a> {
    again: &'a ScanningAgain<'a>,
    part: usize,
    entries: EntryMaker,
}

impl PartOutput<ScannedBatch> for PartAgain<'_> {
    fn write(&mut self, batch: ScannedBatch, _counts: &BatchCounts, _bad_rows: &[BadRow]) -> Result<()> {
        self.entries.add(&batch, |_, _| Ok(()))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let input = self.again.state.status.inputs.files[&self.again.parts[self.part].facts.input].clone()?;
        input.check_unchanged()?;
        self.again.outcomes.lock().push((self.part, Ok(self.entries.finish())));
        Ok(())
    }
}
