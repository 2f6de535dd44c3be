//! `rocpipe init`.

use arrow_array::types::{Float32Type, Int32Type};

use super::corpus::{Corpus, OUTPUT};
use crate::support::Scratch;
use crate::support::data::{float_rows, lists, strings, table, token_rows};

fn init(scratch: &Scratch, args: &[&str]) -> String {
    scratch.rocpipe(&["init", "in"]).args(args).succeeds().stdout
}

/// Switches on every line of the form `# key = value`.
fn uncommented(pipeline: &str) -> String {
    let is_setting = |rest: &&str| rest.split(' ').nth(1) == Some("=");
    pipeline.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line).to_owned() + "\n").collect()
}

#[test]
fn the_pipeline_for_text_runs_as_printed_and_with_every_option() {
    let corpus = Corpus::mixed(300);
    let pipeline = init(&corpus.scratch, &["--tokenizer", "vocab.json"]);
    corpus.scratch.run(&pipeline).succeeds();
    assert_eq!(token_rows(&corpus.scratch.read_parquet(OUTPUT), "input_ids"), corpus.ids);

    let everything = uncommented(&pipeline).replace("<|endoftext|>", "z");
    let report = corpus.scratch.run(&everything).afresh().succeeds().json();
    assert_eq!(report["counters"]["tokens_written"], corpus.tokens() + corpus.ids.iter().flatten().count());
    assert!(init(&corpus.scratch, &[]).contains("path = \"out_2/\""));
}

#[test]
fn the_longest_text_is_chosen_whatever_its_name() {
    let scratch = Corpus::with_lengths(300, []).scratch;
    let odd = "a \"b\"\n\\\u{202e}";
    let columns =
        vec![("name", strings([Some("ab")])), (odd, strings([Some("abcd")])), ("input_ids", strings([Some("")]))];
    scratch.write_parquet("in/docs.parquet", &table(columns));
    scratch.run(&init(&scratch, &["--tokenizer", "vocab.json"])).succeeds();
    assert_eq!(token_rows(&scratch.read_parquet(OUTPUT), "input_ids_2"), [Some(vec![49, 59, 69, 79])]);
}

#[test]
fn vectors_of_one_width_are_compared() {
    let scratch = Scratch::new();
    let vector = |values: &[f32]| lists::<Float32Type>(&[Some(values.to_vec())]);
    let columns = [("a", vector(&[1.0, 2.0])), ("odd", vector(&[0.0; 3])), ("b", vector(&[1.0, 5.0]))];
    scratch.write_parquet("in/docs.parquet", &table([&columns[..], &[("name", strings([Some("label")]))]].concat()));
    scratch.run(&init(&scratch, &[])).succeeds();
    assert_eq!(float_rows(&scratch.read_parquet(OUTPUT), "residual"), [Some(vec![3.0])]);
}

#[test]
fn existing_ids_are_offered_for_packing() {
    let scratch = Scratch::new();
    scratch.write_parquet("in/docs.parquet", &table(vec![("tokens", lists::<Int32Type>(&vec![Some(vec![4, 5]); 2]))]));
    scratch.run(&uncommented(&init(&scratch, &[]))).succeeds();
    assert_eq!(token_rows(&scratch.read_parquet(OUTPUT), "tokens"), [Some(vec![4, 5, 4, 5])]);
}

/// Its configuration on the Hub names no end token.
#[test]
fn naming_the_default_tokenizer_changes_nothing() {
    let scratch = Corpus::mixed(3).scratch;
    assert_eq!(init(&scratch, &["--tokenizer", "openai-community/gpt2"]), init(&scratch, &[]));
}
