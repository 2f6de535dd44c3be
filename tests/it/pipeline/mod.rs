//! The pipeline file, the command line and the engine's guarantees.

mod command;
mod mistakes;
mod streaming;

use arrow_array::RecordBatch;
use arrow_array::types::Float32Type;

use crate::support::data::{lists, row_numbers, strings, table};
use crate::support::{Scratch, repository};

/// The quickstart's tokenizer, as a pipeline names it.
fn tokenizer() -> String {
    format!("tokenizer = {:?}", repository("sample-data/tokenizer.json"))
}

/// A pipeline from `in/` to `out/` with these stages.
fn pipeline(stages: &str) -> String {
    format!("[input]\npath = \"in\"\n\n{stages}\n\n[output]\npath = \"out\"\n")
}

fn tokenize() -> String {
    format!("[[stage]]\nop = \"tokenize\"\ninput = \"text\"\noutput = \"ids\"\n{}", tokenizer())
}

/// `id`, `text` of uneven length with some nulls, and `vector`, which is `[id, -1]`.
fn rows(count: usize) -> RecordBatch {
    let text = (0..count).map(|row| (row % 11 != 5).then(|| format!("row {row} of the text. ").repeat(row % 17)));
    let vectors: Vec<_> = (0..count).map(|row| Some(vec![row as f32, -1.0])).collect();
    table(vec![("id", row_numbers(count)), ("text", strings(text)), ("vector", lists::<Float32Type>(&vectors))])
}

fn with_input() -> Scratch {
    let scratch = Scratch::new();
    scratch.write_parquet("in/a.parquet", &rows(20));
    scratch
}
