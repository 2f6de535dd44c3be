//! Files and folders of every format, whole and damaged.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::fixtures::{self, RANKS};
use super::harness::{Job, oracle};
use super::text;

fn ranks() -> String {
    RANKS.tokens.iter().zip(0..).map(|(token, rank)| format!("{} {rank}\n", BASE64_STANDARD.encode(token))).collect()
}

#[test]
fn a_model_folder_means_its_tokenizer_json() {
    let (job, file) = (Job::new(text::awkward_rows(1, 10)), fixtures::tokenizer("gpt2").to_string());
    job.scratch.write("models/small/tokenizer.json", &file);
    job.command("models/small", "").succeeds();
    job.assert_ids(&job.expected(&oracle(&file, "plain"), false), "folder");
    job.command("models", "").fails(2).says(&["models/tokenizer.json", "No such file"]);
    job.command("absent.json", "").fails(2).says(&["cannot read absent.json"]);
}

#[test]
fn tiktoken_ranks_are_exact_with_a_name_or_a_regex_as_pattern() {
    let job = Job::new(text::awkward_rows(2, 100));
    job.scratch.write("small.tiktoken", ranks());
    job.scratch.write("tokenizer.model", ranks().replace('\n', "\r\n"));
    let possessive = concat!(
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*+",
        r"|\s*[\r\n]|\s+(?!\S)|\s"
    );
    for (file, pattern, same_as) in [
        ("small.tiktoken", "cl100k", "llama3"),
        ("small.tiktoken", "o200k", "llama4"),
        ("tokenizer.model", "tekken", "tekken"),
        ("small.tiktoken", fixtures::QWEN35, "qwen35"),
        ("small.tiktoken", possessive, "llama3"),
    ] {
        job.command(file, &format!("pattern = {pattern:?}\neos = 100257")).succeeds();
        let mut same = fixtures::tokenizer(same_as);
        same["normalizer"] = Value::Null;
        let mut expected = job.expected(&oracle(&same.to_string(), "plain"), false);
        expected.iter_mut().flatten().for_each(|ids| ids.push(100_257));
        job.assert_ids(&expected, pattern);
    }
    job.command("tokenizer.model", "").fails(2).says(&["need a split pattern"]);
    for (pattern, hint) in [
        ("cl100", "did you mean `cl100k`?"),
        ("gpt-3.5", "unknown pattern"),
        ("gtp2", "did you mean `gpt2`?"),
        (r"(\p{L}+", "unmatched parenthesis"),
        (r"\b\S+", r"do not cover `\b` at character 1"),
        (r"\p{N}{1,3}+|.", "leave out the `+`"),
        (r"\s++$|.", r"write `\z`"),
        (r#"r"""\S+|\s+""""#, "it has quotes around it"),
        (r"\\p{L}+|\\s+|.", "its backslashes are doubled"),
        ("\\S+\n    |\\s+", "it has a line break"),
    ] {
        job.command("small.tiktoken", &format!("pattern = {pattern:?}")).fails(2).says(&["pipeline.toml:10:11", hint]);
    }
    job.command("small.tiktoken", "pattern = 'gpt2'\neos = '<|endoftext|>'").fails(2).says(&["give this one's id"]);
}

#[test]
fn damaged_ranks_are_refused() {
    let job = Job::new(text::rows(&["a"]));
    for (file, message) in [
        (ranks() + "not base64!\n", "line 757"),
        (ranks() + "enp6eg== 5\n", "repeats the rank 5"),
        (ranks() + "YQ== 900\n", "second rank"),
        (ranks() + "enp6eg== 99999999999\n", "ranks must be below"),
        (ranks().replace("YQ== 97\n", ""), "no token for the byte 0x61"),
    ] {
        job.scratch.write("bad.tiktoken", file);
        job.command("bad.tiktoken", "pattern = 'gpt2'").fails(2).says(&["bad.tiktoken", message]);
    }
}

#[test]
fn damaged_json_is_refused() {
    let job = Job::new(text::rows(&["a"]));
    let changed = |name: &str, pointer: &str, value: Value| {
        let mut file = fixtures::tokenizer(name);
        *file.pointer_mut(pointer).unwrap() = value;
        file.to_string()
    };
    // A double array of one unit, whose children would lie outside it.
    let out_of_bounds_charsmap = BASE64_STANDARD.encode([4, 0, 0, 0, 0, 0, 4, 0]);
    for (file, message) in [
        (fixtures::tokenizer("gpt2").to_string()[..5000].to_owned(), "EOF"),
        (String::new(), "EOF"),
        ("{}".into(), "no `model`"),
        ("version https://git-lfs.github.com/spec/v1\n".into(), "git lfs pull"),
        (changed("gpt2", "/model/merges/3", json!(["a", "nowhere"])), "merge 4 needs `nowhere`"),
        (changed("gpt2", "/model/vocab/a", json!(-1)), "-1"),
        (changed("gpt2", "/version", json!("2.0")), "2.0"),
        (changed("gpt2", "/normalizer", json!({ "type": "Unheard" })), "cannot load"),
        (changed("t5", "/normalizer/precompiled_charsmap", out_of_bounds_charsmap.into()), "charsmap` is damaged"),
    ] {
        job.scratch.write("bad.json", file);
        job.command("bad.json", "").fails(2).says(&["bad.json", "pipeline.toml:9:", message]);
    }
    job.scratch.write("spiece.model", [10, 14, 10, 5, 200]);
    job.command("spiece.model", "").fails(2).says(&["SentencePiece .model"]);
}
