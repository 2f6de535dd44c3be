//! `only`. The inputs that a stage judges come out as from a run on them alone, and the others as from no stage at all.

use arrow_array::Array;
use arrow_array::types::Int64Type;
use serde_json::{Value, json};

use crate::gpu::double;
use crate::support::Scratch;
use crate::support::data::{row_numbers, scalar_rows, string_rows, strings, table};

const QUESTION: &str = "What is the name of the river that runs through the old town of Prague today?";

/// Each stage of [`STAGES`] drops one of these, and `c4` edits the first.
fn texts() -> Vec<Option<String>> {
    let page = |topic: &str| format!("This page is about {topic}.\nmenu\nIt has a second line too.");
    let texts = [page("cats"), page("dogs"), page("spam"), "{ }".to_owned(), QUESTION.to_owned(), page("cats")];
    texts.map(Some).into()
}

const STAGES: [&str; 5] = [
    "op = 'filter', where = 'score > 0'",
    "op = 'blocklist', input = 'url', list = 'spam.txt', by = 'domain'",
    "op = 'quality', input = 'text', rules = ['c4'], c4.min_num_sentences = 1, signals = 'signals'",
    "op = 'decontaminate', input = 'text', against = 'eval.jsonl', columns = ['q']",
    "op = 'dedup', input = 'text', cluster = 'cluster'",
];

/// `code` and `books` have the texts of `web`, but not its other columns. `code` comes first in every order.
fn corpus() -> Scratch {
    let scratch = Scratch::new();
    let urls = strings((0..6).map(|row| Some(if row == 2 { "http://spam.example/" } else { "http://a.example/" })));
    let scores = std::sync::Arc::new(arrow_array::Int64Array::from(vec![1, 0, 1, 1, 1, 1]));
    let web = table(vec![("n", row_numbers(6)), ("text", strings(texts())), ("url", urls), ("score", scores)]);
    scratch.write_parquet("web/a.parquet", &web);
    scratch.write_parquet("code/a.parquet", &table(vec![("n", row_numbers(6)), ("text", strings(texts()))]));
    scratch
        .write("books/a.jsonl", String::from_iter(texts().iter().map(|text| format!("{}\n", json!({"text": text})))));
    scratch.write("spam.txt", "spam.example\n");
    scratch.write("eval.jsonl", json!({"q": QUESTION}).to_string());
    scratch
}

fn pipeline(inputs: &[&str], stages: &[String], output: &str) -> String {
    let inputs = Vec::from_iter(inputs.iter().map(|name| format!("{{ name = '{name}', path = '{name}' }}")));
    let stages = Vec::from_iter(stages.iter().map(|keys| format!("{{ {keys} }}")));
    format!("input = [{}]\nstage = [\n{}]\n[output]\npath = 'out'\n{output}", inputs.join(", "), stages.join(",\n"))
}

fn only_web(stages: &[impl AsRef<str>], output: &str) -> String {
    let stages = Vec::from_iter(stages.iter().map(|keys| format!("{}, only = ['web']", keys.as_ref())));
    pipeline(&["code", "web", "books"], &stages, output)
}

fn per_stage(report: &Value, key: &str) -> Value {
    report["stages"].as_array().unwrap().iter().map(|stage| stage[key].clone()).collect()
}

#[test]
fn other_inputs_pass_every_stage_untouched_on_both_devices() {
    let scratch = corpus();
    let alone = scratch.run(&pipeline(&["web"], &STAGES.map(String::from), "")).succeeds().json();
    let expected = scratch.read_parquet("out/data/web/a.parquet");
    assert_eq!(string_rows(&expected, "text"), [texts()[0].as_ref().map(|text| text.replace("menu\n", ""))]);

    for (device, decoder) in [("cpu", "host"), ("hip", "device")] {
        let run = scratch.run_on(device, &only_web(&STAGES, "rejected = true")).afresh().envs(double::environment(32));
        let outcome = run.env("ROCPIPE_PAGES", decoder).succeeds();
        assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
        let report = outcome.json();
        assert_eq!((&report["rows_dropped"], &report["rows_out"]), (&alone["rows_dropped"], &json!(13)));
        assert_eq!(per_stage(&report, "rows_in"), json!([18, 17, 16, 15, 14]));
        assert_eq!(per_stage(&report, "rows_unjudged"), json!([12, 12, 12, 12, 12]));
        assert_eq!(per_stage(&report, "rows_null"), json!([0, 0, 0, 0, 0]));
        assert_eq!(scratch.read_parquet("out/data/web/a.parquet"), expected);
        for input in ["code", "books"] {
            let rows = scratch.read_parquet(format!("out/data/{input}/a.parquet"));
            assert_eq!(string_rows(&rows, "text"), texts());
            assert_eq!((rows["signals"].null_count(), rows["url"].null_count()), (6, 6));
            assert_eq!(scalar_rows::<Int64Type>(&rows, "cluster_size"), [Some(1); 6]);
        }
        scratch.rocpipe(&["verify", "pipeline.toml"]).succeeds();
    }
}

#[test]
fn flags_are_null_and_the_edited_column_has_the_text_as_it_was() {
    let scratch = corpus();
    let mut stages = Vec::from_iter((0..).zip(STAGES).map(|(number, keys)| format!("{keys}, flag = 'f{number}'")));
    stages[2] += ", output = 'clean'";
    let pipeline = only_web(&stages, "columns = ['clean', 'f0', 'f1', 'f2', 'f3', 'f4']");
    for device in ["cpu", "hip"] {
        scratch.run_on(device, &pipeline).afresh().envs(double::environment(64)).succeeds();
        let [web, code] = ["web", "code"].map(|input| scratch.read_parquet(format!("out/data/{input}/a.parquet")));
        assert_eq!(string_rows(&code, "clean"), texts());
        for flag in ["f0", "f1", "f2", "f3", "f4"] {
            assert_eq!((web[flag].null_count(), code[flag].null_count()), (5, 6), "{flag}");
        }
    }
}

#[test]
fn a_column_that_only_a_skipped_stage_uses_is_not_read() {
    let scratch = corpus();
    scratch.write_parquet("code/b.parquet", &table(vec![("n", row_numbers(1)), ("url", row_numbers(1))]));
    scratch.write("books/b.jsonl", r#"{"n":1,"url":[true]}"#);
    assert_eq!(scratch.run(&only_web(&STAGES[1..2], "columns = ['n']")).succeeds().json()["rows_out"], 19);
    let written = scratch.run(&only_web(&STAGES[1..2], "")).afresh().fails(1);
    written.says(&["`url`", "keep it apart with `rename`, under its [[input]]"]);
}

#[test]
fn a_partition_need_not_exist_in_the_other_inputs() {
    let scratch = corpus();
    std::fs::create_dir(scratch.path("web/lang=de")).unwrap();
    std::fs::rename(scratch.path("web/a.parquet"), scratch.path("web/lang=de/a.parquet")).unwrap();
    let outcome = scratch.run(&only_web(&["op = 'filter', where = \"lang = 'en'\""], "")).succeeds();
    assert_eq!(outcome.says(&["dropped every row that reached it (6)"]).json()["rows_out"], 12);
}

#[test]
fn text_that_a_later_stage_reads_is_needed_even_if_its_editor_is_skipped() {
    let scratch = corpus();
    scratch.write("books/a.jsonl", r#"{"n":1}"#);
    let stages = [format!("{}, only = ['web']", STAGES[2]), STAGES[3].to_owned()];
    scratch.run(&pipeline(&["web", "books"], &stages, "")).fails(1).says(&["it has no column `text`"]);
}

#[test]
fn preview_and_check_know_which_inputs_are_judged() {
    let scratch = corpus();
    scratch.write("pipeline.toml", only_web(&STAGES[..4], ""));
    let json = |command| scratch.rocpipe(&[command, "pipeline.toml", "--device", "cpu", "--json"]).succeeds().json();
    assert_eq!(json("check")["stages"][0]["only"], json!(["web"]));
    let preview = json("preview");
    assert_eq!((&preview["rows_out"], &preview["warnings"]), (&json!(14), &json!([])));
    assert_eq!((&preview["histograms"][0]["column"], &preview["histograms"][0]["nulls"]), (&json!("score"), &json!(0)));
}

#[test]
fn only_lists_some_named_inputs_of_a_stage_that_judges() {
    let scratch = corpus();
    let stages = [
        "op = 'filter', where = 'n > 0', only = ['wbe']",
        "op = 'filter', where = 'n > 0', only = []",
        "op = 'compute', expression = 'n', output = 'm', only = ['web']",
    ];
    let messages = ["no input is named `wbe`", "did you mean `web`?", "`only` is empty", "unknown key `only`"];
    scratch.run(&pipeline(&["web", "code"], &stages.map(String::from), "")).fails(2).says(&messages);
    let lone = "input.path = 'web'\noutput.path = 'out'\n[[stage]]\nop = 'filter'\nwhere = 'n > 0'\nonly = ['web']";
    scratch.run(lone).fails(2).says(&["`only` needs named inputs", "pipeline.toml:6"]);
}
