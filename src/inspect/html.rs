//! A [`Report`] as one page with no script, which loads nothing.
//!
//! Every string from the data goes through [`escape`]. The page's own policy would still stop a script or a request.

use indicatif::HumanCount;

use super::excerpt::{Cell, Piece};
use super::plot;
use super::report::{Chart, Report, Run, Shown};
use crate::error::printable;

const STYLE: &str = include_str!("page.css");

impl Report {
    pub fn html(&self) -> String {
        let path = escape(&self.path);
        let total = |(label, value): &(String, String)| {
            element("div", element("dt", escape(label)) + &element("dd", escape(value)))
        };
        let problems =
            self.unreadable.iter().map(|error| format!("<p class=\"problem\">{}</p>\n", escape(&error.to_string())));
        let column = |[name, data_type, summary]: &[String; 3]| {
            element(
                "tr",
                element("th", escape(name))
                    + &element("td", element("code", escape(data_type)))
                    + &element("td", escape(summary)),
            )
        };
        let body = [
            element("h1", &path),
            element("dl", each(&self.totals, total)),
            each(&self.notes, |note| element("p", escape(note))),
            problems.collect(),
            section("Columns", element("table", each(&self.columns, column))),
            each(&self.charts, chart),
            each(&self.run, times),
            each(&self.excerpts, |(heading, rows)| section(heading, each(rows, excerpt))),
        ];
        format!(
            r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{path} · rocpipe inspect</title>
<style>
{STYLE}</style>
</head>
<body>
{}</body>
</html>
"#,
            body.concat()
        )
    }
}

/// Text for an element or a quoted attribute.
fn escape(text: &str) -> String {
    let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&#39;")];
    entities.into_iter().fold(printable(text), |text, (raw, entity)| text.replace(raw, entity))
}

fn element(tag: &str, markup: impl AsRef<str>) -> String {
    format!("<{tag}>{}</{tag}>\n", markup.as_ref())
}

fn each<T>(items: impl IntoIterator<Item = T>, markup: impl Fn(T) -> String) -> String {
    items.into_iter().map(markup).collect()
}

fn section(heading: &str, markup: String) -> String {
    element("section", element("h2", escape(heading)) + &markup)
}

fn chart(chart: &Chart) -> String {
    let advice = element("ul", each(&chart.advice, |line| element("li", escape(line))));
    section(&chart.title, element("figure", plot::histogram(&chart.values, chart.tolerance)) + &advice)
}

fn times(run: &Run) -> String {
    let longest = run.seconds.iter().map(|(_, seconds)| *seconds).fold(f64::MIN_POSITIVE, f64::max);
    let row = |(name, seconds): &(String, f64)| {
        let bar = format!("<div class=\"bar\" style=\"width: {:.1}%\"></div>", 100.0 * seconds / longest);
        element("tr", element("th", escape(name)) + &element("td", format!("{seconds:.3} s")) + &element("td", bar))
    };
    section(&run.heading, format!("<table class=\"times\">{}</table>\n", each(&run.seconds, row)))
}

fn excerpt(shown: &Shown) -> String {
    let row = |(name, value): &(String, Cell)| element("tr", element("th", escape(name)) + &element("td", cell(value)));
    let rows = each(&shown.excerpt.cells, row);
    element("h3", escape(&shown.place)) + &format!("<table class=\"row\">{rows}</table>\n")
}

fn cell(cell: &Cell) -> String {
    let piece = |Piece { text, ids }: &Piece| {
        let ids: Vec<String> = ids.iter().map(i64::to_string).collect();
        format!("<mark title=\"{}\">{}</mark>", ids.join(" "), escape(text))
    };
    match cell {
        Cell::Text(text) => escape(text),
        Cell::Tokens { pieces, more: 0 } => each(pieces, piece),
        Cell::Tokens { pieces, more } => format!("{} … {} more", each(pieces, piece), HumanCount(*more as u64)),
    }
}
