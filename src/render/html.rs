//! Lays out a [`Page`] as one HTML file that has no script and loads nothing.
//!
//! Every string from the data goes through [`escape`]. As a second defence, the page's content security policy forbids
//! scripts and requests.

use std::path::Path;

use indicatif::HumanCount;

use super::excerpt::{Cell, TokenGroup};
use super::page::{Bar, Body, FigureRow, Histogram, Page, Section, Shares};
use super::plot;
use crate::error::{Error, Result, printable};

const STYLE: &str = include_str!("page.css");

impl Page {
    pub fn write_html(&self, path: &Path) -> Result<()> {
        std::fs::write(path, self.html()).map_err(|error| Error::io("write", path.display(), error))
    }

    fn html(&self) -> String {
        let (title, command) = (escape(&self.title), self.command);
        let total = |(label, value): &(String, String)| {
            element("div", element("dt", escape(label)) + &element("dd", escape(value)))
        };
        let problems = self.warnings.iter().cloned().chain(self.errors.iter().map(ToString::to_string));
        let body = [
            element("h1", &title),
            element("dl", each(&self.totals, total)),
            each(&self.notes, |note| element("p", escape(note))),
            each(problems, |problem| format!("<p class=\"problem\">{}</p>\n", escape(&problem))),
            each(&self.sections, section),
        ];
        format!(
            r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · rocpipe {command}</title>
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

/// Makes `text` safe inside an element or a quoted attribute.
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

fn section(Section { heading, body }: &Section) -> String {
    let body = match body {
        Body::Table(rows) => element("table", each(rows, |row| table_row(row))),
        Body::Bars { header, bars } => bar_chart(header, bars),
        Body::Figures { header, rows } => figures(header, rows),
        Body::Histogram(Histogram { values, markers, notes }) => {
            let notes = element("ul", each(notes, |line| element("li", escape(line))));
            each(plot::histogram(values, markers), |plot| element("figure", plot)) + &notes
        }
        Body::Excerpts(rows) => each(rows, |(caption, row)| excerpt(caption, row)),
    };
    element("section", element("h2", escape(heading)) + &body)
}

fn table_row(cells: &[String]) -> String {
    let cell = |(column, text): (usize, &String)| element(if column == 0 { "th" } else { "td" }, escape(text));
    element("tr", each(cells.iter().enumerate(), cell))
}

fn bar_chart(header: &[&str], bars: &[Bar]) -> String {
    let largest = bars.iter().map(|bar| bar.value).fold(f64::MIN_POSITIVE, f64::max);
    let row = |Bar { label, figures, value }: &Bar| {
        let figures = each(figures, |figure| element("td", escape(figure)));
        let bar = format!("<div class=\"bar\" style=\"width: {:.1}%\"></div>", 100.0 * value / largest);
        element("tr", element("th", escape(label)) + &figures + &element("td", bar))
    };
    let names = each(header, |name| element("td", escape(name)));
    let header =
        if header.is_empty() { names } else { element("thead", element("tr", format!("<td></td>{names}<td></td>"))) };
    format!("<table class=\"bars\">{header}{}</table>\n", each(bars, row))
}

fn figures(header: &[String], rows: &[FigureRow]) -> String {
    let cells = |texts: &[String]| each(texts, |text| element("td", escape(text)));
    let has_bars = rows.iter().any(|row| row.bar.is_some());
    let row = |FigureRow { label, is_detail, figures, bar }: &FigureRow| {
        let bar =
            if has_bars { format!("<td class=\"funnel\">{}</td>", each(*bar, funnel_bar)) } else { String::new() };
        let class = if *is_detail { " class=\"detail\"" } else { "" };
        format!("<tr{class}>{}{}{bar}</tr>\n", element("th", escape(label)), cells(figures))
    };
    let header = element("thead", element("tr", format!("<td></td>{}", cells(header))));
    element("figure", format!("<table class=\"figures\">{header}{}</table>", each(rows, row)))
}

fn funnel_bar(Shares { kept, lost }: Shares) -> String {
    let parts = [("kept", kept), ("lost", lost)].into_iter().filter(|&(_, share)| share > 0.0);
    let part = |(class, share): (&str, f64)| {
        format!("<div class=\"bar {class}\" style=\"width: {:.1}%\"></div>", 100.0 * share)
    };
    element("div", each(parts, part))
}

fn excerpt(caption: &str, cells: &[(String, Cell)]) -> String {
    let row = |(name, value): &(String, Cell)| element("tr", element("th", escape(name)) + &element("td", cell(value)));
    element("h3", escape(caption)) + &format!("<table class=\"row\">{}</table>\n", each(cells, row))
}

fn cell(cell: &Cell) -> String {
    let mark = |TokenGroup { text, ids }: &TokenGroup| {
        let ids: Vec<String> = ids.iter().map(i64::to_string).collect();
        format!("<mark title=\"{}\">{}</mark>", ids.join(" "), escape(text))
    };
    match cell {
        Cell::Text(text) => escape(text),
        Cell::Marked(text) => format!("<mark>{}</mark>", escape(text)),
        Cell::Diverging { shared, own } => format!("{}<mark class=\"own\">{}</mark>", escape(shared), escape(own)),
        Cell::Tokens { tokens, more: 0 } => each(tokens, mark),
        Cell::Tokens { tokens, more } => format!("{} … {} more", each(tokens, mark), HumanCount(*more as u64)),
    }
}
