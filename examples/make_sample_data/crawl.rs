//! Pages of which some are copies of others, as a crawler finds them.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use fastrand::Rng;

use crate::{Result, TOPICS, sentences, strings, write_parquet};

const ORIGINALS: usize = 90;
/// How many copies each of the first pages has.
const COPIES: [usize; 14] = [9, 4, 3, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1];

pub fn write(folder: &Path, random: &mut Rng) -> Result<()> {
    let mut texts: Vec<String> = (0..ORIGINALS).map(|id| sentences(id % TOPICS, 24, random)).collect();
    let mut originals = vec![None; ORIGINALS];
    for (original, &copies) in COPIES.iter().enumerate() {
        for copy in 0..copies {
            let text = &texts[original];
            texts.push(match (original + copy) % 3 {
                0 => format!("{text}\nRead {} times.", texts.len()),
                1 => text.replacen(". ", ". Advertisement. ", 1),
                _ => text.clone(),
            });
            originals.push(Some(original as i64));
        }
    }
    let columns = vec![
        ("id", Arc::new(Int64Array::from_iter_values(0..texts.len() as i64)) as ArrayRef),
        ("text", strings(texts.iter().map(String::as_str))),
        ("copy_of", Arc::new(Int64Array::from(originals))),
    ];
    write_parquet(&folder.join("crawl.parquet"), columns)
}
