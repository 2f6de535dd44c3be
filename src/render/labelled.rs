//! Tokens that have labels: the share that is trained on, and some conversations with those spans marked.

use serde::Serialize;

use super::excerpt::{Cell, Vocabulary, text_of};
use super::format::{percent, plural};
use super::page::{Body, Section};
use crate::plan::IGNORED_LABEL;

/// A span is shown by its two ends, since those are where labels go wrong.
const END_CHARS: usize = 50;
const SHOWN_SPANS: usize = 12;

#[derive(Clone, Default, Serialize)]
pub struct LabelledShare {
    /// The name of the labels' column.
    pub column: String,
    /// Padding is not among them.
    pub tokens: u64,
    pub labelled_tokens: u64,
    pub conversations: Vec<LabelledRow>,
}

#[derive(Clone, Serialize)]
pub struct LabelledRow {
    file: String,
    row: u64,
    spans: Vec<Span>,
    /// How many spans follow those.
    more: usize,
}

/// Consecutive tokens that are all labelled, or all ignored.
#[derive(Clone, Serialize)]
struct Span {
    labelled: bool,
    tokens: usize,
    text: String,
}

impl LabelledShare {
    /// Counts one row, which stands for `weight` rows.
    pub fn add(&mut self, labels: &[i64], weight: u64) {
        self.tokens += weight * labels.len() as u64;
        self.labelled_tokens += weight * labels.iter().filter(|&&label| is_labelled(label)).count() as u64;
    }

    /// Keeps the first `shown` conversations.
    pub fn merge(&mut self, later: Self, shown: usize) {
        self.tokens += later.tokens;
        self.labelled_tokens += later.labelled_tokens;
        self.conversations.extend(later.conversations);
        self.conversations.truncate(shown);
    }

    pub fn section(&self) -> Section {
        let share = percent(self.labelled_tokens as f64 / self.tokens.max(1) as f64);
        let line = |Span { labelled, tokens, text }: &Span| match labelled {
            true => (format!("{tokens} labelled"), Cell::Marked(text.clone())),
            false => (format!("{tokens} ignored"), Cell::Text(text.clone())),
        };
        let captioned = |LabelledRow { file, row, spans, more }: &LabelledRow| {
            let rest = (*more > 0).then(|| ("…".to_owned(), Cell::Text(plural(*more as u64, "more span"))));
            (format!("{file}, row {row}"), spans.iter().map(line).chain(rest).collect())
        };
        let heading = format!("{}: {share} of the tokens are labelled", self.column);
        Section::new(heading, Body::Excerpts(self.conversations.iter().map(captioned).collect()))
    }
}

impl LabelledRow {
    pub fn new(file: &str, row: u64, ids: &[i64], labels: &[i64], vocabulary: &Vocabulary) -> Self {
        let tokens: Vec<(i64, bool)> = ids.iter().zip(labels).map(|(&id, &label)| (id, is_labelled(label))).collect();
        let mut runs = tokens.chunk_by(|a, b| a.1 == b.1);
        let span = |run: &[(i64, bool)]| {
            let text = text_of(&Vec::from_iter(run.iter().map(|&(id, _)| id)), vocabulary);
            Span { labelled: run[0].1, tokens: run.len(), text: both_ends(text) }
        };
        let spans = runs.by_ref().take(SHOWN_SPANS).map(span).collect();
        Self { file: file.to_owned(), row, spans, more: runs.count() }
    }
}

fn is_labelled(label: i64) -> bool {
    label != i64::from(IGNORED_LABEL)
}

fn both_ends(text: String) -> String {
    let starts = || text.char_indices().map(|(at, _)| at);
    match starts().nth(END_CHARS).zip(starts().nth_back(END_CHARS - 1)) {
        Some((head, tail)) if head < tail => format!("{} … {}", &text[..head], &text[tail..]),
        _ => text,
    }
}
