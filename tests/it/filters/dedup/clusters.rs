//! Which rows are joined, and which row of a cluster is kept.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int32Array};
use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit;
use fastrand::Rng;
use serde_json::{Value, json};

use super::plain::{self, Choice, Matches, assert_verdicts, overlap, same_bytes, same_words};
use super::{ANY_OVERLAP, SHOW, chain_link, dedup, ids, pipeline, read_rows, varied_text, write_rows};
use crate::support::Scratch;
use crate::support::data::{strings, table};

const FIRST: Choice = Choice::FIRST;
const EXACT: &str = "method = 'exact'";
const ONLY_VERDICTS: &str = "output.columns = ['id', 'duplicate', 'cluster', 'cluster_size']";

/// Each column has ties and nulls.
fn varied_rows(scratch: &Scratch, files: &[&str]) -> Vec<Value> {
    let mut random = Rng::with_seed(1);
    let mut row = |_| {
        let text = varied_text(&mut random);
        let mut one_of = |values: Value| random.choice(values.as_array().unwrap()).unwrap().clone();
        json!({
            "text": text,
            "int": one_of(json!([null, -300, -1, 0, 2, 256])),
            "float": one_of(json!([null, -1.5, -0.25, 0.5, 1e30])),
            "name": one_of(json!([null, "", "a", "ab", "B", "é"])),
            "meta": one_of(json!([null, { "day": null }, { "day": "2023-12-31" }, { "day": "2024-02-01" }])),
        })
    };
    write_rows(scratch, "in", files, (0..200).map(&mut row).collect())
}

/// Both methods, dropping and flagging.
fn assert_as_the_plain_loop(format: &str, part_bytes: &str, parts: usize) {
    let scratch = Scratch::new();
    let files = ["0-empty", "a", "b-empty", "c/a", "d", "empty"].map(|name| format!("{name}.{format}"));
    let rows = varied_rows(&scratch, &files.each_ref().map(String::as_str));
    for (method, matches) in [(EXACT, same_bytes as Matches), ("", same_words)] {
        let run = |keys| {
            let run = scratch.run(&pipeline(&[dedup(&[method, keys])], "")).env("ROCPIPE_PART_BYTES", part_bytes);
            (run.afresh().batch_bytes(2000).succeeds().json(), read_rows(&scratch, "out/data"))
        };
        let expected = plain::verdicts(&[], &rows, matches, FIRST);
        let kept = plain::kept(&rows, &expected);
        let (report, written) = run(SHOW);
        assert_verdicts(&written, &expected, method);
        assert_eq!(report["rows_flagged"], json!({ "dedup": rows.len() - kept.len() }));
        assert_eq!(report["files_done"], parts);

        let (report, written) = run("name = 'copy'");
        assert_eq!(ids(&written), ids(&kept));
        assert_eq!(report["rows_dropped"], json!({ "copy": rows.len() - kept.len() }));
        assert_eq!(report["stages"][0]["rows_null"], rows.iter().filter(|row| row["text"].is_null()).count());
    }
}

#[test]
fn duplicates_are_found_in_json_lines() {
    assert_as_the_plain_loop("jsonl", "1GiB", 6);
}

#[test]
fn duplicates_are_found_in_parquet_files_of_several_parts() {
    assert_as_the_plain_loop("parquet", "1", 12);
}

#[test]
fn chains_are_joined_in_any_order() {
    let (scratch, mut random) = (Scratch::new(), Rng::with_seed(2));
    let links = (0..200).map(|_| chain_link(random.u64(..120))).collect();
    let rows = write_rows(&scratch, "in", &["a.jsonl", "b.jsonl", "c.jsonl"], links);
    for choice in [FIRST, Choice { max: "link", ..FIRST }] {
        let expected = plain::verdicts(&[], &rows, overlap, choice);
        assert!(expected.iter().any(|verdict| verdict[3].as_u64() > Some(20)));
        scratch.run(&pipeline(&[dedup(&[ANY_OVERLAP, SHOW, &choice.keys()])], "")).afresh().succeeds();
        assert_verdicts(&read_rows(&scratch, "out/data"), &expected, &choice.keys());
    }
}

#[test]
fn keep_and_within_take_an_inputs_columns() {
    let choices = [
        Choice { max: "int", ..FIRST },
        Choice { min: "int", within: "name", ..FIRST },
        Choice { max: "float", within: "meta.day", ..FIRST },
        Choice { min: "float", within: "int", ..FIRST },
        Choice { max: "name", ..FIRST },
        Choice { min: "name", within: "crawl", ..FIRST },
        Choice { max: "meta.day", ..FIRST },
        Choice { max: "crawl", ..FIRST },
        Choice { max: "text", ..FIRST },
    ];
    for (format, first) in [("parquet", 0), ("jsonl", 1)] {
        let (scratch, files) = (Scratch::new(), ["1/a", "1/b", "2/a"].map(|file| format!("crawl={file}.{format}")));
        let mut rows = varied_rows(&scratch, &files.each_ref().map(String::as_str));
        rows.iter_mut().for_each(|row| row["crawl"] = json!(row["id"].as_str().unwrap()[6..7]));
        for choice in choices.into_iter().skip(first).step_by(2) {
            let pipeline = pipeline(&[dedup(&[SHOW, &choice.keys()])], "");
            scratch.run(&pipeline).afresh().batch_bytes(3000).succeeds();
            let expected = plain::verdicts(&[], &rows, same_words, choice);
            assert_verdicts(&read_rows(&scratch, "out/data"), &expected, &pipeline);
        }
    }
}

#[test]
fn keep_and_within_take_what_earlier_stages_made() {
    let scratch = Scratch::new();
    varied_rows(&scratch, &["a.parquet", "b.parquet"]);
    let stages = [
        "op = 'fasttext', input = 'text', output = 'language', model = 'sample-data/languages.bin'",
        "op = 'tokenize', input = 'text', output = 'ids', count = 'count', tokenizer = 'sample-data/tokenizer.json'",
        "op = 'embed', input = 'ids', output = 'vector', table = 'sample-data/embeddings.safetensors'",
        "op = 'gemm', input = 'vector', output = 'score', weights = 'sample-data/quality.safetensors'",
        "op = 'compute', output = 'is_big', expression = 'int > 0'",
        "op = 'compute', output = 'name', expression = 'lower(left(name, 1))'",
        "op = 'compute', output = 'day', expression = 'CAST(meta.day AS DATE)'",
    ];
    let columns = "'id', 'text', 'language', 'language_score', 'count', 'score', 'is_big', 'name', 'day'";
    scratch.run(&pipeline(&stages, &format!("output.columns = [{columns}]"))).succeeds();
    let rows = read_rows(&scratch, "out/data");
    for choice in [
        Choice { max: "language_score", within: "is_big", ..FIRST },
        Choice { min: "count", within: "language", ..FIRST },
        Choice { max: "score", within: "day", ..FIRST },
        Choice { min: "day", within: "name", ..FIRST },
    ] {
        let stage = dedup(&[SHOW, &choice.keys()]);
        scratch.run(&pipeline(&[&stages[..], &[&stage]].concat(), ONLY_VERDICTS)).afresh().succeeds();
        assert_verdicts(&read_rows(&scratch, "out/data"), &plain::verdicts(&[], &rows, same_words, choice), &stage);
    }
}

#[test]
fn keep_and_within_take_every_type_of_value() {
    let (scratch, mut random) = (Scratch::new(), Rng::with_seed(3));
    let mut draw = || Vec::from_iter((0..60).map(|_| random.choice([None, Some(0), Some(1)]).unwrap()));
    let (ranks, groups) = (draw(), draw());
    let row = |n: usize| json!({ "id": format!("a.parquet:{n}"), "text": "x".repeat(n % 7), "rank": ranks[n], "group": groups[n] });
    let rows = Vec::from_iter((0..60).map(row));
    let choice = Choice { max: "rank", within: "group", ..FIRST };
    let check = |rank: ArrayRef, group: ArrayRef| {
        let (case, column) = (rank.data_type().to_string(), |name| strings(rows.iter().map(|row| row[name].as_str())));
        let columns = vec![("id", column("id")), ("text", column("text")), ("rank", rank), ("group", group)];
        scratch.write_parquet("in/a.parquet", &table(columns));
        scratch.run(&pipeline(&[dedup(&[EXACT, SHOW, &choice.keys()])], ONLY_VERDICTS)).afresh().succeeds();
        assert_verdicts(&read_rows(&scratch, "out/data"), &plain::verdicts(&[], &rows, same_bytes, choice), &case);
    };
    let cast = |values: &[Option<i32>], types: &[DataType]| {
        let values: ArrayRef = Arc::new(Int32Array::from(values.to_vec()));
        types.iter().fold(values, |values, to| arrow_cast::cast(&values, to).unwrap())
    };
    let casts: [&[DataType]; 14] = [
        &[Boolean],
        &[Int8],
        &[UInt64],
        &[Float32, Float16],
        &[Decimal32(5, 2)],
        &[Decimal128(20, 3)],
        &[Decimal256(50, 3)],
        &[Date32],
        &[Date32, Date64],
        &[Int64, Timestamp(TimeUnit::Second, None)],
        &[Int64, Timestamp(TimeUnit::Nanosecond, Some("+02:00".into()))],
        &[LargeUtf8],
        &[Utf8View],
        &[Utf8, Dictionary(Box::new(Int8), Box::new(Utf8))],
    ];
    casts.iter().for_each(|types| check(cast(&ranks, types), cast(&groups, types)));
    let with_nan = ranks.iter().zip(0..).map(|(rank, n)| rank.map(f64::from).or((n % 2 == 0).then_some(f64::NAN)));
    check(Arc::new(Float64Array::from_iter(with_nan)), cast(&groups, &[Float64]));
}

#[test]
fn keep_and_within_follow_a_column_that_a_later_file_widens() {
    let (scratch, choice) = (Scratch::new(), Choice { max: "score", within: "group", ..FIRST });
    let rows = (0..40).map(|n| match n {
        38 => json!({ "text": "x", "score": 3.5, "group": 1 }),
        39 => json!({ "text": "x", "score": 1.5, "group": 0.5 }),
        n => json!({ "text": "x", "score": n % 4, "group": n % 3 }),
    });
    let files = ["a", "b", "c", "d"].map(|name| format!("{name}.jsonl"));
    let rows = write_rows(&scratch, "in", &files.each_ref().map(String::as_str), rows.collect());
    let pipeline = pipeline(&[dedup(&[SHOW, &choice.keys()])], ONLY_VERDICTS);
    let last = std::fs::read(scratch.path("in/d.jsonl")).unwrap();
    std::fs::remove_file(scratch.path("in/d.jsonl")).unwrap();
    scratch.run(&pipeline).args(["--pass", "sign"]).succeeds();
    scratch.write("in/d.jsonl", last);
    scratch.run(&pipeline).succeeds().says(&["widened"]);
    assert_verdicts(&read_rows(&scratch, "out/data"), &plain::verdicts(&[], &rows, same_bytes, choice), "widened");
}

#[test]
fn a_filter_between_two_stages_reads_the_first_ones_clusters() {
    let scratch = Scratch::new();
    let rows = varied_rows(&scratch, &["a.parquet", "b.parquet"]);
    let exact = plain::verdicts(&[], &rows, same_bytes, FIRST);
    let with_copies = rows.iter().zip(&exact).filter(|(_, verdict)| verdict[1].is_null() && verdict[3] != 3);
    let between = Vec::from_iter(
        with_copies.map(|(row, verdict)| json!({ "id": row["id"], "text": row["text"], "copies_size": verdict[3] })),
    );
    let choice = Choice { max: "copies_size", ..FIRST };
    let filter = "op = 'filter', where = 'copies_size <> 3'".to_owned();
    let stages = [dedup(&[EXACT, "cluster = 'copies'"]), filter, dedup(&[SHOW, &choice.keys()])];
    scratch.run(&pipeline(&stages, "")).batch_bytes(2000).succeeds();
    let written = read_rows(&scratch, "out/data");
    assert_verdicts(&written, &plain::verdicts(&[], &between, same_words, choice), "the second stage");
    for (row, expected) in written.iter().zip(&between) {
        assert_eq!((&row["copies"], &row["copies_size"]), (&row["id"], &expected["copies_size"]));
    }
}

#[test]
fn a_stage_that_no_row_reaches_finishes() {
    let scratch = Scratch::new();
    varied_rows(&scratch, &["a.parquet", "empty.parquet"]);
    let stages = ["op = 'filter', where = 'int > 999'", &dedup(&[SHOW, "keep.max = 'int'"]), &dedup(&[EXACT])];
    for (input, dropped) in [("in", json!({ "filter": 200 })), ("in/empty.parquet", json!({}))] {
        let report = scratch.run(&pipeline(&stages, "")).args(["--input", input]).afresh().succeeds().json();
        assert_eq!(json!([report["complete"], report["rows_dropped"]]), json!([true, dropped]));
        assert_eq!(scratch.read_parquet("out/data/empty.parquet").num_columns(), 9);
    }
}

#[test]
fn emoji_are_compared_by_their_bytes_and_both_zeros_are_one_group() {
    let scratch = Scratch::new();
    let rows = [("❤\u{fe0f}", 0.0), ("☠\u{fe0f}", 0.0), ("❤\u{fe0f}", -0.0), ("❤\u{fe0f}", 0.5)];
    write_rows(&scratch, "in", &["a.jsonl"], rows.map(|(text, group)| json!({"text": text, "group": group})).into());
    scratch.run(&pipeline(&[dedup(&["within = 'group'"])], "")).succeeds();
    assert_eq!(ids(&read_rows(&scratch, "out/data")), ["a.jsonl:0", "a.jsonl:1", "a.jsonl:3"]);
}
