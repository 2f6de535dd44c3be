//! Loads all benchmarks into one index, checks that they have the pipeline's columns, and fingerprints them.

use indicatif::HumanCount;
use rayon::prelude::*;
use twox_hash::XxHash3_128;

use super::files::{self, BenchmarkFiles, KEY};
use super::index::{MAX_WORDS, NgramIndex};
use super::items::{ItemCounts, Items, min_words};
use super::reader::{self, FileItems};
use crate::error::{Result, printable};
use crate::memory::return_freed_memory;
use crate::plan::{Table, suggestion_clause};
use crate::source;

pub struct Benchmarks {
    /// The files' names, sorted. The index has their words in this order.
    pub names: Vec<String>,
    /// The position in the index of each file's first word.
    starts: Vec<u32>,
    pub index: NgramIndex,
    counts: ItemCounts,
    not_read: Vec<String>,
    /// The name of the first file whose examples are all in one row.
    wrapped: Option<String>,
}

impl Benchmarks {
    pub fn load(table: &Table, ngram: usize) -> Option<Self> {
        let columns: Option<Vec<String>> = table.optional("columns");
        let BenchmarkFiles { files, not_read } = BenchmarkFiles::list(table)?;
        if columns.as_ref().is_some_and(Vec::is_empty) {
            table.mistake("columns", "`columns` is empty", "name a column, or leave the key out to use all text");
        }
        if table.has("columns") && columns.as_ref().is_none_or(Vec::is_empty) {
            return None;
        }
        let read: Vec<_> = files.par_iter().map(|(_, file)| reader::read(file, columns.as_deref(), ngram)).collect();
        let read = read.into_iter().collect::<Result<Vec<_>>>().map_err(|error| files::report(table, &error)).ok()?;
        let names: Vec<String> = files.into_iter().map(|(name, _)| name).collect();
        check_columns(table, columns.as_deref(), &names, &read)?;

        let wrapped = read.iter().position(|file| file.is_wrapped).map(|file| names[file].clone());
        let word_count: usize = read.iter().flat_map(|file| &file.items).map(|items| items.words.len()).sum();
        if word_count >= MAX_WORDS {
            let title = format!("the benchmarks have {} words", HumanCount(word_count as u64));
            table.mistake(KEY, title, "a stage takes under 4.2 billion, so divide them among several stages");
            return None;
        }
        let (mut all, mut starts) = (Items { words: Vec::with_capacity(word_count), ..Items::default() }, Vec::new());
        for file in read {
            starts.push(all.words.len() as u32);
            file.items.into_iter().for_each(|items| all.append(items));
        }
        table.record(KEY, digest(&names, &starts, &all));
        // The batches' words are as large as `all`, and would otherwise add to the peak.
        return_freed_memory();
        let index = NgramIndex::new(all.words, &all.spans, ngram);
        Some(Self { names, starts, index, counts: all.counts, not_read, wrapped })
    }

    /// The index of the file that has the word at `position`.
    pub fn file_at(&self, position: u32) -> usize {
        self.starts.partition_point(|&start| start <= position) - 1
    }

    /// The warning, which follows the stage's name.
    pub fn warning(&self) -> Option<String> {
        let ItemCounts { items, short_items, short_rows, .. } = self.counts;
        let mut parts = Vec::new();
        if short_items > 0 {
            let (short_items, items, min) =
                (HumanCount(short_items), HumanCount(items), min_words(self.index.longest()));
            parts.push(format!("ignores {short_items} of {items} benchmark items, which have fewer than {min} words"));
        }
        if self.index.words.is_empty() {
            parts.push("has no item to look for, so it can find nothing".to_owned());
        } else if short_rows > 0 {
            parts.push(format!("cannot find the benchmark rows that have no longer item ({})", HumanCount(short_rows)));
        }
        if let Some(name) = &self.wrapped {
            parts.push(format!("joins the examples of {name} into one item, as they are all in one row, and so misses those of under {} words; write a row for each", self.index.longest()));
        }
        // A README is no surprise, so the example is a file that may hold data.
        let why = |name: &str| {
            let as_notes = "beside other files it is taken for notes; name it or use a glob to read it";
            source::refusal_by_name(name).or(source::may_be_metadata(name).then_some(as_notes))
        };
        let explained = self.not_read.iter().find_map(|name| Some(format!("{name}: {}", why(name)?)));
        if let Some(example) = explained.or_else(|| self.not_read.first().cloned()) {
            parts.push(format!("does not read {} of the files in `against`, such as {example}", self.not_read.len()));
        }
        (!parts.is_empty()).then(|| printable(&parts.join("; it ")))
    }

    pub fn details(&self) -> Vec<(&'static str, String)> {
        vec![
            ("benchmark_files", self.names.len().to_string()),
            ("benchmark_items", (self.counts.items - self.counts.short_items).to_string()),
            ("benchmark_words", self.index.words.len().to_string()),
        ]
    }
}

/// Each column must be in some file, and each file that has rows must have some column.
fn check_columns(table: &Table, columns: Option<&[String]>, names: &[String], files: &[FileItems]) -> Option<()> {
    let lacks_all = |(_, file): &(&String, &FileItems)| file.found.is_empty() && !file.items.is_empty();
    let is_absent = |column: &&String| !files.iter().any(|file| file.found.contains(*column));
    let absent: Vec<&String> = columns.into_iter().flatten().filter(is_absent).collect();
    for column in &absent {
        let mut available: Vec<&str> = files.iter().flat_map(|file| &file.available).map(String::as_str).collect();
        available.sort_unstable();
        available.dedup();
        let others = available.iter().copied().filter(|other| other != column);
        let hint = format!("their columns are {}{}", available.join(", "), suggestion_clause(column, others));
        table.mistake("columns", format!("no benchmark has a value in column `{column}`"), hint);
    }
    let Some((name, file)) = names.iter().zip(files).find(lacks_all).filter(|_| absent.is_empty()) else {
        return absent.is_empty().then_some(());
    };
    let (key, lack) = if columns.is_some() { ("columns", "none of `columns`") } else { (KEY, "no column of text") };
    let hint = format!("its columns are {}; put one in `columns`, or narrow `against`", file.available.join(", "));
    table.mistake(key, format!("the benchmark {name} has {lack}"), hint);
    None
}

/// Covers all that decides a row's reason. So a benchmark may be moved or compressed anew, but not renamed or edited.
fn digest(names: &[String], starts: &[u32], items: &Items) -> String {
    let mut hasher = XxHash3_128::new();
    for (name, start) in names.iter().zip(starts) {
        hasher.write(format!("{name}\0{start}\0").as_bytes());
    }
    hasher.write(bytemuck::cast_slice(&items.words));
    items.spans.iter().for_each(|span| hasher.write(bytemuck::bytes_of(&[span.start, span.len])));
    format!("xxh3:{:032x}", hasher.finish_128())
}
