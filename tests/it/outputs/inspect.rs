//! `rocpipe inspect`.

use std::fs;

use arrow_array::types::Float32Type;

use super::corpus::{Corpus, OUTPUT, pipeline};
use crate::support::Scratch;
use crate::support::data::{lists, row_numbers, strings, table};

/// The report, with each run of spaces as one.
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
    scratch.write("vocab.json", serde_json::json!(["a", "b", hostile]).to_string());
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
    scratch.rocpipe(&["inspect", "nowhere"]).fails(2).says(&["no data files at nowhere"]);
}

#[test]
fn a_damaged_megatron_pair_is_an_error() {
    let scratch = small_corpus().scratch;
    scratch.run(&pipeline("format = \"megatron\"")).succeeds();
    let index = fs::read(scratch.path("out/data/docs.idx")).unwrap();
    // The magic, the version, the type, the number of sequences, and a length.
    for place in [0, 9, 17, 24, 37] {
        let mut damaged = index.clone();
        damaged[place] ^= 0x40;
        scratch.write("out/data/docs.idx", damaged);
        scratch.rocpipe(&["inspect", "out"]).fails(1).says(&["cannot read", "docs."]);
    }
}
