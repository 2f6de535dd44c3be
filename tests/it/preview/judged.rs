//! Flagged rows, and what examples and histograms show of the columns that a stage judges.

use serde_json::{Value, json};

use super::fixture::*;
use crate::gpu::double;
use crate::support::Scratch;

fn with_rows(row: impl Fn(usize) -> Value) -> Scratch {
    let scratch = scratch();
    scratch.write("in/a.jsonl", (0..100).map(|n| row(n).to_string() + "\n").collect::<String>());
    scratch
}

fn filter(keys: &str) -> String {
    format!("[[stage]]\nop = 'filter'\n{}\n", keys.replace("; ", "\n"))
}

#[test]
fn flagged_rows_get_examples_even_if_a_later_stage_drops_them() {
    let scratch = with_rows(|n| json!({ "n": n, "text": "a".repeat(n) }));
    let (flags, drops) =
        (filter("column = 'n'; min = 10; name = 'low'; flag = 'why'"), filter("column = 'n'; min = 30"));
    let pipeline = pipeline(&[&flags, &drops], "");
    let found = preview_json(&scratch, &pipeline, 100);
    assert_eq!(
        fields(&found["reasons"], &["stage", "reason", "flagged", "rows"]),
        json!([[1, "low", true, 10], [2, "filter", false, 30]])
    );
    assert_eq!(found["rows_flagged"], scratch.run(&pipeline).succeeds().json()["rows_flagged"]);
    let flagged: Vec<_> = found["examples"].as_array().unwrap().iter().filter(|row| row["flagged"] == true).collect();
    assert!(flagged.len() == 3 && flagged.iter().all(|example| example["row"].as_u64() < Some(10)), "{flagged:?}");
    let text = preview(&scratch, &pipeline, &[]).succeeds().stdout;
    assert!(text.contains("Flagged by stage 1 (low) as `low`: 10 rows, 10.0%\n  a.jsonl, line"), "{text}");
    assert_near(&preview_json(&scratch, &pipeline, 50)["estimates"]["rows_flagged"]["low"], 10, 0.25, "flagged rows");
}

#[test]
fn a_label_that_a_stage_made_shows_its_commonest_values_on_any_device() {
    let scratch = with_rows(|n| json!({ "n": n, "text": "a".repeat(n) }));
    let stages =
        [TOKENIZE, &filter("column = 'n'; min = 10; flag = 'why'"), &filter("column = 'why'; equals = 'filter'")];
    scratch.write("pipeline.toml", pipeline(&stages, "columns = ['input_ids']"));
    for device in ["cpu", "hip"] {
        let preview = scratch.rocpipe(&["preview", "pipeline.toml", "--json", "--device", device]);
        let found = preview.envs(double::environment(64)).succeeds().json();
        assert_eq!(
            fields(&found["histograms"], &["column", "top_values", "nulls"])[2],
            json!(["why", [{ "value": "filter", "count": 10 }], 90])
        );
        let example = &found["examples"][3];
        assert_eq!(example["columns"]["text"], "a".repeat(example["row"].as_u64().unwrap() as usize));
    }
}

#[test]
fn an_example_shows_the_document_whatever_its_name_and_place() {
    for name in ["content", "article"] {
        // Only an unusual name leaves the choice to the length.
        let document = if name == "content" { "Short." } else { "The longest text of the row." };
        let scratch =
            with_rows(|n| json!({ "a": "en", "a1": "https://a.example", "a2": "web", name: document, "n": n }));
        let text = preview(&scratch, &pipeline(&[&filter("column = 'n'; min = 1")], ""), &[]).succeeds().stdout;
        let lines = text.lines().skip_while(|line| !line.contains("a.jsonl, line 1")).skip(1).take(5);
        let cells: Vec<_> = lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        assert_eq!(cells, ["n 0", &format!("{name} {document}"), "a en", "a1 https://a.example", ""], "{text}");
    }
}

#[test]
fn each_kind_of_column_is_measured_in_its_own_way() {
    let row = |n: usize| json!({ "ok": n > 0, "listed": [n as f64 / 4.0], "id": n.to_string(), "article": "a".repeat(200 + n % 2) });
    let stages = [
        filter("column = 'ok'; equals = true"),
        filter("column = 'listed'; min = 1"),
        filter("column = 'id'; equals = '7'; flag = 'why'"),
        filter("column = 'article'; equals = 'a'"),
    ];
    let found =
        preview_json(&with_rows(row), &pipeline(&stages.each_ref().map(String::as_str), "columns = ['ok']"), 100);
    let booleans = json!([{ "value": "true", "count": 99 }, { "value": "false", "count": 1 }]);
    assert_eq!(
        fields(&found["histograms"], &["measure", "min", "max", "top_values"]),
        json!([
            ["value", null, null, booleans],
            ["value", 0.25, 24.75, []],
            ["bytes", 1.0, 2.0, []],
            ["bytes", 200.0, 201.0, []]
        ])
    );
}
