//! Lays out a [`Page`] for a terminal.

use std::ops::Range;

use indicatif::HumanCount;

use super::distribution::SUMMARY_BINS;
use super::excerpt::Cell;
use super::format::{number_among, percent};
use super::page::{Bar, Body, FigureRow, Histogram, Page, Section, Shares};
use crate::error::printable;

const BAR_CHARS: usize = 40;
const FUNNEL_BAR_CHARS: usize = 20;
/// A longer cell does not widen its column, so that one long type or name cannot push all other lines aside.
const MAX_COLUMN_CHARS: usize = 48;

impl Page {
    /// The lines to print, with control characters escaped.
    pub fn lines(&self) -> Vec<String> {
        let totals = self.totals.iter().map(|(label, value)| vec![label.clone(), value.clone()]);
        let mut sections = vec![section(&self.title, [align(totals, 0..0), self.notes.clone()].concat())];
        sections.extend(self.sections.iter().map(Section::lines));
        sections.join(&String::new())
    }
}

impl Section {
    /// The lines to print, with control characters escaped.
    pub fn lines(&self) -> Vec<String> {
        section(&self.heading, body(&self.body))
    }
}

fn section(heading: &str, lines: Vec<String>) -> Vec<String> {
    let indented = lines.iter().map(|line| format!("  {}", printable(line)));
    [printable(heading)].into_iter().chain(indented).collect()
}

fn body(body: &Body) -> Vec<String> {
    match body {
        Body::Table(rows) => align(rows.iter().cloned(), 0..0),
        Body::Bars { header, bars } => bar_chart(header, bars),
        Body::Figures { header, rows } => figures(header, rows),
        Body::Histogram(values) => histogram(values),
        Body::Excerpts(rows) => rows.iter().flat_map(|(caption, row)| excerpt(caption, row)).collect(),
    }
}

/// Pads the cells into columns. The `right_aligned` columns hold numbers, and are padded on the left.
fn align(rows: impl Iterator<Item = Vec<String>>, right_aligned: Range<usize>) -> Vec<String> {
    let rows: Vec<Vec<String>> = rows.map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width = |column: usize| {
        let lengths = rows.iter().map(|row| row[column].chars().count());
        lengths.filter(|&length| length <= MAX_COLUMN_CHARS).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let pad = |(column, (cell, &width)): (usize, (&String, &usize))| {
        if right_aligned.contains(&column) { format!("{cell:>width$}") } else { format!("{cell:width$}") }
    };
    let line = |row: &Vec<String>| row.iter().zip(&widths).enumerate().map(pad).collect::<Vec<_>>().join("  ");
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
}

/// Any value above zero gets a visible bar.
fn bar(value: f64, largest: f64) -> String {
    match (value / largest * BAR_CHARS as f64).round() as usize {
        0 if value > 0.0 => "▏".to_owned(),
        chars => "█".repeat(chars),
    }
}

fn bar_chart(header: &[&str], bars: &[Bar]) -> Vec<String> {
    let largest = bars.iter().map(|each| each.value).fold(0.0, f64::max);
    let row = |each: &Bar| [&each.figures[..], &[each.label.clone(), bar(each.value, largest)]].concat();
    let header = (!header.is_empty()).then(|| header.iter().chain(&["", ""]).map(|&name| name.to_owned()).collect());
    align(header.into_iter().chain(bars.iter().map(row)), 0..bars.first().map_or(0, |each| each.figures.len()))
}

fn figures(header: &[String], rows: &[FigureRow]) -> Vec<String> {
    let line = |label: String, figures: &[String], bar: String| [&[label], figures, &[bar]].concat();
    let row = |FigureRow { label, is_detail, figures, bar }: &FigureRow| {
        let indent = if *is_detail { "  " } else { "" };
        line(format!("{indent}{label}"), figures, bar.map(funnel_bar).unwrap_or_default())
    };
    let names = line(String::new(), header, String::new());
    align([names].into_iter().chain(rows.iter().map(row)), 1..header.len() + 1)
}

/// Its end is rounded as a whole, so that it ends where the kept part of the bar above does.
fn funnel_bar(Shares { kept, lost }: Shares) -> String {
    let chars = |share: f64| (share * FUNNEL_BAR_CHARS as f64 - 1e-9).ceil() as usize;
    "█".repeat(chars(kept)) + &"░".repeat(chars(kept + lost) - chars(kept))
}

fn histogram(Histogram { values, notes, .. }: &Histogram) -> Vec<String> {
    let bins = values.bins(SUMMARY_BINS);
    if bins.is_empty() {
        return notes.clone();
    }
    let tallest = bins.iter().map(|bin| bin.count).max().unwrap_or(1) as f64;
    let mut cumulative = 0;
    let rows = bins.iter().map(|bin| {
        cumulative += bin.count;
        let share = percent(cumulative as f64 / values.count as f64);
        let [from, to] = [bin.from, bin.to].map(|edge| number_among(values, edge));
        vec![from, to, HumanCount(bin.count).to_string(), share, bar(bin.count as f64, tallest)]
    });
    let heading = ["from", "below", "count", "so far", ""].map(String::from).to_vec();
    [align([heading].into_iter().chain(rows), 0..4), notes.clone()].concat()
}

fn excerpt(caption: &str, cells: &[(String, Cell)]) -> Vec<String> {
    let cells = cells.iter().map(|(name, cell)| vec![format!("  {name}"), cell.to_string()]);
    [vec![caption.to_owned()], align(cells, 0..0)].concat()
}
