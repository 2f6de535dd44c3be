//! Rows that are too large for the usual path: their ids, and stopping a run in the middle of one.

use std::io::{BufRead, BufReader};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::harness::{Job, assert_exact, oracle};
use super::{fixtures, text};

/// A tokenizer that only the `tokenizers` crate runs.
fn with_nfkc() -> Value {
    let mut file = fixtures::tokenizer("gpt2");
    file["normalizer"] = json!({ "type": "NFKC" });
    file
}

/// A row with one piece of about `bytes` random `fragments`, between ordinary words.
fn row_with_long_piece(fragments: &[&str], bytes: usize) -> Option<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut row = String::from("the cat in ");
    while row.len() < bytes {
        row += fragments[random.usize(..fragments.len())];
    }
    Some(row + " the camelCase cat")
}

#[test]
fn a_piece_that_bypasses_the_cache_is_exact() {
    // At this length, BPE also joins the blocks of a word before it has reached the word's end.
    let one_word = Job::new(vec![row_with_long_piece(&["the", "cat", "in", "ing", "s", "a"], 270_000)]);
    for name in ["shuffled", "t5"] {
        assert_exact(&one_word, name, &fixtures::tokenizer(name), "plain", "native");
    }
    // These separators are not ASCII, so they end the model's words but not the piece.
    let many_words = Job::new(vec![row_with_long_piece(&["the", "cat", "é", "—", "\u{3000}", "▁"], 140_000)]);
    for name in ["bert_cased", "xlmr", "bpe_words", "unigram_whole"] {
        assert_exact(&many_words, name, &fixtures::tokenizer(name), "plain", "native");
    }
}

#[test]
fn a_row_that_the_crate_encodes_on_its_own_thread_is_exact() {
    let job = Job::new(vec![Some("the cat".into()), Some("camelCase.".repeat(60_000)), Some("in".into())]);
    assert_exact(&job, "long row", &with_nfkc(), "plain", "tokenizers");
}

/// Tokenizers of every family that only the crate runs, and whose rows can be cut.
fn fallback_tokenizers() -> Vec<(String, Value)> {
    let mut files = Vec::new();
    for name in ["gpt2", "prefix_space", "smollm2", "llama4", "mistral", "llama2", "gemma", "bert", "t5", "xlmr"] {
        let mut file = fixtures::with_added_tokens(name);
        file["added_tokens"].as_array_mut().unwrap().push(fixtures::added("cat in", &[]));
        let strip = json!({ "type": "Strip", "strip_left": true, "strip_right": true });
        let steps = [json!({ "type": "NFKC" }), strip, file["normalizer"].take()];
        let steps: Vec<_> = steps.into_iter().filter(|step| !step.is_null()).collect();
        file["normalizer"] = json!({ "type": "Sequence", "normalizers": steps });
        files.push((name.to_owned(), file));
    }
    files
}

/// Awkward text, with two ordinary words now and then.
fn long_awkward_row(seed: u64, bytes: usize) -> Option<String> {
    const PAIRS: [&str; 8] =
        ["the cat", "cat in", "word in", "jazz quiz", "ing,un", "camelCase ing", "文字。中文", "привет привет"];
    let mut random = fastrand::Rng::with_seed(seed);
    let mut row = String::new();
    while row.len() < bytes {
        row += &text::awkward(&mut random, 8);
        row += PAIRS[random.usize(..PAIRS.len())];
    }
    Some(row)
}

/// The row could not be encoded whole in this memory, so it must have been cut.
#[test]
fn the_crate_encodes_a_long_row_in_segments_with_the_same_ids() {
    for (seed, (name, file)) in fallback_tokenizers().into_iter().enumerate() {
        let job = Job::new(vec![long_awkward_row(seed as u64, 300_000)]);
        let outcome = job.with_json(&file, "special_text = 'match'").args(["--memory", "64MiB"]).succeeds();
        outcome.says(&["falls back to the `tokenizers` crate"]);
        job.assert_ids(&job.expected(&oracle(&file.to_string(), "match"), false), &name);
    }
}

/// In both, a piece depends on text that is far from it.
#[test]
fn a_row_is_left_whole_if_a_cut_could_change_its_ids() {
    let job = Job::new(vec![Some(format!("({})", "the cat in ".repeat(8000)))]);
    let in_brackets = fixtures::pattern_pre_tokenizer(r"\([^)]*\)|.");
    let mut fixed_length = in_brackets.clone();
    fixed_length["pretokenizers"][0] = json!({ "type": "FixedLength", "length": 997 });
    for pre_tokenizer in [in_brackets, fixed_length] {
        let mut file = with_nfkc();
        file["pre_tokenizer"] = pre_tokenizer;
        assert_exact(&job, &file["pre_tokenizer"].to_string(), &file, "plain", "tokenizers");
    }
}

#[test]
fn a_row_that_cannot_be_cut_or_fit_is_refused_and_the_advice_works() {
    let job = Job::new(vec![Some("the cat".into()), Some("1,".repeat(150_000))]);
    let run = |mib: usize| job.with_json(&with_nfkc(), "").args(["--memory", &format!("{mib}MiB")]);
    let refused = run(128).fails(1).says(&["in.parquet: row 1", "cannot be cut", "times the --memory"]);
    assert!(!refused.stderr.contains("skip"), "{}", refused.stderr);

    let factor = refused.stderr.split("run again with ").nth(1).unwrap().split(' ').next().unwrap();
    run(128 * factor.parse::<usize>().unwrap()).succeeds();
    job.assert_ids(&job.expected(&oracle(&with_nfkc().to_string(), "plain"), false), "more memory");
}

#[test]
fn our_own_engines_give_no_warning() {
    let outcome = Job::new(text::rows(&["the cat"])).with_json(&fixtures::tokenizer("gpt2"), "").succeeds();
    assert!(!outcome.stderr.contains("falls back"), "{}", outcome.stderr);
}

/// The crate cannot be interrupted, and needs far longer for this row than the time that a run gets to stop.
#[test]
fn sigterm_while_the_crate_encodes_a_row_leaves_no_temporary_file() {
    let job = Job::new(vec![Some("the.cat.in.camelCase.".repeat(400_000))]);
    let mut child = job.with_json(&with_nfkc(), "").args(["-vv", "--memory", "32GiB"]).spawn();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(log.any(|line| line.contains("encoding a long row")));
    assert_eq!(job.scratch.files("out/_rocpipe/tmp").len(), 1);

    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert!(log.any(|line| line.contains("stopped before the end")));
    assert_eq!(child.wait().unwrap().code(), Some(128 + Signal::TERM.as_raw()));
    assert_eq!(job.scratch.files("out/_rocpipe/tmp"), [""; 0]);
}
