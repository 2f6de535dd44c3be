//! One pass over the rows, a file to a thread.

use arrow_array::{Array, ArrayRef};
use rayon::prelude::*;

use super::dataset::{DataFile, Dataset, Table};
use super::distribution::Distribution;
use super::excerpt::{Cell, Excerpt, Spellings};
use super::role::{self, Role};
use crate::error::Error;

/// Beyond this many stored bytes, only a sample of about this size is read.
const SAMPLE_BYTES: u64 = 1 << 30;
/// A sample takes the first rows of this many files, spread evenly.
const SAMPLE_FILES: usize = 64;

pub struct Scanner<'a> {
    pub dataset: &'a Dataset,
    pub roles: Vec<Role>,
    /// For each column, if it holds tokens whose tokenizer is known.
    pub spellings: Vec<Option<Spellings>>,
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
    pub first: Vec<Excerpt>,
    /// With the measure of [`Scanner::ranked_column`], largest first.
    pub worst: Vec<(f64, Excerpt)>,
    pub unreadable: Vec<Error>,
}

#[derive(Clone, Default)]
pub struct ColumnScan {
    pub nulls: u64,
    pub measures: Distribution,
    /// The text that a column's tokens stand for.
    pub decoded_bytes: u64,
}

impl Scanner<'_> {
    pub fn scan(&self, read_all: bool) -> Scan {
        let files = &self.dataset.files;
        let sampled = !read_all && files.iter().map(|file| file.entry.size).sum::<u64>() > SAMPLE_BYTES;
        let chosen: Vec<_> =
            files.iter().step_by(if sampled { files.len().div_ceil(SAMPLE_FILES) } else { 1 }).collect();
        let allowance = if sampled { SAMPLE_BYTES / chosen.len() as u64 } else { u64::MAX };
        let scans = chosen.into_par_iter().map(|file| self.scan_file(file, allowance));
        Scan { sampled, ..scans.reduce(|| self.empty(), |earlier, later| self.merge(earlier, later)) }
    }

    /// The column that says which rows are worst: a residual, or else the length of tokens or of text.
    pub fn ranked_column(&self) -> Option<usize> {
        let first = |wanted: fn(&Role) -> bool| self.roles.iter().position(wanted);
        let text = || super::usual_text(&self.dataset.schema, &self.roles).or(first(|role| *role == Role::Text));
        first(|role| matches!(role, Role::Residual { .. })).or(first(|role| *role == Role::Tokens)).or_else(text)
    }

    fn empty(&self) -> Scan {
        Scan { columns: vec![ColumnScan::default(); self.roles.len()], ..Scan::default() }
    }

    fn scan_file(&self, file: &DataFile, allowance: u64) -> Scan {
        let mut scan = self.empty();
        let outcome = self.dataset.read(file, |table| {
            self.add(&mut scan, &table, &file.name);
            scan.stored_bytes < allowance
        });
        scan.unreadable.extend(outcome.err());
        scan
    }

    fn add(&self, scan: &mut Scan, table: &Table, file: &str) {
        scan.rows += table.rows.num_rows() as u64;
        scan.bad_rows += table.bad_rows as u64;
        scan.stored_bytes += table.stored_bytes;
        let wanted = (self.excerpts - scan.first.len()).min(table.rows.num_rows());
        scan.first.extend((0..wanted).map(|row| self.excerpt(table, file, row)));

        for (index, array) in table.rows.columns().iter().enumerate() {
            let measures = self.roles[index].measure(array);
            self.add_column(&mut scan.columns[index], index, array, &measures);
            if self.ranked_column() == Some(index) {
                let mut ranked: Vec<_> =
                    measures.iter().zip(0..).filter_map(|(&value, row)| Some((value?, row))).collect();
                self.keep_worst(&mut ranked);
                scan.worst.extend(ranked.into_iter().map(|(value, row)| (value, self.excerpt(table, file, row))));
                self.keep_worst(&mut scan.worst);
            }
        }
    }

    fn add_column(&self, column: &mut ColumnScan, index: usize, array: &ArrayRef, measures: &[Option<f64>]) {
        column.nulls += array.logical_null_count() as u64;
        let lists = role::lists(array);
        let items = lists.iter().flatten().flatten().flat_map(|row| role::integers(&row));
        if self.roles[index] == Role::Pieces {
            return items.for_each(|length| column.measures.add(length as f64));
        }
        measures.iter().flatten().for_each(|&value| column.measures.add(value));
        if let Some(spellings) = &self.spellings[index] {
            let spelled = items.filter_map(|id| spellings.get(usize::try_from(id).ok()?));
            column.decoded_bytes += spelled.map(|bytes| bytes.len() as u64).sum::<u64>();
        }
    }

    fn excerpt(&self, table: &Table, file: &str, row: usize) -> Excerpt {
        let cell = |(index, array): (usize, &ArrayRef)| match self.roles[index] {
            Role::Tokens => Cell::tokens(array, row, self.spellings[index].as_ref()),
            _ => Cell::value(array, row),
        };
        let names = self.dataset.schema.fields().iter().map(|field| field.name().clone());
        let cells = names.zip(table.rows.columns().iter().enumerate().map(cell)).collect();
        Excerpt { file: file.to_owned(), row: table.first_row + row as u64, cells }
    }

    /// NaN is worse than any number, and of equals the earlier stays.
    fn keep_worst<T>(&self, ranked: &mut Vec<(f64, T)>) {
        let rank = |value: f64| if value.is_nan() { f64::NAN.abs() } else { value };
        ranked.sort_by(|(a, _), (b, _)| rank(*b).total_cmp(&rank(*a)));
        ranked.truncate(self.excerpts);
    }

    fn merge(&self, mut scan: Scan, later: Scan) -> Scan {
        scan.rows += later.rows;
        scan.bad_rows += later.bad_rows;
        scan.stored_bytes += later.stored_bytes;
        for (column, more) in scan.columns.iter_mut().zip(later.columns) {
            column.nulls += more.nulls;
            column.decoded_bytes += more.decoded_bytes;
            column.measures.merge(more.measures);
        }
        scan.first.extend(later.first);
        scan.first.truncate(self.excerpts);
        scan.worst.extend(later.worst);
        self.keep_worst(&mut scan.worst);
        scan.unreadable.extend(later.unreadable);
        scan
    }
}
