//! What the stage does to rows and columns, on text whose counts can be checked by eye.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type};
use arrow_array::{Array, RecordBatch};
use serde_json::{Value, json};

use super::text::repeated_numbers;
use super::{ALL_SETS, OUTPUT, pipeline, side_by_side, with_rows};
use crate::support::data::{column, scalar_rows, string_rows};
use crate::support::repository;

const PAGE: &str =
    "Home\r\nIt rained.[1] We left. Nobody came.\r\nPlease enable JavaScript here.\r\nWho knew? All did.\r\n";
const EDITED: &str = "It rained. We left. Nobody came.\nWho knew? All did.";

fn run(rows: &[Option<&str>], stages: &[Value]) -> (Value, RecordBatch) {
    let scratch = with_rows(rows);
    (scratch.run(&pipeline(stages)).succeeds().json(), scratch.read_parquet(OUTPUT))
}

fn texts<const N: usize>(rows: [Option<&str>; N]) -> [Option<String>; N] {
    rows.map(|row| row.map(str::to_owned))
}

fn signals(output: &RecordBatch, name: &str) -> RecordBatch {
    let (fields, arrays, _) = column(output, name).as_struct().clone().into_parts();
    RecordBatch::try_new(arrow_schema::Schema::new(fields).into(), arrays).unwrap()
}

#[test]
fn c4_edits_the_text_in_place_and_drops_by_rule() {
    let rows = [Some(PAGE), Some("Too few. Of them."), Some("Some lorem ipsum here."), None];
    let (report, output) = run(&rows, &[json!({"rules": ["c4"], "name": "web"})]);
    assert_eq!(report["rows_dropped"], json!({"web.too_few_sentences": 2, "web.lorem_ipsum": 1}));
    assert_eq!((output.num_columns(), string_rows(&output, "text")), (2, vec![Some(EDITED.to_owned())]));
}

#[test]
fn with_output_the_input_stays_and_later_stages_read_either() {
    let tokenizer = repository("sample-data/tokenizer.json");
    let tokenize = |input: &str| json!({"op": "tokenize", "input": input, "output": "ids", "tokenizer": tokenizer});
    let (_, output) = run(&[Some(PAGE)], &[json!({"rules": ["c4"], "output": "clean"}), tokenize("clean")]);
    assert_eq!(string_rows(&output, "text"), texts([Some(PAGE)]));
    let (_, in_place) = run(&[Some(PAGE)], &[json!({"rules": ["c4"]}), tokenize("text")]);
    let (_, expected) = run(&[Some(EDITED)], &[tokenize("text")]);
    assert_eq!(column(&output, "ids"), column(&expected, "ids"));
    assert_eq!(in_place, expected);
}

#[test]
fn a_flagged_row_is_edited_only_if_it_got_through_c4() {
    let repeated = format!("{PAGE}{PAGE}");
    let rows = [Some(&repeated[..]), Some("Menu\nIt is short."), Some(PAGE), Some(""), None];
    let rules = ["gopher_repetition", "c4", "gopher_quality"];
    let (report, output) =
        run(&rows, &[json!({"rules": rules, "flag": "why", "gopher_repetition": {"top_n_grams": false}})]);
    let reasons = ["dup_line_frac", "too_few_sentences", "gopher_short_doc", "empty", "empty"];
    assert_eq!(string_rows(&output, "why"), reasons.map(|rule| Some(format!("quality.{rule}"))));
    assert_eq!(string_rows(&output, "text"), texts([rows[0], rows[1], Some(EDITED), Some(""), None]));
    assert_eq!(report["rows_out"], 5);
}

#[test]
fn signals_are_all_measured_after_a_rule_fails() {
    let rows = [Some("the café #1...\n- the café\n- the café"), Some(" "), None];
    let (_, output) =
        run(&rows, &side_by_side(&[json!({"rules": ["gopher_repetition", "gopher_quality", "fineweb"]})]));
    assert_eq!(string_rows(&output, "why0")[0].as_deref(), Some("quality.dup_line_frac"));
    assert!(column(&output, "signals0").is_null(2));
    let signals = signals(&output, "signals0");
    // The text has 36 characters, and the 11 words: the café # 1 ... - the café - the café
    let expected = [
        ("dup_line_char_frac", 10.0 / 36.0),
        ("top_2_gram", 3.0 * 8.0 / 36.0),
        ("avg_word_length", 22.0 / 7.0),
        ("ellipsis_word_ratio", 1.0 / 11.0),
        ("bullet_lines_ratio", 2.0 / 3.0),
        ("alpha_words_ratio", 6.0 / 11.0),
        ("char_dup_ratio", 10.0 / 34.0),
        ("list_ratio", 2.0 / 11.0),
    ];
    for (name, value) in expected {
        assert_eq!(scalar_rows::<Float64Type>(&signals, name)[0], Some(value), "{name}");
    }
    assert_eq!(scalar_rows::<Int32Type>(&signals, "doc_words"), [Some(7), Some(0), None]);
    assert_eq!(scalar_rows::<Float64Type>(&signals, "avg_word_length")[1], None);
}

#[test]
fn settings_that_mean_the_same_can_resume_each_others_output() {
    let scratch = with_rows(&[Some(PAGE)]);
    let with =
        |settings: Value| scratch.run(&pipeline(&[json!({"rules": ["gopher_quality"], "gopher_quality": settings})]));
    with(json!({"min_doc_words": false})).succeeds();
    with(json!({"min_doc_words": 0, "max_avg_word_length": 10.0, "language": "en"})).succeeds();
    for other in [json!({}), json!({"min_doc_words": 0, "stop_words": ["a", "b"]})] {
        with(other).fails(2).says(&["a different pipeline"]);
    }
}

/// Work that grows faster than the row would not finish.
#[test]
#[ignore = "needs time, or an optimised build in ROCPIPE_TEST_BINARY"]
fn huge_and_repetitive_rows_are_measured() {
    let words = "word ".repeat(1_000_000);
    let numbered: String =
        (0..1_200_000).map(|n| format!("Line number {n:07} is the only one to have that text.\n")).collect();
    let marks = [".", "(", "a-", "a.", "[", "[1]", "\n", ". ,", "'s"].map(|mark| mark.repeat(500_000));
    let rows: Vec<_> = [&words, &numbered].into_iter().chain(&marks).map(|text| Some(text.as_str())).collect();
    let c4 = json!({"filter_no_terminal_punct": false, "max_word_length": false, "min_words_per_line": false});
    let stage = json!({"rules": ALL_SETS, "c4": c4});
    assert!(numbered.len() >= 64_000_000);

    let signals = signals(&run(&rows, &side_by_side(&[stage])).1, "signals0");
    assert_eq!(scalar_rows::<Int32Type>(&signals, "doc_words")[..2], [Some(1_000_000), Some(13_200_000)]);
    assert_eq!(scalar_rows::<Int32Type>(&signals, "num_sentences")[..2], [Some(1), Some(1_200_000)]);
    // The scan passes the first word, and then skips 199,999 repeats of five.
    let repeated = scalar_rows::<Float64Type>(&signals, "duplicated_5_n_grams")[0];
    assert_eq!(repeated, Some(199_999.0 * 20.0 / 5_000_000.0));
}

#[test]
#[ignore = "needs Python, and an optimised build"]
fn long_rows_take_turns_to_stay_within_the_budget() {
    let scratch = with_rows(&[Some(repeated_numbers(700_000))]);
    for copy in 0..4 {
        scratch.write(&format!("in/{copy}.parquet"), std::fs::read(scratch.path("in.parquet")).unwrap());
    }
    scratch.write("pipeline.toml", pipeline(&[json!({"rules": ["gopher_repetition"]})]));
    let peak = scratch.peak_bytes(&["--input", "in", "--memory", "192MiB", "--threads", "3"]);
    assert!(peak < 211 << 20, "{} MiB", peak >> 20);
}
