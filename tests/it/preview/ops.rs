//! Stages that edit text, have several rules, or make structs.

use serde_json::{Value, json};

use super::fixture::*;
use crate::support::Scratch;

/// Row `n` has `n` words.
fn hundred_documents() -> Scratch {
    let text = |n: usize| "the and ".repeat(n / 2) + &"word ".repeat(n % 2);
    let row = |n: usize| json!({ "url": format!("https://{n}.example"), "text": text(n), "tags": vec![1; n % 3] });
    let scratch = scratch();
    scratch.write("in/a.jsonl", (0..100).map(|n| row(n).to_string() + "\n").collect::<String>());
    scratch
}

fn stage(op: &str, keys: &[&str]) -> String {
    format!("[[stage]]\nop = '{op}'\n{}\n", keys.join("\n"))
}

fn edit(expression: &str) -> String {
    stage("compute", &["output = 'text'", &format!("expression = \"{expression}\"")])
}

fn filter(condition: &str) -> String {
    stage("filter", &[&format!("where = \"{condition}\"")])
}

fn of_stage(list: &Value, stage: usize) -> &Value {
    list.as_array().unwrap().iter().find(|item| item["stage"] == stage).unwrap()
}

#[test]
fn an_example_has_the_text_as_it_reached_its_stage_and_edits_are_counted() {
    let scratch = hundred_documents();
    let stages = [
        filter("url <> 'https://2.example'"),
        edit("regexp_replace(text, 'and ', '', 'g')"),
        filter("url <> 'https://4.example'"),
        edit("text || '!'"),
    ];
    let pipeline = pipeline(&stages.each_ref().map(String::as_str), "");
    let found = preview_json(&scratch, &pipeline, 100);
    let texts = [1, 3].map(|stage| &of_stage(&found["examples"], stage)["columns"]["text"]);
    assert_eq!(texts, ["the and ", "the the "]);

    let (run, bytes) = (scratch.run(&pipeline).succeeds(), ["bytes_in", "bytes_dropped", "bytes_out"]);
    assert_eq!(fields(&found["stages"], &bytes), fields(&run.json()["stages"], &bytes));
    // The 99 rows have 2,449 times "and ", and each of the last 98 gains a byte.
    for report in [run.stderr, preview(&scratch, &pipeline, &[]).succeeds().stdout] {
        let edits = report.lines().filter_map(|line| line.trim().strip_prefix("edits to the rows kept"));
        let edits: Vec<_> = edits.map(|figures| figures.split_whitespace().take(2).collect::<String>()).collect();
        assert_eq!(edits, ["9.80kB", "+98B"], "{report}");
    }
}

#[test]
fn signals_have_percentiles_and_a_condition_on_one_quotes_it() {
    let scratch = hundred_documents();
    let quality = stage("quality", &["input = 'text'", "rules = ['gopher_quality']", "signals = 'signals'"]);
    let pipeline = pipeline(&[&quality, &filter("signals.doc_words > 60")], "");
    let found = preview_json(&scratch, &pipeline, 100);
    assert_eq!(
        fields(&found["reasons"], &["reason", "rows"]),
        json!([["quality.gopher_short_doc", 50], ["filter", 11]])
    );

    let signals = found["histograms"].as_array().unwrap().iter().filter(|it| it["column"] == "signals");
    let words =
        |signals: &Value| signals["fields"].as_array().unwrap().iter().find(|it| it["name"] == "doc_words").cloned();
    // The first has the rows that `quality` drops too.
    assert_eq!(fields(&signals.filter_map(words).collect(), &["min", "max"]), json!([[0.0, 99.0], [50.0, 99.0]]));
    let example = of_stage(&found["examples"], 2);
    assert_eq!(example["columns"]["signals.doc_words"], example["row"].to_string());
}

#[test]
fn a_condition_on_a_list_or_on_tokens_shows_their_lengths() {
    let pipeline = pipeline(&[TOKENIZE, &filter("length(tags) > 0 AND length(input_ids) > 9")], "");
    let scratch = hundred_documents();
    scratch.write("vocab.json", json!(["the ", "and ", "word "]).to_string());
    let found = preview_json(&scratch, &pipeline, 100);
    assert_eq!(
        fields(&found["histograms"], &["column", "measure", "max", "nulls"]),
        json!([["tags", "items", 2.0, 0], ["input_ids", "tokens", 99.0, 0]])
    );
}

#[test]
fn sql_that_deals_with_nulls_gets_no_warning_about_them() {
    let scratch = scratch();
    scratch.write("in/a.jsonl", "{\"text\": null}\n{\"text\": \"a\"}\n");
    let careful = pipeline(&[&filter("text IS NOT NULL"), TOKENIZE], "");
    assert_eq!(preview_json(&scratch, &careful, 2)["warnings"], json!([]));
    for (first, stage) in [(filter("length(text) > 0"), "stage 1 (filter)"), (edit("lower(text)"), "stage 1 (compute)")]
    {
        let warnings = preview_json(&scratch, &pipeline(&[&first, TOKENIZE], ""), 2)["warnings"].take();
        let is_right =
            warnings[0].as_str().unwrap().starts_with(&format!("{stage} reads `text`, which is null in 50%"));
        assert!(is_right && warnings[1].is_null(), "{warnings}");
    }
}
