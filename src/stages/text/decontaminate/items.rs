//! The words of a benchmark's rows, and the items among them.

use super::index::Span;
use crate::ngrams::WordHasher;

/// An item of fewer words than this is ignored, because unrelated text would often have it.
const MIN_WORDS: usize = 8;

/// The fewest words of an item that is not ignored.
pub fn min_words(ngram: usize) -> usize {
    MIN_WORDS.min(ngram)
}

#[derive(Clone, Copy, Default)]
pub struct ItemCounts {
    pub rows: u64,
    pub items: u64,
    pub short_items: u64,
    /// The rows in which every item is too short.
    pub short_rows: u64,
}

/// The items of consecutive rows.
#[derive(Default)]
pub struct Items {
    /// A row's columns are one after another, and so they are its join too.
    pub words: Vec<u64>,
    /// The items, except the columns whose n-grams are all in their row's join.
    pub spans: Vec<Span>,
    pub counts: ItemCounts,
}

impl Items {
    /// `columns` are the texts of those that have a value in this row.
    pub fn add_row(&mut self, columns: &[String], ngram: usize) {
        let (row_start, min_words) = (self.words.len(), min_words(ngram));
        let span_from = |start: usize, words: &[u64]| Span { start: start as u32, len: (words.len() - start) as u32 };
        for text in columns {
            let start = self.words.len();
            WordHasher::hash_all(text, &mut self.words);
            let len = self.words.len() - start;
            self.count_item(len < min_words);
            if columns.len() > 1 && (min_words..ngram).contains(&len) {
                self.spans.push(span_from(start, &self.words));
            }
        }
        self.counts.rows += 1;
        let is_short = self.words.len() - row_start < min_words;
        if columns.len() > 1 {
            self.count_item(is_short);
        }
        if is_short {
            self.counts.short_rows += u64::from(!columns.is_empty());
            self.words.truncate(row_start);
        } else {
            self.spans.push(span_from(row_start, &self.words));
        }
    }

    fn count_item(&mut self, is_short: bool) {
        self.counts.items += 1;
        self.counts.short_items += u64::from(is_short);
    }

    /// Adds the rows that follow these.
    pub fn append(&mut self, later: Self) {
        let offset = self.words.len() as u32;
        self.spans.extend(later.spans.iter().map(|span| Span { start: span.start + offset, len: span.len }));
        self.words.extend(later.words);
        self.counts.rows += later.counts.rows;
        self.counts.items += later.counts.items;
        self.counts.short_items += later.counts.short_items;
        self.counts.short_rows += later.counts.short_rows;
    }
}
