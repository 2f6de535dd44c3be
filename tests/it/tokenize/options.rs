//! The stage's keys, including the cases that other tools get wrong.

use arrow_array::types::Int32Type;
use serde_json::{Value, json};

use super::fixtures;
use super::harness::{Ids, Job, assert_exact, oracle};
use super::text;
use crate::support::data;

fn job() -> Job {
    let mut rows = text::rows(&["the cat in the HTTP camelCase 2024, the cat", "", "a", "a<|endoftext|>s"]);
    rows.push(None);
    Job::new(rows)
}

/// A file that our engine runs, and one that the `tokenizers` crate runs.
pub fn both_engines() -> [Value; 2] {
    let mut other = fixtures::tokenizer("gpt2");
    other["normalizer"] = json!({ "type": "NFKC" });
    [fixtures::tokenizer("gpt2"), other]
}

fn plain_ids(job: &Job, file: &Value) -> Ids {
    job.expected(&oracle(&file.to_string(), "plain"), false)
}

fn id_of(file: &Value, token: &str) -> i32 {
    oracle(&file.to_string(), "plain").token_to_id(token).unwrap() as i32
}

fn map_rows(ids: Ids, change: impl Fn(&[i32]) -> Vec<i32>) -> Ids {
    ids.iter().map(|row| row.as_deref().map(&change)).collect()
}

#[test]
fn eos_does_not_displace_bos_and_count_includes_both() {
    let job = job();
    for file in both_engines() {
        let (bos, eos) = (id_of(&file, "<s>"), id_of(&file, "<|endoftext|>"));
        let report =
            job.with_json(&file, &format!("bos = {bos}\neos = '<|endoftext|>'\ncount = 'n'")).succeeds().json();
        let expected = map_rows(plain_ids(&job, &file), |ids| [&[bos], ids, &[eos]].concat());
        job.assert_ids(&expected, "bos and eos");
        let counts: Vec<_> = expected.iter().map(|row| row.as_ref().map(|ids| ids.len() as i32)).collect();
        assert_eq!(data::scalar_rows::<Int32Type>(&job.scratch.read_parquet("out/data/in.parquet"), "n"), counts);
        assert_eq!(report["tokens"], counts.iter().flatten().sum::<i32>());
    }
}

#[test]
fn a_byte_level_token_is_named_as_the_file_writes_it_or_as_its_text() {
    let (job, file) = (job(), fixtures::tokenizer("gpt2"));
    job.with_json(&file, "bos = 'Ċ'\neos = \"\\n\"").succeeds();
    assert_eq!(job.ids()[1], Some(vec![id_of(&file, "Ċ"); 2]));
}

#[test]
fn a_special_token_in_the_text_stays_text_unless_asked() {
    let job = job();
    for file in both_engines() {
        let special = id_of(&file, "<|endoftext|>");
        job.with_json(&file, "").succeeds();
        job.assert_ids(&plain_ids(&job, &file), "plain");
        assert!(!job.ids()[3].as_ref().unwrap().contains(&special));
        job.with_json(&file, "special_text = 'match'").succeeds();
        assert_eq!(job.ids()[3], Some(vec![id_of(&file, "a"), special, id_of(&file, "s")]));
    }
}

#[test]
fn truncation_and_padding_in_the_file_are_ignored() {
    let job = job();
    for mut file in both_engines() {
        let expected = plain_ids(&job, &file);
        file["truncation"] = json!({ "max_length": 3, "strategy": "LongestFirst", "stride": 0, "direction": "Right" });
        file["padding"] = json!({ "strategy": { "Fixed": 3 }, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "!" });
        assert_ne!(plain_ids(&job, &file), expected);
        job.with_json(&file, "").succeeds();
        job.assert_ids(&expected, "saved settings");
    }
}

#[test]
fn add_special_tokens_applies_the_template() {
    let job = job();
    let special = |name: &str| json!({ "SpecialToken": { "id": name, "type_id": 0 } });
    let text = json!({ "Sequence": { "id": "A", "type_id": 0 } });
    let template = json!({
        "type": "TemplateProcessing", "single": [special("two"), text, special("two")], "pair": [text],
        "special_tokens": { "two": { "id": "two", "ids": [5, 70000], "tokens": ["a", "b"] } },
    });
    let byte_level = json!({ "type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true });
    for mut file in both_engines() {
        let sequence = json!({ "type": "Sequence", "processors": [byte_level, template] });
        for post_processor in [file["post_processor"].clone(), sequence, Value::Null] {
            file["post_processor"] = post_processor;
            job.with_json(&file, "add_special_tokens = true").succeeds();
            job.assert_ids(&job.expected(&oracle(&file.to_string(), "plain"), true), "template");
        }
    }
}

#[test]
fn max_tokens_truncates_the_text_keeps_special_tokens_and_is_counted() {
    let job = job();
    for file in both_engines() {
        let report = job.with_json(&file, "add_special_tokens = true\nmax_tokens = 3").succeeds().json();
        let mut truncating = oracle(&file.to_string(), "plain");
        truncating.with_truncation(Some(tokenizers::TruncationParams { max_length: 3, ..Default::default() })).unwrap();
        job.assert_ids(&job.expected(&truncating, true), "cut");
        // The row "a" fits exactly.
        assert_eq!(report["counters"]["rows_cut"], 2);
    }
}

#[test]
fn ids_past_16_bits_never_wrap() {
    let job = job();
    for (id, engine) in [(65_535, 0), (65_536, 0), (70_000, 0), (70_000, 1)] {
        let mut file = both_engines()[engine].clone();
        file["model"]["vocab"]["a"] = id.into();
        assert_exact(&job, "wide", &file, "plain", ["native", "tokenizers"][engine]);
        assert_eq!(job.ids()[2], Some(vec![id]));
    }
}

#[test]
fn an_id_past_the_limit_is_refused() {
    let job = job();
    for mut file in both_engines() {
        file["model"]["vocab"]["a"] = (1 << 24).into();
        job.with_json(&file, "").fails(2).says(&["tokenizer.json", "ids must be below 16777216"]);
    }
}

#[test]
fn mistakes_are_shown_at_their_line() {
    let (job, file) = (job(), fixtures::tokenizer("gpt2"));
    for (keys, message) in [
        ("eos = '<|endoftxt|>'", "did you mean `<|endoftext|>`?"),
        ("eos = 100000", "no id 100000"),
        ("bos = -1", "a whole number"),
        ("bos = '<s>'\nadd_special_tokens = true", "cannot go with"),
        ("max_tokens = 1\neos = '</s>'", "at least 2"),
        ("max_tokens = 0", "at least 1"),
        ("special_text = 'mach'", "did you mean `match`?"),
        ("pattern = 'cl100k'", "goes with .tiktoken"),
        ("revision = 'main'", "goes with a Hub name"),
        ("unk = 1", "goes with a Crayon"),
        ("count = 'ids'", "already a column"),
        ("max_token = 5", "did you mean `max_tokens`?"),
    ] {
        job.with_json(&file, keys).fails(2).says(&["pipeline.toml:10:", message]);
    }
    assert!(job.scratch.files("out").is_empty());
}
