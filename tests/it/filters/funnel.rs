//! The funnel that a run's summary, `inspect` and `preview` show, and the warnings about stages.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Scratch, repository};

const TOKENIZE: &str = "{ op = 'tokenize', input = 'text', output = 'ids', tokenizer = 'vocab.json' }";

/// Row `n` of 20 has `n` bytes of text, and one more line is not JSON.
fn twenty_rows() -> Scratch {
    with_rows((0..20).map(|n| json!({ "n": n, "text": "x".repeat(n) }).to_string()).chain(["{oops".to_owned()]))
}

fn with_rows(lines: impl Iterator<Item = String>) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("vocab.json", r#"["x"]"#);
    scratch.write("a.jsonl", lines.map(|line| line + "\n").collect::<String>());
    scratch
}

fn filter(keys: &str) -> String {
    format!("{{ op = 'filter', column = 'n', {keys} }}")
}

fn pipeline(stages: &[&str], output: &str) -> String {
    let stages = stages.join(", ");
    format!("input = {{ path = 'a.jsonl', on_error = 'skip' }}\nstage = [{stages}]\n[output]\npath = 'out'\n{output}")
}

/// The funnel's lines below its header, without their bars, and with one space between words.
fn funnel(printed: &str) -> Vec<String> {
    let lines = printed.lines().skip_while(|line| !line.starts_with("Rows kept")).skip(2);
    let words = |line: &str| line.replace(['█', '░'], "").split_whitespace().collect::<Vec<_>>().join(" ");
    lines.take_while(|line| line.starts_with(' ')).map(words).collect()
}

/// What `run`, `inspect` and `preview` print, each with its warnings. The last two also write a page.
fn three_reports(scratch: &Scratch, pipeline: &str) -> [String; 3] {
    let commands = [
        scratch.run(pipeline).afresh(),
        scratch.rocpipe(&["inspect", "out", "--html", "inspect.html"]),
        scratch.rocpipe(&["preview", "pipeline.toml", "--device", "cpu", "--html", "preview.html"]),
    ];
    commands.map(|command| command.succeeds()).map(|outcome| outcome.stdout + &outcome.stderr)
}

fn pages(scratch: &Scratch) -> [String; 2] {
    ["inspect.html", "preview.html"].map(|name| fs::read_to_string(scratch.path(name)).unwrap())
}

#[test]
fn all_three_commands_show_one_funnel_that_adds_up() {
    let scratch = twenty_rows();
    let stages = [&filter("max = 14, name = 'short'"), &filter("min = 3, flag = 'why'"), &filter("max = 9"), TOKENIZE];
    for report in three_reports(&scratch, &pipeline(&stages, "pack = { length = 15 }")) {
        let expected = [
            "rows read 21 100.0%",
            "bad rows in the input 1 20 95.2% 190 B",
            "invalid_json 1",
            "1 short 5 15 71.4% 85 B 105 B",
            "2 filter 15 71.4% 3 105 B",
            "3 filter 5 10 47.6% 60 B 45 B",
            "4 tokenize 10 47.6% 45 B",
            "no tokens to write 1 9 42.8%",
            "empty 1",
            "documents out, in 3 rows 9 42.8%",
        ];
        assert_eq!(funnel(&report), expected, "{report}");
        assert!(report.contains("105 B  ███████████████░░░░░\n"), "{report}");
    }
    for page in pages(&scratch) {
        assert!(page.contains("bar kept\" style=\"width: 71.4%") && page.contains("bar lost\" style=\"width: 23.8%"));
    }
}

#[test]
fn a_reason_is_counted_where_it_was_given() {
    let scratch = twenty_rows();
    // These are also the reasons of the reader and of the output.
    let stages = [&filter("max = 17, name = 'invalid_json'"), &filter("max = 14, name = 'empty'"), TOKENIZE];
    let report = scratch.run(&pipeline(&stages, "format = 'megatron'")).succeeds().json();
    assert_eq!(report["rows_dropped"], json!({ "invalid_json": 3, "empty": 4 }));
    let manifest = &scratch.rocpipe(&["inspect", "out", "--json"]).succeeds().json()["manifest"];
    let [first, second] = [0, 1].map(|stage| &manifest["stages"][stage]["dropped_by_reason"]);
    assert_eq!(
        json!([manifest["dropped_by_reader"], first, second, manifest["dropped_by_output"], manifest["documents_out"]]),
        json!([{ "invalid_json": 1 }, { "invalid_json": 2 }, { "empty": 3 }, { "empty": 1 }, 14])
    );
}

#[test]
fn a_stage_with_several_reasons_lists_them() {
    let scratch = with_rows([&[1][..], &[2], &[3, 4], &[5]].iter().map(|n| json!({ "n": n }).to_string()));
    for report in three_reports(&scratch, &pipeline(&[&filter("min = 3, name = 'high'")], "columns = ['n']")) {
        let expected = ["rows read 4 100.0%", "1 high 3 1 25.0%", "high 2", "wrong_shape 1", "rows out 1 25.0%"];
        assert_eq!(funnel(&report), expected, "{report}");
    }
}

#[test]
fn a_pipeline_without_stages_shows_its_bad_rows() {
    for report in three_reports(&twenty_rows(), &pipeline(&[], "")) {
        let expected =
            ["rows read 21 100.0%", "bad rows in the input 1 20 95.2%", "invalid_json 1", "rows out 20 95.2%"];
        assert_eq!(funnel(&report), expected, "{report}");
    }
}

#[test]
fn a_pipeline_that_drops_nothing_has_no_table_and_no_warning() {
    let scratch = with_rows((0..20).map(|n| json!({ "n": n, "text": (n > 2).then_some("x") }).to_string()));
    for report in three_reports(&scratch, &pipeline(&[&filter("min = 0"), TOKENIZE], "")) {
        assert!(!report.contains("Rows kept") && !report.contains("warning:"), "{report}");
    }
}

#[test]
fn an_output_of_version_0_1_shows_its_reasons_without_stages() {
    let (scratch, out) = (Scratch::new(), repository("tests/released/0.1.0/bad-rows/out"));
    let inspect = || scratch.rocpipe(&["inspect"]).args([&out]);
    let (lines, manifest) =
        (funnel(&inspect().succeeds().stdout), &inspect().args(["--json"]).succeeds().json()["manifest"]);
    let dropped = manifest["rows_dropped"].as_object().unwrap();
    assert!(manifest["stages"].is_null() && lines[1].contains("version 0.1") && !dropped.is_empty(), "{lines:?}");
    assert!(dropped.iter().all(|(reason, rows)| lines.contains(&format!("{reason} {rows}"))), "{lines:?}");
    assert!(lines[lines.len() - 1].starts_with(&format!("rows out {} ", manifest["rows_out"])), "{lines:?}");
}

#[test]
fn a_stage_that_drops_every_row_gets_a_warning() {
    let scratch = twenty_rows();
    let stages = [&filter("min = 5"), &filter("min = 99, name = 'high'"), TOKENIZE];
    let [run, _, preview] = three_reports(&scratch, &pipeline(&stages, ""));
    for report in [run, preview] {
        let warning =
            "warning: stage 2 (high) dropped every row that reached it (15); check its settings against `n`\n";
        assert!(report.contains(warning) && report.matches("warning: stage").count() == 1, "{report}");
    }
    let sampled = scratch.rocpipe(&["preview", "pipeline.toml", "--device", "cpu", "--rows", "10"]);
    sampled.succeeds().says(&["warning: in the sample, stage 2 (high) dropped every row"]);
}

#[test]
fn text_that_is_mostly_null_gets_one_warning() {
    let scratch = with_rows((0..20).map(|n| json!({ "n": n, "text": (n >= 14).then_some("x") }).to_string()));
    // A flag is null in most rows too, which is as it should be.
    let on_flag = "{ op = 'filter', column = 'why', equals = 'filter', flag = 'again' }";
    let stages = [&filter("min = 2, flag = 'why'"), on_flag, TOKENIZE, &TOKENIZE.replace("ids", "more_ids")];
    let [run, _, preview] = three_reports(&scratch, &pipeline(&stages, ""));
    for report in [run, preview] {
        let warning =
            "warning: stage 3 (tokenize) reads `text`, which is null in 70% of the rows that reached it (14 of 20)";
        assert!(report.contains(warning) && report.matches("warning: stage").count() == 1, "{report}");
    }
}

#[test]
fn a_name_stays_text() {
    let scratch = twenty_rows();
    let named = filter(r#"min = 99, name = "<img src=x>\u001b[2J\nerror: forged""#);
    let reports = three_reports(&scratch, &pipeline(&[&named], ""));
    let check = scratch.rocpipe(&["check", "pipeline.toml", "--device", "cpu"]).succeeds().stdout;
    for report in reports.into_iter().chain([check]) {
        assert!(report.contains("<img src=x>\\u{1b}[2J\\nerror") && !report.contains('\u{1b}'), "{report}");
        assert!(!report.contains("\nerror"), "{report}");
    }
    assert!(pages(&scratch).iter().all(|page| page.contains("1 &lt;img src=x&gt;") && !page.contains("<img")));
}

#[test]
fn check_names_each_stage_and_counts_no_rows() {
    let scratch = twenty_rows();
    scratch.write("pipeline.toml", pipeline(&[&filter("min = 1, name = 'positive'"), &filter("max = 9")], ""));
    let check = || scratch.rocpipe(&["check", "pipeline.toml", "--device", "cpu"]);
    let plan = check().succeeds().stdout;
    assert!(plan.contains("  positive (filter) n  (on cpu)\n  filter            n  (on cpu)\n"), "{plan}");
    let stage: Value = check().args(["--json"]).succeeds().json()["stages"][0].take();
    let expected =
        json!({ "op": "filter", "name": "positive", "device": "cpu", "seconds": 0.0, "reads": ["n"], "writes": [] });
    assert_eq!(stage, expected);
}
