//! What `rocpipe inspect` shows of a `dedup` stage.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::ops::Range;

use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use crate::support::Scratch;
use crate::support::data::{string_rows, strings, table};
use crate::support::hub::Hub;

const DEDUP: &str = "[[stage]]\nop = 'dedup'\ninput = 'text'\n";
const EXACT: &str = "[[stage]]\nop = 'dedup'\ninput = 'text'\nmethod = 'exact'\n";

fn run(scratch: &Scratch, input_keys: &str, stages: &[&str]) {
    let pipeline = format!("output.path = 'out'\n[input]\npath = 'in'\n{input_keys}\n{}", stages.concat());
    scratch.run(&pipeline).afresh().succeeds();
}

fn duplicates(scratch: &Scratch, args: &[&str]) -> Value {
    scratch.rocpipe(&["inspect", "out", "--json"]).args(args).succeeds().json()["duplicates"].take()
}

/// Checks the terminal's report, in which consecutive spaces count as one.
#[track_caller]
fn assert_shows(scratch: &Scratch, parts: &[&str]) {
    let report = scratch.rocpipe(&["inspect", "out"]).succeeds().stdout;
    let report = report.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    parts.iter().for_each(|part| assert!(report.contains(part), "expected {part:?} in:\n{report}"));
}

fn write_lines(scratch: &Scratch, name: &str, rows: impl IntoIterator<Item = Value>) {
    scratch.write(name, rows.into_iter().map(|row| format!("{row}\n")).collect::<String>());
}

fn write_texts(scratch: &Scratch, name: &str, texts: &[impl AsRef<str>]) {
    write_lines(scratch, name, texts.iter().map(|text| json!({ "text": text.as_ref() })));
}

/// 80 words that no other document has.
fn document(number: usize) -> String {
    Vec::from_iter((0..80).map(|word| format!("é{number}x{word}"))).join(" ")
}

/// Clusters of many sizes, shuffled over Parquet row groups and a JSON Lines file. Returns each file's rows.
fn corpus(scratch: &Scratch) -> BTreeMap<&'static str, Vec<String>> {
    let sizes = [1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 4, 5, 8, 9, 40];
    let copy = |number, copy: usize| document(number).replace(&format!("x{} ", 30 + copy % 7), "y ");
    let clusters = sizes.into_iter().enumerate();
    let mut texts: Vec<String> = clusters.flat_map(|(number, size)| (0..size).map(move |n| copy(number, n))).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut texts);
    let rest = texts.split_off(45);
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(4)).build();
    scratch.write_parquet_with("in/a/x.parquet", &table(vec![("text", strings(texts.iter().map(Some)))]), properties);
    write_texts(scratch, "in/b/x.jsonl", &rest);
    BTreeMap::from([("a/x.parquet", texts), ("b/x.jsonl", rest)])
}

#[test]
fn the_sizes_are_those_of_the_cluster_column() {
    let scratch = Scratch::new();
    corpus(&scratch);
    run(&scratch, "", &[DEDUP, "flag = 'duplicate'\ncluster = 'cluster'\n"]);
    let mut sizes: BTreeMap<Option<String>, u64> = BTreeMap::new();
    for file in scratch.files("out/data") {
        for cluster in string_rows(&scratch.read_parquet(format!("out/data/{file}")), "cluster") {
            *sizes.entry(cluster).or_default() += 1;
        }
    }
    let class = |(min, max): (u64, u64)| {
        let within: Vec<u64> = sizes.values().copied().filter(|size| (min..=max).contains(size)).collect();
        json!({ "min_size": min, "max_size": max, "clusters": within.len(), "rows": within.iter().sum::<u64>() })
    };
    let found = &duplicates(&scratch, &[])[0];
    assert_eq!(found["sizes"], json!([(2, 2), (3, 4), (5, 8), (9, 16), (33, 64)].map(class)));
    assert_eq!(found["unique_rows"], class((1, 1))["rows"]);
    assert_eq!([&found["rows"], &found["duplicates"], &found["largest_size"]], [82, 82 - sizes.len(), 40]);
    assert_eq!(Vec::from_iter(found["examples"].as_array().unwrap().iter().map(|pair| &pair["size"]))[..2], [40, 2]);
    assert_shows(&scratch, &["duplicates 67 (81.7%)", "\n 2 rows 4 8 4 █", "\n 5 to 8 rows 2 13 11 █"]);
    assert_eq!(duplicates(&scratch, &["--rows", "0"])[0]["examples"], json!([]));
}

#[test]
fn each_pair_has_its_rows_text_similarity_and_first_difference() {
    let scratch = Scratch::new();
    let files = corpus(&scratch);
    run(&scratch, "", &[DEDUP, "ngram = 3\n"]);
    let pairs = duplicates(&scratch, &["--rows", "99"])[0]["examples"].take();
    // Of the four clusters of two rows, three have an example.
    assert_eq!(pairs.as_array().unwrap().len(), 9);
    for pair in pairs.as_array().unwrap() {
        let rows = [&pair["kept"], &pair["duplicate"]];
        let texts = rows.map(|row| &files[row["file"].as_str().unwrap()][row["row"].as_u64().unwrap() as usize]);
        let shingles =
            |text: &String| Vec::from_iter(text.split(' ')).windows(3).map(|words| words.join(" ")).collect();
        let [a, b]: [HashSet<String>; 2] = texts.map(shingles);
        let expected = a.intersection(&b).count() as f64 / a.union(&b).count() as f64;
        assert!((pair["similarity"].as_f64().unwrap() - expected).abs() < 1e-9, "{pair}");
        let difference = texts[0].chars().zip(texts[1].chars()).position(|(a, b)| a != b);
        assert_eq!(json!([pair["first_difference"], pair["equal"]]), json!([difference, difference.is_none()]));
        for (row, text) in rows.into_iter().zip(texts) {
            let part = |from: usize, chars| text.chars().skip(from).take(chars).collect::<String>();
            assert_eq!(row["start"], part(0, 160) + "…");
            let around = |at| json!({ "shared": format!("…{}", part(at - 30, 30)), "own": part(at, 70) + "…" });
            assert_eq!(row["at_difference"], json!(difference.map(around)));
        }
    }
}

#[test]
fn short_rows_and_rows_without_words_are_compared_as_the_stage_does() {
    let scratch = Scratch::new();
    // The last two first differ within a character, whose first byte they share.
    write_texts(&scratch, "in/a.jsonl", &["", "", "Two words", "two, WORDS", "café", "cafÉ"]);
    run(&scratch, "", &[DEDUP]);
    let pairs = duplicates(&scratch, &[])[0]["examples"].take();
    let found = [0, 1, 2].map(|index| json!([pairs[index]["similarity"], pairs[index]["first_difference"]]));
    assert_eq!(json!(found), json!([[1.0, null], [1.0, 0], [1.0, 3]]));
    assert_shows(&scratch, &["likeness equal\n", "both have café\n kept caf│é\n duplicate caf│É\n"]);
}

#[test]
fn the_ends_of_a_chain_are_said_to_be_joined_through_others_and_show_what_they_share() {
    let scratch = Scratch::new();
    let words = |range: Range<usize>| Vec::from_iter(range.map(|word| format!("w{word}"))).join(", ");
    let starts = [0, 90].into_iter().chain(1..90);
    write_texts(&scratch, "in/a.jsonl", &Vec::from_iter(starts.map(|start| words(start..start + 100))));
    run(&scratch, "", &[DEDUP]);
    // Each has 96 shingles, and they share 6.
    let likeness = "similarity 3.2%; first difference after 1 character; perhaps joined only through other rows\n";
    assert_shows(&scratch, &["cluster of 91", likeness, &format!("both have {}\n", words(90..100))]);
}

#[test]
fn rows_are_numbered_as_in_the_job_in_a_large_row_group_and_after_bad_lines() {
    let scratch = Scratch::new();
    let text = |row: usize| format!("{row} {}", "-".repeat(1000));
    let properties = WriterProperties::builder().set_dictionary_enabled(false).set_data_page_size_limit(50_000);
    let rows = table(vec![("text", strings((0..2000).map(|row| Some(text(row)))))]);
    scratch.write_parquet_with("in/a.parquet", &rows, properties.build());
    let line = |row| json!({ "text": text(row) });
    scratch.write("in/b.jsonl", format!("\u{feff}{}\r\n\r\nnot JSON\r\n{{}}\r\n{}", line(5000), line(1777)));
    run(&scratch, "on_error = 'skip'", &[EXACT]);
    assert_shows(&scratch, &["kept a.parquet, row 1777; duplicate b.jsonl, row 3\n likeness equal\n both 1777 --"]);
}

#[test]
fn inputs_on_the_hub_are_quoted_until_they_change() {
    let (hub, scratch) = (Hub::start(), Scratch::new());
    let commit = |text: &str| {
        hub.commit("datasets/org/open", "main", &[("a.jsonl", format!("{}\n", json!({ "text": text })).repeat(2))])
    };
    commit("one");
    let pipeline = format!("input.path = 'hf://datasets/org/open'\noutput.path = 'out'\n{EXACT}");
    scratch.run(&pipeline).envs(hub.environment(&scratch)).succeeds();
    let report = || scratch.rocpipe(&["inspect", "out", "--json"]).envs(hub.environment(&scratch)).succeeds().json();
    let kept = || report()["duplicates"][0]["examples"][0]["kept"].take();
    assert_eq!(kept()["start"], "one");
    commit("two");
    assert_eq!(kept()["not_shown"], "hf://datasets/org/open/a.jsonl has changed since the job read it");
}

#[test]
fn the_text_is_found_through_renames_structs_and_pinned_types() {
    let scratch = Scratch::new();
    let row = |id: u32| json!({ "text": format!("decoy {id}"), "body": "same", "meta": { "title": "title" }, "n": 12 });
    write_lines(&scratch, "in/a.jsonl", [row(0), row(1)]);
    for (keys, column, text) in [
        ("rename = { body = 'text', text = 'old' }", "'text'", "same"),
        ("rename = { meta = 'about' }", "'about.title'", "title"),
        ("types = { n = 'string' }", "'n'", "12"),
    ] {
        run(&scratch, keys, &[&EXACT.replace("'text'", column)]);
        assert_shows(
            &scratch,
            &[&format!("kept a.jsonl, row 0; duplicate a.jsonl, row 1\n likeness equal\n both {text}\n")],
        );
    }
}

#[test]
fn text_that_a_stage_changed_is_said_to_be_as_read() {
    let scratch = Scratch::new();
    write_lines(
        &scratch,
        "in/a.jsonl",
        ["a b c d e f 1", "a b c d e f 2"].map(|text| json!({ "url": "u", "text": text })),
    );
    let compute = |output, sql| format!("[[stage]]\nop = 'compute'\noutput = '{output}'\nexpression = \"{sql}\"\n");
    run(&scratch, "", &[&compute("text", "url || substr(text, 1, 11)"), DEDUP]);
    assert_shows(&scratch, &["`text` as read, before stage 1 edited it", "similarity 50.0% as read", "f │1\n"]);

    let by_key = EXACT.replace("'text'", "'key'");
    run(&scratch, "", &[&compute("key", "substr(text, 1, 11)"), &by_key]);
    assert_shows(&scratch, &["`text` as read, before stage 1 made `key`", "likeness first difference after 12"]);
    run(&scratch, "", &[&compute("key", "url || substr(text, 1, 11)"), &by_key]);
    assert_shows(&scratch, &["kept, not shown an earlier stage made `key`, and not from one text column"]);
}

#[test]
fn an_input_that_has_changed_or_gone_is_named_and_not_quoted() {
    let scratch = Scratch::new();
    write_texts(&scratch, "in/a.jsonl", &["one"]);
    write_texts(&scratch, "in/b.jsonl", &["one"]);
    run(&scratch, "", &[DEDUP]);
    // The inputs are found from another working folder too.
    let moved = scratch.rocpipe(&["inspect", "data", "--json"]).current_dir(scratch.path("out")).succeeds().json();
    assert_eq!(moved["duplicates"][0]["examples"][0]["equal"], true);

    write_texts(&scratch, "in/b.jsonl", &["another"]);
    assert_shows(
        &scratch,
        &["duplicate b.jsonl, row 0\n kept one\n duplicate, not shown /", "b.jsonl has changed since"],
    );
    fs::remove_file(scratch.path("in/a.jsonl")).unwrap();
    let pair = duplicates(&scratch, &[])[0]["examples"][0].take();
    assert!(pair["kept"]["not_shown"].as_str().unwrap().ends_with("in/a.jsonl is gone"), "{pair}");
    assert_eq!([&pair["kept"]["start"], &pair["duplicate"]["start"], &pair["similarity"]], [&Value::Null; 3]);
}

#[test]
fn a_row_deep_in_a_stream_is_read_only_on_request() {
    let scratch = Scratch::new();
    let padding = "x".repeat(1 << 20);
    let lines: String =
        (0..68).map(|row| format!("{{\"text\":\"{}\",\"padding\":\"{padding}\"}}\n", row % 67)).collect();
    scratch.write("in/a.jsonl.zst", zstd::encode_all(lines.as_bytes(), 1).unwrap());
    scratch.run(&format!("input.path = 'in'\noutput = {{ path = 'out', columns = ['text'] }}\n{EXACT}")).succeeds();
    assert_shows(&scratch, &["row 67\n kept 0\n duplicate, not shown it is over 64 MiB into its file; --all"]);
    assert_eq!(duplicates(&scratch, &["--all"])[0]["examples"][0]["duplicate"]["start"], "0");
}

#[test]
fn each_stage_has_its_report_and_earlier_outputs_are_counted_apart() {
    let scratch = Scratch::new();
    write_texts(&scratch, "in/a.jsonl", &["old"]);
    run(&scratch, "", &[DEDUP]);
    assert_shows(&scratch, &["duplicates 0 (0.0%)\n\nColumns"]);
    fs::rename(scratch.path("out"), scratch.path("earlier")).unwrap();

    write_texts(&scratch, "in/a.jsonl", &["old", "Old", "new", "new", "New", "alone"]);
    run(&scratch, "", &[EXACT, DEDUP, "name = 'near'\nagainst = 'earlier'\n"]);
    let counts = |stage: &Value| {
        json!(["rows", "unique_rows", "duplicates", "duplicates_of_earlier_outputs"].map(|it| &stage[it]))
    };
    let found = duplicates(&scratch, &[]);
    assert_eq!([counts(&found[0]), counts(&found[1])], [json!([6, 4, 1, 0]), json!([5, 1, 3, 2])]);
    assert_shows(&scratch, &["found by stage 1 (dedup)", "what in stage 2 (near)", "of earlier outputs 2 (40.0%)"]);

    write_texts(&scratch, "in/b.jsonl", &["late"]);
    scratch.rocpipe(&["run", "pipeline.toml", "--device", "cpu", "--pass", "sign"]).succeeds();
    assert_shows(&scratch, &["The duplicates of stage 1 are not known yet"]);
}

#[test]
fn the_rows_and_their_files_names_stay_text() {
    let scratch = Scratch::new();
    write_texts(&scratch, "in/<i>\u{1b}.jsonl", &["<script>\u{1b}[2J<b>\u{202e}", "<script>\u{1b}[2J</b>\u{202e}"]);
    run(&scratch, "", &[DEDUP]);
    let terminal = scratch.rocpipe(&["inspect", "out", "--html", "page.html"]).succeeds().stdout;
    let page = fs::read_to_string(scratch.path("page.html")).unwrap();
    assert!(terminal.contains("[2J<│/b>") && page.contains("[2J&lt;<mark class=\"own\">/b&gt;"), "{terminal}{page}");
    assert!(!terminal.contains(['\u{1b}', '\u{202e}']) && !page.contains(['\u{1b}', '\u{202e}']));
    assert!(["<script", "<i>", "<b>", "</b>"].iter().all(|tag| !page.contains(tag)));
}
