//! What a run, `inspect` and `preview` say of a training set.

use serde_json::json;

use super::{GLOBAL, documents, ids, pipeline};
use crate::support::data::table;
use crate::support::{Scratch, repository};

/// The lines of `text`, with one space between their words.
fn squeezed(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn the_summary_and_inspect_show_the_mix_and_the_rows_that_it_leaves() {
    let scratch = documents();
    let run = scratch.run(&pipeline(&format!("mix = {{ column = 'ids', tokens = 110 }}\n{GLOBAL}"))).succeeds();
    let taken = scratch.read_parquet("out/data/part-00000.parquet").num_rows();
    for text in [&run.stderr, &scratch.rocpipe(&["inspect", "out"]).succeeds().stdout] {
        for line in ["input 100.0% 550 110 100.0% 0.200", &format!("not taken by the mix {} {taken} ", 100 - taken)] {
            assert!(squeezed(text).iter().any(|it| it.starts_with(line)), "expected {line:?} in:\n{text}");
        }
        assert!(!text.contains("no tokens to write") && !text.contains("warning"), "{text}");
    }
    let inspection = scratch.rocpipe(&["inspect", "out", "--json"]).succeeds().json();
    assert_eq!(inspection["manifest"]["mix"], run.json()["mix"]);
}

#[test]
fn a_run_and_inspect_count_a_megatron_pair_as_one_file() {
    let scratch = documents();
    let output = "format = 'megatron'\ncolumns = ['ids']\nsplit.test = 0.2";
    let report = scratch.run(&pipeline(output)).succeeds().json();
    assert_eq!(report["splits"]["test"]["files"], 1);
    assert_eq!(
        scratch.rocpipe(&["inspect", "out", "--json"]).succeeds().json()["manifest"]["splits"],
        report["splits"]
    );
}

#[test]
fn a_preview_of_every_row_is_exact_only_if_a_run_makes_the_same_files() {
    let (scratch, pack) = (documents(), "pack = { column = 'ids', length = 100 }");
    let mix = format!("mix.tokens = 110\n{GLOBAL}");
    for (output, exact, rows) in [
        ("", true, "rows out 6"),
        ("split.test = 0.2", false, "rows out about 6"),
        (GLOBAL, false, "rows out about 6"),
        (&mix, false, "rows out about 6, before the mix"),
    ] {
        scratch.write("pipeline.toml", pipeline(&format!("{pack}\n{output}")));
        let preview = || scratch.rocpipe(&["preview", "pipeline.toml", "--device", "cpu"]);
        let (text, figures) = (preview().succeeds().stdout, preview().args(["--json"]).succeeds().json());
        assert!(squeezed(&text).iter().any(|line| line == rows) && text.contains("are exact") == exact, "{text}");
        assert_eq!((&figures["exact"], &figures["estimates"]["before_mix"]), (&json!(exact), &json!(output == mix)));
    }
}

#[test]
fn a_run_warns_of_an_empty_split_and_of_a_share_that_it_cannot_meet() {
    let scratch = Scratch::new();
    scratch.write_parquet("in/a.parquet", &table(vec![("ids", ids([90, 90]))]));
    let output = format!("split.test = 1e-9\nmix = {{ column = 'ids', tokens = 100 }}\n{GLOBAL}");
    scratch.run(&pipeline(&output)).succeeds().says(&["the split `test` has no rows", "90 tokens instead of 100"]);
}

#[test]
fn splitting_a_mix_that_has_repeats_gets_a_warning() {
    let scratch = documents();
    let again = |keys: &str| format!("[input]\npath = 'out'\n[output]\npath = 'again'\nsplit.test = 0.5\n{keys}");
    for (tokens, keys, warns) in [(1100, "", true), (1100, "split_by = 'id'", false), (300, "", false)] {
        let mix = pipeline(&format!("mix = {{ column = 'ids', tokens = {tokens} }}\n{GLOBAL}"));
        ["out", "again"].into_iter().for_each(|folder| _ = std::fs::remove_dir_all(scratch.path(folder)));
        scratch.run(&mix).succeeds();
        let stderr = scratch.run(&again(keys)).succeeds().stderr;
        assert_eq!(stderr.contains("is a mix that repeats documents"), warns, "{stderr}");
    }
}

#[test]
fn joining_the_tokens_of_different_tokenizers_gets_a_warning() {
    let (scratch, tokenizer) = (Scratch::new(), repository("sample-data/tokenizer.json"));
    scratch.write("in/a.jsonl", "{\"text\": \"Some words.\"}\n");
    let mut other: serde_json::Value = serde_json::from_slice(&std::fs::read(&tokenizer).unwrap()).unwrap();
    other["model"]["merges"].as_array_mut().unwrap().pop();
    scratch.write("other.json", other.to_string());
    for (output, tokenizer) in [("a", tokenizer.clone()), ("b", tokenizer), ("c", "other.json".into())] {
        let stage = format!("[[stage]]\nop = 'tokenize'\ninput = 'text'\noutput = 'ids'\ntokenizer = {tokenizer:?}");
        scratch.run(&format!("[input]\npath = 'in'\n{stage}\n[output]\npath = '{output}'")).succeeds();
    }
    for (second, warns) in [("b", false), ("c", true)] {
        let inputs = ["a", second].map(|name| format!("[[input]]\nname = '{name}'\npath = '{name}'\n")).concat();
        let stderr = scratch.run(&format!("{inputs}[output]\npath = 'a-{second}'")).succeeds().stderr;
        assert_eq!(stderr.contains("made with different tokenizers"), warns, "{stderr}");
    }
}
