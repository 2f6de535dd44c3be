//! Puts a [`DuplicateReport`] into words.

use indicatif::HumanCount;

use super::overlap::match_chance;
use super::pair::{Pair, QuotedRow};
use super::{DuplicateReport, SizeCount};
use crate::dedup::Method;
use crate::job::SourceColumn;
use crate::render::{Body, Cell, FigureRow, Section, Shares, percent, plural};

/// Two rows whose chance to match is less than this may well be in one cluster only by a chain of others.
const LIKELY_MATCH: f64 = 0.95;

impl DuplicateReport {
    pub fn sections(&self) -> Vec<Section> {
        let stage = format!("stage {} ({})", self.stage, self.name);
        let mut sections = vec![Section::new(format!("Duplicates found by {stage}"), self.totals())];
        if !self.sizes.is_empty() {
            sections.push(Section::new(format!("Cluster sizes of {stage}"), self.size_chart()));
        }
        if !self.examples.is_empty() {
            let pairs = self.examples.iter().map(|pair| (caption(pair), self.cells(pair))).collect();
            sections
                .push(Section::new(format!("What matched what in {stage}{}", self.as_read()), Body::Excerpts(pairs)));
        }
        sections
    }

    fn totals(&self) -> Body {
        let share = |rows: u64| format!("{} ({})", HumanCount(rows), percent(rows as f64 / self.rows.max(1) as f64));
        let earlier = self.duplicates_of_earlier_outputs;
        let lines = [
            Some(("compared", format!("`{}` in {}: {}", self.input, plural(self.rows, "row"), self.method))),
            Some(("match no other row", share(self.unique_rows))),
            Some(("duplicates", share(self.duplicates))),
            (earlier > 0)
                .then(|| ("of earlier outputs", format!("{}, which are not in the clusters below", share(earlier)))),
            self.largest_size.map(|size| ("largest cluster", plural(size, "row"))),
        ];
        Body::Table(lines.into_iter().flatten().map(|(label, value)| vec![label.to_owned(), value]).collect())
    }

    /// A bar is the class's rows, in two parts as in the funnel: the kept ones and the duplicates.
    fn size_chart(&self) -> Body {
        let most_rows = self.sizes.iter().map(|class| class.rows).fold(1, u64::max) as f64;
        let line = |&SizeCount { min_size, max_size, clusters, rows }: &SizeCount| {
            let (kept, duplicates) = (clusters.min(rows), rows.saturating_sub(clusters));
            let from = if min_size < max_size { format!("{} to ", HumanCount(min_size)) } else { String::new() };
            FigureRow {
                label: from + &plural(max_size, "row"),
                is_detail: false,
                figures: [clusters, rows, duplicates].map(|count| HumanCount(count).to_string()).to_vec(),
                bar: Some(Shares { kept: kept as f64 / most_rows, lost: duplicates as f64 / most_rows }),
            }
        };
        Body::figures(["clusters", "rows", "duplicates"].map(String::from), self.sizes.iter().map(line))
    }

    /// Ends a heading, if the stage compared another text than the inputs have.
    fn as_read(&self) -> String {
        let Some(SourceColumn { path, changed_by: Some(stage) }) = &self.source else { return String::new() };
        let source = path.join(".");
        let change = if source == self.input { "edited it".to_owned() } else { format!("made `{}`", self.input) };
        format!(": `{source}` as read, before stage {stage} {change}")
    }

    fn cells(&self, pair: &Pair) -> Vec<(String, Cell)> {
        let mut cells = Vec::from_iter(self.likeness(pair).map(|words| ("likeness".to_owned(), Cell::Text(words))));
        let mut add = |label: &str, cell: Option<Cell>| cells.extend(cell.map(|cell| (label.to_owned(), cell)));
        if pair.equal == Some(true) {
            add("both", pair.kept.start.clone());
            return cells;
        }
        add("both have", pair.shared_passage.clone());
        for (label, row) in [("kept", &pair.kept), ("duplicate", &pair.duplicate)] {
            add(label, row.at_difference.clone().or_else(|| row.start.clone()));
            add(&format!("{label}, not shown"), row.not_shown.clone().map(Cell::Text));
        }
        cells
    }

    fn likeness(&self, pair: &Pair) -> Option<String> {
        let is_changed = self.source.as_ref().is_some_and(|source| source.changed_by.is_some());
        let as_read = if is_changed { " as read" } else { "" };
        let Some(shared) = pair.first_difference else { return pair.equal.map(|_| format!("equal{as_read}")) };
        let difference = match shared {
            0 => "they start differently".to_owned(),
            _ => format!("first difference after {}", plural(shared as u64, "character")),
        };
        let (Some(similarity), Method::MinHash(minhash)) = (pair.similarity, self.method) else {
            return Some(difference);
        };
        let may_be_chain = pair.size > 2 && (is_changed || match_chance(similarity, minhash) < LIKELY_MATCH);
        let chain = if may_be_chain { "; perhaps joined only through other rows" } else { "" };
        Some(format!("Jaccard similarity {}{as_read}; {difference}{chain}", percent(similarity)))
    }
}

fn caption(Pair { size, kept, duplicate, .. }: &Pair) -> String {
    let place = |QuotedRow { name, .. }: &QuotedRow| format!("{}, row {}", name.file, name.row);
    format!("In a cluster of {}: kept {}; duplicate {}", HumanCount(*size), place(kept), place(duplicate))
}
