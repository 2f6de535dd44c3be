//! Every family gives the ids of `tokenizers`, on the engine that it should get.

use serde_json::{Value, json};

use super::fixtures::{self, NAMES};
use super::harness::{Job, assert_exact};
use super::text;

#[test]
fn every_family_is_exact_on_awkward_text() {
    for (name, seed) in NAMES.into_iter().zip(0..) {
        assert_exact(&Job::new(text::awkward_rows(seed, 200)), name, &fixtures::tokenizer(name), "plain", "native");
    }
}

#[test]
fn every_family_is_exact_with_added_tokens_of_every_flag() {
    for (name, seed) in NAMES.into_iter().zip(100..) {
        let special_text = ["match", "match", "plain"][seed as usize % 3];
        let job = Job::new(text::awkward_rows(seed, 150));
        assert_exact(&job, name, &fixtures::with_added_tokens(name), special_text, "native");
    }
}

#[test]
#[ignore = "needs an optimised build"]
fn every_family_is_exact_on_much_awkward_text() {
    let job = Job::new(text::awkward_rows(1000, 4000));
    for name in NAMES {
        assert_exact(&job, name, &fixtures::tokenizer(name), "plain", "native");
        assert_exact(&job, name, &fixtures::with_added_tokens(name), "match", "native");
    }
}

#[test]
fn added_tokens_of_spaces_are_exact_next_to_lstrip_and_rstrip() {
    let mut file = fixtures::with_added_tokens("pythia");
    let spaces = [fixtures::added("  ", &["normalized"]), fixtures::added("     ", &["normalized"])];
    file["added_tokens"].as_array_mut().unwrap().extend(spaces);
    let mut rows = text::rows(&["a<right>       b", "a       <left>", "<right>   <right>  ", "   "]);
    rows.extend(text::awkward_rows(7, 200));
    assert_exact(&Job::new(rows), "spaces", &file, "plain", "native");
}

#[test]
fn pieces_of_many_merge_blocks_are_exact() {
    let job = Job::new(text::long_pieces(3000));
    for name in ["gpt2", "shuffled", "smollm2", "llama4", "mistral", "gemma", "bert", "t5", "deepseek"] {
        assert_exact(&job, name, &fixtures::tokenizer(name), "plain", "native");
    }
}

#[test]
fn older_files_have_no_model_type_and_merges_as_lines() {
    let job = Job::new(text::awkward_rows(8, 40));
    for name in ["gpt2", "bert", "t5"] {
        let mut file = fixtures::tokenizer(name);
        file["model"].as_object_mut().unwrap().remove("type");
        for merge in file["model"].get_mut("merges").and_then(Value::as_array_mut).into_iter().flatten() {
            *merge = format!("{} {}", merge[0].as_str().unwrap(), merge[1].as_str().unwrap()).into();
        }
        assert_exact(&job, name, &file, "plain", "native");
    }
}

#[test]
fn anything_else_runs_through_the_crate_and_says_why() {
    let job = Job::new(text::awkward_rows(9, 40));
    let lazy = fixtures::CL100K.replace("{1,3}", "{1,3}?");
    let word_level = json!({ "type": "WordLevel", "vocab": { "?": 0, "the": 1, "cat": 2 }, "unk_token": "?" });
    for (name, pointer, value, reason) in [
        (
            "llama3",
            "/pre_tokenizer",
            fixtures::pattern_pre_tokenizer(&lazy),
            "split pattern with `{1,3}?` at character 60",
        ),
        ("gpt2", "/normalizer", json!({ "type": "NFKC" }), "normalizer NFKC"),
        ("gpt2", "/pre_tokenizer", json!({ "type": "Whitespace" }), "pre-tokenizer Whitespace"),
        ("mistral", "/normalizer", json!({ "type": "NFC" }), "pre-tokenizer Metaspace"),
        ("mistral", "/model/byte_fallback", false.into(), "fallback"),
        ("bert", "/model", word_level, "WordLevel"),
        ("gpt2", "/added_tokens/1/content", "<s>".into(), "added tokens"),
    ] {
        let mut file = fixtures::tokenizer(name);
        *file.pointer_mut(pointer).unwrap() = value;
        let report = assert_exact(&job, reason, &file, "plain", "tokenizers");
        assert!(report["stages"][0]["engine_reason"].as_str().unwrap().contains(reason), "{report}");
        let check = job.scratch.rocpipe(&["check", "pipeline.toml", "--device", "cpu"]).succeeds();
        assert!(check.stdout.contains(reason), "{}", check.stdout);
    }
}

#[test]
fn a_row_that_the_crate_cannot_encode_is_a_bad_row() {
    let mut file = fixtures::tokenizer("bert");
    file["model"]["unk_token"] = "[ABSENT]".into();
    let job = Job::new(text::rows(&["the cat", "☃"]));
    job.with_json(&file, "").fails(1).says(&["in.parquet", "row 1", "cannot encode"]);
}
