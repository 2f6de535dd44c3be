//! The closing summary of a run.

use std::collections::BTreeMap;

use indicatif::{DecimalBytes, HumanCount};

use crate::engine::Timings;
use crate::job::{Counts, PassReport, Report};
use crate::render::{Funnel, Section, plural, stage_label, training_set_sections};

pub fn render(report: &Report) -> Vec<String> {
    let mut lines = vec![headline(report)];
    if is_share_of_the_job(report) && (report.files_done > 0 || report.rows_in > 0) {
        lines.push("These counts are of this run alone. `rocpipe inspect` gives those of the whole output.".to_owned());
    }
    let mut fact = |name: &str, value: String| lines.push(format!("  {name:<9} {value}"));
    if scatter(report).is_some_and(|pass| pass.progress.tasks_done == 0) && report.files_done > 0 {
        fact("rows", format!("{} out", HumanCount(report.rows_out)));
        fact("bytes", format!("{} written", DecimalBytes(report.bytes_written)));
    } else if report.files_done > 0 || report.rows_in > 0 {
        let (rows_in, rows_out) = (HumanCount(report.rows_in), HumanCount(report.rows_out));
        let rows = match rows_kept_for_shuffle(report).map(HumanCount) {
            None => format!("{rows_in} in, {rows_out} out"),
            Some(kept) if report.files_done == 0 => format!("{rows_in} in, {kept} kept"),
            Some(kept) => format!("{rows_in} in, {kept} kept; {rows_out} written from the rows of all runs"),
        };
        fact("rows", rows);
        if report.tokens > 0 {
            let rate = report.tokens as f64 / report.seconds / 1e6;
            fact("tokens", format!("{} ({rate:.1} M/s)", HumanCount(report.tokens)));
        }
        let rate = DecimalBytes((report.bytes_read as f64 / report.seconds) as u64);
        let (read, written) = (DecimalBytes(report.bytes_read), DecimalBytes(report.bytes_written));
        fact("bytes", format!("{read} of input ({rate}/s), {written} written"));
        for (counter, &count) in &report.counters {
            fact("counted", format!("{}: {}", counter.replace('_', " "), HumanCount(count)));
        }
        lines.extend(funnel(report).section("Rows kept by each stage:").iter().flat_map(Section::lines));
        lines.extend(time_table(&report.timings));
    }
    lines.extend(pass_table(report));
    lines.extend(training_set_sections(&report.training_set).iter().flat_map(Section::lines));
    lines.extend(report.waiting_for.as_ref().map(|pass| {
        format!("Waiting for the pass `{pass}`. Run again, with every shard, until the dataset is complete.")
    }));
    if !report.unreadable.is_empty() {
        lines.push(format!("error: {} could not be read:", plural(report.unreadable.len() as u64, "file")));
        lines.extend(report.unreadable.iter().map(|input| format!("  {}: {}", input.file, input.cause)));
    }
    lines
}

fn headline(report: &Report) -> String {
    let (done, skipped) = (plural(report.files_done as u64, "file"), plural(report.files_skipped as u64, "file"));
    let dataset = if report.complete { "" } else { "; the dataset is not complete" };
    match (report.files_done, report.files_skipped) {
        (0, _) if report.passes.iter().any(|pass| pass.progress.tasks_done > 0) => {
            format!("No data files written: {skipped} up to date{dataset}")
        }
        (0, _) => format!("Nothing written: {skipped} up to date{dataset}"),
        (_, 0) => format!("Done: {done} in {:.2} s on {}{dataset}", report.seconds, report.device),
        _ => format!("Done: {done} in {:.2} s on {}, {skipped} up to date{dataset}", report.seconds, report.device),
    }
}

/// Empty unless the job has several passes, and the run worked in any.
fn pass_table(report: &Report) -> Vec<String> {
    let passes = report.passes.iter().filter(|pass| pass.progress.tasks_done > 0);
    let mut lines = Vec::from_iter(passes.map(|pass| {
        let (done, seconds) = (plural(pass.progress.tasks_done as u64, "task"), pass.progress.seconds);
        let (skipped, written) =
            (HumanCount(pass.progress.tasks_skipped as u64), DecimalBytes(pass.progress.bytes_written));
        format!("  {:<10} {seconds:>9.3} s  {done} done, {skipped} up to date, {written} written", pass.name)
    }));
    if !lines.is_empty() {
        lines.insert(0, "Passes:".to_owned());
    }
    lines
}

fn scatter(report: &Report) -> Option<&PassReport> {
    report.passes.iter().find(|pass| pass.name == "scatter")
}

/// Whether earlier runs or other shards do some of the work.
fn is_share_of_the_job(report: &Report) -> bool {
    let scattered_before = scatter(report).map_or(0, |pass| pass.progress.tasks_skipped);
    scattered_before + report.files_skipped > 0 || report.shard.is_some()
}

/// A run that does part of a global shuffle writes other rows than it reads. These are the ones that it read and kept.
fn rows_kept_for_shuffle(report: &Report) -> Option<u64> {
    let is_partial = scatter(report).is_some() && (is_share_of_the_job(report) || report.files_done == 0);
    is_partial.then(|| report.rows_in.saturating_sub(report.rows_dropped.values().sum()))
}

fn funnel(report: &Report) -> Funnel {
    let Report { rows_in, rows_out, rows_dropped, rows_flagged, timings, .. } = report;
    let counts = Counts {
        rows_in: *rows_in,
        rows_out: rows_kept_for_shuffle(report).unwrap_or(*rows_out),
        rows_dropped: rows_dropped.clone(),
        rows_flagged: rows_flagged.clone(),
        stages: timings.stages.iter().map(|stage| stage.counts.clone()).collect(),
        ..Counts::default()
    };
    Funnel::new(counts, timings.stages.len())
}

fn time_table(timings: &Timings) -> Vec<String> {
    let time = &timings.time;
    let labels: Vec<_> = timings.stages.iter().map(|stage| stage_label(&stage.op, &stage.counts.name)).collect();
    let width = label_width(&labels);
    let row = |name: &str, seconds: f64, note: &str| {
        format!("  {name:<width$} {seconds:>9.3} s  {note}").trim_end().to_owned()
    };
    let steps = |steps: &[(&str, f64)]| -> Vec<String> {
        steps.iter().filter(|(_, seconds)| *seconds > 0.0).map(|(name, seconds)| row(name, *seconds, "")).collect()
    };
    let mut lines =
        vec![format!("Time: {:.2} s to start, then these steps, summed over threads and slots:", time.startup)];
    lines.extend(steps(&[
        ("read", time.read),
        ("slot wait", time.slot_wait),
        ("upload", time.upload),
        ("decode", time.decode),
    ]));
    lines.extend(
        timings
            .stages
            .iter()
            .zip(labels)
            .map(|(stage, label)| row(&label, stage.seconds, &stage_notes(&stage.device, &stage.details))),
    );
    lines.extend(steps(&[
        ("download", time.download),
        ("audit", time.audit),
        ("encode", time.encode),
        ("write", time.write),
    ]));
    lines
}

/// The width of a column that holds the stages' labels.
pub fn label_width(labels: &[String]) -> usize {
    const MIN_WIDTH: usize = 10;
    labels.iter().map(|label| label.chars().count()).fold(MIN_WIDTH, usize::max)
}

/// Where and how a stage runs, as in "on cuda:0; engine: native".
pub fn stage_notes(device: &str, details: &BTreeMap<String, String>) -> String {
    let details = details.iter().map(|(name, fact)| format!("; {}: {fact}", name.replace('_', " ")));
    let place = if device == "none" { "in an earlier run".to_owned() } else { format!("on {device}") };
    place + &details.collect::<String>()
}
