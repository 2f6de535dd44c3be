//! The commonest values of a column of short text, such as a language or a reason.

use foldhash::HashMap;
use serde::{Serialize, Serializer};

use super::format::percent;
use super::page::{Bar, Body};

/// How many of the commonest values are shown.
const TOP_VALUES: usize = 15;
/// A longer value is a document, and is only counted among the others.
const MAX_LABEL_BYTES: usize = 256;

#[derive(Clone, Default)]
pub struct Labels {
    counts: HashMap<Vec<u8>, u64>,
    /// How many values are in `counts`, whatever their weights.
    added: usize,
    /// The rows whose value is too long to be a label.
    pub too_long: u64,
}

#[derive(Serialize)]
struct TopValue {
    value: String,
    count: u64,
}

#[derive(Serialize)]
struct Summary {
    top_values: Vec<TopValue>,
    /// The rows whose value is not among `top_values`.
    other_values: u64,
}

impl Labels {
    pub fn add(&mut self, value: &[u8], count: u64) {
        if value.len() > MAX_LABEL_BYTES {
            self.too_long += count;
            return;
        }
        self.added += 1;
        if let Some(known) = self.counts.get_mut(value) {
            *known += count;
        } else {
            self.counts.insert(value.to_vec(), count);
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.counts.into_iter().for_each(|(value, count)| *self.counts.entry(value).or_default() += count);
        self.added += other.added;
        self.too_long += other.too_long;
    }

    /// The number of different values.
    pub fn distinct(&self) -> usize {
        self.counts.len()
    }

    /// Whether a value occurs at least twice on average, as labels do and ids or URLs do not.
    pub fn repeat(&self) -> bool {
        (1..=self.added / 2).contains(&self.distinct())
    }

    /// Whether the commonest values would be only an arbitrary few.
    pub fn are_scattered(&self) -> bool {
        self.distinct() > TOP_VALUES && !self.repeat()
    }

    /// The value of every row, if they all have the same.
    pub fn only_value(&self) -> Option<String> {
        let value = self.counts.keys().next().filter(|_| self.distinct() == 1 && self.too_long == 0)?;
        Some(String::from_utf8_lossy(value).into())
    }

    /// A bar for each of the commonest values, for all others, and for the `nulls`. `show` formats a count.
    pub fn chart(&self, nulls: u64, show: impl Fn(u64) -> String) -> Body {
        let Summary { top_values, other_values } = self.summary();
        let top = top_values.iter().map(|top| (if top.value.is_empty() { "(empty)" } else { &top.value }, top.count));
        let counts = top.chain([("(others)", other_values), ("(null)", nulls)]);
        let total: u64 = counts.clone().map(|(_, count)| count).sum();
        let bar = |(label, count): (&str, u64)| {
            let figures = vec![show(count), percent(count as f64 / total as f64)];
            Bar { label: label.to_owned(), figures, value: count as f64 }
        };
        Body::Bars { header: vec!["rows", "share"], bars: counts.filter(|&(_, count)| count > 0).map(bar).collect() }
    }

    fn summary(&self) -> Summary {
        let mut sorted: Vec<_> = self.counts.iter().collect();
        sorted.sort_by_key(|&(value, count)| (std::cmp::Reverse(count), value));
        let (top, others) = sorted.split_at(TOP_VALUES.min(sorted.len()));
        let top_value =
            |&(value, &count): &(&Vec<u8>, _)| TopValue { value: String::from_utf8_lossy(value).into(), count };
        let other_values = self.too_long + others.iter().map(|&(_, count)| count).sum::<u64>();
        Summary { top_values: top.iter().map(top_value).collect(), other_values }
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.summary().serialize(serializer)
    }
}
