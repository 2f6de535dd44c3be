//! Shuffles rows, within one file or over all of them.
//!
//! Each batch is [`serialized`] into one buffer. A [`PartShuffle`] gives each row a random key from its file's
//! [`Order`], and the rows wait in a [`Sorter`] until the part ends. A shuffle within files then writes them. A global one
//! stores them, and each data file takes its range of keys from every part, through another sorter.

mod allowance;
mod number_lists;
mod order;
mod part;
mod serialized;
mod sorter;
mod spill;

pub use allowance::Allowance;
pub use order::Order;
pub use part::{PartShuffle, SplitTotals};
pub use serialized::{ColumnFormat, RowPlace, RowsBuilder, SerializedRows};
pub use sorter::{ALL_KEYS, Keys, SortedRow, Sorter};
pub use spill::Spill;

use crate::plan::Table;

/// The keys of `shuffle`.
#[derive(Clone, Copy)]
pub struct Shuffle {
    pub seed: u64,
    /// False if each file is shuffled by itself.
    pub is_global: bool,
    /// How many files a global shuffle makes of the training rows, if that is not left to their size.
    pub files: Option<usize>,
}

impl Shuffle {
    /// Their names have five digits, so that they sort in the order of their rows.
    pub const MAX_FILES: usize = 100_000;

    pub(super) fn read(table: &Table) -> Option<Self> {
        table.allow(&["seed", "scope", "files"]);
        let (seed, is_global) = (table.required("seed"), table.choice("scope", &[("file", false), ("global", true)]));
        let files: Option<usize> = table.optional("files");
        if files.is_some() && !is_global {
            let hint = "each input has its own output otherwise; add `scope = \"global\"`";
            table.mistake("files", "`files` needs a global shuffle", hint);
        } else if files.is_some_and(|files| !(1..=Self::MAX_FILES).contains(&files)) {
            table.mistake("files", "`files` is out of range", format!("use 1 to {}", Self::MAX_FILES));
        }
        Some(Self { seed: seed?, is_global, files })
    }
}
