//! Inputs as real tools write them, and files that are inputs by mistake. `src/source/tests` covers each type in
//! detail.

mod arrays;
mod bad;
mod drift;
mod folders;
mod hub;
mod tables;

use arrow_array::RecordBatch;

use crate::support::data::{row_numbers, strings, table};
use crate::support::{Scratch, needed, repository};

/// Tokenizes `text` of the files in `in/`. `input` and `output` are further keys of those tables.
fn pipeline(input: &str, output: &str) -> String {
    let tokenizer = repository("sample-data/tokenizer.json");
    format!(
        "[input]\npath = 'in'\n{input}\n\
         [[stage]]\nop = 'tokenize'\ninput = 'text'\noutput = 'ids'\ntokenizer = '{}'\n\
         [output]\npath = 'out'\n{output}\n",
        tokenizer.display()
    )
}

const TEXTS: [Option<&str>; 4] = [Some("hello wörld"), None, Some(""), Some("two\nlines 😀")];

/// The rows of [`clean`], as JSON Lines.
const CLEAN_LINES: &str = r#"{"id":0,"text":"hello wörld"}
{"id":1}
{"text":"","id":2}
{"id":3,"text":"two\nlines \ud83d\ude00"}
"#;

fn clean() -> RecordBatch {
    table(vec![("id", row_numbers(TEXTS.len())), ("text", strings(TEXTS))])
}

/// Runs one of the Python scripts beside this file, which drive the binary themselves.
#[track_caller]
fn script(name: &str, args: &[&str]) {
    let tokenizer = repository("sample-data/tokenizer.json");
    let binary = crate::support::binary();
    let first = [&binary, tokenizer.to_str().unwrap()];
    Scratch::new().python(&repository("tests/it/inputs").join(name), &[&first, args].concat());
}

#[test]
#[ignore = "needs Python with pyarrow, Polars, DuckDB, datasets and tokenizers"]
fn what_common_tools_write_gives_the_values_that_pyarrow_reads() {
    script("producers.py", &[]);
}

#[test]
#[ignore = "needs Python with pyarrow and tokenizers, and Parquet files that others wrote"]
fn foreign_files_give_the_values_that_pyarrow_reads() {
    script("foreign.py", &[needed("ROCPIPE_TEST_FOREIGN").to_str().unwrap()]);
}

#[test]
#[ignore = "needs Python with pyarrow, and an optimised build"]
fn limits_hold_under_a_memory_cap() {
    script("limits.py", &[]);
}
