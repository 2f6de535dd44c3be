//! Inputs as real tools write them, and files that are inputs by mistake. `src/source/tests` covers each type in
//! detail.

mod arrays;
mod bad;
mod drift;
mod folders;
mod hub;
mod settings;
mod several;
mod tables;

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::Field;

use crate::support::data::{row_numbers, strings, table};
use crate::support::{Scratch, needed, python_test, repository};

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

/// An array of an Arrow type, from one JSON value a row, such as `[1, 2] null [3]`.
fn array(data_type: &str, rows: &str) -> ArrayRef {
    let field = Arc::new(Field::new("", data_type.parse().unwrap(), true));
    let ended = std::io::Cursor::new(format!("{rows}\n"));
    let mut reader = arrow_json::ReaderBuilder::new_with_field(field).build(ended).unwrap();
    reader.next().unwrap().unwrap().column(0).clone()
}

/// A column of all data files, which must have one schema: its Arrow type or `json`, and its values as a JSON array.
#[track_caller]
fn written(scratch: &Scratch, name: &str) -> (String, String) {
    let files = scratch.files("out/data").into_iter().map(|file| scratch.read_parquet(format!("out/data/{file}")));
    let files: Vec<RecordBatch> = files.collect();
    assert!(files.iter().all(|file| file.schema() == files[0].schema()), "the schemas differ");
    let field = Arc::new(files[0].schema().field_with_name(name).unwrap().clone());
    let (options, mut values) = (arrow_json::writer::EncoderOptions::default(), Vec::new());
    for file in &files {
        let mut encoder = arrow_json::writer::make_encoder(&field, &file[name], &options).unwrap();
        for row in 0..file.num_rows() {
            let mut text = Vec::new();
            if encoder.is_null(row) {
                text.extend(b"null")
            } else {
                encoder.encode(row, &mut text)
            }
            values.push(String::from_utf8(text).unwrap());
        }
    }
    let data_type = field.data_type().to_string().replace(", field: 'element'", "");
    (
        if field.extension_type_name().is_some() { "json".to_owned() } else { data_type },
        format!("[{}]", values.join(",")),
    )
}

#[track_caller]
fn assert_written(scratch: &Scratch, name: &str, data_type: &str, values: &str) {
    assert_eq!(written(scratch, name), (data_type.to_owned(), values.to_owned()));
}

/// Runs one of the Python scripts beside this file, which drive the binary themselves.
#[track_caller]
fn script(name: &str, args: &[&str]) {
    let tokenizer = repository("sample-data/tokenizer.json");
    python_test(&format!("tests/it/inputs/{name}"), &[&[tokenizer.to_str().unwrap()], args].concat());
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
