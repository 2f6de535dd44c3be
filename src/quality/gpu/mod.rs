//! Measures rows on a GPU, with the counts of the CPU code as the result.
//!
//! The work is divided by byte, word or line and never by row, so that rows of any length keep the device busy. The
//! rows are first laid end to end as a `text`, with `bitmaps` of their whitespace, line ends, word starts and so on.
//! From those a thread can tell in a few steps what a line holds, however long it is. `lines`, `words` and `c4` then
//! add to each row's counts, and `c4` makes a new text for the later sets. Lines and n-grams are compared by 64-bit
//! hashes.
//!
//! A [`GpuFilter`] owns the `kernels` and their tables. A `Measurer` for each batch gives the [`Measured`] rows, among them
//! the rare ones that the CPU had to measure.

mod bitmaps;
mod c4;
mod kernels;
mod lines;
mod measured;
mod text;
mod words;

use std::sync::Arc;

use self::c4::PhraseEntry;
use self::kernels::{DeviceStrings, Kernels};
pub use self::measured::Measured;
use self::text::CharTable;
pub use self::text::RowSource;
use super::counts::RowCounts;
use super::{QualityFilter, RuleSet, StringSet, chars};
use crate::batch::DeviceColumn;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::gpu::{DeviceBuffer, DeviceSlice, Gpu, Slot, kernel_struct};

/// A longer row is measured on the CPU. That bounds the device memory that one row can need, and the time for which one
/// wave scans its repeated n-grams.
const MAX_ROW_BYTES: usize = 16 << 20;

/// Each row takes a bit for each.
const MAX_STOP_WORDS: usize = 4096;

/// Fails with the reason if the kernels cannot apply these settings.
pub fn check_support(filter: &QualityFilter) -> Result<(), String> {
    filter.sets.iter().try_for_each(|set| match set {
        RuleSet::C4(c4) if !c4.split_paragraph => Err("`split_paragraph = false` has no kernels".to_owned()),
        RuleSet::GopherQuality(set) if set.stop_words.strings().len() > MAX_STOP_WORDS => {
            Err(format!("the kernels take at most {MAX_STOP_WORDS} `stop_words`"))
        }
        _ => Ok(()),
    })
}

pub struct GpuFilter {
    filter: Arc<QualityFilter>,
    kernels: Kernels,
    classes: DeviceBuffer<u16>,
    phrases: DeviceBuffer<PhraseEntry>,
    stop_words: DeviceStrings,
    stop_chars: DeviceStrings,
}

kernel_struct! {
    struct Results {
        rows: DeviceSlice<RowCounts>,
        n_grams: DeviceSlice<u32>,
        is_for_host: DeviceSlice<u32>,
        n_gram_counts: u32,
    }
}

/// The work on one batch. Each module adds the methods that launch its kernels.
#[derive(Clone, Copy)]
struct Measurer<'a> {
    kernels: &'a Kernels,
    chars: CharTable,
    rows: usize,
    results: Results,
}

impl GpuFilter {
    pub fn new(filter: &Arc<QualityFilter>, gpu: &Arc<Gpu>) -> Result<Self> {
        let none = StringSet::new([""]);
        let (mut stop_words, mut stop_chars) = (&none, &none);
        for set in &filter.sets {
            match set {
                RuleSet::GopherQuality(set) => stop_words = &set.stop_words,
                RuleSet::FineWeb(set) => stop_chars = &set.stop_chars,
                RuleSet::GopherRepetition(_) | RuleSet::C4(_) => {}
            }
        }
        Ok(Self {
            filter: Arc::clone(filter),
            kernels: Kernels::new(gpu)?,
            classes: gpu.constant(chars::table())?,
            phrases: gpu.constant(&PhraseEntry::all())?,
            stop_words: DeviceStrings::new(stop_words, gpu)?,
            stop_chars: DeviceStrings::new(stop_chars, gpu)?,
        })
    }

    /// Applies every set to the given rows of `column`.
    pub fn measure(&self, column: &DeviceColumn, rows: &[usize], cancel: &Cancel, slot: &mut Slot) -> Result<Measured> {
        let mut measured = Measured::new(self.filter.n_gram_counts());
        if rows.is_empty() {
            return Ok(measured);
        }
        let results = Results {
            rows: slot.zeroed(rows.len())?,
            n_grams: slot.zeroed(rows.len() * self.filter.n_gram_counts())?,
            is_for_host: slot.zeroed(rows.len())?,
            n_gram_counts: self.filter.n_gram_counts() as u32,
        };
        let measurer =
            Measurer { kernels: &self.kernels, chars: CharTable::new(&self.classes), rows: rows.len(), results };
        let is_too_long = |row: usize| column.layout.range(row).len() > MAX_ROW_BYTES;
        let source = |&row: &usize| RowSource::Input(if is_too_long(row) { 0..0 } else { column.layout.range(row) });
        let (bytes, _) = self.kernels.copy_rows([column.bytes; 3], rows.iter().map(source), true, slot)?;

        let (mut text, mut words) = (measurer.mark_text(bytes, slot)?, None);
        for set in &self.filter.sets {
            cancel.check()?;
            let mut listed_words = |slot: &mut Slot| match words {
                Some(words) => Ok(words),
                None => measurer.list_words(&text, slot).map(|listed| *words.insert(listed)),
            };
            match set {
                RuleSet::GopherRepetition(set) => {
                    measurer.count_repeats(&text, slot)?;
                    measurer.count_n_grams(set, listed_words(slot)?, slot)?;
                }
                RuleSet::GopherQuality(_) => {
                    measurer.count_gopher_lines(&text, slot)?;
                    measurer.classify_words(listed_words(slot)?, self.stop_words.set(), slot)?;
                }
                RuleSet::C4(set) => (text, words) = (measurer.edit(set, &text, self.phrases.slice(), slot)?, None),
                RuleSet::FineWeb(set) => measurer.count_fineweb_lines(set, self.stop_chars.set(), &text, slot)?,
            }
        }
        let is_for_host = measured.download(results, &text, slot)?;
        let for_host = rows.iter().enumerate().filter(|&(index, &row)| is_for_host[index] != 0 || is_too_long(row));
        measured.redo_on_host(&self.filter, column, &Vec::from_iter(for_host), cancel, slot)?;
        Ok(measured)
    }

    /// Puts rows of the input and of the edited text end to end, and returns their offsets too.
    pub fn gather(
        &self,
        column: &DeviceColumn,
        measured: &Measured,
        rows: impl Iterator<Item = RowSource>,
        slot: &mut Slot,
    ) -> Result<(DeviceSlice<u8>, Vec<u32>)> {
        let [edited, edited_on_host] = measured.texts(slot)?;
        self.kernels.copy_rows([column.bytes, edited, edited_on_host], rows, false, slot)
    }
}
