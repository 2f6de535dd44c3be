//! The warnings about special tokens: text that spells one out, and documents that none ends.

use serde_json::{Value, json};

use super::fixtures;
use super::harness::{Job, pipeline};
use super::options::both_engines;
use crate::gpu::double;
use crate::support::Rocpipe;

const SPELLED_OUT: &str = "spells out one of the tokenizer's special tokens";
const NO_END: &str = "no token ends a document";

/// Rows made of special tokens and parts of them, which also meet across the ends of rows.
fn fragments() -> Job {
    const FRAGMENTS: [&str; 12] =
        ["<|endoftext|>", "<|end", "oftext|>", "<s", ">", "</s", "<", "the cat ", "é", " ", "--", "[MASK]"];
    let mut random = fastrand::Rng::with_seed(5);
    let mut row = |_| {
        let text = (0..random.usize(..6)).map(|_| FRAGMENTS[random.usize(..FRAGMENTS.len())]).collect();
        (random.usize(..10) > 0).then_some(text)
    };
    let mut rows: Vec<Option<String>> = (0..300).map(&mut row).collect();
    // With `with_added_tokens`, a GPU leaves this row to the host.
    rows.push(Some("a word <s>".into()));
    Job::new(rows)
}

fn rows_with_special_tokens<'a>(rows: impl Iterator<Item = &'a String>, file: &Value) -> usize {
    let special = || file["added_tokens"].as_array().unwrap().iter().filter(|token| token["special"] == true);
    rows.filter(|row| special().any(|token| row.contains(token["content"].as_str().unwrap()))).count()
}

fn count(command: Rocpipe) -> Value {
    command.succeeds().says(&[SPELLED_OUT]).json()["counters"]["rows_with_special_text"].clone()
}

#[test]
fn both_cpu_engines_count_the_rows_that_spell_out_a_special_token() {
    let job = fragments();
    for (file, engine) in both_engines().into_iter().zip(["native", "tokenizers"]) {
        let expected = rows_with_special_tokens(job.rows.iter().flatten(), &file);
        assert!((50..200).contains(&expected));
        for keys in ["bos = '<s>'\neos = '</s>'", "add_special_tokens = true"] {
            assert_eq!(count(job.with_json(&file, keys).batch_bytes(500)), expected, "{engine}: {keys}");
        }
        let preview = job.scratch.rocpipe(&["preview", "pipeline.toml", "--device", "cpu"]).succeeds();
        preview.says(&[&format!("the text of {expected} rows {SPELLED_OUT}"), "special_text = \"match\""]);
    }
}

#[test]
fn a_gpu_counts_the_same_and_leaves_out_dropped_rows() {
    let job = fragments();
    let filter = "[[stage]]\nop = 'filter'\nwhere = \"text NOT LIKE '%cat%'\"\n[[stage]]";
    let pipeline = pipeline("tokenizer.json", "eos = '</s>'").replace("[[stage]]", filter);
    for (wave, file) in [(32, fixtures::with_added_tokens("gpt2")), (64, fixtures::tokenizer("llama2"))] {
        job.scratch.write("tokenizer.json", file.to_string());
        let expected = rows_with_special_tokens(job.rows.iter().flatten().filter(|row| !row.contains("cat")), &file);
        assert_eq!(count(job.scratch.run(&pipeline).afresh()), expected);
        let report = job.scratch.run_on("hip", &pipeline).afresh().envs(double::environment(wave)).succeeds().json();
        assert!(report["stages"][1]["device"].as_str().unwrap().starts_with("hip"));
        assert_eq!(report["counters"]["rows_with_special_text"], expected);
        assert_eq!(report["counters"]["rows_tokenized_on_host"].is_number(), wave == 32);
    }
}

#[test]
fn a_pipeline_that_sets_special_text_gets_no_warning() {
    let job = Job::new(vec![Some("a<|endoftext|>".into()), Some("<S> <|endoftext".into())]);
    let file = fixtures::tokenizer("gpt2");
    for (value, counted) in [("match", Value::Null), ("plain", json!(1))] {
        let outcome = job.with_json(&file, &format!("special_text = '{value}'")).succeeds();
        assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
        assert_eq!(outcome.json()["counters"]["rows_with_special_text"], counted);
    }
    // Taking the warning's advice keeps the finished files.
    assert_eq!(count(job.with_json(&file, "")), 1);
    assert_eq!(job.scratch.run(&pipeline("tokenizer.json", "special_text = 'plain'")).succeeds().json()["rows_in"], 0);
}

#[test]
fn documents_that_are_joined_without_an_end_token_get_a_warning() {
    let job = Job::new(vec![Some("the cat".into())]);
    let mut file = fixtures::tokenizer("gpt2");
    job.scratch.write("ends.json", file.to_string());
    file["post_processor"] = Value::Null;
    job.scratch.write("bare.json", file.to_string());
    let (pack, megatron) = ("pack = { length = 8, column = 'ids' }", "format = 'megatron'\ncolumns = ['ids']");
    let unused = "eos = '</s>'\n[[stage]]\nop = 'tokenize'\ninput = 'text'\noutput = 'other'\ntokenizer = 'ends.json'";
    for (output, tokenizer, keys, advice) in [
        (pack, "ends.json", "", Some("`eos`")),
        (megatron, "ends.json", "bos = '<s>'", Some("`eos`")),
        (pack, "bare.json", "add_special_tokens = true", Some("in place of `add_special_tokens`")),
        (pack, "ends.json", "add_special_tokens = true", None),
        (pack, "ends.json", unused, None),
        (megatron, "ends.json", unused, None),
        ("", "ends.json", "", None),
    ] {
        let pipeline = pipeline(tokenizer, keys).replace("[output]", &format!("[output]\n{output}"));
        let run = job.scratch.run(&pipeline).afresh().succeeds();
        for outcome in [run, job.scratch.rocpipe(&["check", "pipeline.toml"]).succeeds()] {
            assert_eq!(outcome.stderr.matches(NO_END).count(), usize::from(advice.is_some()), "{pipeline}");
            outcome.says(advice.as_slice());
        }
    }
}
