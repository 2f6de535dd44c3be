//! The real tokenizers that `bench/make_tokenizers.py` builds.

use std::fs::{self, File};

use arrow_array::cast::AsArray;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::harness::{Job, oracle};
use super::text;
use crate::support::{data, needed};

pub const REAL_TOKENIZERS: [&str; 16] = [
    "gpt2",
    "pythia",
    "modernbert",
    "smollm2",
    "llama3",
    "llama4",
    "qwen",
    "tekken",
    "mistral_sp",
    "bert",
    "t5",
    "xlmr",
    "deepseek",
    "qwen35",
    "kimi",
    "gemma3",
];

/// The corpus's first documents, which mix all its sources.
pub fn corpus(mut bytes: usize) -> Vec<Option<String>> {
    let file = File::open(needed("ROCPIPE_TEST_CORPUS").join("part-0.parquet")).unwrap();
    let mut rows = Vec::new();
    for batch in ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap() {
        for text in data::column(&batch.unwrap(), "text").as_string::<i32>().iter().flatten() {
            rows.push(Some(text.to_owned()));
            bytes = bytes.saturating_sub(text.len());
            if bytes == 0 {
                return rows;
            }
        }
    }
    panic!("the corpus is too small");
}

/// Runs the job, and returns the oracle.
fn run(job: &Job, name: &str, special_text: &str, more_keys: &str) -> tokenizers::Tokenizer {
    let path = needed("ROCPIPE_TEST_TOKENIZERS").join(format!("{name}.json"));
    let keys = format!("special_text = '{special_text}'\n{more_keys}");
    assert_eq!(job.command(path.to_str().unwrap(), &keys).succeeds().json()["stages"][0]["engine"], "native");
    oracle(&fs::read_to_string(path).unwrap(), special_text)
}

/// `ROCPIPE_TEST_CORPUS_MB` checks more of the corpus than the first megabyte.
#[test]
#[ignore = "needs ROCPIPE_TEST_TOKENIZERS and ROCPIPE_TEST_CORPUS"]
fn no_document_differs() {
    let megabytes = std::env::var("ROCPIPE_TEST_CORPUS_MB").map_or(1, |value| value.parse().unwrap());
    let job = Job::new([corpus(megabytes * 1_000_000), text::awkward_rows(1, 1500)].concat());
    for name in REAL_TOKENIZERS {
        let oracle = run(&job, name, "match", "add_special_tokens = true");
        job.assert_ids(&job.expected(&oracle, true), name);
    }
}

#[test]
#[ignore = "needs ROCPIPE_TEST_TOKENIZERS"]
fn a_piece_of_a_megabyte_is_exact() {
    let job = Job::new(text::long_pieces(1_000_000));
    for name in ["gpt2", "llama3", "mistral_sp", "t5"] {
        let oracle = run(&job, name, "plain", "");
        job.assert_ids(&job.expected(&oracle, false), name);
    }
}

#[test]
#[ignore = "needs ROCPIPE_TEST_TOKENIZERS and ROCPIPE_TEST_CORPUS"]
fn a_row_of_64_megabytes_is_exact() {
    // The oracle takes gigabytes for such a row. Every tokenizer here cuts between these letters and the space.
    let unit = format!(" a{}z", corpus(250_000).into_iter().flatten().collect::<String>());
    let copies = (64usize << 20).div_ceil(unit.len());
    let job = Job::new(vec![Some(unit.repeat(copies))]);
    for name in ["gpt2", "bert"] {
        let once = run(&job, name, "plain", "").encode_fast(unit.as_str(), false).unwrap();
        let once: Vec<i32> = once.get_ids().iter().map(|&id| id as i32).collect();
        job.assert_ids(&vec![Some(once.repeat(copies))], name);
    }
}
