//! What `inspect` says, in words and numbers that both the terminal and the page show.

use arrow_schema::DataType;
use indicatif::{DecimalBytes, HumanCount};

use super::distribution::{Distribution, rounded};
use super::excerpt::Excerpt;
use super::role::{LABEL_BYTES, Role, list_item};
use super::scan::{ColumnScan, Scan, Scanner};
use crate::engine::Timings;
use crate::error::Error;
use crate::job::Manifest;

/// The shares of rows for which a tolerance is suggested.
const KEPT_SHARES: [f64; 5] = [0.5, 0.9, 0.95, 0.99, 0.999];

pub struct Report {
    pub path: String,
    /// Labels and their values.
    pub totals: Vec<(String, String)>,
    pub notes: Vec<String>,
    /// Name, type and summary.
    pub columns: Vec<[String; 3]>,
    pub charts: Vec<Chart>,
    pub run: Option<Run>,
    /// Under their headings.
    pub excerpts: Vec<(String, Vec<Shown>)>,
    pub unreadable: Vec<Error>,
}

pub struct Chart {
    pub title: String,
    pub values: Distribution,
    pub tolerance: Option<f64>,
    /// For a residual: what each tolerance would keep.
    pub advice: Vec<String>,
}

/// The run that last wrote to an output.
pub struct Run {
    pub heading: String,
    pub seconds: Vec<(String, f64)>,
}

pub struct Shown {
    pub place: String,
    pub excerpt: Excerpt,
}

impl Report {
    pub fn new(path: &str, scanner: &Scanner, scan: Scan, manifest: Option<&Manifest>, notes: Vec<String>) -> Self {
        let fields = scanner.dataset.schema.fields();
        let columns = || fields.iter().zip(&scanner.roles).zip(&scan.columns);
        let describe = |((field, role), column): ((&arrow_schema::FieldRef, &Role), _)| {
            [field.name().clone(), type_name(field.data_type()), summary(*role, column)]
        };
        Self {
            path: path.to_owned(),
            totals: totals(scanner, &scan),
            notes: [caveats(&scan, manifest), notes].concat(),
            columns: columns().map(describe).collect(),
            charts: columns().filter_map(|((field, role), column)| chart(field.name(), *role, column)).collect(),
            run: manifest.and_then(|manifest| last_run(manifest.last_run.as_ref()?)),
            excerpts: excerpts(scanner, &scan),
            unreadable: [scanner.dataset.unreadable.clone(), scan.unreadable].concat(),
        }
    }
}

fn totals(scanner: &Scanner, scan: &Scan) -> Vec<(String, String)> {
    let files = &scanner.dataset.files;
    let read = if scan.sampled { " read" } else { "" };
    let mut totals = vec![
        ("files".to_owned(), HumanCount(files.len() as u64).to_string()),
        ("size".to_owned(), DecimalBytes(files.iter().map(|file| file.entry.size).sum()).to_string()),
        (format!("rows{read}"), HumanCount(scan.rows).to_string()),
    ];
    let token_columns = || scan.columns.iter().zip(&scanner.roles).filter(|(_, role)| **role == Role::Tokens);
    let tokens: f64 = token_columns().map(|(column, _)| column.measures.sum).sum();
    if tokens > 0.0 {
        let each = |bytes: u64| format!("{:.2}", bytes as f64 / tokens);
        totals.push((format!("tokens{read}"), number(tokens)));
        totals.push(("stored bytes a token".to_owned(), each(scan.stored_bytes)));
        if token_columns().all(|(column, _)| column.decoded_bytes > 0) {
            let decoded = token_columns().map(|(column, _)| column.decoded_bytes).sum();
            totals.push(("text bytes a token".to_owned(), each(decoded)));
        }
    }
    totals
}

fn caveats(scan: &Scan, manifest: Option<&Manifest>) -> Vec<String> {
    let mut notes = Vec::new();
    if scan.sampled {
        notes.push(format!(
            "These figures are of a sample of {}; --all reads everything.",
            DecimalBytes(scan.stored_bytes)
        ));
    }
    if scan.bad_rows > 0 {
        notes.push(format!("Rows that cannot be decoded, and count as null here: {}.", HumanCount(scan.bad_rows)));
    }
    if let Some(manifest) = manifest {
        let state = if manifest.complete { "complete" } else { "not complete" };
        let dropped =
            manifest.counts.rows_dropped.iter().map(|(reason, &rows)| format!("; {} {reason}", HumanCount(rows)));
        notes.push(format!(
            "The manifest says that the output is {state}: {} rows in, {} out, {} tokens made{}.",
            HumanCount(manifest.counts.rows_in),
            HumanCount(manifest.counts.rows_out),
            HumanCount(manifest.counts.tokens),
            dropped.collect::<String>().replacen("; ", "; dropped: ", 1)
        ));
    }
    notes
}

pub fn type_name(data_type: &DataType) -> String {
    match (data_type, list_item(data_type)) {
        (DataType::FixedSizeList(_, len), Some(item)) => format!("list<{}, {len}>", type_name(item)),
        (_, Some(item)) => format!("list<{}>", type_name(item)),
        (DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View, _) => "string".to_owned(),
        (DataType::Dictionary(_, values), _) => type_name(values),
        (DataType::Struct(fields), _) => {
            let fields: Vec<_> = fields.iter().map(|f| format!("{}: {}", f.name(), type_name(f.data_type()))).collect();
            format!("struct<{}>", fields.join(", "))
        }
        (DataType::Map(entries, _), _) => type_name(entries.data_type()).replacen("struct", "map", 1),
        (DataType::Timestamp(..), _) => data_type.to_string().replacen('T', "t", 1),
        (other, _) => other.to_string().to_lowercase(),
    }
}

fn unit(role: Role) -> &'static str {
    match role {
        Role::Text => " bytes a row",
        Role::Tokens => " tokens a row",
        Role::Pieces => " tokens a sequence",
        Role::List => " items a row",
        _ => "",
    }
}

fn summary(role: Role, column: &ColumnScan) -> String {
    let values = &column.measures;
    let spread = values.range().zip(values.quantile(0.5)).map(|((least, most), median)| match role {
        Role::Flag => format!("{} true ({})", number(values.sum), percent(values.sum / values.count as f64)),
        _ if least == most => format!("always {}{}", number(least), unit(role)),
        _ => format!("{} to {}{}, median {}", number(least), number(most), unit(role), number(median)),
    });
    let counts = [(values.not_finite, "NaN or infinite"), (column.nulls, "null")];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    let counts = counts.map(|(count, what)| format!("{} {what}", HumanCount(count)));
    spread.into_iter().chain(counts).collect::<Vec<_>>().join("; ")
}

fn chart(name: &str, role: Role, column: &ColumnScan) -> Option<Chart> {
    let values = column.measures.clone();
    let (least, most) = values.range()?;
    let (title, tolerance, advice) = match role {
        Role::Residual { tolerance } => {
            (format!("{name}: a row's largest residual"), tolerance, advice(&values, tolerance))
        }
        Role::Text if most <= LABEL_BYTES && name != "text" => return None,
        Role::Text | Role::Tokens | Role::Pieces => (format!("{name}:{}", unit(role)), None, Vec::new()),
        _ => return None,
    };
    (least < most).then_some(Chart { title, values, tolerance, advice })
}

fn advice(residuals: &Distribution, tolerance: Option<f64>) -> Vec<String> {
    let rows = (residuals.count + residuals.not_finite) as f64;
    let line = |limit: f64, remark: &str| {
        format!("tolerance = {limit} passes {}{remark}", percent(residuals.count_up_to(limit) as f64 / rows))
    };
    let mut limits: Vec<f64> =
        KEPT_SHARES.iter().filter_map(|&share| residuals.quantile(share)).map(round_up).collect();
    limits.dedup();
    let suggested = limits.into_iter().map(|limit| line(limit, ""));
    tolerance.map(|limit| line(limit, " (this output's)")).into_iter().chain(suggested).collect()
}

/// To three digits.
fn round_up(value: f64) -> f64 {
    let nearest = rounded(value, 3);
    if nearest >= value { nearest } else { rounded(nearest + 10f64.powf(value.abs().log10().floor() - 2.0), 3) }
}

fn last_run(report: &serde_json::Value) -> Option<Run> {
    let Timings { stages, time } = serde_json::from_value(report.clone()).ok()?;
    let named = |steps: &[(&str, f64)]| {
        let busy = steps.iter().filter(|(_, seconds)| *seconds > 0.0);
        busy.map(|&(name, seconds)| (name.to_owned(), seconds)).collect::<Vec<_>>()
    };
    let seconds = [
        named(&[("read", time.read), ("upload", time.upload), ("decode", time.decode)]),
        stages.into_iter().map(|stage| (format!("{} on {}", stage.op, stage.device), stage.seconds)).collect(),
        named(&[("download", time.download), ("encode", time.encode), ("write", time.write)]),
    ];
    let (elapsed, device) = (report["seconds"].as_f64()?, report["device"].as_str()?);
    let heading = format!("Time by stage, summed over threads (the last run took {elapsed:.2} s on {device})");
    Some(Run { heading, seconds: seconds.concat() })
}

fn excerpts(scanner: &Scanner, scan: &Scan) -> Vec<(String, Vec<Shown>)> {
    let shown = |excerpt: &Excerpt, remark: String| Shown {
        place: format!("{}, row {}{remark}", excerpt.file, excerpt.row),
        excerpt: excerpt.clone(),
    };
    let mut sections = Vec::new();
    if let Some(index) = scanner.ranked_column() {
        let (name, role) = (scanner.dataset.schema.field(index).name(), scanner.roles[index]);
        let kind = if matches!(role, Role::Residual { .. }) { "Worst" } else { "Longest" };
        let unit = unit(role).trim_end_matches(" a row");
        let rows = scan.worst.iter().map(|(value, excerpt)| shown(excerpt, format!(": {}{unit}", number(*value))));
        sections.push((format!("{kind} rows by {name}"), rows.collect::<Vec<_>>()));
    }
    sections.push(("First rows".to_owned(), scan.first.iter().map(|excerpt| shown(excerpt, String::new())).collect()));
    sections.retain(|(_, rows)| !rows.is_empty());
    sections
}

/// Whole numbers in full, and others to four digits.
pub fn number(value: f64) -> String {
    let sign = if value < 0.0 { "-" } else { "" };
    match value.abs() {
        size if size.fract() == 0.0 && size < 1e15 => format!("{sign}{}", HumanCount(size as u64)),
        1e-4..1e6 => rounded(value, 4).to_string(),
        _ => format!("{:e}", rounded(value, 4)),
    }
}

/// Never rounded up to 100%.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", (share * 1000.0 + 1e-9).floor() / 10.0)
}
