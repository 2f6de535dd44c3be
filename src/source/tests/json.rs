//! JSON Lines as editors and exporters save it.

use std::collections::BTreeMap;
use std::io::Write;

use super::*;

const CLEAN: &str = "{\"id\":1,\"text\":\"héllo 😀\"}\n{\"id\":2}\n{\"text\":\"a\\nb\",\"id\":3}\n";

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn zstd(text: &[u8]) -> Vec<u8> {
    zstd::encode_all(text, 1).unwrap()
}

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

fn id_and_text() -> Vec<(&'static str, ReadAs)> {
    vec![("id", ReadAs::PassThrough), ("text", ReadAs::Text)]
}

#[test]
fn every_way_of_saving_gives_the_same_rows() {
    let (head, tail) = CLEAN.as_bytes().split_at(20);
    let marked = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    let variants: [Vec<u8>; 16] = [
        marked.clone().into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.replace('\n', "\n\u{feff}").into(),
        format!("\n \n{}", CLEAN.replace('\n', " \n\t\r\n\n")).into(),
        CLEAN.trim_end().into(),
        format!("{CLEAN}\x1a").into(),
        CLEAN.replace('é', "\\u00E9").replace('😀', "\\ud83d\\ude00").replace(':', " : ").into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(CLEAN, u16::to_le_bytes),
        utf16(CLEAN, u16::to_be_bytes),
        gzip(&utf16(&marked, u16::to_le_bytes)),
        gzip(marked.as_bytes()),
        [gzip(head), gzip(tail)].concat(),
        zstd(CLEAN.as_bytes()),
        [zstd(head), zstd(tail)].concat(),
    ];
    for (index, bytes) in variants.iter().enumerate() {
        let file = TestFile::new("a.jsonl", bytes);
        for target in [1, 60, ONE_BATCH] {
            let loaded = file.read(&file.plan(id_and_text()), target).unwrap();
            assert_eq!(&loaded.array(0), &array("Int64", "1 2 3"), "variant {index}");
            assert_eq!(loaded.texts(1), strings(&[Some("héllo 😀"), None, Some("a\nb")]), "variant {index}");
        }
    }
}

#[test]
fn malformed_utf16_makes_only_its_own_line_bad() {
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let with = |half: u16| [utf16("{\"text\":\"", unit), unit(half).into(), utf16("\"}\n", unit)].concat();
        let clean = utf16(CLEAN, unit);
        let bytes = [&clean[..], &with(0xd83d), &with(0xde00), &unit(0xd83d), &unit(0x0a), &clean, b"{"].concat();
        let loaded = TestFile::new("a.jsonl", bytes).read_as_first_input(id_and_text());
        assert_eq!(loaded.bad_rows(), [4, 5, 6, 10].map(|line| format!("line {line} invalid_utf8")));
        assert_eq!(loaded.texts(1)[6..9], strings(&[Some("héllo 😀"), None, Some("a\nb")]));
    }
}

#[test]
fn lines_longer_than_a_read_survive_every_cut() {
    let texts: Vec<_> = (0..12).map(|row| Some("a😀".repeat(row * 3001))).collect();
    let line = |text: &Option<String>| format!("{{\"id\":0,\"text\":\"{}\"}}\r\n\r\n", text.as_ref().unwrap());
    let lines: String = texts.iter().map(line).collect();
    for file in [TestFile::new("a.jsonl", &lines), TestFile::new("a.jsonl", utf16(&lines, u16::to_le_bytes))] {
        for target in [1, 100_000] {
            let loaded = file.read(&file.plan(id_and_text()), target).unwrap();
            assert!(loaded.texts(1) == texts);
            let numbers = loaded.0.iter().flat_map(|batch| batch.origin().lines.clone().unwrap());
            assert!(numbers.eq((1..24).step_by(2)));
        }
    }
}

#[test]
fn texts_among_bad_lines_are_those_of_serde_json_whichever_column_is_the_largest() {
    const PARTS: [&str; 8] = ["word ", "\\n", "\\\"", "\\\\", "é", "\\u8a9e", "\\ud83d\\ude00", "\\u0009"];
    let mut random = fastrand::Rng::with_seed(2);
    let mut text = |most: usize| match random.u8(..30) {
        0 => "null".to_owned(),
        1 => ["5", "\"\\ud800\"", "\"\\x\""][random.usize(..3)].to_owned(),
        _ => format!("\"{}\"", (0..random.usize(..most)).map(|_| PARTS[random.usize(..8)]).collect::<String>()),
    };
    // The sizes swap half way, within a batch or between two.
    let sizes = (0..600).map(|row| if row < 300 { (200, 5) } else { (5, 200) });
    let lines: Vec<String> = sizes.map(|(a, b)| format!("{{\"a\":{},\"b\":{}}}", text(a), text(b))).collect();
    let rows = lines.iter().map(|line| serde_json::from_str::<BTreeMap<String, Option<String>>>(line).ok());
    let expected: Vec<_> = rows.map(|row| row.map(|row| (row["a"].clone(), row["b"].clone()))).collect();
    assert!(expected.iter().filter(|row| row.is_none()).count() > 20);

    let file = TestFile::new("a.jsonl", lines.join("\n"));
    let plan = TestFile::new("b.jsonl", r#"{"a":"","b":""}"#).plan(vec![("a", ReadAs::Text), ("b", ReadAs::Text)]);
    for target in [1, 20_000, ONE_BATCH] {
        let loaded = file.read(&plan, target).unwrap();
        let (kept, texts) = (loaded.0.iter().flat_map(Batch::keep), loaded.texts(0).into_iter().zip(loaded.texts(1)));
        assert!(kept.zip(texts).map(|(kept, texts)| kept.then_some(texts)).eq(expected.clone()), "target {target}");
    }
}

#[test]
fn types_follow_the_values() {
    let lines = r#"{"i":1,"f":1,"h":18446744073709551615,"m":{"a":[1]},"e":{},"n":null,"v":[[0.1,NaN]]}
                   {"i":-2,"f":0.30000000000000004,"h":1,"m":{"b":true},"e":{},"late":"x","v":[[-Infinity,1e2]]}"#;
    let file = TestFile::new("a.jsonl", lines);
    let expected = [
        ("i", "Int64", "1 -2"),
        ("f", "Float64", "1 0.30000000000000004"),
        ("h", "UInt64", "18446744073709551615 1"),
        ("m", r#"Struct("a": List(Int64, field: 'element'), "b": Boolean)"#, r#"{"a":[1]} {"b":true}"#),
        ("e", "Utf8", r#""{}" "{}""#),
        ("n", "Utf8", "null null"),
        ("late", "Utf8", r#"null "x""#),
    ];
    for (name, data_type, rows) in expected {
        assert_eq!(
            &file.read_as_first_input(vec![(name, ReadAs::PassThrough)]).array(0),
            &array(data_type, rows),
            "{name}"
        );
    }
    let vectors = file.read_as_first_input(vec![("v", ReadAs::Tensor(DeclaredTensor::default()))]).tensors::<f64>(0);
    assert_eq!(format!("{vectors:?}"), "[Some(([1, 2], [0.1, NaN])), Some(([1, 2], [-inf, 100.0]))]");
}

#[test]
fn bad_lines_are_named_by_their_numbers() {
    let bad: &[u8] =
        b"{\"id\":4,\"text\":\"cut\n\n[1]\n{\"text\":[]}\n{\"text\":\"\xff\"}\n{\"text\":\"\\ud800\"}\n{\"text\":5}\n";
    let loaded =
        TestFile::new("a.jsonl", [CLEAN.as_bytes(), bad, CLEAN.as_bytes()].concat()).read_as_first_input(id_and_text());
    let reasons =
        ["4 invalid_json", "6 invalid_json", "7 wrong_type", "8 invalid_utf8", "9 invalid_utf8", "10 wrong_type"];
    assert_eq!(loaded.bad_rows(), reasons.map(|reason| format!("line {reason}")));
    assert_eq!(loaded.texts(1)[9..], loaded.texts(1)[..3]);
}

#[test]
fn a_file_that_is_not_what_the_plan_needs_is_refused_whole() {
    let plan = TestFile::new("a.jsonl", CLEAN).plan(id_and_text());
    let compressed = gzip(CLEAN.as_bytes());
    let cases: [(&[u8], &str); 6] = [
        (br#"{"id":"a","text":"b"}"#, "on line 1, column `id` has the string \"a\", but its type is int64"),
        (br#"{"id":1,"content":"b"}"#, "it has no column `text`; its columns are id, content"),
        (b"id,text\n1,a", "line 1: it is not valid JSON: expected a value at column 1, found `i`"),
        (b"<!DOCTYPE html>", "HTML page"),
        (&compressed[..compressed.len() - 9], "cut off"),
        (&zstd(CLEAN.as_bytes())[..30], "cut off"),
    ];
    for (bytes, cause) in cases {
        let error_text = TestFile::new("b.jsonl", bytes).error_text(&plan);
        assert!(error_text.contains(cause), "{error_text}");
    }
    assert!(TestFile::new("b.jsonl", "").read(&plan, ONE_BATCH).unwrap().0.is_empty());
}
