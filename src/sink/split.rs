//! `split`: which rows are held out of training.
//!
//! A row's split follows from a hash of its value of `split_by`, or else of its file and number. It is documented in
//! `docs/training-sets.md`, and must never change. No seed is in it, so that another shuffle holds out the same rows.

use std::sync::Arc;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use twox_hash::XxHash3_64;

use super::context::WrittenCounts;
use crate::batch::{Batch, ColumnId};
use crate::error::Result;
use crate::plan::{Scope, Table};
use crate::sql::ScalarColumn;

/// The index of the split that has all rows which are not held out.
pub const TRAIN: usize = 0;
pub const TRAIN_NAME: &str = "train";
/// The counter of the rows that were split by file and number, because `split_by` is null.
pub const ROWS_WITHOUT_SPLIT_BY: &str = "rows_without_split_by";

#[derive(Clone, Default)]
pub struct Splits {
    /// `train`, and then the others in the order of their names. Empty without `split`.
    pub names: Vec<String>,
    /// For each held-out split, the share that it takes of the rows that those before it have left, in 2⁻⁶⁴ths.
    thresholds: Vec<u64>,
    by: Option<Arc<ScalarColumn>>,
}

impl Splits {
    pub(super) fn read(output: &Table, scope: &mut Scope) -> Option<Self> {
        let by = output.has("split_by").then(|| ScalarColumn::read(output, "split_by", scope));
        let Some(item) = output.item("split") else {
            if by.is_some() {
                let hint = "add `split = { validation = 0.01 }`, or remove it";
                output.mistake("split_by", "`split_by` has no effect", hint);
            }
            return Some(Self::default());
        };
        let table = item.table()?;
        let mut names: Vec<&str> = table.keys().collect();
        names.sort_unstable();
        let fractions: Vec<Option<f64>> = names.iter().map(|name| read_fraction(&table, name)).collect();
        let fractions: Vec<f64> = fractions.into_iter().collect::<Option<_>>()?;
        // Some file systems would give both the same folder.
        for (index, name) in names.iter().enumerate() {
            if let Some(other) = names[..index].iter().find(|other| other.eq_ignore_ascii_case(name)) {
                table.mistake(name, format!("`{name}` and `{other}` differ only in case"), "rename one of them");
            }
        }
        if names.is_empty() {
            item.mistake("`split` is empty", "name what to hold out, as in `split = { validation = 0.01 }`");
        } else if fractions.iter().sum::<f64>() >= 1.0 {
            item.mistake("the splits leave nothing for `train`", "their fractions must add up to less than 1");
        }
        // Each split has a hash of its own, so that adding one takes only its fraction from the others.
        let thresholds = fractions.iter().scan(1.0, |left, fraction| {
            let share = fraction / *left;
            *left -= fraction;
            Some((share * 2f64.powi(64)) as u64)
        });
        let names = [TRAIN_NAME].into_iter().chain(names).map(str::to_owned).collect();
        let by = by.map_or(Some(None), |by| by.map(|by| Some(Arc::new(by))))?;
        Some(Self { names, thresholds: thresholds.collect(), by })
    }

    /// At least 1.
    pub fn count(&self) -> usize {
        self.thresholds.len() + 1
    }

    /// What the names of a split's files start with.
    pub fn folder(&self, split: usize) -> String {
        self.names.get(split).map_or_else(String::new, |name| format!("{name}/"))
    }

    pub fn column(&self) -> Option<ColumnId> {
        self.by.as_ref().map(|by| by.id())
    }

    /// The split of each of these rows of the batch.
    pub(super) fn assign(
        &self,
        batch: &Batch,
        rows: &[u32],
        source_file: &str,
        counts: &mut WrittenCounts,
    ) -> Result<Vec<usize>> {
        if self.thresholds.is_empty() {
            return Ok(vec![TRAIN; rows.len()]);
        }
        let texts = self.by.as_ref().map(|by| by.texts(batch)).transpose()?;
        let (texts, file) = (texts.as_ref().map(AsArray::as_string_view), XxHash3_64::oneshot(source_file.as_bytes()));
        let nulls = texts.map_or(0, |texts| rows.iter().filter(|&&row| texts.is_null(row as usize)).count());
        counts.count(ROWS_WITHOUT_SPLIT_BY, nulls);
        let split = |&row: &u32| {
            let hash = match texts.filter(|texts| texts.is_valid(row as usize)) {
                Some(texts) => XxHash3_64::oneshot(texts.value(row as usize).as_bytes()),
                None => XxHash3_64::oneshot_with_seed(file, &(batch.origin().first_row + u64::from(row)).to_le_bytes()),
            };
            let takes = |(name, &below): (&String, &u64)| XxHash3_64::oneshot_with_seed(hash, name.as_bytes()) < below;
            self.names[1..].iter().zip(&self.thresholds).position(takes).map_or(TRAIN, |held_out| held_out + 1)
        };
        Ok(rows.iter().map(split).collect())
    }
}

fn read_fraction(table: &Table, name: &str) -> Option<f64> {
    // These are the names that `datasets` allows, less those of folders that readers hide.
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let (title, hint) = match name {
        "by" | "split_by" => (format!("`{name}` is not a split"), "put `split_by = \"COLUMN\"` beside `split`"),
        "seed" => ("`split` has no seed".to_owned(), "a row is held out whatever the shuffle's seed is; remove this"),
        _ if name.eq_ignore_ascii_case(TRAIN_NAME) => ("`train` gets the rest".to_owned(), "remove its fraction"),
        _ if !is_plain => (format!("`{name}` cannot name a split"), "use letters and digits, with `_` between them"),
        _ => match table.required::<f64>(name)? {
            fraction if fraction > 0.0 && fraction < 1.0 => return Some(fraction),
            _ => (format!("`{name}` is not a fraction"), "give a number between 0 and 1, such as 0.01 for 1%"),
        },
    };
    table.mistake(name, title, hint);
    None
}
