//! JSON that is not one object a line, xz and bzip2, and the formats that are refused by name.

use std::io::Read;

use serde_json::{Value, json};

use super::pipeline;
use crate::support::Scratch;
use crate::support::data::{strings, table};

const COPY: &str = "[input]\npath = 'in'\n[output]\npath = 'out'\n";
const SKIP: &str = "[input]\npath = 'in'\non_error = 'skip'\n[output]\npath = 'out'\n";

fn read_all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn xz(text: &[u8]) -> Vec<u8> {
    read_all(liblzma::read::XzEncoder::new(text, 0))
}

fn bz2(text: &[u8]) -> Vec<u8> {
    read_all(bzip2::read::BzEncoder::new(text, bzip2::Compression::fast()))
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

/// Texts that look like the JSON around them. A few are longer than one read.
fn texts(rows: usize) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = |row: usize| {
        let len = if row % 1000 == 999 { 50_000 } else { random.usize(..200) };
        (0..len).map(|_| ["a", "é😀", "\"", "\\", "},\n{", "]"][random.usize(..6)]).collect()
    };
    (0..rows).map(&mut text).collect()
}

fn objects(texts: &[String]) -> Vec<Value> {
    texts.iter().map(|text| json!({ "text": text })).collect()
}

fn joined(rows: &[Value], separator: &str) -> String {
    rows.iter().map(Value::to_string).collect::<Vec<_>>().join(separator)
}

#[track_caller]
fn assert_texts<S: AsRef<str>>(scratch: &Scratch, stem: &str, texts: &[S]) {
    let expected = table(vec![("text", strings(texts.iter().map(Some)))]);
    assert!(scratch.read_parquet(format!("out/data/{stem}.parquet")).columns() == expected.columns(), "{stem}");
}

#[test]
fn every_layout_and_compression_gives_the_same_rows() {
    // More than the reader looks at to tell the layout.
    let texts = texts(3500);
    let rows = objects(&texts);
    let (one_line, indented) = (json!(rows).to_string(), format!("{:#}\n", json!(rows)));
    let lines = joined(&rows, "\n");
    let (head, tail) = lines.as_bytes().split_at(1001);
    let files: [(&str, Vec<u8>); 12] = [
        ("one_line.json", one_line.clone().into()),
        ("indented.json", indented.clone().into()),
        ("by_line.json", format!("[\n{}\n]", joined(&rows, ",\n")).into()),
        ("leading_commas.json", format!("[{}]", joined(&rows, "\n,")).into()),
        ("jq.json", rows.iter().map(|row| format!("{row:#}\n")).collect::<String>().into()),
        ("windows.json", format!("\u{feff}{}\x1a", indented.replace('\n', "\r\n")).into()),
        ("utf16_marked.json", utf16(&format!("\u{feff}{indented}"), u16::to_le_bytes)),
        ("utf16.json", utf16(&one_line, u16::to_be_bytes)),
        ("zstd.json.zst", zstd::encode_all(one_line.as_bytes(), 1).unwrap()),
        ("xz_array.json.xz", xz(indented.as_bytes())),
        // Streams may be padded with zeros.
        ("xz_streams.jsonl.xz", [xz(head), vec![0; 4], xz(b""), xz(tail)].concat()),
        ("bzip2_streams.jsonl.bz2", [bz2(head), bz2(b""), bz2(tail)].concat()),
    ];
    for (name, bytes) in &files {
        let scratch = Scratch::new();
        scratch.write(&format!("in/{name}"), bytes);
        scratch.run(COPY).batch_bytes(70_000).succeeds();
        assert_texts(&scratch, name.split('.').next().unwrap(), &texts);
    }
}

#[test]
fn an_empty_array_has_no_rows_and_a_wrapped_one_has_one() {
    let scratch = Scratch::new();
    scratch.write("in/a.json", "[\n  {\n    \"text\": \"the tide\"\n  }\n]");
    scratch.write("in/b.json", "[]");
    scratch.write("in/c.json", "[\n]\n");
    assert_eq!(scratch.run(&pipeline("", "")).succeeds().json()["rows_out"], 1);

    let scratch = Scratch::new();
    scratch.write("in/a.json", format!("{:#}", json!({ "data": objects(&texts(3)) })));
    scratch.run(&pipeline("", "")).fails(2).says(&["no column `text`", "data"]);
    assert_eq!(scratch.run(COPY).succeeds().json()["rows_out"], 1);
}

#[test]
fn an_item_that_is_not_an_object_is_a_bad_row_at_its_line() {
    let scratch = Scratch::new();
    scratch.write("in/a.json", "[\n{\"text\":\n\"a\"},\n[1,\n2], null,\n{\"text\": tru},\n{\"text\": \"b\"}\n]");
    scratch.run(COPY).fails(1).says(&["a.json, line 4: it is an array, not a JSON object"]);
    assert_eq!(scratch.run(SKIP).afresh().succeeds().json()["rows_dropped"], json!({ "invalid_json": 3 }));
    assert_texts(&scratch, "a", &["a", "b"]);
}

#[test]
fn json_lines_with_a_bad_first_line_loses_only_that_line() {
    let scratch = Scratch::new();
    let long = format!("[{}1]", "1,".repeat(100_000));
    let firsts = ["[1]", "{", "[", "[{\"text\":\"x\"}]", "{\"text\":", &long];
    for (index, first) in firsts.iter().enumerate() {
        scratch.write(&format!("in/{index}.jsonl"), format!("{first}\n{}\n", joined(&objects(&texts(3)), "\n")));
    }
    assert_eq!(scratch.run(SKIP).succeeds().json()["rows_dropped"], json!({ "invalid_json": firsts.len() }));
    (0..firsts.len()).for_each(|index| assert_texts(&scratch, &index.to_string(), &texts(3)));
}

#[test]
fn a_damaged_file_is_unreadable_and_the_message_gives_the_place() {
    let large = format!("[\n{}", joined(&objects(&texts(3500)), ",\n"));
    let lines = joined(&objects(&texts(50)), "\n");
    let (xz, bz2) = (xz(lines.as_bytes()), bz2(lines.as_bytes()));
    let flipped = |bytes: &[u8]| [&bytes[..100], &[!bytes[100]], &bytes[101..]].concat();
    let files: [(&str, Vec<u8>, &str); 12] = [
        ("b.jsonl", large.clone().into(), "it is cut off: it ends at line 3501"),
        ("c.jsonl", br#"[{"text":"a"},"#.into(), "it is cut off: it ends at line 1, column 15, before the `]`"),
        ("d.jsonl", b"{\n \"text\": \"a\"\n}\n{\n".into(), "it is cut off: it ends at line 5, column 1, in the row"),
        ("e.jsonl", br#"[{"text":"a"} {}]"#.into(), "its JSON is malformed at line 1, column 15: expected `,` or `]`"),
        // Two lost quotes leave the brackets balanced.
        ("f.jsonl", br#"[{"text":"a},{"text":"b},{"text":"c"}]"#.into(), "its JSON is malformed at line 1, column 16"),
        ("g.jsonl", format!("{large}\n]\n[]").into(), "its JSON is malformed at line 3503, column 1: expected the end"),
        ("h.jsonl.xz", xz[..xz.len() - 1].into(), "it is cut off"),
        ("i.jsonl.xz", [&xz, &xz[..40]].concat(), "it is cut off"),
        ("j.jsonl.xz", flipped(&xz), "its compressed data is damaged"),
        ("k.jsonl.bz2", bz2[..bz2.len() - 1].into(), "it is cut off"),
        ("l.jsonl.bz2", [&bz2, &bz2[..40]].concat(), "it is cut off"),
        ("m.jsonl.bz2", flipped(&bz2), "its compressed data is damaged"),
    ];
    let scratch = Scratch::new();
    scratch.write("in/a.jsonl", &lines);
    for (name, bytes, _) in &files {
        scratch.write(&format!("in/{name}"), bytes);
    }
    let messages = files.map(|(name, _, cause)| format!("{name}: {cause}"));
    scratch.run(SKIP).batch_bytes(70_000).fails(1).says(&messages.each_ref().map(String::as_str));
    assert_eq!(scratch.files("out/data"), ["a.parquet"]);
}

#[test]
fn csv_and_warc_are_refused_with_the_way_out() {
    for (name, bytes, way_out) in [
        ("a.csv", b"id,text\n1,a\n".to_vec(), "CSV and TSV are not read; convert to Parquet"),
        ("a.TSV.bz2", bz2(b"id\ttext\n"), "CSV and TSV are not read; convert to Parquet"),
        ("a.warc.wet.xz", xz(b"WARC/1.0\r\n"), "WARC, WET and WAT are not read; extract"),
        ("a.jsonl.xz", xz(b"WARC/1.0\r\n"), "WARC, WET and WAT are not read; extract"),
    ] {
        let scratch = Scratch::new();
        scratch.write(name, bytes);
        scratch.run(&COPY.replace("'in'", &format!("'{name}'"))).fails(1).says(&[name, way_out]);
    }
}
