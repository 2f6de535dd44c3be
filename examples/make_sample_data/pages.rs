//! Short pages in three languages, some with mail and IP addresses.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use fastrand::Rng;

use crate::languages::LANGUAGES;
use crate::{Result, sentences_from, strings, write_parquet};

const PAGES: usize = 60;

pub fn write(folder: &Path, random: &mut Rng) -> Result<()> {
    let language = |id: usize| &LANGUAGES[[0, 1, 0, 2, 0][id % 5]];
    let mut page = |id: usize| {
        let text = sentences_from(&language(id).1, 6, random);
        // These names and numbers are reserved for examples.
        match id % 6 {
            1 => format!("{text}\nkitchen.{id}@example.org"),
            4 => format!("{text}\n(192.0.2.{id})"),
            _ => text,
        }
    };
    let texts: Vec<String> = (0..PAGES).map(&mut page).collect();
    let columns = vec![
        ("id", Arc::new(Int64Array::from_iter_values(0..PAGES as i64)) as ArrayRef),
        ("text", strings(texts.iter().map(String::as_str))),
        ("written_in", strings((0..PAGES).map(|id| language(id).0))),
    ];
    write_parquet(&folder.join("pages.parquet"), columns)
}
