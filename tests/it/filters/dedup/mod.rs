//! The results of `dedup`, against a [`plain`] loop over all pairs of rows, and against the definition in its manual.
//!
//! Rows are JSON objects here. Each has an `id` that is its `file:row`, which is also how `cluster` names a row.

mod against;
mod clusters;
mod mistakes;
mod plain;
mod position;
mod rates;
mod resources;
mod stored;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_json::reader::infer_json_schema_from_iterator;
use fastrand::Rng;
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use crate::support::{Scratch, needed, python_test, repository};

/// With these keys every row is written, with its verdict.
const SHOW: &str = "flag = 'duplicate', cluster = 'cluster'";

/// With these keys, rows that share a third of their words are joined, but for one pair in 10¹¹.
const ANY_OVERLAP: &str = "ngram = 1, bands = 64, band_size = 1";

/// A stage on `text`, with those of `keys` that are not empty.
fn dedup(keys: &[&str]) -> String {
    let keys = ["op = 'dedup', input = 'text'"].iter().chain(keys).filter(|keys| !keys.is_empty());
    Vec::from_iter(keys.copied()).join(", ")
}

/// Reads `in/` and writes `out/`. Each stage is the keys of an inline table, and `rest` has dotted keys.
fn pipeline(stages: &[impl AsRef<str>], rest: &str) -> String {
    let stages = Vec::from_iter(stages.iter().map(|keys| format!("{{ {} }}", keys.as_ref()))).join(",\n");
    let models = format!("'{}/", repository("sample-data").display());
    format!("input.path = 'in'\noutput.path = 'out'\nstage = [{stages}]\n{rest}").replace("'sample-data/", &models)
}

/// Deals `rows` out to `files` in `folder`, which must be in the order of their names, and gives each row its `id`. A
/// file called `empty` gets none.
fn write_rows(scratch: &Scratch, folder: &str, files: &[&str], mut rows: Vec<Value>) -> Vec<Value> {
    let per_file = rows.len().div_ceil(files.iter().filter(|file| !file.contains("empty")).count());
    rows.iter_mut().for_each(|row| row["id"] = json!(""));
    let schema = Arc::new(infer_json_schema_from_iterator(rows.iter().map(Ok)).unwrap());
    let mut shares = rows.chunks_mut(per_file);
    for file in files {
        let rows = if file.contains("empty") { &mut [] } else { shares.next().unwrap() };
        rows.iter_mut().enumerate().for_each(|(index, row)| row["id"] = json!(format!("{file}:{index}")));
        let (path, lines) = (format!("{folder}/{file}"), String::from_iter(rows.iter().map(|row| format!("{row}\n"))));
        if file.ends_with(".jsonl") {
            // A blank line is no row.
            scratch.write(&path, lines.replacen('\n', "\n\n", 1));
        } else {
            let reader = arrow_json::ReaderBuilder::new(schema.clone()).with_batch_size(per_file);
            let batch = reader.build(lines.as_bytes()).unwrap().next().transpose().unwrap();
            let groups = WriterProperties::builder().set_max_row_group_row_count(Some(per_file.div_ceil(3))).build();
            scratch.write_parquet_with(&path, &batch.unwrap_or(RecordBatch::new_empty(schema.clone())), groups);
        }
    }
    rows
}

/// The rows of all Parquet files in `folder`. NaN becomes null.
fn read_rows(scratch: &Scratch, folder: &str) -> Vec<Value> {
    let mut writer = arrow_json::ArrayWriter::new(Vec::new());
    for file in scratch.files(folder) {
        writer.write(&scratch.read_parquet(format!("{folder}/{file}"))).unwrap();
    }
    writer.finish().unwrap();
    serde_json::from_slice(&writer.into_inner()).unwrap()
}

fn ids<'a>(rows: impl IntoIterator<Item = &'a Value>) -> Vec<&'a str> {
    rows.into_iter().map(|row| row["id"].as_str().unwrap()).collect()
}

/// Long, short, Chinese, wordless, empty and null texts. Two of them have either the same words or no shingle in common.
fn varied_text(random: &mut Rng) -> Option<String> {
    let family = random.u32(..60);
    let words: Vec<String> = match family % 6 {
        0 | 1 => (0..family + 5).map(|word| format!("été{family}w{word}")).collect(),
        2 => (0..=family % 4).map(|word| format!("short{family}w{word}")).collect(),
        3 => (0..family).map(|at| char::from_u32(0x4e00 + 60 * family + at).unwrap().into()).collect(),
        4 => return Some("-".repeat(family as usize / 6)),
        _ => return (family > 20).then(|| format!("alone {}", random.u64(..))),
    };
    let text = words.join(random.choice([if family % 6 == 3 { "" } else { " " }, ",\n", " — "]).unwrap());
    Some(if random.bool() { text.to_uppercase() } else { text })
}

/// Twenty words, of which ten are in the link before and ten in the link after.
fn chain_link(link: u64) -> Value {
    let words = Vec::from_iter((10 * link..10 * link + 20).map(|word| format!("w{word}")));
    json!({ "link": link, "text": words.join(" ") })
}

#[test]
#[ignore = "needs ROCPIPE_TEST_PYTHON and ROCPIPE_TEST_FILTER_DATA"]
fn mails_get_the_keys_and_clusters_that_the_manual_defines() {
    as_in_the_manual("ROCPIPE_TEST_FILTER_DATA", "mails.parquet", ".");
}

#[test]
#[ignore = "needs ROCPIPE_TEST_PYTHON and ROCPIPE_TEST_CORPUS"]
fn other_scripts_get_the_keys_and_clusters_that_the_manual_defines() {
    as_in_the_manual("ROCPIPE_TEST_CORPUS", "part-0.parquet", "[的のиςक다İ]");
}

/// Uses those of the file's texts that have `pattern`.
fn as_in_the_manual(variable: &str, file: &str, pattern: &str) {
    let (manual, texts) = (repository("docs/dedup.md"), needed(variable).join(file));
    python_test("tests/it/filters/dedup/manual.py", &[manual.to_str().unwrap(), texts.to_str().unwrap(), pattern]);
}
