//! Gopher's rules against repeated paragraphs, lines and n-grams: Rae et al. 2021, "Scaling Language Models: Methods,
//! Analysis & Insights from Training Gopher" (arXiv:2112.11446), table A1.

use bytemuck::{Pod, Zeroable};

use super::checks::{Checks, ratio};
use super::counts::Counts;
use super::document::Document;
use super::lines::{Repeats, char_count, split_at_newlines, split_paragraphs};
use super::n_grams;
use crate::error::Result;

/// A size of n-gram, and the largest share of the text's characters that it may have.
pub type NGramLimit = (usize, f64);

pub struct GopherRepetition {
    pub dup_line_frac: Option<f64>,
    pub dup_para_frac: Option<f64>,
    pub dup_line_char_frac: Option<f64>,
    pub dup_para_char_frac: Option<f64>,
    pub top_n_grams: Vec<NGramLimit>,
    pub dup_n_grams: Vec<NGramLimit>,
}

impl Default for GopherRepetition {
    fn default() -> Self {
        Self {
            dup_line_frac: Some(0.3),
            dup_para_frac: Some(0.3),
            dup_line_char_frac: Some(0.2),
            dup_para_char_frac: Some(0.2),
            top_n_grams: vec![(2, 0.2), (3, 0.18), (4, 0.16)],
            dup_n_grams: vec![(5, 0.15), (6, 0.14), (7, 0.13), (8, 0.12), (9, 0.11), (10, 0.1)],
        }
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct RepetitionCounts {
    chars: u32,
    paragraphs: Repeats,
    lines: Repeats,
}

impl GopherRepetition {
    pub(super) fn n_gram_counts(&self) -> usize {
        2 * self.top_n_grams.len() + self.dup_n_grams.len()
    }

    /// The sizes in `top_n_grams` from the smallest up, each with the index of its counts in [`Counts::n_grams`].
    pub(super) fn top_sizes(&self) -> Vec<(usize, usize)> {
        let mut sizes: Vec<_> = self.top_n_grams.iter().map(|&(n, _)| n).zip((0..).step_by(2)).collect();
        sizes.sort_unstable();
        sizes
    }

    /// The sizes in `dup_n_grams`, and the index of the first one's count in [`Counts::n_grams`].
    pub(super) fn dup_sizes(&self) -> (Vec<usize>, usize) {
        (self.dup_n_grams.iter().map(|&(n, _)| n).collect(), 2 * self.top_n_grams.len())
    }

    pub(super) fn measure_n_grams(&self, document: &Document, counts: &mut [u32]) -> Result<()> {
        let (words, cancel, sizes) = (document.words()?, document.cancel, self.top_sizes());
        for (&(_, at), top) in sizes.iter().zip(n_grams::commonest(words, sizes.iter().map(|&(n, _)| n), cancel)?) {
            counts[at..at + 2].copy_from_slice(&top);
        }
        let (sizes, at) = self.dup_sizes();
        counts[at..].copy_from_slice(&n_grams::repeated_chars(words, &sizes, cancel)?);
        Ok(())
    }

    pub(super) fn measure_lines(&self, document: &Document) -> Result<RepetitionCounts> {
        let (text, cancel) = (document.text(), document.cancel);
        // A run of newlines is one separator, so only the first and the last line can be empty.
        let empty_ends = [text.starts_with('\n'), text.ends_with('\n') || text.is_empty()];
        let empty_lines = empty_ends.into_iter().filter(|&is_empty| is_empty).map(|_| "");
        let lines = split_at_newlines(text).filter(|line| !line.is_empty()).chain(empty_lines);
        Ok(RepetitionCounts {
            chars: char_count(text),
            paragraphs: Repeats::among(split_paragraphs(text), cancel)?,
            lines: Repeats::among(lines, cancel)?,
        })
    }

    pub(super) fn add_checks(&self, checks: &mut Checks) {
        checks.rule("empty", |counts| counts.row.repetition.chars == 0);
        let mut at_most = |name: &str, most, value: fn(&RepetitionCounts) -> f64| {
            checks.ratio(name, move |counts| value(&counts.row.repetition)).at_most(most, name);
        };
        // A text of only whitespace is one empty paragraph.
        at_most("dup_para_frac", self.dup_para_frac, |row| ratio(row.paragraphs.repeated, row.paragraphs.all.max(1)));
        at_most("dup_para_char_frac", self.dup_para_char_frac, |row| ratio(row.paragraphs.repeated_chars, row.chars));
        at_most("dup_line_frac", self.dup_line_frac, |row| ratio(row.lines.repeated, row.lines.all));
        at_most("dup_line_char_frac", self.dup_line_char_frac, |row| ratio(row.lines.repeated_chars, row.chars));

        for (&(n, most), at) in self.top_n_grams.iter().zip((0..).step_by(2)) {
            let name = format!("top_{n}_gram");
            let share = move |Counts { row, n_grams }: Counts| {
                let with_spaces = f64::from(n_grams[at + 1]) + (n - 1) as f64;
                ratio(f64::from(n_grams[at]) * with_spaces, row.repetition.chars)
            };
            checks.ratio(&name, share).at_most(Some(most), &name);
        }
        for (&(n, most), at) in self.dup_n_grams.iter().zip(self.dup_sizes().1..) {
            let name = format!("duplicated_{n}_n_grams");
            let share = move |counts: Counts| ratio(counts.n_grams[at], counts.row.repetition.chars);
            checks.ratio(&name, share).at_most(Some(most), &name);
        }
    }
}
