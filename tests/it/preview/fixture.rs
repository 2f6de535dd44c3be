//! Seeded documents, and a pipeline that filters and tokenizes them.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Float64Array, RecordBatch};
use parquet::file::properties::WriterProperties;
use serde_json::{Map, Value, json};

use crate::support::data::{strings, table};
use crate::support::{Rocpipe, Scratch};

/// Keeps the rows that score at least 0.5, and then those in English.
pub const FILTERS: &str = r#"
[[stage]]
op = "filter"
column = "score"
min = 0.5
[[stage]]
op = "filter"
column = "language"
equals = "en"
"#;

/// Makes one token of each letter.
pub const TOKENIZE: &str = r#"
[[stage]]
op = "tokenize"
input = "text"
output = "input_ids"
tokenizer = "vocab.json"
"#;

pub struct Document {
    pub text: Option<String>,
    pub score: f64,
    pub language: &'static str,
}

/// Scores are uniform in `scores`, and one row in five is in German.
pub fn documents(seed: u64, rows: usize, lengths: Range<usize>, scores: Range<f64>) -> Vec<Document> {
    let mut random = fastrand::Rng::with_seed(seed);
    let document = |_| {
        let letters = (0..random.usize(lengths.clone())).map(|_| random.u8(b'a'..=b'z')).collect();
        let score = scores.start + random.f64() * (scores.end - scores.start);
        Document {
            text: String::from_utf8(letters).ok(),
            score,
            language: if random.u8(..5) == 0 { "de" } else { "en" },
        }
    };
    (0..rows).map(document).collect()
}

pub fn record_batch(documents: &[Document]) -> RecordBatch {
    table(vec![
        ("text", strings(documents.iter().map(|document| document.text.as_ref()))),
        ("score", Arc::new(documents.iter().map(|document| document.score).collect::<Float64Array>())),
        ("language", strings(documents.iter().map(|document| Some(document.language)))),
    ])
}

pub fn json_lines(documents: &[Document]) -> String {
    let line = |Document { text, score, language }: &Document| {
        // Faster than a JSON writer in an unoptimised build, and the texts need no escapes.
        let text = text.as_ref().map_or("null".to_owned(), |text| format!("\"{text}\""));
        format!("{{\"text\":{text},\"score\":{score:?},\"language\":\"{language}\"}}\n")
    };
    documents.iter().map(line).collect()
}

pub fn write_row_groups(scratch: &Scratch, name: &str, documents: &[Document], group_rows: usize) {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows)).build();
    scratch.write_parquet_with(name, &record_batch(documents), properties);
}

/// A folder with a vocabulary of 50,000 ids, so that the dictionary of a token column costs what GPT-2's does.
pub fn scratch() -> Scratch {
    let tokens: Map<String, Value> =
        ('a'..='z').zip((0..50_000).rev().step_by(1000)).map(|(c, id)| (c.into(), id.into())).collect();
    let scratch = Scratch::new();
    scratch.write("vocab.json", json!({ "vocab": tokens }).to_string());
    scratch
}

pub fn pipeline(stages: &[&str], output: &str) -> String {
    format!("[input]\npath = \"in\"\n{}\n[output]\npath = \"out\"\n{output}\n", stages.concat())
}

pub fn preview(scratch: &Scratch, pipeline: &str, args: &[&str]) -> Rocpipe {
    scratch.write("pipeline.toml", pipeline);
    scratch.rocpipe(&["preview", "pipeline.toml", "--device", "cpu"]).args(args)
}

pub fn preview_json(scratch: &Scratch, pipeline: &str, rows: usize) -> Value {
    preview(scratch, pipeline, &["--json", "--rows", &rows.to_string()]).succeeds().json()
}

#[track_caller]
pub fn assert_near(found: &Value, expected: impl Into<Value>, tolerance: f64, what: &str) {
    let (found, expected) = (found.as_f64().unwrap(), expected.into().as_f64().unwrap());
    println!("{what}: {:+.1}%", (found / expected - 1.0) * 100.0);
    assert!((found - expected).abs() <= tolerance * expected, "{what}: estimated {found}, but it is {expected}");
}

/// The named fields of each object in a list.
pub fn fields(list: &Value, names: &[&str]) -> Value {
    let of_item = |item: &Value| names.iter().map(|&name| item[name].clone()).collect::<Value>();
    list.as_array().unwrap().iter().map(of_item).collect()
}
