//! A [`Report`] for a terminal.

use indicatif::HumanCount;

use super::excerpt::{Cell, Piece};
use super::report::{Chart, Report, Run, Shown, number, percent};
use crate::error::printable;

const BINS: usize = 14;
const BAR_CHARS: usize = 40;
const TOKEN_BOUNDARY: &str = "│";

impl Report {
    pub fn text(&self) -> String {
        let totals = self.totals.iter().map(|(label, value)| vec![label.clone(), value.clone()]);
        let mut sections = vec![
            (self.path.clone(), [aligned(totals, 0), self.notes.clone()].concat()),
            ("Columns".to_owned(), aligned(self.columns.iter().map(|column| column.to_vec()), 0)),
        ];
        sections.extend(self.charts.iter().map(|chart| (chart.title.clone(), histogram(chart))));
        sections.extend(self.run.iter().map(|run| (run.heading.clone(), times(run))));
        let excerpts = self.excerpts.iter();
        sections.extend(excerpts.map(|(heading, rows)| (heading.clone(), rows.iter().flat_map(excerpt).collect())));

        let section = |(heading, lines): (String, Vec<String>)| {
            let lines = lines.iter().map(|line| format!("  {}\n", printable(line)));
            format!("{}\n{}", printable(&heading), lines.collect::<String>())
        };
        sections.into_iter().map(section).collect::<Vec<_>>().join("\n")
    }
}

/// Lines whose cells stand in columns. The first `numbers` cells of each are set to the right.
fn aligned(rows: impl Iterator<Item = Vec<String>>, numbers: usize) -> Vec<String> {
    /// One very long type or name must not push all other lines aside.
    const WIDEST: usize = 40;
    let rows: Vec<Vec<String>> = rows.map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).filter(|&len| len <= WIDEST).max();
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(|column| width(column).unwrap_or(0)).collect();
    let padded = |(column, (cell, &width)): (usize, (&String, &usize))| {
        if column < numbers { format!("{cell:>width$}") } else { format!("{cell:width$}") }
    };
    let line = |row: &Vec<String>| row.iter().zip(&widths).enumerate().map(padded).collect::<Vec<_>>().join("  ");
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
}

fn bar(value: f64, largest: f64) -> String {
    match (value / largest * BAR_CHARS as f64).round() as usize {
        0 if value > 0.0 => "▏".to_owned(),
        chars => "█".repeat(chars),
    }
}

fn histogram(chart: &Chart) -> Vec<String> {
    let bins = chart.values.bins(BINS);
    let tallest = bins.iter().map(|bin| bin.count).max().unwrap_or(1) as f64;
    let mut below = 0;
    let rows = bins.iter().map(|bin| {
        below += bin.count;
        let share = percent(below as f64 / chart.values.count as f64);
        vec![number(bin.from), number(bin.to), HumanCount(bin.count).to_string(), share, bar(bin.count as f64, tallest)]
    });
    let heading = ["from", "below", "count", "so far", ""].map(String::from).to_vec();
    [aligned([heading].into_iter().chain(rows), 4), chart.advice.clone()].concat()
}

fn times(run: &Run) -> Vec<String> {
    let longest = run.seconds.iter().map(|(_, seconds)| *seconds).fold(0.0, f64::max);
    let row = |(name, seconds): &(String, f64)| vec![format!("{seconds:.3} s"), name.clone(), bar(*seconds, longest)];
    aligned(run.seconds.iter().map(row), 1)
}

fn excerpt(shown: &Shown) -> Vec<String> {
    let cells = shown.excerpt.cells.iter().map(|(name, value)| vec![format!("  {name}"), cell(value)]);
    [vec![shown.place.clone()], aligned(cells, 0)].concat()
}

fn cell(cell: &Cell) -> String {
    let piece = |Piece { text, ids }: &Piece| format!("{text}{}", TOKEN_BOUNDARY.repeat(ids.len()));
    match cell {
        Cell::Text(text) => text.clone(),
        Cell::Tokens { pieces, more: 0 } => pieces.iter().map(piece).collect(),
        Cell::Tokens { pieces, more } => {
            format!("{} … {} more", pieces.iter().map(piece).collect::<String>(), HumanCount(*more as u64))
        }
    }
}
