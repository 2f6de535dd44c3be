//! `decontaminate`: drops the rows that share a run of words with a benchmark.
//!
//! [`files`] lists the benchmarks. [`reader`] reads their columns, [`values`] makes text of those, and [`items`] keeps
//! the hashes of their words. [`benchmarks`] puts all files' items in one [`index`], the set of their n-grams. A row's
//! own words are looked up in it, here on the CPU and by [`device`] on a GPU.

mod benchmarks;
mod device;
mod files;
mod index;
mod items;
mod reader;
pub mod self_test;
mod values;

use std::sync::Arc;

use self::benchmarks::Benchmarks;
use self::device::DeviceDecontaminate;
use self::index::MAX_NGRAM;
use crate::batch::{Batch, ColumnId};
use crate::cancel::{Cancel, TEXT_BYTES_PER_CHECK};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::ngrams::WordHasher;
use crate::plan::{DeviceStage, Scope, Stage, Table, Verdicts};

const DEFAULT_NGRAM: usize = 13;

#[derive(Clone)]
struct Decontaminate {
    input: ColumnId,
    benchmarks: Arc<Benchmarks>,
    /// Has a rule for each benchmark file.
    verdicts: Verdicts,
}

pub fn build(table: &Table, scope: &mut Scope) -> Option<Box<dyn Stage>> {
    table.allow(&[&["op", "input", "against", "columns", "ngram"][..], &Verdicts::KEYS].concat());
    scope.keep_inputs();
    let input = Scope::name(table, "input").and_then(|name| scope.text(&name));
    let verdicts = Verdicts::read(table, scope, "decontaminate");
    let ngram = table.or("ngram", DEFAULT_NGRAM);
    if !(1..=MAX_NGRAM).contains(&ngram) {
        let hint = format!("use 1 to {MAX_NGRAM} words; the default is {DEFAULT_NGRAM}");
        table.mistake("ngram", format!("`ngram` cannot be {ngram}"), hint);
    }
    let benchmarks = Benchmarks::load(table, ngram.clamp(1, MAX_NGRAM))?;
    let verdicts = verdicts?.with_rules(&benchmarks.names);
    Some(Box::new(Decontaminate { input: input?, benchmarks: benchmarks.into(), verdicts }))
}

impl Decontaminate {
    /// The first position in the benchmarks of any n-gram that `text` has. `words` is scratch memory. The text is taken
    /// in parts, so that a huge row needs no more of it than a small one.
    fn first_match(&self, mut text: &str, words: &mut Vec<u64>, cancel: &Cancel) -> Result<Option<u32>> {
        let index = &self.benchmarks.index;
        let (mut hasher, mut first) = (WordHasher::default(), None);
        let earlier = |a: Option<u32>, b| a.into_iter().chain(b).min();
        words.clear();
        loop {
            cancel.check()?;
            let part;
            (part, text) = text.split_at(text.floor_char_boundary(TEXT_BYTES_PER_CHECK));
            hasher.push(part, words);
            if text.is_empty() {
                hasher.finish(words);
                return Ok(earlier(first, index.first_match(words)));
            }
            first = earlier(first, index.first_match(words));
            // An n-gram that ends in the next part may start with these words.
            words.drain(..words.len().saturating_sub(index.longest() - 1));
        }
    }

    /// Drops or flags each row for which `first_match` gives a position.
    fn apply(&self, batch: &mut Batch, first_match: impl Fn(usize) -> Option<u32>) -> Result<()> {
        self.verdicts.apply(batch, |row| first_match(row).map(|position| self.benchmarks.file_at(position)))
    }
}

impl Stage for Decontaminate {
    fn run(&self, batch: &mut Batch) -> Result<()> {
        let (column, mut words) = (batch.host(self.input)?, Vec::new());
        let first_match = |(row, &is_kept): (usize, &bool)| match is_kept {
            true => self.first_match(column.text(row)?, &mut words, batch.cancel()),
            false => Ok(None),
        };
        let matches = batch.keep().iter().enumerate().map(first_match).collect::<Result<Vec<_>>>()?;
        self.apply(batch, |row| matches[row])
    }

    fn verdicts(&self) -> Option<&Verdicts> {
        Some(&self.verdicts)
    }

    fn on_device(&self, gpu: &Arc<Gpu>) -> Result<Box<dyn DeviceStage>> {
        Ok(Box::new(DeviceDecontaminate::new(self.clone(), gpu)?))
    }

    fn warnings(&self) -> Vec<String> {
        Vec::from_iter(self.benchmarks.warning().map(|warning| format!("`{}` {warning}", self.verdicts.name())))
    }

    fn details(&self) -> Vec<(&'static str, String)> {
        self.benchmarks.details()
    }
}
