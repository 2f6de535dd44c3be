//! `decontaminate`, on the CPU and on the double, against a plain set of n-grams.

mod benchmarks;
mod oracle;
mod real;

use std::ops::Range;

use fastrand::Rng;
use serde_json::{Value, json};

use self::oracle::Oracle;
use crate::gpu::double;
use crate::support::data::{row_numbers, string_rows, strings, table};
use crate::support::{Rocpipe, Scratch};

/// Distinct words: "w3 w4 w5".
fn words(numbers: Range<usize>) -> String {
    Vec::from_iter(numbers.map(|number| format!("w{number}"))).join(" ")
}

fn json_lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

fn pipeline(keys: &str) -> String {
    format!("input.path = 'in.parquet'\noutput.path = 'out'\n[[stage]]\nop = 'decontaminate'\ninput = 'text'\n{keys}")
}

fn write_corpus<S: AsRef<str>>(scratch: &Scratch, rows: &[Option<S>]) {
    let text = strings(rows.iter().map(Option::as_ref));
    scratch.write_parquet("in.parquet", &table(vec![("n", row_numbers(rows.len())), ("text", text)]));
}

/// The pipeline on each back end, by name.
fn back_ends(scratch: &Scratch, pipeline: &str) -> Vec<(String, Rocpipe)> {
    let on = |device: &str| scratch.run_on(device, pipeline).afresh();
    let mut all = vec![("the CPU".to_owned(), on("cpu"))];
    all.extend([32, 64].map(|wave| (format!("waves of {wave}"), on("hip").envs(double::environment(wave)))));
    all.extend(std::env::var("ROCPIPE_TEST_DEVICE").map(|device| (device.clone(), on(&device))));
    all
}

/// Flags the rows of `in.parquet` on every back end, and compares their reasons with `expected`.
#[track_caller]
fn assert_reasons(scratch: &Scratch, keys: &str, expected: &[Option<String>]) {
    for (back_end, run) in back_ends(scratch, &pipeline(&format!("flag = 'why'\n{keys}"))) {
        let report = run.succeeds().json();
        assert_eq!(report["stages"][0]["device"] == "cpu", back_end == "the CPU");
        let found = string_rows(&scratch.read_parquet("out/data/in.parquet"), "why");
        assert_eq!(found.len(), expected.len());
        for (row, (found, expected)) in found.iter().zip(expected).enumerate() {
            assert_eq!(found, expected, "row {row} on {back_end}, with {keys}");
        }
    }
}

fn reasons(files: &[&str]) -> Vec<Option<String>> {
    files.iter().map(|file| (!file.is_empty()).then(|| format!("decontaminate.{file}"))).collect()
}

#[test]
fn a_row_needs_a_whole_ngram_or_a_whole_short_item() {
    let scratch = Scratch::new();
    let rows = [(0..20, 20..21), (30..38, 40..60), (70..75, 75..79), (80..87, 0..0)];
    scratch.write("b.jsonl", json_lines(rows.map(|(q, a)| json!({ "q": words(q), "a": words(a) }))));
    let cases = [
        (words(3..16), true),
        (words(3..15), false),
        (format!("Say: {}!", words(0..13).to_uppercase().replace(' ', ",\n— ")), true),
        (format!("{} x {}", words(0..7), words(7..14)), false),
        (format!("x{}", words(0..13)), false),
        // These two are in the join alone.
        (words(8..21), true),
        (words(70..79), true),
        (words(70..78), false),
        (words(29..39), true),
        (words(31..38), false),
        (words(80..87), false),
        // An n-gram never spans two rows, of the benchmark or of the corpus.
        (format!("{} {}", words(15..21), words(30..37)), false),
        (words(0..6), false),
        (words(6..13), false),
        (String::new(), false),
    ];
    write_corpus(&scratch, &Vec::from_iter(cases.iter().map(|(text, _)| Some(text)).chain([None])));
    let files = cases.iter().map(|(_, is_found)| if *is_found { "b.jsonl" } else { "" }).chain([""]);
    assert_reasons(&scratch, "against = 'b.jsonl'\ncolumns = ['q', 'a']", &reasons(&Vec::from_iter(files)));
}

/// With so few words, rows match by chance, and often in several files.
#[test]
fn random_text_gives_the_verdicts_of_a_plain_set() {
    const WORDS: [[&str; 2]; 3] = [["Straße", "STRAßE"], ["語", "語"], ["οδός𐐨", "ΟΔΌΣ𐐀"]];
    for (ngram, seed) in [(13, 1), (6, 2), (40, 3)] {
        let (scratch, mut random, mut oracle) = (Scratch::new(), Rng::with_seed(seed), Oracle::new(ngram));
        let mut text = |most: usize| -> String {
            let word = |_| [WORDS[random.usize(..3)][random.usize(..2)], [" ", "。", "-😀"][random.usize(..3)]];
            (0..most).flat_map(word).collect()
        };
        for file in ["a/z.jsonl", "b.jsonl", "c.jsonl"] {
            let rows: Vec<_> = (0..ngram + 3).map(|len| [text(len), text(len % 10)]).collect();
            rows.iter().for_each(|[q, a]| oracle.add_row(file, &[q, a]));
            scratch.write(&format!("evals/{file}"), json_lines(rows.iter().map(|[q, a]| json!({ "q": q, "a": a }))));
        }
        let rows: Vec<_> = (0..120).map(|row| Some(text(row * if ngram < 8 { 1 } else { 4 } / 2))).collect();
        write_corpus(&scratch, &rows);
        let expected: Vec<_> = rows.iter().flatten().map(|text| oracle.reason(text)).collect();
        assert_eq!(std::collections::HashSet::<_>::from_iter(&expected).len(), 4, "each reason occurs");
        assert_reasons(&scratch, &format!("against = 'evals'\ncolumns = ['q', 'a']\nngram = {ngram}"), &expected);
    }
}

#[test]
fn dropped_rows_are_counted_by_file_and_earlier_drops_are_left_alone() {
    let scratch = Scratch::new();
    scratch.write("evals/a.jsonl", json_lines([json!({ "q": words(0..13) })]));
    scratch.write("evals/b.jsonl", json_lines([json!({ "q": words(20..33) })]));
    write_corpus(&scratch, &[0..13, 0..40, 20..40, 19..33, 1..30].map(|numbers| Some(words(numbers))));
    let first = "[[stage]]\nop = 'filter'\ncolumn = 'n'\nmin = 1\n[[stage]]";
    for (_, run) in back_ends(&scratch, &pipeline("against = 'evals'\nname = 'leak'").replace("[[stage]]", first)) {
        let report = run.succeeds().json();
        assert_eq!(report["rows_dropped"], json!({ "filter": 1, "leak.a.jsonl": 1, "leak.b.jsonl": 2 }));
        assert_eq!(string_rows(&scratch.read_parquet("out/data/in.parquet"), "text"), [Some(words(1..30))]);
    }
}

/// The CPU takes a long row in parts of 64 KiB.
#[test]
fn an_item_is_found_at_every_place_around_the_end_of_a_part() {
    let scratch = Scratch::new();
    let item = "é b ć d 語 f g h i j k l mm";
    scratch.write("b.jsonl", json_lines([json!({ "q": item })]));
    let rows: Vec<_> = (0..=item.len()).map(|before| Some(".".repeat((64 << 10) - before) + item)).collect();
    write_corpus(&scratch, &rows);
    let report = scratch.run(&pipeline("against = 'b.jsonl'")).succeeds().json();
    assert_eq!(report["rows_dropped"]["decontaminate.b.jsonl"], rows.len());
}

/// Work that grew as the square of these sizes would never end.
fn assert_repeats_and_long_words_are_judged(count: usize) {
    let scratch = Scratch::new();
    let (long_word, end) = ("Ab".repeat(2 * count), words(0..7));
    let items = ["a ".repeat(count), format!("{long_word} {end}"), "b ".repeat(12) + "c"];
    for (file, item) in ["a", "b", "c"].iter().zip(items) {
        scratch.write(&format!("evals/{file}.jsonl"), json_lines([json!({ "q": item })]));
    }
    let rows = [
        "a ".repeat(count),
        format!("x {} {end}", long_word.to_lowercase()),
        format!("x b{} {end}", &long_word[1..]),
        "b ".repeat(count),
        "b ".repeat(count) + "c",
    ];
    write_corpus(&scratch, &rows.map(Some));
    assert_reasons(&scratch, "against = 'evals'", &reasons(&["a.jsonl", "b.jsonl", "", "", "c.jsonl"]));
}

#[test]
fn repeats_and_long_words_are_judged() {
    assert_repeats_and_long_words_are_judged(5000);
}

#[test]
#[ignore = "is slow without an optimised binary in ROCPIPE_TEST_BINARY"]
fn a_million_equal_words_take_linear_time() {
    assert_repeats_and_long_words_are_judged(1_000_000);
}

#[test]
#[ignore = "is slow without an optimised binary in ROCPIPE_TEST_BINARY"]
fn an_item_is_found_at_the_end_of_a_64_mb_row() {
    let scratch = Scratch::new();
    scratch.write("b.jsonl", json_lines([json!({ "q": words(0..13) })]));
    let almost = words(0..12) + " ";
    write_corpus(&scratch, &[Some(almost.repeat(64_000_000 / almost.len()) + "w12")]);
    assert_eq!(scratch.run(&pipeline("against = 'b.jsonl'")).succeeds().json()["rows_out"], 0);
}
