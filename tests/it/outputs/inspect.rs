//! `rocpipe inspect`.

use std::fs;
use std::sync::Arc;

use arrow_array::types::Float32Type;
use arrow_array::{ArrayRef, Float32Array, Int64Array, StructArray};
use serde_json::json;

use super::corpus::{Corpus, OUTPUT, pipeline};
use crate::support::Scratch;
use crate::support::data::{lists, row_numbers, strings, table};

/// The report, with consecutive spaces collapsed to one.
fn inspect(scratch: &Scratch, args: &[&str]) -> String {
    let report = scratch.rocpipe(&["inspect"]).args(args).succeeds().stdout;
    report.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_shows(report: &str, parts: &[&str]) {
    for part in parts {
        assert!(report.contains(part), "expected {part:?} in:\n{report}");
    }
}

fn small_corpus() -> Corpus {
    let corpus = Corpus::with_lengths(300, []);
    let texts = strings([Some("abc"), None, Some("hello"), Some("")]);
    corpus.scratch.write_parquet("in/docs.parquet", &table(vec![("id", row_numbers(4)), ("text", texts)]));
    corpus
}

#[test]
fn an_input_shows_its_schema_totals_and_longest_rows() {
    let report = inspect(&small_corpus().scratch, &["in", "--rows", "1"]);
    assert_shows(&report, &["rows 4\n", "id int64 0 to 3", "text string 0 to 5 bytes a row, median 3; 1 null"]);
    assert_shows(&report, &["Longest rows by text\n docs.parquet, row 2: 5 bytes\n id 2\n text hello\n\nFirst rows"]);
}

#[test]
fn an_output_is_decoded_with_the_tokenizer_that_made_it() {
    let scratch = small_corpus().scratch;
    for output in ["", "format = \"megatron\""] {
        scratch.run(&pipeline(output)).afresh().succeeds();
        for path in ["out", "out/data", "out/data/docs.*"] {
            let report = inspect(&scratch, &[path]);
            assert_shows(&report, &["tokens 8\n", "text bytes a token 1.00", "h│e│l│l│o│\n", "tokenize on cpu"]);
        }
    }
}

#[test]
fn without_its_tokenizer_an_output_shows_ids_and_says_why() {
    let scratch = small_corpus().scratch;
    scratch.run(&pipeline("pack = { length = 4 }")).succeeds();
    fs::rename(scratch.path("vocab.json"), scratch.path("moved.json")).unwrap();
    assert_shows(&inspect(&scratch, &[OUTPUT]), &["[49, 59, 69, 119]", "--tokenizer", "1 to 4 tokens a sequence"]);
    assert_shows(&inspect(&scratch, &[OUTPUT, "--tokenizer", "moved.json"]), &["a│b│c│h│\n"]);
    scratch.rocpipe(&["inspect", "out", "--tokenizer", "./vocab.json"]).fails(2).says(&["vocab.json"]);
}

/// Row `i` of 100 has a residual of `i`, except that row 7 has NaN.
fn run_sheaf(scratch: &Scratch, columns: &str) {
    let left: Vec<_> = (0..100u8).map(|row| Some(vec![if row == 7 { f32::NAN } else { row.into() }])).collect();
    let vectors = [left, vec![Some(vec![0.0]); 100]].map(|rows| lists::<Float32Type>(&rows));
    let [left, right] = vectors;
    scratch.write_parquet("in/a.parquet", &table(vec![("id", row_numbers(100)), ("x", left), ("y", right)]));
    let stage = "[[stage]]\nop = \"sheaf\"\nsections = [\"x\", \"y\"]\noutput = \"gap\"\ntolerance = 20.5";
    scratch.run(&format!("[input]\npath = \"in\"\n{stage}\n[output]\npath = \"out\"\n{columns}")).succeeds();
}

#[test]
fn residuals_give_the_worst_rows_and_what_each_tolerance_passes() {
    for columns in ["", "columns = [\"id\", \"gap\"]"] {
        let scratch = Scratch::new();
        run_sheaf(&scratch, columns);
        let report = inspect(&scratch, &["out", "--rows", "2"]);
        assert_shows(&report, &["tolerance = 20.5 passes 20.0% (this output's)", "tolerance = 90 passes 90.0%"]);
        assert_shows(&report, &["1 NaN or infinite", "\n 0 10 9 9.0% ", "row 7: NaN\n id 7", "row 99: 99\n id 99"]);
        assert!(!report.contains("row 98"));
    }
}

#[test]
fn a_score_gets_a_histogram_as_a_list_of_one_and_as_a_float() {
    let scratch = Scratch::new();
    let rows = |width: usize| (0..100u8).map(|row| Some(vec![f32::from(row); width])).collect::<Vec<_>>();
    let floats = Arc::new((0..100u8).map(f32::from).collect::<Float32Array>());
    let columns =
        vec![("listed", lists::<Float32Type>(&rows(1))), ("pair", lists::<Float32Type>(&rows(2))), ("plain", floats)];
    scratch.write_parquet("in/a.parquet", &table(columns));
    let report = inspect(&scratch, &["in"]);
    let histogram = |name: &str| format!("\n{name}: values\n from below count so far\n 0 10 10 10.0% ");
    assert_shows(&report, &["listed list<float32> 0 to 99, median 49", &histogram("listed"), &histogram("plain")]);
    assert!(!report.contains("pair: "), "{report}");
}

#[test]
fn each_numeric_field_of_a_struct_gets_its_percentiles() {
    let scratch = Scratch::new();
    // Rows 1 to 100 have a struct. A null struct's fields may hold any value, and must not count.
    let words = Arc::new(Int64Array::from_iter_values((1..=100).chain([9999]))) as ArrayRef;
    let share = Arc::new(Float32Array::from_iter_values((1..=101u8).map(|row| f32::from(row) / 100.0))) as ArrayRef;
    let lines = Arc::new(StructArray::from(table(vec![("<short>", share)])));
    let fields = table(vec![("words", words), ("language", strings([Some("en"); 101])), ("lines", lines)]);
    let (fields, columns, _) = StructArray::from(fields).into_parts();
    let signals = StructArray::new(fields, columns, Some((0..101).map(|row| row < 100).collect()));
    scratch.write_parquet("in/a.parquet", &table(vec![("signals", Arc::new(signals))]));
    let report = inspect(&scratch, &["in", "--html", "page.html"]);
    let table = "signals: percentiles of each field\n min 1% 10% 25% 50% 75% 90% 99% max null\n \
                 words 1 1 10 25 50 75 90 99 100 1\n lines.<short> 0.01 0.01 0.1 0.25 0.5 0.75 0.9 0.99 1 1\n\n";
    assert_shows(&report, &["signals struct of 3 fields 1 null", table]);
    assert_shows(&fs::read_to_string(scratch.path("page.html")).unwrap(), &["<th>lines.&lt;short&gt;</th>"]);
    let words = &scratch.rocpipe(&["inspect", "in", "--json"]).succeeds().json()["columns"][0]["fields"][0];
    assert_eq!(json!([words["name"], words["nulls"], words["percentiles"]["90"]]), json!(["words", 1, 90.0]));
}

#[test]
fn text_whose_values_repeat_shows_the_commonest() {
    let scratch = Scratch::new();
    for (file, reason, rows) in [("a", "short", 10), ("b", "<spam>\u{1b}", 30), ("c", "short", 10)] {
        let column = |value: &dyn Fn(usize) -> String| strings((0..rows).map(|row| Some(value(row))));
        let columns = vec![
            ("reason", column(&|_| reason.to_owned())),
            ("source", column(&|_| "web".to_owned())),
            ("site", column(&|row| format!("site {:02}", row % 20))),
            ("url", column(&|row| format!("{file}/{row}"))),
            ("article", column(&|row| if (file, row) == ("c", 9) { "long".repeat(99) } else { String::new() })),
        ];
        scratch.write_parquet(&format!("out/_rejected/{file}.parquet"), &table(columns));
    }
    let report = inspect(&scratch, &["out/_rejected", "--html", "page.html"]);
    assert_shows(&report, &["reason string 2 different values", "source string always `web`", "5 10.0% (others)"]);
    assert_shows(&report, &["reason: commonest values\n rows share\n 30 60.0% <spam>\\u{1b} █", "20 40.0% short █"]);
    assert_eq!(report.matches("commonest").count(), 2, "{report}");
    assert_shows(&fs::read_to_string(scratch.path("page.html")).unwrap(), &["<th>&lt;spam&gt;\\u{1b}</th>"]);
    let json = scratch.rocpipe(&["inspect", "out/_rejected", "--json"]).succeeds().json();
    assert_eq!(json["columns"][0]["top_values"][1], json!({ "value": "short", "count": 20 }));

    let unquoted = inspect(&scratch, &["out/_rejected", "--rows", "0"]);
    assert!(!unquoted.contains("spam") && !unquoted.contains("web"), "{unquoted}");
}

#[test]
fn json_gives_the_figures_as_numbers() {
    let scratch = small_corpus().scratch;
    scratch.run(&pipeline("")).succeeds();
    let report = scratch.rocpipe(&["inspect", "out", "--json", "--rows", "1"]).succeeds().json();
    assert_eq!(json!(["files", "rows", "tokens", "text_bytes"].map(|key| &report[key])), json!([1, 4, 8, 8]));
    assert_eq!(report["bytes"], fs::metadata(scratch.path(OUTPUT)).unwrap().len());
    assert_eq!(report["manifest"]["complete"], true);
    let ids = &report["columns"][1];
    let figures = ["name", "measure", "nulls", "count", "min", "median", "max"].map(|key| &ids[key]);
    assert_eq!(json!(figures), json!(["input_ids", "tokens", 1, 3, 0.0, 3.0, 5.0]));
    assert_eq!(ids["bins"][3], json!({ "from": 3.0, "to": 4.0, "count": 1 }));
    let longest = &report["worst_rows"][0];
    assert_eq!(json!([longest["row"], longest["columns"]["id"]]), json!([2, "2"]));
    assert_eq!(longest["columns"]["input_ids"]["tokens"][0], json!({ "text": "h", "ids": [119] }));
}

#[test]
fn the_page_holds_the_plots_and_loads_nothing() {
    let scratch = Scratch::new();
    run_sheaf(&scratch, "");
    inspect(&scratch, &["out", "--html", "page.html"]);
    let page = fs::read_to_string(scratch.path("page.html")).unwrap();
    assert_shows(&page, &["<svg", ">tolerance 20.5<", "sheaf on cpu", "2 from 98 to below 100; 100.0% so far"]);
    assert!(["<script", "src=", "href=", "url(", "@import"].iter().all(|request| !page.contains(request)));
}

#[test]
fn text_from_the_data_stays_text() {
    let scratch = Scratch::new();
    let hostile = "</td><img src=x onerror='alert(1)'>\u{1b}[2J\u{202e}";
    scratch.write("vocab.json", json!(["a", "b", hostile]).to_string());
    let rows = table(vec![("text", strings([Some(hostile)])), (hostile, strings([Some(hostile)]))]);
    scratch.write_parquet("in/<img>.parquet", &rows);
    scratch.run(&pipeline("")).succeeds();
    let report = inspect(&scratch, &["out", "--html", "page.html"]);
    let page = fs::read_to_string(scratch.path("page.html")).unwrap();
    assert_shows(&page, &["<mark title=\"2\">&lt;/td&gt;&lt;img src=x onerror=&#39;alert(1)&#39;&gt;\\u{1b}[2J"]);
    assert!(!page.contains("<img") && !(report + &page).contains(['\u{1b}', '\u{202e}']));
}

#[test]
fn a_damaged_file_is_named_and_the_rest_is_still_shown() {
    let scratch = small_corpus().scratch;
    scratch.write("in/broken.parquet", "PAR1 and no more");
    assert!(scratch.rocpipe(&["inspect", "in"]).fails(1).says(&["broken.parquet"]).stdout.contains("hello"));
    let report = scratch.rocpipe(&["inspect", "in", "--json"]).fails(1).json();
    assert_eq!(json!([report["rows"], report["unreadable"][0]["file"]]), json!([4, "in/broken.parquet"]));
    scratch.rocpipe(&["inspect", "nowhere"]).fails(2).says(&["no data files at nowhere"]);
}

#[test]
fn a_damaged_megatron_pair_is_an_error() {
    let scratch = small_corpus().scratch;
    scratch.run(&pipeline("format = \"megatron\"")).succeeds();
    let index = fs::read(scratch.path("out/data/docs.idx")).unwrap();
    // A byte of each of these: the magic, the version, the type, the number of sequences, and a length.
    for offset in [0, 9, 17, 24, 37] {
        let mut damaged = index.clone();
        damaged[offset] ^= 0x40;
        scratch.write("out/data/docs.idx", damaged);
        scratch.rocpipe(&["inspect", "out"]).fails(1).says(&["cannot read", "docs."]);
    }
}
