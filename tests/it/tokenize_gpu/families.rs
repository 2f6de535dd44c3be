//! Every kind of tokenizer that has kernels, on awkward text.

use serde_json::json;

use super::{WAVES, assert_exact, command, on_device};
use crate::tokenize::fixtures::{self, CHARACTERS, added};
use crate::tokenize::harness::{Job, oracle};
use crate::tokenize::text;

const ROWS: usize = 200;

fn with_kernels() -> impl Iterator<Item = (usize, &'static str)> {
    fixtures::NAMES.into_iter().filter(|name| *name != "unigram_whole").enumerate()
}

/// One kind of awkward text in ten has marks that survive accent stripping, and one has a `▁`, which is left to the host
/// where spaces are dropped.
fn has_host_characters(name: &str) -> bool {
    name.starts_with("bert") || ["t5", "xlmr", "bpe_words"].contains(&name)
}

#[test]
fn every_family_is_exact() {
    for (index, name) in with_kernels() {
        let job = Job::new(text::awkward_rows(index as u64, ROWS));
        let on_host = assert_exact(&job, WAVES[index % 2], name, &fixtures::tokenizer(name).to_string(), "plain");
        assert!(
            on_host < ROWS / if has_host_characters(name) { 2 } else { 8 },
            "{name} left {on_host} rows to the host"
        );
    }
}

#[test]
fn every_family_is_exact_with_added_tokens() {
    for (index, name) in with_kernels() {
        let job = Job::new(text::awkward_rows(100 + index as u64, ROWS));
        let file = fixtures::with_added_tokens(name).to_string();
        let on_host = assert_exact(&job, WAVES[1 - index % 2], name, &file, ["match", "match", "plain"][index % 3]);
        let most = if has_host_characters(name) { ROWS * 2 / 3 } else { ROWS / 2 };
        assert!(on_host < most, "{name} left {on_host} rows to the host");
    }
}

#[test]
fn added_tokens_of_spaces_stay_on_the_device() {
    let mut file = fixtures::tokenizer("pythia");
    let spaces = (2..=24).map(|len| added(&" ".repeat(len), &["normalized"]));
    file["added_tokens"].as_array_mut().unwrap().extend(spaces.chain([added("[MASK]", &["lstrip", "special"])]));
    let rows = (0..80).map(|len| Some(format!("a{0}b\n{0}[MASK]{0}e\u{301}{0}", " ".repeat(len))));
    assert_eq!(assert_exact(&Job::new(rows.collect()), 64, "spaces", &file.to_string(), "match"), 0);
}

#[test]
fn special_tokens_in_sentencepiece_text_stay_on_the_device() {
    let job = Job::new(text::rows(&["<s>the cat</s><s> in</s>", "a</s>", "<s>", "▁<s>▁the"]));
    for name in ["mistral", "mistral_split", "llama2"] {
        assert_eq!(assert_exact(&job, 32, name, &fixtures::tokenizer(name).to_string(), "match"), 0);
    }
}

#[test]
fn a_trie_gives_the_ids_and_counts_of_the_cpu() {
    let job = Job::new([text::awkward_rows(7, ROWS), text::long_pieces(3000)].concat());
    let tokens = CHARACTERS.texts().map(|token| token.replace('▁', " ")).chain(["^".repeat(700)]);
    job.scratch.write("list.json", json!(tokens.collect::<Vec<_>>()).to_string());
    let on_cpu = job.command("list.json", "").succeeds().json();
    let expected = job.ids();
    assert!(on_cpu["counters"]["unknown_bytes"].as_u64().unwrap() > 0);
    for wave in WAVES {
        let mut counters = on_device(command(&job, wave, "list.json", ""))["counters"].take();
        counters.as_object_mut().unwrap().remove("rows_audited").unwrap();
        assert_eq!(counters, on_cpu["counters"]);
        job.assert_ids(&expected, "trie");
    }
}

#[test]
fn tokenizers_without_kernels_run_on_the_cpu_and_say_why() {
    let job = Job::new(text::awkward_rows(8, 20));
    let [mut long_token, mut spaced_token, mut words] = ["t5", "xlmr", "llama2"].map(fixtures::tokenizer);
    long_token["model"]["vocab"].as_array_mut().unwrap().push(json!(["a".repeat(65), -1.0]));
    spaced_token["added_tokens"].as_array_mut().unwrap().push(added("the cat", &["normalized"]));
    words["pre_tokenizer"] = long_token["pre_tokenizer"].clone();
    for (file, reason) in [
        (fixtures::tokenizer("unigram_whole"), "whole rows"),
        (long_token, "more than 64 bytes"),
        (spaced_token, "added token with whitespace"),
        (words, "no GPU kernels"),
    ] {
        let file = file.to_string();
        job.scratch.write("tokenizer.json", &file);
        let stage = command(&job, 64, "tokenizer.json", "").succeeds().json()["stages"][0].take();
        assert!(stage["device"] == "cpu" && stage["why_cpu"].as_str().unwrap().contains(reason), "{stage}");
        job.assert_ids(&job.expected(&oracle(&file, "plain"), false), reason);
    }
}
