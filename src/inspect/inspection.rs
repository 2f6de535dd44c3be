//! The findings of `inspect`, as `--json` prints them.

use std::collections::BTreeMap;

use arrow_schema::{DataType, Field};
use serde::{Serialize, Serializer};

use super::duplicates::DuplicateReport;
use super::megatron::INDEX_SUFFIX;
use super::role::{Role, TEXT_COLUMN_NAMES};
use super::scan::{ColumnScan, RankedRow, Scan, Scanner};
use crate::batch::import::type_name;
use crate::error::Error;
use crate::job::{Manifest, MixedInput};
use crate::render::{Distribution, Excerpt, Funnel, LabelledShare, Labels, StructFields, serialize_unreadable};

/// If `sampled` is true, every figure but `files`, `bytes` and `manifest` is of the sample alone.
#[derive(Serialize)]
pub struct Inspection {
    pub(super) path: String,
    pub(super) files: u64,
    pub(super) bytes: u64,
    pub(super) sampled: bool,
    pub(super) bytes_read: u64,
    pub(super) rows: u64,
    pub(super) bad_rows: u64,
    pub(super) tokens: u64,
    /// The length of the decoded tokens, if every token column could be decoded.
    pub(super) text_bytes: Option<u64>,
    pub(super) columns: Vec<ColumnSummary>,
    pub(super) labelled: Vec<LabelledShare>,
    pub(super) manifest: Option<ManifestSummary>,
    /// One for each `dedup` stage of an output. Like `manifest`, they are of the whole dataset.
    pub(super) duplicates: Vec<DuplicateReport>,
    /// The column that decides which rows are worst.
    pub(super) ranked_by: Option<String>,
    pub(super) worst_rows: Vec<RankedRow>,
    pub(super) first_rows: Vec<Excerpt>,
    pub(super) notes: Vec<String>,
    #[serde(serialize_with = "serialize_unreadable")]
    pub(super) unreadable: Vec<Error>,
}

#[derive(Serialize)]
pub(super) struct ColumnSummary {
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    #[serde(rename = "measure", serialize_with = "measure_name")]
    pub role: Role,
    /// Whether the column holds a score: a float, or a list of exactly one number.
    #[serde(skip)]
    pub is_score: bool,
    pub nulls: u64,
    #[serde(flatten)]
    pub values: Distribution,
    /// For text whose values are few and repeat.
    #[serde(flatten)]
    pub labels: Option<Labels>,
    /// For a struct, how many fields it has.
    #[serde(skip)]
    pub field_count: Option<usize>,
    #[serde(skip_serializing_if = "StructFields::is_empty")]
    pub fields: StructFields,
}

#[derive(Serialize)]
pub(super) struct ManifestSummary {
    pub complete: bool,
    #[serde(flatten)]
    pub funnel: Funnel,
    pub tokens: u64,
    /// The `--json` report of the last run that had work to do.
    pub last_run: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub splits: BTreeMap<String, SplitSummary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mix: Vec<MixedInput>,
}

#[derive(Default, Serialize)]
pub(super) struct SplitSummary {
    pub files: u64,
    pub rows: u64,
    pub tokens: u64,
}

impl Inspection {
    pub(super) fn new(
        path: &str,
        scanner: &Scanner,
        scan: Scan,
        manifest: Option<Manifest>,
        duplicates: Vec<DuplicateReport>,
        notes: Vec<String>,
    ) -> Self {
        let dataset = scanner.dataset;
        let token_columns = || scan.columns.iter().zip(&scanner.roles).filter(|(_, role)| **role == Role::Tokens);
        let tokens = token_columns().map(|(column, _)| column.measures.sum as u64).sum();
        let text_bytes: Option<u64> =
            token_columns().map(|(column, _)| Some(column.decoded_bytes).filter(|&bytes| bytes > 0)).sum();
        let columns = dataset.schema.fields().iter().zip(&scanner.roles).zip(scan.columns);
        Self {
            path: path.to_owned(),
            files: dataset.files.len() as u64,
            bytes: dataset.files.iter().map(|file| file.entry.size).sum(),
            sampled: scan.sampled,
            bytes_read: scan.stored_bytes,
            rows: scan.rows,
            bad_rows: scan.bad_rows,
            tokens,
            text_bytes: text_bytes.filter(|_| tokens > 0),
            columns: columns.map(|((field, role), column)| ColumnSummary::new(field, *role, column)).collect(),
            labelled: scan.labelled.into_iter().filter(|share| share.tokens > 0).collect(),
            manifest: manifest.map(ManifestSummary::new),
            duplicates,
            ranked_by: scanner.ranked_column().map(|index| dataset.schema.field(index).name().clone()),
            worst_rows: scan.worst,
            first_rows: scan.first,
            notes,
            unreadable: [dataset.unreadable.clone(), scan.unreadable].concat(),
        }
    }
}

impl ColumnSummary {
    fn new(field: &Field, role: Role, scan: ColumnScan) -> Self {
        // `gemm` with one output writes its score as a list of one value. Only the rows show that, not the type.
        let is_list_of_one = scan.measures.range() == Some((1.0, 1.0)) && scan.single_values.count > 0;
        let (role, values) = if is_list_of_one { (Role::Number, scan.single_values) } else { (role, scan.measures) };
        let is_score = is_list_of_one || (role == Role::Number && field.data_type().is_floating());
        let (name, type_name) = (field.name().clone(), type_name(field));
        let labels = scan.labels.filter(|labels| labels.repeat() && !TEXT_COLUMN_NAMES.contains(&name.as_str()));
        let field_count = if let DataType::Struct(fields) = field.data_type() { Some(fields.len()) } else { None };
        Self { name, type_name, role, is_score, nulls: scan.nulls, values, labels, field_count, fields: scan.fields }
    }
}

impl ManifestSummary {
    fn new(Manifest { complete, counts, last_run, settings, files, training_set, .. }: Manifest) -> Self {
        let stage_count = (1..).take_while(|number| settings.contains_key(&format!("stage.{number}.op"))).count();
        let mut splits: BTreeMap<String, SplitSummary> = BTreeMap::new();
        // A Megatron pair counts as one file, as it does in the totals.
        for file in files.into_iter().filter(|file| !file.name.ends_with(INDEX_SUFFIX)) {
            let Some(split) = file.split.map(|name| splits.entry(name).or_default()) else { continue };
            split.files += 1;
            split.rows += file.rows;
            split.tokens += file.tokens;
        }
        let mix = training_set.mix;
        Self { complete, tokens: counts.tokens, funnel: Funnel::new(counts, stage_count), last_run, splits, mix }
    }
}

/// Says what a column's figures are of.
fn measure_name<S: Serializer>(role: &Role, serializer: S) -> Result<S::Ok, S::Error> {
    let name = match role {
        Role::Text => Some("bytes"),
        Role::Tokens => Some("tokens"),
        Role::SequenceLengths => Some("sequence_tokens"),
        Role::Residual { .. } => Some("largest_residual"),
        Role::List => Some("items"),
        Role::Number | Role::Boolean => Some("value"),
        Role::Other => None,
    };
    name.serialize(serializer)
}
