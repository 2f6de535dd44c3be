//! How benchmarks are found and read, and the mistakes in them.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray};
use serde_json::{Value, json};

use super::{json_lines, pipeline, reasons, words, write_corpus};
use crate::support::data::{row_numbers, string_rows, strings, table};
use crate::support::hub::Hub;
use crate::support::{Rocpipe, Scratch};

fn corpus(rows: &[String]) -> Scratch {
    let scratch = Scratch::new();
    write_corpus(&scratch, &Vec::from_iter(rows.iter().map(Some)));
    scratch
}

fn flagging(scratch: &Scratch, keys: &str) -> Rocpipe {
    scratch.run(&pipeline(&format!("flag = 'why'\n{keys}"))).afresh()
}

#[track_caller]
fn assert_files(scratch: &Scratch, keys: &str, files: &[&str]) {
    flagging(scratch, keys).succeeds();
    assert_eq!(string_rows(&scratch.read_parquet("out/data/in.parquet"), "why"), reasons(files), "{keys}");
}

fn item(numbers: std::ops::Range<usize>) -> String {
    json_lines([json!({ "q": words(numbers) })])
}

/// The Parquet file is another pipeline's output, made from the JSON.
#[test]
fn nested_values_and_numbers_are_read_alike_from_json_and_parquet() {
    let scratch = corpus(&[words(0..8), words(10..18), words(20..26) + " 7 18", words(30..38), words(40..48)]);
    let rows = [
        json!({ "q": words(0..4), "choices": { "label": ["A", "B"], "text": [words(4..6), null, words(6..8)] } }),
        json!({ "turns": [{ "role": "x", "text": words(10..13) }, { "role": "y", "text": words(13..18) }] }),
        json!({ "q": words(20..26), "score": 7.0, "a": 18 }),
        json!({ "score": 0.5, "a": [words(30..34), [words(34..38)]] }),
        json!({ "a.b": words(40..48), "choices": null }),
    ];
    scratch.write("b.jsonl", json_lines(rows));
    scratch.run("input.path = 'b.jsonl'\noutput.path = 'converted'").succeeds();
    for (path, file) in [("b.jsonl", "b.jsonl"), ("converted", "data/b.parquet")] {
        let keys = |columns: &str| format!("against = '{path}'\ncolumns = [{columns}]");
        assert_files(&scratch, &keys("'q', 'choices.text', 'turns.text', 'score', 'a', 'a.b'"), &[file; 5]);
        // The labels and the roles now come between the words.
        assert_files(&scratch, &keys("'q', 'choices', 'turns', 'a'"), &["", "", "", file, ""]);
    }
}

#[test]
fn by_default_every_column_of_text_is_read_in_the_files_order() {
    let scratch = corpus(&[words(0..8), words(10..18), words(20..28)]);
    let image: ArrayRef = Arc::new(BinaryArray::from_iter_values([b"\xff\xd8"]));
    let [z, a] = [0..4, 4..8].map(|numbers| strings([Some(words(numbers))]));
    scratch
        .write_parquet("evals/a.parquet", &table(vec![("z", z), ("id", row_numbers(1)), ("image", image), ("a", a)]));
    let nested = format!("{{\"m\": {{\"z\": \"{}\", \"a\": \"{}\"}}}}\n", words(10..14), words(14..18));
    let late_key = "{\"id\": 1}\n".repeat(10_000) + &item(20..28);
    scratch.write("evals/b.jsonl", nested + &late_key);
    assert_files(&scratch, "against = 'evals'", &["a.parquet", "b.jsonl", "b.jsonl"]);
    flagging(&scratch, "against = 'evals/a.parquet'\ncolumns = ['image']").fails(2).says(&["row 0, column `image`"]);
}

#[test]
fn files_as_people_save_them_give_the_same_verdicts() {
    let scratch = corpus(&[words(0..8), words(10..18), words(20..28), words(30..38)]);
    scratch.write("evals/bom.jsonl", format!("\u{feff}{}\r\n\r\n", item(0..8).trim()));
    let utf16 = format!("\u{feff}{}", item(10..18).trim());
    scratch.write("evals/utf16.jsonl", Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes)));
    scratch.write("evals/z.jsonl.zst", zstd::encode_all(item(20..28).as_bytes(), 1).unwrap());
    scratch.write("evals/array.json", format!("{:#}", json!([{ "q": words(30..38) }])));
    scratch.write("evals/empty.jsonl", "");
    let files = ["bom.jsonl", "utf16.jsonl", "z.jsonl.zst", "array.json"];
    assert_files(&scratch, "against = 'evals/*'\ncolumns = ['q']", &files);
    flagging(&scratch, "against = 'evals'").succeeds().says(&["does not read 1 of the files", "array.json", "a glob"]);
}

#[test]
fn several_paths_are_named_from_the_folder_that_they_share() {
    let scratch = corpus(&[words(0..8), words(0..18), words(10..18)]);
    scratch.write("evals/gsm/test.jsonl", item(10..18));
    scratch.write("evals/gsm8k/test.jsonl", item(0..8));
    let files = ["gsm8k/test.jsonl", "gsm/test.jsonl", "gsm/test.jsonl"];
    assert_files(&scratch, "against = ['evals/gsm8k/test.jsonl', 'evals/gsm']", &files);
}

#[test]
fn a_benchmark_on_the_hub_is_pinned_to_its_commit() {
    let (scratch, hub) = (corpus(&[words(0..8), words(10..18)]), Hub::start());
    hub.commit("datasets/org/open", "main", &[("data/test.jsonl", item(0..8))]);
    let run = || scratch.run(&pipeline("against = 'hf://datasets/org/open'")).envs(hub.environment(&scratch));
    assert_eq!(run().succeeds().json()["rows_dropped"], json!({ "decontaminate.data/test.jsonl": 1 }));
    hub.commit("datasets/org/open", "main", &[("data/test.jsonl", item(0..18))]);
    run().succeeds();
    assert_eq!(string_rows(&scratch.read_parquet("out/data/in.parquet"), "text"), [Some(words(10..18))]);
}

#[test]
fn an_output_belongs_to_the_contents_of_its_benchmarks() {
    let scratch = corpus(&[words(0..8), words(10..18)]);
    scratch.write("evals/b.jsonl", item(0..8));
    scratch.run(&pipeline("against = 'evals'")).succeeds();
    scratch.write("moved/b.jsonl", item(0..8));
    scratch.run(&pipeline("against = 'moved'")).succeeds();
    scratch.write("moved/b.jsonl", item(10..18));
    scratch.run(&pipeline("against = 'moved'")).fails(2).says(&["stage.1.against", "--overwrite"]);
}

#[test]
fn short_items_are_counted_in_a_warning() {
    let scratch = corpus(&[words(0..7)]);
    let rows = [json!({ "q": words(10..20), "a": 4 }), json!({ "q": words(0..6), "a": "w6" }), json!({ "q": null })];
    scratch.write("b.jsonl", json_lines(rows));
    let run = |columns: &str| scratch.run(&pipeline(&format!("against = 'b.jsonl'\ncolumns = {columns}"))).afresh();
    let outcome = run("['q', 'a']").succeeds().says(&["ignores 4 of 6 benchmark items", "no longer item (1)"]);
    assert_eq!(outcome.json()["rows_out"], 1);
    run("['a']").succeeds().says(&["ignores 2 of 2", "it can find nothing"]);
}

#[test]
fn mistakes_name_their_cause() {
    let scratch = corpus(&[words(0..8)]);
    let question: Value = json!({ "question": words(0..8), "choices": { "text": ["a"] } });
    scratch.write("evals/a.jsonl", json_lines([question]));
    scratch.write_parquet("evals/b.parquet", &table(vec![("id", row_numbers(2))]));
    scratch.write("csv/test.csv", "a,b\n");
    scratch.write("bad.jsonl", item(0..8) + "{\"q\": \n" + &item(0..8));
    scratch.write("cut.parquet", "PAR1 and no more");
    let cases: [(&str, &[&str]); 11] = [
        ("against = 'evals'\ncolumns = ['question']", &["b.parquet has none of `columns`", "its columns are id"]),
        ("against = 'evals'", &["b.parquet has no column of text"]),
        ("against = 'evals'\ncolumns = ['id', 'questoin']", &["column `questoin`", "did you mean `question`?"]),
        ("against = 'evals'\ncolumns = ['id', 'choices.txt']", &["did you mean `choices.text`?"]),
        ("against = 'evals'\ncolumns = []", &["`columns` is empty"]),
        ("against = 'evals/a.jsonl'\nngram = 0", &["`ngram` cannot be 0"]),
        ("against = 'nowhere'", &["no benchmark files in nowhere"]),
        ("against = 'csv'", &["test.csv", "convert to Parquet"]),
        ("against = 'bad.jsonl'", &["bad.jsonl", "line 2"]),
        ("against = 'cut.parquet'", &["a benchmark cannot be read", "cut.parquet"]),
        ("against = []\nngram = 256", &["`against` is empty", "use 1 to 255"]),
    ];
    for (keys, phrases) in cases {
        scratch.run(&pipeline(keys)).fails(2).says(phrases);
    }
}

#[test]
fn examples_that_one_object_wraps_get_a_warning() {
    let scratch = corpus(&[words(0..8)]);
    let examples = json!({ "examples": [{ "input": words(0..10) }, { "input": words(10..20) }] });
    scratch.write("task.json", examples.to_string());
    let keys = "against = 'task.json'\ncolumns = ['examples.input']";
    flagging(&scratch, keys).succeeds().says(&["joins the examples of task.json into one item"]);
}
