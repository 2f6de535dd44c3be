//! Real text, with benchmarks that are cut from it.

use std::fs::File;

use arrow_array::cast::AsArray;
use fastrand::Rng;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::json;

use super::oracle::{Oracle, find_words};
use super::{assert_reasons, json_lines, write_corpus};
use crate::support::data::column;
use crate::support::{Scratch, needed};

const TEXT_BYTES: usize = 600_000;

/// The file's first documents that are `wanted`, and not too long.
fn documents(variable: &str, file: &str, wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let file = File::open(needed(variable).join(file)).unwrap();
    let (mut documents, mut bytes) = (Vec::new(), 0);
    for batch in ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap() {
        let batch = batch.unwrap();
        let texts = column(&batch, "text").as_string::<i32>().iter().flatten();
        for text in texts.filter(|text| text.len() < 6000 && wanted(text)) {
            documents.push(text.to_owned());
            bytes += text.len();
            if bytes > TEXT_BYTES {
                return documents;
            }
        }
    }
    panic!("the file has only {bytes} bytes of such text");
}

/// Every other document gives a question and an answer, of up to 16 words each. In some, a word is then added.
fn assert_equal_to_a_plain_set(documents: &[String]) {
    let (scratch, mut random, mut oracle) = (Scratch::new(), Rng::with_seed(1), Oracle::new(13));
    let mut files = [("one.jsonl", Vec::new()), ("two.jsonl", Vec::new())];
    for text in documents.iter().step_by(2) {
        let words = find_words(text);
        let Some(start) = random.choice(0..words.len().saturating_sub(33)) else { continue };
        let middle = start + random.usize(1..=16);
        let cut = |from: usize, to: usize| text[words[from].start()..words[to].start()].to_owned();
        let (mut question, answer) = (cut(start, middle), cut(middle, middle + random.usize(1..=16)));
        question += ["", " Answer:"][random.usize(..2)];
        let (file, rows) = &mut files[random.usize(..2)];
        oracle.add_row(file, &[&question, &answer]);
        rows.push(json!({ "question": question, "answer": answer }));
    }
    files.into_iter().for_each(|(file, rows)| _ = scratch.write(&format!("evals/{file}"), json_lines(rows)));
    write_corpus(&scratch, &Vec::from_iter(documents.iter().map(Some)));

    let expected: Vec<_> = documents.iter().map(|text| oracle.reason(text)).collect();
    let found = expected.iter().flatten().count();
    assert!((documents.len() / 4..documents.len() * 9 / 10).contains(&found), "{found} of {}", documents.len());
    assert_reasons(&scratch, "against = 'evals'\ncolumns = ['question', 'answer']", &expected);
}

#[test]
#[ignore = "needs ROCPIPE_TEST_FILTER_DATA"]
fn mails_get_the_verdicts_of_a_plain_set() {
    assert_equal_to_a_plain_set(&documents("ROCPIPE_TEST_FILTER_DATA", "mails.parquet", |_| true));
}

#[test]
#[ignore = "needs ROCPIPE_TEST_CORPUS"]
fn chinese_and_japanese_get_the_verdicts_of_a_plain_set() {
    let has_han = |text: &str| text.contains(['的', 'の']);
    assert_equal_to_a_plain_set(&documents("ROCPIPE_TEST_CORPUS", "part-0.parquet", has_han));
}

#[test]
#[ignore = "needs ROCPIPE_TEST_CORPUS"]
fn russian_greek_hindi_and_korean_get_the_verdicts_of_a_plain_set() {
    let has_script = |text: &str| text.contains(['и', 'ς', 'क', '다']);
    assert_equal_to_a_plain_set(&documents("ROCPIPE_TEST_CORPUS", "part-0.parquet", has_script));
}
