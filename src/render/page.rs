//! The content of a report, apart from its layout.

use serde::Serializer;
use serde_json::json;

use super::distribution::Distribution;
use super::excerpt::Cell;
use crate::error::Error;

pub struct Page {
    /// The subcommand that made the page, such as `inspect`.
    pub command: &'static str,
    pub title: String,
    /// The main figures, each after its label.
    pub totals: Vec<(String, String)>,
    pub notes: Vec<String>,
    /// Only the HTML shows warnings and errors. In a terminal the command prints them on stderr.
    pub warnings: Vec<String>,
    pub errors: Vec<Error>,
    pub sections: Vec<Section>,
}

pub struct Section {
    pub heading: String,
    pub body: Body,
}

pub enum Body {
    /// Rows of equally many cells. The first cell names the row.
    Table(Vec<Vec<String>>),
    /// `header` names each of a bar's figures, or is empty.
    Bars {
        header: Vec<&'static str>,
        bars: Vec<Bar>,
    },
    /// A table of numbers. Make it with [`Body::figures`].
    Figures {
        header: Vec<String>,
        rows: Vec<FigureRow>,
    },
    Histogram(Histogram),
    /// Each is a caption, and under it some cells with their names.
    Excerpts(Vec<(String, Vec<(String, Cell)>)>),
}

/// One line of a bar chart.
pub struct Bar {
    pub label: String,
    /// Formatted numbers that stand beside the label. Every bar of a chart has equally many.
    pub figures: Vec<String>,
    /// Decides the bar's length, relative to the chart's largest.
    pub value: f64,
}

pub struct FigureRow {
    pub label: String,
    /// Whether it explains the row above, and so is indented.
    pub is_detail: bool,
    /// One for each name in the header. Any may be empty.
    pub figures: Vec<String>,
    pub bar: Option<Shares>,
}

/// The two parts of a funnel's bar, each from 0 to 1.
#[derive(Clone, Copy)]
pub struct Shares {
    pub kept: f64,
    pub lost: f64,
}

pub struct Histogram {
    pub values: Distribution,
    /// Thresholds to mark on the HTML plot, each with its name.
    pub markers: Vec<(&'static str, f64)>,
    /// Lines below the bars.
    pub notes: Vec<String>,
}

impl Body {
    /// Leaves out the columns that are empty in every row.
    pub fn figures(header: impl IntoIterator<Item = String>, rows: impl Iterator<Item = FigureRow>) -> Self {
        let (mut header, mut rows): (Vec<_>, Vec<_>) = (header.into_iter().collect(), rows.collect());
        for column in (0..header.len()).rev() {
            if rows.iter().all(|row| row.figures[column].is_empty()) {
                header.remove(column);
                rows.iter_mut().for_each(|row| _ = row.figures.remove(column));
            }
        }
        Self::Figures { header, rows }
    }
}

impl Section {
    pub fn new(heading: impl Into<String>, body: Body) -> Self {
        Self { heading: heading.into(), body }
    }
}

/// Serializes the errors of unreadable files as a run's report does, each with its `file` and `cause`.
pub fn serialize_unreadable<S: Serializer>(errors: &[Error], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(errors.iter().map(|error| match error {
        Error::Input { file, cause } | Error::Io { path: file, cause, .. } => {
            json!({ "file": file, "cause": cause.to_string() })
        }
        other => json!({ "file": null, "cause": other.to_string() }),
    }))
}
