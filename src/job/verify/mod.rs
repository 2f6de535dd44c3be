//! `rocpipe verify`: checks that a dataset is complete and current, and that every file has its checksum.
//!
//! It also computes a [`sample`] of the parts again on the CPU. [`compare`] checks the stored files against those,
//! within what the pipeline's [`rules`] allow, and apart from what [`user_code`] made. The result is a [`VerifyReport`].

mod compare;
mod report;
mod rules;
mod sample;
mod user_code;

use std::collections::HashSet;

pub use report::{ProblemKind, VerifyReport};
pub use rules::may_differ_between_devices;
pub use user_code::CANNOT_BE_CLEARED;

use super::claim::Claim;
use super::damage_mark::DamageMark;
use super::data_file::{DataFile, FileState};
use super::failed_audit::AuditMarks;
use super::folder::OutputFolder;
use super::input_pool::InputPool;
use super::json::Stored;
use super::manifest::Manifest;
use super::planning::Takeover;
use super::shard::Shard;
use super::state::JobState;
use super::status::DatasetStatus;
use super::work_list::{WorkList, file_names};
use super::{checksum, parallel, passes, shuffle};
use crate::cancel::Cancel;
use crate::engine::{DeviceChoice, Observer, Resources};
use crate::error::Result;
use crate::pipeline::PipelineFile;
use compare::Comparison;

/// Recomputes up to `sample` parts, chosen at random, and all that a failed audit left in doubt.
/// Damaged files are marked, so that the next run redoes them.
pub fn verify(
    pipeline: &PipelineFile,
    sample: usize,
    resources: &Resources,
    observer: &dyn Observer,
    cancel: &Cancel,
) -> Result<VerifyReport> {
    let folder = OutputFolder::new(pipeline.output()?, cancel);
    let resources = &Resources { device: DeviceChoice::Cpu, ..resources.clone() };
    let pool = InputPool::new(resources, cancel);
    let mut state = JobState::load(pipeline, &folder, &pool, Claim::latest(&folder)?, Takeover::Never)?;
    let not_recomputed = user_code::not_recomputed(&state.planned.checked);
    let mut report = VerifyReport { not_recomputed, ..VerifyReport::default() };
    check_listings(&state, &mut report)?;
    shuffle::verify::check(&state, &mut report)?;
    keep_the_schema(&mut state)?;

    let ChecksumResults { mut damaged, unreadable } = check_checksums(&state, &mut report)?;
    let failed: HashSet<&String> = damaged.iter().map(|(file, _)| &file.name).chain(&unreadable).collect();
    let intact = state.status.current().filter(|record| record.files.iter().all(|file| !failed.contains(&file.name)));
    // What a scan has stored is checked through its part's data file, and only while its input is there.
    let shows_all_scratch = !state.status.passes.has_any() || (state.status.is_complete() && failed.is_empty());
    let audit_marks = AuditMarks::list(&folder)?;
    let (mut sampled, others): (Vec<_>, Vec<_>) =
        intact.cloned().partition(|record| audit_marks.cast_doubt_on(record, &state.status));
    let beyond_clearing = if report.not_recomputed.is_empty() { Vec::new() } else { std::mem::take(&mut sampled) };
    if !sampled.is_empty() {
        observer.warn(&format!(
            "a GPU failed an audit, so the {} parts that its kernels made are recomputed",
            sampled.len()
        ));
    }
    sampled.extend(sample::choose(others, sample));
    let problems_before = report.problems.len();
    let names = sampled.iter().map(|record| record.part.name.as_str()).collect();
    let is_in_doubt = |producer: &_| audit_marks.distrust(producer);
    let mut wrong_parts = passes::verify::verify_passes(&state, &names, is_in_doubt, resources, observer, &mut report)?;
    let have_passes_problems = report.problems.len() > problems_before;
    // The scores and labels that were stored with wrong keys may be wrong too, and no verdict would show that.
    let wrong_names: HashSet<&str> = wrong_parts.iter().map(|(_, part)| part.name.as_str()).collect();
    let wrong = sampled.iter().filter(|record| wrong_names.contains(record.part.name.as_str()));
    let mut wrong = Vec::from_iter(
        wrong.map(|record| (record.clone(), "it was made from a scratch file that is wrong".to_owned())),
    );
    wrong.extend(beyond_clearing.into_iter().map(|record| (record, CANNOT_BE_CLEARED.to_owned())));
    if have_passes_problems || report.not_recomputed.iter().any(|stage| stage.affects_all) {
        // No part can be recomputed without its verdicts.
        sampled.clear();
    }
    for (record, comparison) in sample::recompute(&state, &sampled, resources, observer)? {
        // The digests of a global shuffle allow no rounding, and kernels that have failed an audit, in any of the part's
        // passes, get no benefit of the doubt.
        let is_strict = record.scattered.is_some() && audit_marks.cast_doubt_on(record, &state.status);
        let comparison = comparison.map(|comparison| match comparison {
            Comparison::Inconclusive if is_strict => Comparison::Differs("their floats differ".to_owned()),
            other => other,
        });
        match comparison {
            Ok(Comparison::Agrees) => report.recomputed.push(record.part.name.clone()),
            Ok(Comparison::Inconclusive) => report.inconclusive.push(record.part.name.clone()),
            Ok(Comparison::Differs(how)) => {
                wrong.push((record.clone(), format!("the CPU computes something else: {how}")));
                // The wrong values may come from a scratch file, which would put them in the next data file too.
                wrong_parts.push((&record.input.name, &record.part));
            }
            Err(error) => report.add(ProblemKind::Unreadable, &record.input.name, error),
        }
    }

    let mut is_doubt_settled = unreadable.is_empty() && report.problems.len() == problems_before && shows_all_scratch;
    let (wrongly_scattered, wrong): (Vec<_>, Vec<_>) =
        wrong.into_iter().partition(|(record, _)| record.scattered.is_some());
    damaged
        .extend(wrong.into_iter().map(|(record, cause)| (&state.status.inventory.files[&record.files[0].name], cause)));
    for (record, cause) in &wrongly_scattered {
        report.add(
            ProblemKind::Damaged,
            "data",
            format!("the shuffled rows of {} are wrong: {cause}", record.input.name),
        );
    }
    if let Err(error) = shuffle::gc::withdraw(&state, &Vec::from_iter(wrongly_scattered.iter().map(|(it, _)| &**it))) {
        observer.warn(&format!("the wrong parts are not marked to be shuffled again: {error}"));
        is_doubt_settled = false;
    }

    // An output that could not be read must change nothing, so it alone is no reason to correct the manifest.
    let may_correct_manifest = unreadable.is_empty() || report.problems.len() + damaged.len() > unreadable.len();
    remove_damaged_marks(&state, unreadable.is_empty(), observer);
    for (file, cause) in &damaged {
        cancel.check()?;
        report.add_for_output(ProblemKind::Damaged, &file.name, cause);
        if let Err(error) = DamageMark::write(&folder, file, cause) {
            observer.warn(&format!("{} is not marked to be redone: {error}", file.name));
            is_doubt_settled = false;
        }
    }
    for (input, part) in wrong_parts {
        if let Err(error) = passes::verify::withdraw_part(&state.status.passes, input, part) {
            observer.warn(&format!("{} is not marked to be scanned again: {error}", part.name));
            is_doubt_settled = false;
        }
    }
    if is_doubt_settled && let Err(error) = audit_marks.remove_settled(&folder, &state.status) {
        observer.warn(&format!("the record of a failed audit is not removed: {error}"));
    }
    if !damaged.is_empty() || !wrongly_scattered.is_empty() || have_passes_problems {
        state.refresh()?;
    }
    if may_correct_manifest {
        check_manifest(&state, &mut report, observer)?;
    }
    report.problems.sort_by(|a, b| (a.kind, &a.file).cmp(&(b.kind, &b.file)));
    report.ok = report.problems.is_empty();
    Ok(report)
}

/// Reports the problems that show without reading any data file.
fn check_listings(state: &JobState, report: &mut VerifyReport) -> Result<()> {
    let JobState { pool, planned, status, .. } = state;
    let inventory = &status.inventory;
    let mut work_list = WorkList::build(state, Shard::WHOLE)?;
    work_list.exclude_schema_conflicts(&planned.checked, pool)?;
    for item in &work_list.items {
        let names = file_names(&item.part, &planned.checked.sink);
        for name in names.iter().filter(|name| !inventory.files.contains_key(*name)) {
            report.add_for_output(ProblemKind::Missing, name, format!("it would come from {}", item.input));
        }
    }
    for (name, error) in work_list.unreadable {
        report.add(ProblemKind::Unreadable, name, error);
    }
    for file in status.stale() {
        report.add_for_output(ProblemKind::Stale, &file.name, why_stale(file, status, &planned.conflicts));
    }
    for name in inventory.names(DataFile::is_foreign) {
        report.add_for_output(ProblemKind::Foreign, &name, "rocpipe has no record of writing it");
    }
    for id in &inventory.records.damaged {
        report.add(ProblemKind::Damaged, format!("_rocpipe/records/{id}"), "its text does not have its checksum");
    }
    Ok(())
}

/// A committed part is recomputed with the schema that it has. Its input may have a column which the output lacks, if
/// the pipeline listed its columns then, so that must not be refused either.
fn keep_the_schema(state: &mut JobState) -> Result<()> {
    let rules = state.planned.input_rules()?;
    (rules.reports_drift, rules.takes_new_columns) = (false, false);
    Ok(())
}

#[derive(Default)]
struct ChecksumResults<'a> {
    /// Each with what is wrong. They are not in the report yet.
    damaged: Vec<(&'a DataFile, String)>,
    /// The names of the files that could not be read. They are in the report.
    unreadable: Vec<String>,
}

/// Reads every data file that has a record.
fn check_checksums<'a>(state: &'a JobState, report: &mut VerifyReport) -> Result<ChecksumResults<'a>> {
    let cancel = &state.folder.cancel;
    let files: Vec<&DataFile> = state.status.inventory.files.values().filter(|file| !file.is_foreign()).collect();
    let mut results = ChecksumResults::default();
    for (outcome, file) in parallel::map(&files, cancel, |file| find_damage(file, cancel))?.into_iter().zip(files) {
        match outcome {
            Ok(damage) => {
                report.files += 1;
                report.bytes += file.entry.size;
                results.damaged.extend(damage.map(|cause| (file, cause)));
            }
            Err(error) => {
                report.add_for_output(ProblemKind::Unreadable, &file.name, error);
                results.unreadable.push(file.name.clone());
            }
        }
    }
    Ok(results)
}

/// What is wrong with the file's contents, if anything. An error means that the file could not be read.
fn find_damage(file: &DataFile, cancel: &Cancel) -> Result<Option<String>> {
    file.check_readable()?;
    if let FileState::Recorded(recorded) = &file.state {
        let found = checksum::of_file(&file.entry, cancel)?;
        return Ok((found != *recorded).then(|| format!("its checksum is {found}, but it was written with {recorded}")));
    }
    let size = file.entry.size;
    let recorded_sizes =
        file.records.iter().filter_map(|record| record.file(&file.name)).map(|recorded| recorded.bytes);
    Ok(Some(match recorded_sizes.min_by_key(|recorded| recorded.abs_diff(size)) {
        Some(recorded) if recorded != size => format!("it has {size} bytes, but was written with {recorded}"),
        _ if file.is_marked_damaged() => "an earlier verify found it so".into(),
        _ => "it does not have the checksum that it was written with".into(),
    }))
}

/// A mark that cannot be decoded is of no more use once every checksum has been checked again.
fn remove_damaged_marks(state: &JobState, checked_every_file: bool, observer: &dyn Observer) {
    for (location, damage) in &state.status.inventory.marks.damaged {
        observer.warn(&match checked_every_file.then(|| location.remove()) {
            None => damage.to_string(),
            Some(Ok(())) => format!("{damage}; it has been removed, since every checksum was checked again"),
            Some(Err(error)) => format!("{damage}; {error}"),
        });
    }
}

/// Reports a manifest that does not describe the files. One that wrongly says `complete` is corrected instead, because
/// training code trusts it.
fn check_manifest(state: &JobState, report: &mut VerifyReport, observer: &dyn Observer) -> Result<()> {
    const NAME: &str = "_rocpipe/manifest.json";
    let mut expected = state.manifest();
    match Manifest::read_from(state.folder)? {
        Stored::Intact(stored)
            if stored.complete && !expected.complete && stored.fingerprint == expected.fingerprint =>
        {
            drop(stored);
            if let Err(error) = expected.save(state.folder, None, observer) {
                observer.warn(&format!("the manifest still says that all is complete: {error}"));
            }
        }
        Stored::Damaged(error) => report.add(ProblemKind::Damaged, NAME, format!("{error}; a run rewrites it")),
        _ if !report.problems.is_empty() => {}
        _ if !expected.complete => report.add(ProblemKind::Stale, "data", "some files are of different attempts"),
        Stored::Intact(stored)
            if stored.complete
                && stored.files == expected.files
                && stored.rejected_files == expected.rejected_files => {}
        Stored::Intact(_) => report.add(ProblemKind::Stale, NAME, "it does not describe the files; a run rewrites it"),
        Stored::Absent => report.add(ProblemKind::Missing, NAME, "a run writes it"),
    }
    Ok(())
}

fn why_stale(file: &DataFile, status: &DatasetStatus, conflicts: &[String]) -> String {
    match file.origins().find(|record| status.is_this_pipeline(record)) {
        None if conflicts.is_empty() => "a different pipeline made it".into(),
        None => format!("a different pipeline made it ({})", conflicts.join("; ")),
        Some(record) if record.gathered.is_some() => "the inputs have changed since they were shuffled".into(),
        Some(record) if status.inputs.has_unchanged(&record.input) && !status.passes.accepts(record) => {
            let verdict = if status.passes.mix.is_some() { "left out of the mix" } else { "duplicates" };
            format!("other rows of it are {verdict} now")
        }
        Some(record) if status.has_input(record) => format!("its input {} has changed", record.input.name),
        Some(record) => format!("its input {} is gone", record.input.name),
    }
}
