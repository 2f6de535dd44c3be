//! Gopher's rules on a document's length, words and symbols: Rae et al. 2021, "Scaling Language Models: Methods,
//! Analysis & Insights from Training Gopher" (arXiv:2112.11446), appendix A.

use bytemuck::{Pod, Zeroable};
use memchr::{memchr_iter, memmem};

use super::checks::{Checks, ratio};
use super::document::Document;
use super::lines::{split_lines, strip};
use super::string_set::StringSet;
use super::words::Words;
use crate::error::Result;

pub struct GopherQuality {
    pub min_doc_words: Option<f64>,
    pub max_doc_words: Option<f64>,
    pub min_avg_word_length: Option<f64>,
    pub max_avg_word_length: Option<f64>,
    pub max_symbol_word_ratio: Option<f64>,
    pub max_bullet_lines_ratio: Option<f64>,
    pub max_ellipsis_lines_ratio: Option<f64>,
    /// Despite its name, the least share of words that have a letter.
    pub max_non_alpha_words_ratio: Option<f64>,
    pub min_stop_words: Option<f64>,
    pub stop_words: StringSet,
}

impl Default for GopherQuality {
    fn default() -> Self {
        Self {
            min_doc_words: Some(50.0),
            max_doc_words: Some(100_000.0),
            min_avg_word_length: Some(3.0),
            max_avg_word_length: Some(10.0),
            max_symbol_word_ratio: Some(0.1),
            max_bullet_lines_ratio: Some(0.9),
            max_ellipsis_lines_ratio: Some(0.3),
            max_non_alpha_words_ratio: Some(0.8),
            min_stop_words: Some(2.0),
            stop_words: StringSet::new(["the", "be", "to", "of", "and", "that", "have", "with"]),
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct QualityCounts {
    words: u32,
    /// The words that are not only symbols, and their characters.
    content_words: u32,
    content_chars: u32,
    words_with_letters: u32,
    hashes: u32,
    ellipses: u32,
    /// Each is counted once, however often it occurs.
    stop_words: u32,
    lines: u32,
    bullet_lines: u32,
    ellipsis_lines: u32,
}

const ELLIPSES: [&str; 2] = ["...", "…"];

impl GopherQuality {
    pub(super) fn measure(&self, document: &Document) -> Result<QualityCounts> {
        let (text, words) = (document.text(), document.words()?);
        let occurrences = |mark: &&str| memmem::find_iter(text.as_bytes(), mark).count() as u32;
        let mut counts = QualityCounts {
            words: words.count() as u32,
            content_words: words.count() as u32 - words.symbol_words,
            content_chars: words.content_chars,
            words_with_letters: words.count() as u32 - words.words_without_letters,
            hashes: memchr_iter(b'#', text.as_bytes()).count() as u32,
            ellipses: ELLIPSES.iter().map(occurrences).sum(),
            stop_words: self.distinct_stop_words(words),
            ..QualityCounts::default()
        };
        for line in split_lines(text).map(strip) {
            document.cancel.check()?;
            counts.lines += 1;
            counts.bullet_lines += u32::from(line.starts_with(['•', '-']));
            counts.ellipsis_lines += u32::from(ELLIPSES.iter().any(|mark| line.ends_with(mark)));
        }
        Ok(counts)
    }

    fn distinct_stop_words(&self, words: &Words) -> u32 {
        let mut is_found = vec![false; self.stop_words.strings().len()];
        let wanted = is_found.len();
        let found = words.iter().filter_map(|word| self.stop_words.find(word));
        found.filter(|&index| !std::mem::replace(&mut is_found[index], true)).take(wanted).count() as u32
    }

    pub(super) fn add_checks(&self, checks: &mut Checks) {
        checks
            .count("doc_words", |counts| counts.row.quality.content_words)
            .at_least(self.min_doc_words, "gopher_short_doc")
            .at_most(self.max_doc_words, "gopher_long_doc");
        let of = |value: fn(&QualityCounts) -> f64| move |counts: super::Counts| value(&counts.row.quality);
        checks
            .ratio("avg_word_length", of(|row| ratio(row.content_chars, row.content_words)))
            .at_least(self.min_avg_word_length, "gopher_below_avg_threshold")
            .at_most(self.max_avg_word_length, "gopher_above_avg_threshold");
        checks
            .ratio("hash_word_ratio", of(|row| ratio(row.hashes, row.words)))
            .at_most(self.max_symbol_word_ratio, "gopher_too_many_hashes");
        checks
            .ratio("ellipsis_word_ratio", of(|row| ratio(row.ellipses, row.words)))
            .at_most(self.max_symbol_word_ratio, "gopher_too_many_ellipsis");
        checks
            .ratio("bullet_lines_ratio", of(|row| ratio(row.bullet_lines, row.lines)))
            .at_most(self.max_bullet_lines_ratio, "gopher_too_many_bullets");
        checks
            .ratio("ellipsis_lines_ratio", of(|row| ratio(row.ellipsis_lines, row.lines)))
            .at_most(self.max_ellipsis_lines_ratio, "gopher_too_many_end_ellipsis");
        checks
            .ratio("alpha_words_ratio", of(|row| ratio(row.words_with_letters, row.words)))
            .at_least(self.max_non_alpha_words_ratio, "gopher_below_alpha_threshold");
        checks
            .count("stop_words", |counts| counts.row.quality.stop_words)
            .at_least(self.min_stop_words, "gopher_enough_stop_words");
    }
}
