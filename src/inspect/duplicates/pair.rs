//! Compares two rows of one cluster: how alike they are, and where they first differ.

use serde::Serialize;

use super::overlap::Overlap;
use super::texts::InputTexts;
use crate::dedup::Method;
use crate::job::{Example, RowName};
use crate::render::Cell;

/// The fields that compare the rows are `None` unless both texts are at hand.
#[derive(Serialize)]
pub struct Pair {
    /// The rows of their cluster.
    pub size: u64,
    pub kept: QuotedRow,
    pub duplicate: QuotedRow,
    pub equal: Option<bool>,
    /// How many characters two unequal texts have in common at their start.
    pub first_difference: Option<usize>,
    /// The Jaccard similarity of their shingles. The exact method has no shingles.
    pub similarity: Option<f64>,
    pub shared_passage: Option<Cell>,
}

#[derive(Serialize)]
pub struct QuotedRow {
    #[serde(flatten)]
    pub name: RowName,
    pub start: Option<Cell>,
    pub at_difference: Option<Cell>,
    /// Why the text is not at hand.
    pub not_shown: Option<String>,
}

impl Pair {
    pub fn new(example: &Example, texts: &InputTexts, method: Method) -> Self {
        let both = texts.get(&example.kept).ok().zip(texts.get(&example.duplicate).ok());
        let shared = both.filter(|(a, b)| a != b).map(|(a, b)| shared_start(a, b));
        let overlap = match method {
            Method::Exact => None,
            Method::MinHash(minhash) => both.map(|(a, b)| Overlap::new(a, b, minhash.ngram)),
        };
        let quote = |name: &RowName| {
            let text = texts.get(name);
            QuotedRow {
                name: name.clone(),
                start: text.ok().map(Cell::text),
                at_difference: text.ok().zip(shared).map(|(text, shared)| Cell::diverging(text, shared.len())),
                not_shown: text.err().map(str::to_owned),
            }
        };
        Self {
            size: example.size,
            kept: quote(&example.kept),
            duplicate: quote(&example.duplicate),
            equal: both.map(|(a, b)| a == b),
            first_difference: shared.map(|shared| shared.chars().count()),
            similarity: overlap.as_ref().map(|overlap| overlap.similarity),
            shared_passage: overlap.and_then(|overlap| overlap.passage).map(Cell::text),
        }
    }
}

fn shared_start<'a>(a: &'a str, b: &str) -> &'a str {
    let bytes = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    &a[..a.floor_char_boundary(bytes)]
}
