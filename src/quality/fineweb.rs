//! FineWeb's rules on lines: Penedo et al. 2024, "The FineWeb Datasets: Decanting the Web for the Finest Text Data at
//! Scale" (arXiv:2406.17557).

use bytemuck::{Pod, Zeroable};
use memchr::memchr_iter;

use super::chars::{is_space, terminals};
use super::checks::{Checks, ratio};
use super::counts::Counts;
use super::document::Document;
use super::lines::{Repeats, char_count, split_at_newlines};
use super::string_set::StringSet;
use crate::error::Result;

pub struct FineWeb {
    pub line_punct_thr: Option<f64>,
    pub line_punct_exclude_zero: bool,
    pub stop_chars: StringSet,
    pub short_line_thr: Option<f64>,
    pub short_line_length: u32,
    pub char_duplicates_ratio: Option<f64>,
    pub new_line_ratio: Option<f64>,
}

impl Default for FineWeb {
    fn default() -> Self {
        Self {
            line_punct_thr: Some(0.12),
            line_punct_exclude_zero: false,
            stop_chars: StringSet::new(terminals()),
            short_line_thr: Some(0.67),
            short_line_length: 30,
            char_duplicates_ratio: Some(0.01),
            new_line_ratio: Some(0.3),
        }
    }
}

/// Lines end at `\n` alone. They are not stripped, and those of only whitespace are left out.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct FineWebCounts {
    chars: u32,
    newlines: u32,
    words: u32,
    lines: Repeats,
    punctuated_lines: u32,
    short_lines: u32,
}

impl FineWeb {
    pub(super) fn measure(&self, document: &Document) -> Result<FineWebCounts> {
        let text = document.text();
        let (mut punctuated_lines, mut short_lines) = (0, 0);
        let lines = split_at_newlines(text).filter(|line| !line.chars().all(is_space)).inspect(|line| {
            punctuated_lines += u32::from(self.stop_chars.has_suffix_of(line));
            short_lines += u32::from(char_count(line) <= self.short_line_length);
        });
        Ok(FineWebCounts {
            chars: char_count(text),
            newlines: memchr_iter(b'\n', text.as_bytes()).count() as u32,
            words: document.words()?.count() as u32,
            lines: Repeats::among(lines, document.cancel)?,
            punctuated_lines,
            short_lines,
        })
    }

    pub(super) fn add_checks(&self, checks: &mut Checks) {
        checks.rule("empty", |counts| counts.row.fineweb.lines.all == 0);
        let of = |value: fn(&FineWebCounts) -> f64| move |counts: Counts| value(&counts.row.fineweb);
        let allows_zero = self.line_punct_exclude_zero;
        checks.ratio("line_punct_ratio", of(|row| ratio(row.punctuated_lines, row.lines.all))).fails_if(
            self.line_punct_thr,
            "line_punct_ratio",
            move |share, least| share < least && !(allows_zero && share == 0.0),
        );
        let mut at_most = |name: &str, most, value| _ = checks.ratio(name, of(value)).at_most(most, name);
        at_most("short_line_ratio", self.short_line_thr, |row| ratio(row.short_lines, row.lines.all));
        at_most("char_dup_ratio", self.char_duplicates_ratio, |row| {
            ratio(row.lines.repeated_chars, row.chars - row.newlines)
        });
        at_most("list_ratio", self.new_line_ratio, |row| ratio(row.newlines, row.words));
    }
}
