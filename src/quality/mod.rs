//! Heuristic quality rules for English text: those of Gopher, C4 and FineWeb, with the settings, defaults and rule
//! names of datatrove 0.10.
//!
//! Judging a row has two steps. A [`QualityFilter`] first *measures* the text into integer [`Counts`], here on the CPU
//! or in [`gpu`]. Its [`Checks`] then turn the counts into a verdict and signals, with the same code for every device.
//!
//! Each [`RuleSet`] has a file with its settings, its measuring and its checks. They share a `Document`, which finds
//! its `words` once, with the `splitter`.

mod c4;
mod chars;
mod checks;
mod counts;
mod document;
mod fineweb;
mod gopher_quality;
mod gopher_repetition;
pub mod gpu;
mod lines;
mod n_grams;
mod sentences;
mod splitter;
mod string_set;
mod words;

use std::borrow::Cow;
use std::ops::Range;

pub use self::c4::C4;
pub use self::chars::is_space;
use self::checks::Checks;
pub use self::checks::Signal;
pub use self::counts::{Counts, OwnedCounts};
use self::document::Document;
pub use self::fineweb::FineWeb;
pub use self::gopher_quality::GopherQuality;
pub use self::gopher_repetition::{GopherRepetition, NGramLimit};
pub use self::lines::split_lines;
pub use self::string_set::StringSet;
use crate::cancel::Cancel;
use crate::error::Result;

pub enum RuleSet {
    GopherRepetition(GopherRepetition),
    GopherQuality(GopherQuality),
    C4(C4),
    FineWeb(FineWeb),
}

/// Rule sets in the order in which they apply. Each kind appears at most once.
pub struct QualityFilter {
    sets: Vec<RuleSet>,
    checks: Checks,
    /// For each set, the indices of its rules.
    rules: Vec<Range<usize>>,
}

impl QualityFilter {
    pub fn new(sets: Vec<RuleSet>) -> Self {
        let (mut checks, mut rules) = (Checks::default(), Vec::new());
        for set in &sets {
            let first = checks.rules.len();
            match set {
                RuleSet::GopherRepetition(set) => set.add_checks(&mut checks),
                RuleSet::GopherQuality(set) => set.add_checks(&mut checks),
                RuleSet::C4(set) => set.add_checks(&mut checks),
                RuleSet::FineWeb(set) => set.add_checks(&mut checks),
            }
            rules.push(first..checks.rules.len());
        }
        Self { sets, checks, rules }
    }

    /// A filter that edits text as this one does, and has no rules. `None` if this one makes no edits.
    pub fn editor(&self) -> Option<Self> {
        self.sets.iter().find_map(|set| match set {
            RuleSet::C4(set) => Some(Self::new(vec![RuleSet::C4(set.without_rules())])),
            _ => None,
        })
    }

    /// Builds the tables that measuring would build on first use.
    pub fn prepare(&self) {
        chars::table();
    }

    /// The rules that are switched on, in order.
    pub fn rule_names(&self) -> impl Iterator<Item = &str> {
        self.checks.rules.iter().map(|rule| rule.name.as_str())
    }

    pub fn signals(&self) -> &[Signal] {
        &self.checks.signals
    }

    /// The index of the first rule that a row fails.
    pub fn first_failure(&self, counts: Counts) -> Option<usize> {
        self.checks.rules.iter().position(|rule| rule.fails(counts))
    }

    /// Whether a row with this first failure got through `c4`, and so has its text edited.
    pub fn is_edited(&self, failure: Option<usize>) -> bool {
        let c4 = self.sets.iter().position(|set| matches!(set, RuleSet::C4(_)));
        c4.is_some_and(|c4| failure.is_none_or(|rule| rule >= self.rules[c4].end))
    }

    /// Returns the counts, and the text as the last set saw it. Unless `measures_all`, it stops once the text
    /// has failed a rule, and leaves the remaining counts at 0.
    pub fn measure<'a>(
        &self,
        text: &'a str,
        measures_all: bool,
        cancel: &Cancel,
    ) -> Result<(OwnedCounts, Cow<'a, str>)> {
        let (mut document, mut counts) = (Document::new(text, cancel), OwnedCounts::default());
        counts.n_grams.resize(self.n_gram_counts(), 0);
        for (set, rules) in self.sets.iter().zip(&self.rules) {
            let rules = &self.checks.rules[rules.clone()];
            let is_decided = |counts: &OwnedCounts| !measures_all && rules.iter().any(|rule| rule.fails(counts.view()));
            match set {
                RuleSet::GopherRepetition(set) => {
                    counts.row.repetition = set.measure_lines(&document)?;
                    if !is_decided(&counts) {
                        set.measure_n_grams(&document, &mut counts.n_grams)?;
                    }
                }
                RuleSet::GopherQuality(set) => counts.row.quality = set.measure(&document)?,
                RuleSet::C4(set) => counts.row.c4 = set.edit(&mut document, measures_all)?,
                RuleSet::FineWeb(set) => counts.row.fineweb = set.measure(&document)?,
            }
            if is_decided(&counts) {
                break;
            }
        }
        Ok((counts, document.into_text()))
    }

    /// The length of a row's [`Counts::n_grams`].
    fn n_gram_counts(&self) -> usize {
        let of = |set: &RuleSet| if let RuleSet::GopherRepetition(set) = set { set.n_gram_counts() } else { 0 };
        self.sets.iter().map(of).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_editor_makes_the_same_text_and_fails_no_row() {
        let filter = QualityFilter::new(vec![RuleSet::C4(C4::default()), RuleSet::FineWeb(FineWeb::default())]);
        let (editor, cancel) = (filter.editor().unwrap(), Cancel::default());
        assert_eq!(editor.rule_names().count(), 0);
        let text = "Menu\r\nLorem ipsum is {here}.[1]\nThis site uses cookies.\n  So is this line. ";
        for filter in [&filter, &editor] {
            assert_eq!(filter.measure(text, false, &cancel).unwrap().1, "Lorem ipsum is {here}.\nSo is this line.");
        }
        assert!(QualityFilter::new(vec![RuleSet::FineWeb(FineWeb::default())]).editor().is_none());
    }
}
