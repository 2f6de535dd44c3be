//! Puts an [`Inspection`] into words, as a [`Page`].

use indicatif::{DecimalBytes, HumanCount};

use super::duplicates::DuplicateReport;
use super::inspection::{ColumnSummary, Inspection, ManifestSummary};
use super::role::{LABEL_BYTES, Role};
use crate::engine::Timings;
use crate::render::{
    Bar, Body, Distribution, Excerpt, Histogram, LabelledShare, Labels, Page, Section, mix_section, number,
    number_among, percent, plural, round_to_digits, stage_label,
};

/// A tolerance is suggested for passing each of these shares of the rows.
const PASSED_SHARES: [f64; 5] = [0.5, 0.9, 0.95, 0.99, 0.999];
/// A struct whose type takes more characters than this is shown by its number of fields.
const MAX_STRUCT_CHARS: usize = 48;

impl Inspection {
    pub fn page(&self) -> Page {
        let row = |column: &ColumnSummary| vec![column.name.clone(), short_type(column), describe(column)];
        let funnel = self.manifest.as_ref().and_then(|manifest| manifest.funnel.section("Rows kept by each stage"));
        let mut sections = Vec::from_iter(funnel);
        sections.extend(self.manifest.as_ref().and_then(|manifest| mix_section("Mix", &manifest.mix)));
        sections.extend(self.manifest.as_ref().and_then(splits));
        sections.extend(self.duplicates.iter().flat_map(DuplicateReport::sections));
        sections.push(Section::new("Columns", Body::Table(self.columns.iter().map(row).collect())));
        sections.extend(self.labelled.iter().map(LabelledShare::section));
        sections.extend(self.columns.iter().filter_map(distribution));
        sections.extend(self.manifest.as_ref().and_then(|manifest| time_by_stage(manifest.last_run.as_ref()?)));
        sections.extend(self.excerpts());
        Page {
            command: "inspect",
            title: self.path.clone(),
            totals: self.totals(),
            notes: [self.caveats(), self.notes.clone()].concat(),
            warnings: Vec::new(),
            errors: self.unreadable.clone(),
            sections,
        }
    }

    fn totals(&self) -> Vec<(String, String)> {
        let read = if self.sampled { " read" } else { "" };
        let mut totals = vec![
            ("files".to_owned(), HumanCount(self.files).to_string()),
            ("size".to_owned(), DecimalBytes(self.bytes).to_string()),
            (format!("rows{read}"), HumanCount(self.rows).to_string()),
        ];
        if self.tokens > 0 {
            let per_token = |bytes: u64| format!("{:.2}", bytes as f64 / self.tokens as f64);
            totals.push((format!("tokens{read}"), HumanCount(self.tokens).to_string()));
            totals.push(("stored bytes a token".to_owned(), per_token(self.bytes_read)));
            totals.extend(self.text_bytes.map(|bytes| ("text bytes a token".to_owned(), per_token(bytes))));
        }
        totals
    }

    fn caveats(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.sampled {
            let size = DecimalBytes(self.bytes_read);
            notes.push(format!("These figures are of a sample of {size}; --all reads everything."));
        }
        if self.bad_rows > 0 {
            notes.push(format!("Rows that cannot be decoded, and count as null here: {}.", HumanCount(self.bad_rows)));
        }
        notes.extend(self.manifest.as_ref().map(manifest_note));
        notes
    }

    fn excerpts(&self) -> Vec<Section> {
        let captioned = |excerpt: &Excerpt, remark: String| {
            (format!("{}, row {}{remark}", excerpt.file, excerpt.row), excerpt.cells.clone())
        };
        let mut lists: Vec<(String, Vec<_>)> = Vec::new();
        if let Some(column) = self.columns.iter().find(|column| Some(&column.name) == self.ranked_by.as_ref()) {
            let kind = if matches!(column.role, Role::Residual { .. }) { "Worst" } else { "Longest" };
            let unit = unit(column.role).trim_end_matches(" a row");
            let rows =
                self.worst_rows.iter().map(|row| captioned(&row.excerpt, format!(": {}{unit}", number(row.value))));
            lists.push((format!("{kind} rows by {}", column.name), rows.collect()));
        }
        lists
            .push(("First rows".to_owned(), self.first_rows.iter().map(|row| captioned(row, String::new())).collect()));
        lists.retain(|(_, rows)| !rows.is_empty());
        lists.into_iter().map(|(heading, rows)| Section::new(heading, Body::Excerpts(rows))).collect()
    }
}

fn splits(manifest: &ManifestSummary) -> Option<Section> {
    let rows = manifest.splits.iter().map(|(name, split)| {
        vec![name.clone(), plural(split.files, "file"), plural(split.rows, "row"), plural(split.tokens, "token")]
    });
    (!manifest.splits.is_empty()).then(|| Section::new("Splits", Body::Table(rows.collect())))
}

fn manifest_note(manifest: &ManifestSummary) -> String {
    let state = if manifest.complete { "complete" } else { "not complete" };
    format!(
        "The manifest says that the output is {state}: {} rows in, {} out, {} tokens made.",
        HumanCount(manifest.funnel.rows_in),
        HumanCount(manifest.funnel.rows_out),
        HumanCount(manifest.tokens),
    )
}

fn unit(role: Role) -> &'static str {
    match role {
        Role::Text => " bytes a row",
        Role::Tokens => " tokens a row",
        Role::SequenceLengths => " tokens a sequence",
        Role::List => " items a row",
        _ => "",
    }
}

fn short_type(ColumnSummary { type_name, field_count, .. }: &ColumnSummary) -> String {
    match field_count {
        Some(count) if type_name.len() > MAX_STRUCT_CHARS => format!("struct of {}", plural(*count as u64, "field")),
        _ => type_name.clone(),
    }
}

/// A column's range, median and nulls, in one line.
fn describe(&ColumnSummary { role, nulls, ref values, ref labels, .. }: &ColumnSummary) -> String {
    let spread = values.range().zip(values.quantile(0.5)).map(|((min, max), median)| match role {
        Role::Boolean => format!("{} true ({})", number(values.sum), percent(values.sum / values.count as f64)),
        _ if min == max => format!("always {}{}", number(min), unit(role)),
        _ => {
            let [min, max, median] = [min, max, median].map(|value| number_among(values, value));
            format!("{min} to {max}{}, median {median}", unit(role))
        }
    });
    let distinct = |labels: &Labels| match labels.only_value() {
        Some(value) => format!("always `{value}`"),
        None => plural(labels.distinct() as u64, "different value"),
    };
    let spread = labels.as_ref().map(distinct).or(spread);
    let counts = [(values.not_finite, "NaN or infinite"), (nulls, "null")];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    let counts = counts.map(|(count, what)| format!("{} {what}", HumanCount(count)));
    spread.into_iter().chain(counts).collect::<Vec<_>>().join("; ")
}

/// A struct's percentiles, the commonest labels, or a histogram.
fn distribution(column: &ColumnSummary) -> Option<Section> {
    let ColumnSummary { name, nulls, labels, fields, .. } = column;
    match labels {
        Some(labels) if labels.distinct() == 1 => None,
        Some(labels) => {
            let chart = labels.chart(*nulls, |rows| HumanCount(rows).to_string());
            Some(Section::new(format!("{name}: commonest values"), chart))
        }
        None if fields.is_empty() => histogram(column),
        None => Some(Section::new(format!("{name}: percentiles of each field"), fields.table())),
    }
}

/// `None` for a column whose histogram would say little, such as ids, names or a constant.
fn histogram(&ColumnSummary { ref name, role, is_score, ref values, .. }: &ColumnSummary) -> Option<Section> {
    let (_, max) = values.range().filter(|(min, max)| min < max)?;
    let mut histogram = Histogram { values: values.clone(), markers: Vec::new(), notes: Vec::new() };
    let heading = match role {
        Role::Residual { tolerance } => {
            histogram.markers.extend(tolerance.map(|tolerance| ("tolerance", tolerance)));
            histogram.notes = tolerance_advice(values, tolerance);
            format!("{name}: a row's largest residual")
        }
        Role::Text if max <= LABEL_BYTES && name != "text" => return None,
        Role::Text | Role::Tokens | Role::SequenceLengths => format!("{name}:{}", unit(role)),
        _ if is_score => format!("{name}: values"),
        _ => return None,
    };
    Some(Section::new(heading, Body::Histogram(histogram)))
}

/// Says what share of the rows passes the output's own tolerance, and a few others.
fn tolerance_advice(residuals: &Distribution, tolerance: Option<f64>) -> Vec<String> {
    let rows = (residuals.count + residuals.not_finite) as f64;
    let line = |limit: f64, remark: &str| {
        format!("tolerance = {limit} passes {}{remark}", percent(residuals.count_up_to(limit) as f64 / rows))
    };
    let mut limits: Vec<f64> =
        PASSED_SHARES.iter().filter_map(|&share| residuals.quantile(share)).map(round_up).collect();
    limits.dedup();
    let suggested = limits.into_iter().map(|limit| line(limit, ""));
    tolerance.map(|limit| line(limit, " (this output's)")).into_iter().chain(suggested).collect()
}

/// Rounds up to three significant digits, so that a suggested tolerance still passes the value that it came from.
fn round_up(value: f64) -> f64 {
    let nearest = round_to_digits(value, 3);
    let last_digit = 10f64.powf(value.abs().log10().floor() - 2.0);
    if nearest >= value { nearest } else { round_to_digits(nearest + last_digit, 3) }
}

/// `report` is the `--json` report of a run, as the manifest keeps it.
fn time_by_stage(report: &serde_json::Value) -> Option<Section> {
    let Timings { stages, time } = serde_json::from_value(report.clone()).ok()?;
    let bar = |label: String, value: f64| Bar { label, figures: vec![format!("{value:.3} s")], value };
    let steps = |steps: [(&str, f64); 3]| {
        let busy = steps.into_iter().filter(|(_, seconds)| *seconds > 0.0);
        busy.map(|(name, seconds)| bar(name.to_owned(), seconds)).collect::<Vec<_>>()
    };
    let mut bars = steps([("read", time.read), ("upload", time.upload), ("decode", time.decode)]);
    for stage in stages {
        bars.push(bar(format!("{} on {}", stage_label(&stage.op, &stage.counts.name), stage.device), stage.seconds));
    }
    bars.extend(steps([("download", time.download), ("encode", time.encode), ("write", time.write)]));
    let (elapsed, device) = (report["seconds"].as_f64()?, report["device"].as_str()?);
    let heading = format!("Time by stage, summed over threads (the last run took {elapsed:.2} s on {device})");
    Some(Section::new(heading, Body::Bars { header: Vec::new(), bars }))
}
