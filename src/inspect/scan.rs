//! Measures every column in one pass over the rows. Each file is read by one thread, and the results are merged in order.

use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use rayon::prelude::*;
use serde::Serialize;

use super::arrays::{integers, list_item, lists, numbers, numeric_fields};
use super::dataset::Dataset;
use super::file::{DatasetFile, FileBatch};
use super::labelled::LabelColumns;
use super::role::{Role, text_column_by_name};
use crate::batch::import;
use crate::error::Error;
use crate::render::{Cell, Distribution, Excerpt, LabelledShare, Labels, NumericField, StructFields, Vocabulary};

/// Of a dataset with more stored bytes than this, only a sample of about this size is read.
const SAMPLE_BYTES: u64 = 1 << 30;
/// A sample takes the first rows of this many files, spread evenly.
const SAMPLE_FILES: usize = 64;
/// Text that has more different values than this is not a label. The GlotLID model tells 2,102 languages apart.
const MAX_LABELS: usize = 4096;

pub struct Scanner<'a> {
    pub dataset: &'a Dataset,
    /// One for each column.
    pub roles: Vec<Role>,
    /// One for each column. It is `Some` if the column holds tokens whose tokenizer is known.
    pub vocabularies: Vec<Option<Vocabulary>>,
    pub labelled: Vec<LabelColumns>,
    /// How many first rows, and how many worst ones, to keep.
    pub excerpts: usize,
}

#[derive(Default)]
pub struct Scan {
    pub rows: u64,
    pub bad_rows: u64,
    pub stored_bytes: u64,
    /// Whether some rows were left unread on purpose.
    pub sampled: bool,
    pub columns: Vec<ColumnScan>,
    /// One for each of [`Scanner::labelled`].
    pub labelled: Vec<LabelledShare>,
    pub first: Vec<Excerpt>,
    /// The worst comes first.
    pub worst: Vec<RankedRow>,
    pub unreadable: Vec<Error>,
}

#[derive(Clone, Default)]
pub struct ColumnScan {
    pub nulls: u64,
    /// The results of [`Role::measure`].
    pub measures: Distribution,
    /// In a list of numbers, the value of each row that has exactly one.
    pub single_values: Distribution,
    /// The length of the text that the column's tokens stand for.
    pub decoded_bytes: u64,
    /// The count of each value, for as long as the column may be one of labels.
    pub labels: Option<Labels>,
    pub fields: StructFields,
}

impl ColumnScan {
    /// Stops counting values once they are too many or too long, which bounds the memory and the time that it takes.
    fn check_labels(&mut self) {
        self.labels.take_if(|labels| labels.distinct() > MAX_LABELS || labels.too_long > 0);
    }
}

#[derive(Clone, Serialize)]
pub struct RankedRow {
    /// The row's measure in [`Scanner::ranked_column`].
    pub value: f64,
    #[serde(flatten)]
    pub excerpt: Excerpt,
}

impl Scanner<'_> {
    pub fn scan(&self, read_all: bool) -> Scan {
        let files = &self.dataset.files;
        let sampled = !read_all && files.iter().map(|file| file.entry.size).sum::<u64>() > SAMPLE_BYTES;
        let chosen: Vec<_> =
            files.iter().step_by(if sampled { files.len().div_ceil(SAMPLE_FILES) } else { 1 }).collect();
        let bytes_per_file = if sampled { SAMPLE_BYTES / chosen.len() as u64 } else { u64::MAX };
        let scans = chosen.into_par_iter().map(|file| self.scan_file(file, bytes_per_file));
        Scan { sampled, ..scans.reduce(|| self.empty(), |earlier, later| self.merge(earlier, later)) }
    }

    /// The column that says which rows are worst: a residual, or else the length of tokens or of text.
    pub fn ranked_column(&self) -> Option<usize> {
        let first = |wanted: fn(&Role) -> bool| self.roles.iter().position(wanted);
        let text = || text_column_by_name(&self.dataset.schema, &self.roles).or(first(|role| *role == Role::Text));
        first(|role| matches!(role, Role::Residual { .. })).or(first(|role| *role == Role::Tokens)).or_else(text)
    }

    fn empty(&self) -> Scan {
        // The commonest values quote the data, so they are left out if no rows are to be shown.
        let column = |role: &Role| ColumnScan {
            labels: (*role == Role::Text && self.excerpts > 0).then(Labels::default),
            ..ColumnScan::default()
        };
        let share = |found: &LabelColumns| LabelledShare {
            column: self.dataset.schema.field(found.labels).name().clone(),
            ..LabelledShare::default()
        };
        Scan {
            columns: self.roles.iter().map(column).collect(),
            labelled: self.labelled.iter().map(share).collect(),
            ..Scan::default()
        }
    }

    fn scan_file(&self, file: &DatasetFile, max_bytes: u64) -> Scan {
        let mut scan = self.empty();
        let outcome = self.dataset.read(file, |batch| {
            self.add_batch(&mut scan, &batch, &file.name);
            scan.stored_bytes < max_bytes
        });
        tracing::debug!(file = ?file.name, rows = scan.rows, "scanned a file");
        scan.unreadable.extend(outcome.err());
        scan
    }

    fn add_batch(&self, scan: &mut Scan, batch: &FileBatch, file: &str) {
        scan.rows += batch.rows.num_rows() as u64;
        scan.bad_rows += batch.bad_rows as u64;
        scan.stored_bytes += batch.stored_bytes;
        let wanted = (self.excerpts - scan.first.len()).min(batch.rows.num_rows());
        scan.first.extend((0..wanted).map(|row| self.excerpt(batch, file, row)));
        for (share, found) in scan.labelled.iter_mut().zip(&self.labelled) {
            let (vocabulary, shown) =
                (self.vocabularies[found.ids].as_ref(), self.excerpts - share.conversations.len());
            share.merge(found.measure(batch, file, vocabulary, shown), self.excerpts);
        }

        for (index, array) in batch.rows.columns().iter().enumerate() {
            let measures = self.roles[index].measure(array);
            self.add_column(&mut scan.columns[index], index, array, &measures);
            if self.ranked_column() == Some(index) {
                // Rank before quoting, so that only the few worst rows of a batch are formatted.
                let mut ranked: Vec<_> =
                    measures.iter().zip(0..).filter_map(|(&value, row)| Some((value?, row))).collect();
                self.keep_worst(&mut ranked, |&(value, _)| value);
                let quote = |(value, row)| RankedRow { value, excerpt: self.excerpt(batch, file, row) };
                scan.worst.extend(ranked.into_iter().map(quote));
                self.keep_worst(&mut scan.worst, |row| row.value);
            }
        }
    }

    fn add_column(&self, column: &mut ColumnScan, index: usize, array: &ArrayRef, measures: &[Option<f64>]) {
        column.nulls += array.logical_null_count() as u64;
        if let Some(labels) = &mut column.labels {
            import::byte_rows(array).into_iter().flatten().for_each(|value| labels.add(value, 1));
            column.check_labels();
        }
        let field = |(name, field)| NumericField::new(name, numbers(&field).into_iter().map(|value| (value, 1)));
        column.fields.merge(numeric_fields(array).map(field).collect());
        let lists = lists(array);
        let valid_lists = || lists.iter().flatten().flatten();
        let items = valid_lists().flat_map(|list| integers(&list));
        if self.roles[index] == Role::SequenceLengths {
            return items.for_each(|length| column.measures.add(length as f64));
        }
        measures.iter().flatten().for_each(|&value| column.measures.add(value));
        if let Some(vocabulary) = &self.vocabularies[index] {
            let tokens = items.filter_map(|id| vocabulary.get(usize::try_from(id).ok()?));
            column.decoded_bytes += tokens.map(|bytes| bytes.len() as u64).sum::<u64>();
        }
        if self.roles[index] == Role::List && list_item(array.data_type()).is_some_and(DataType::is_numeric) {
            let values = valid_lists().filter(|list| list.len() == 1).flat_map(|list| numbers(&list));
            values.flatten().for_each(|value| column.single_values.add(value));
        }
    }

    fn excerpt(&self, batch: &FileBatch, file: &str, row: usize) -> Excerpt {
        let cell = |(array, vocabulary): (&ArrayRef, &Option<Vocabulary>)| {
            let decoded = vocabulary.as_ref().and_then(|vocabulary| {
                let ids = lists(&array.slice(row, 1))?.iter().next()?.filter(|ids| !ids.is_empty())?;
                Some(Cell::tokens(&integers(&ids), vocabulary))
            });
            decoded.unwrap_or_else(|| Cell::value(array, row))
        };
        let names = self.dataset.schema.fields().iter().map(|field| field.name().clone());
        let cells = names.zip(batch.rows.columns().iter().zip(&self.vocabularies).map(cell)).collect();
        Excerpt { file: file.to_owned(), row: batch.first_row + row as u64, cells }
    }

    /// Keeps the rows with the largest values. NaN is larger than any number, and of equal rows the earlier is kept.
    fn keep_worst<T>(&self, rows: &mut Vec<T>, value: impl Fn(&T) -> f64) {
        // `total_cmp` puts a NaN whose sign bit is set below all numbers.
        let rank = |row: &T| if value(row).is_nan() { f64::NAN.abs() } else { value(row) };
        rows.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        rows.truncate(self.excerpts);
    }

    fn merge(&self, mut scan: Scan, later: Scan) -> Scan {
        scan.rows += later.rows;
        scan.bad_rows += later.bad_rows;
        scan.stored_bytes += later.stored_bytes;
        for (column, more) in scan.columns.iter_mut().zip(later.columns) {
            column.nulls += more.nulls;
            column.decoded_bytes += more.decoded_bytes;
            column.measures.merge(more.measures);
            column.single_values.merge(more.single_values);
            column.fields.merge(more.fields);
            match (&mut column.labels, more.labels) {
                (Some(labels), Some(more)) => labels.merge(more),
                (labels, _) => *labels = None,
            }
            column.check_labels();
        }
        scan.labelled.iter_mut().zip(later.labelled).for_each(|(share, more)| share.merge(more, self.excerpts));
        scan.first.extend(later.first);
        scan.first.truncate(self.excerpts);
        scan.worst.extend(later.worst);
        self.keep_worst(&mut scan.worst, |row| row.value);
        scan.unreadable.extend(later.unreadable);
        scan
    }
}
