//! The funnel, examples and histograms, in JSON, in a terminal and on the page.

use std::fs;

use serde_json::json;

use super::fixture::*;
use crate::gpu::double;
use crate::support::{Scratch, repository};

/// Row `i` of 100 scores `i / 100` and has `i` letters. Every tenth is in German.
fn hundred_rows() -> Scratch {
    let row = |i: usize| {
        let language = if i.is_multiple_of(10) { "de" } else { "en" };
        Document { text: Some("a".repeat(i)), score: i as f64 / 100.0, language }
    };
    let scratch = scratch();
    write_row_groups(&scratch, "in/a.parquet", &(0..100).map(row).collect::<Vec<_>>(), 30);
    scratch
}

#[test]
fn each_stage_has_its_own_count_examples_and_histogram() {
    let preview = preview_json(&hundred_rows(), &pipeline(&[FILTERS, TOKENIZE], ""), 100);
    let stages = fields(&preview["stages"], &["op", "rows_in", "rows_dropped"]);
    assert_eq!(stages, json!([["filter", 100, 50], ["filter", 50, 5], ["tokenize", 45, 0]]));

    assert_eq!(fields(&preview["examples"], &["stage"]), json!([[1], [1], [1], [2], [2], [2]]));
    for example in preview["examples"].as_array().unwrap() {
        let (row, columns) = (example["row"].as_u64().unwrap(), &example["columns"]);
        assert_eq!([&example["file"], &columns["text"]], ["a.parquet", &"a".repeat(row as usize)]);
        match example["stage"].as_u64() {
            Some(1) => {
                assert!(row < 50 && columns["score"].as_str().unwrap().parse() == Ok(row as f64 / 100.0), "{example}")
            }
            _ => assert!(row >= 50 && row % 10 == 0 && columns["language"] == "de", "{example}"),
        }
    }

    // The scores include the rows that the filter drops. Later histograms are of the rows that got that far.
    let histograms = fields(&preview["histograms"], &["column", "count", "min", "max"]);
    assert_eq!(
        histograms,
        json!([["score", 100, 0.0, 0.99], ["language", 0, null, null], ["input_ids", 45, 51.0, 99.0]])
    );
    assert_eq!(preview["histograms"][0]["bins"][1], json!({ "from": 0.1, "to": 0.2, "count": 10 }));
    assert_eq!(fields(&preview["histograms"][1]["top_values"], &["value", "count"]), json!([["en", 45], ["de", 5]]));
}

#[test]
fn the_terminal_and_the_page_show_the_same_findings() {
    let scratch = hundred_rows();
    let pipeline = pipeline(&[TOKENIZE, FILTERS], "format = \"megatron\"");
    let text = preview(&scratch, &pipeline, &["--html", "page.html"]).succeeds().stdout;
    let page = fs::read_to_string(scratch.path("page.html")).unwrap();
    for part in
        ["figures are exact", "Dropped by stage 2 (filter) as `filter`: 50 rows, 50.0%", "the filter has min = 0.5"]
    {
        assert!(text.contains(part) && page.contains(part), "expected {part:?} in:\n{text}");
    }
    assert!(page.contains(">min 0.5<") && page.contains("width: 45.0%"));
    assert!(["<script", "src=", "href=", "url(", "@import"].iter().all(|request| !page.contains(request)));
}

#[test]
fn bad_rows_are_shown_with_a_warning_that_a_run_would_stop() {
    let scratch = scratch();
    let good = json_lines(&documents(1, 5, 1..9, 0.0..1.0));
    scratch.write("in/a.jsonl", format!("{good}\n{{\"text\": oops\n{good}"));
    let failing = pipeline(&[TOKENIZE], "");
    let report = preview(&scratch, &failing, &["--json"]).succeeds().says(&["1 bad row, and a run would stop"]).json();
    assert_eq!(
        fields(&report["examples"], &["stage", "file", "row", "place"]),
        json!([[null, "a.jsonl", 5, "line 7"]])
    );
    scratch.run(&failing).fails(1).says(&["line 7", report["examples"][0]["cause"].as_str().unwrap()]);

    let skipping = failing.replace("[input]", "[input]\non_error = \"skip\"");
    assert_eq!(preview(&scratch, &skipping, &[]).succeeds().stderr, "");
    assert_eq!(report["rows_dropped"], scratch.run(&skipping).succeeds().json()["rows_dropped"]);
}

#[test]
fn a_file_that_a_run_leaves_out_gets_the_runs_warning() {
    let scratch = hundred_rows();
    scratch.write("in/more.csv", "text\nrow\n");
    let pipeline = pipeline(&[FILTERS], "");
    let warning = "not read, because of their suffix: more.csv";
    preview(&scratch, &pipeline, &[]).succeeds().says(&[warning]);
    scratch.run(&pipeline).succeeds().says(&[warning]);
    scratch.rocpipe(&["check", "pipeline.toml", "--device", "cpu"]).succeeds().says(&[warning]);
}

#[test]
fn close_scores_and_large_thresholds_are_shown_with_all_the_digits_they_need() {
    let scratch = scratch();
    let row = |i: i64| json!({ "score": 0.99999 + i as f64 / 1e7, "hash": (1 << 62) + i }).to_string() + "\n";
    scratch.write("in/a.jsonl", (0..100).map(row).collect::<String>());
    let filter = |column, min| format!("[[stage]]\nop = 'filter'\ncolumn = '{column}'\nmin = {min}\n");
    let pipeline = pipeline(&[&filter("score", "0.5"), &filter("hash", "4611686018427387950")], "columns = ['hash']");
    let text = preview(&scratch, &pipeline, &[]).succeeds().stdout;
    for part in ["50%: 0.9999949 ", "0.999993  0.999994  ", "the filter has min = 4611686018427387950"] {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}

#[test]
fn text_from_the_data_stays_text() {
    let scratch = scratch();
    let hostile = "</td><img src=x onerror='alert(1)'>\u{1b}[2J\u{202e}\nerror: forged";
    let rows = [Document { text: Some(hostile.to_owned()), score: 1.0, language: hostile }];
    write_row_groups(&scratch, "in/<img>\n.parquet", &rows, 1);
    let pipeline = pipeline(&[FILTERS], "");
    let text = preview(&scratch, &pipeline, &["--html", "page.html"]).succeeds().stdout;
    let page = fs::read_to_string(scratch.path("page.html")).unwrap();
    assert!(text.contains("\\u{1b}[2J\\u{202e}\\nerror") && text.contains("<img>\\n.parquet, row 0"), "{text}");
    assert!(
        page.contains("&lt;img src=x") && !page.contains("<img") && !(text + &page).contains(['\u{1b}', '\u{202e}'])
    );
    assert_eq!(preview_json(&scratch, &pipeline, 1)["examples"][0]["columns"]["text"], hostile);
}

#[test]
fn a_device_gives_the_cpus_findings_for_a_score_that_the_output_leaves_out() {
    let scratch = Scratch::new();
    let recipe = fs::read_to_string(repository("pipelines/quality-filter.toml")).unwrap();
    let recipe = recipe.replace("../", &format!("{}/", repository("").display())).replace(", \"quality\"]", "]");
    scratch.write("pipeline.toml", recipe);
    let on = |device| {
        let preview = scratch.rocpipe(&["preview", "pipeline.toml", "--json", "--rows", "100", "--device", device]);
        preview.envs(double::environment(64)).succeeds().json()
    };
    let (cpu, hip) = (on("cpu"), on("hip"));
    assert!(hip["device"] == "hip:0" && cpu["rows_dropped"]["filter"].as_u64() > Some(0), "{cpu}");
    assert_eq!(
        fields(&cpu["histograms"], &["column", "measure"]),
        json!([["input_ids", "tokens"], ["quality", "value"]])
    );
    assert_eq!([&hip["stages"], &hip["tokens"]], [&cpu["stages"], &cpu["tokens"]]);
    assert_eq!(fields(&hip["examples"], &["file", "row"]), fields(&cpu["examples"], &["file", "row"]));
    assert_near(&hip["histograms"][1]["mean"], cpu["histograms"][1]["mean"].clone(), 1e-4, "the mean score");
}

#[test]
fn a_blocklist_that_finds_no_hosts_is_pointed_out() {
    let scratch = Scratch::new();
    scratch.write("in/a.jsonl", "{\"url\": \"not a URL\"}\n");
    scratch.write("domains.txt", "example.com\n");
    let stage = "[[stage]]\nop = 'blocklist'\ninput = 'url'\nlist = 'domains.txt'\nby = 'domain'\n";
    preview(&scratch, &pipeline(&[stage], ""), &[]).succeeds().says(&["found no host in 1 values"]);
}
