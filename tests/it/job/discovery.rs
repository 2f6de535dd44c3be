//! From input paths to output names, and what happens to inputs that cannot be read.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use arrow_array::BinaryArray;
use serde_json::json;

use super::fixture::Job;
use crate::support::data::{row_numbers, table};

#[test]
fn a_folder_is_searched_to_any_depth_and_the_output_mirrors_it() {
    let job = Job::new();
    let names = [
        "_day=1/a.parquet",
        "lang=fr/year=2024/part 0.snappy.parquet",
        "spark.parquet/0.parquet",
        "données/文書.parquet",
    ];
    names.iter().zip(0..).for_each(|(name, id)| job.add(name, id..id + 1));
    job.add("LOUD.PARQUET", 4..5);
    for hidden in ["_SUCCESS", ".a.parquet.crc", ".hidden.parquet", "_temporary/0/a.parquet", ".git/a.parquet"] {
        job.write(&format!("corpus/{hidden}"), "not data");
    }
    job.write("corpus/README.md", "not data");
    job.write("corpus/dataset_info.json", "{}");

    job.run("").succeeds().says(&["README.md"]);
    let mut expected = [&names[..], &["LOUD.parquet"]].concat();
    expected.sort();
    assert_eq!(job.outputs(), expected);
    job.assert_complete(0..5);
}

#[test]
fn names_start_at_the_fixed_prefix_or_the_common_parent() {
    let cases: &[(&str, &[&str])] = &[
        ("corpus/en/a.parquet", &["a.parquet"]),
        ("corpus/en/*.parquet", &["a.parquet"]),
        ("corpus/*/a.parquet", &["en/a.parquet", "fr/a.parquet"]),
        ("corpus/**/b.parquet", &["en/deep/b.parquet"]),
        ("corpus/e?", &["en/a.parquet", "en/deep/b.parquet"]),
        ("corpus/odd[1]", &["c.parquet"]),
        ("corpus/_*/*", &["_raw/d.parquet"]),
        ("corpus/en/deep --input corpus/fr/a.parquet", &["en/deep/b.parquet", "fr/a.parquet"]),
        ("corpus/fr --input ./corpus/en/../fr/*.parquet", &["a.parquet"]),
    ];
    let job = Job::new();
    for name in ["en/a", "en/deep/b", "fr/a", "odd[1]/c", "_raw/d"] {
        job.add(&format!("{name}.parquet"), 0..1);
    }
    for (input, expected) in cases {
        job.run(&format!("--input {input}")).succeeds();
        assert_eq!(job.outputs(), *expected, "{input}");
        fs::remove_dir_all(job.path("out")).unwrap();
    }
}

#[test]
fn a_path_that_gives_nothing_is_a_mistake() {
    let job = Job::new();
    job.run("").fails(2).says(&["pipeline.toml:2", "no such file or folder"]);
    job.write("corpus/a.csv", "id\n1");
    job.run("").fails(2).says(&["no input files", "a.csv"]);
    job.add("a.parquet", 0..1);
    job.run("--input corpus --input corpus/*.parqet").fails(2).says(&["*.parqet", "matches nothing"]);
    job.run("--input corpus/[a").fails(2).says(&["not a valid glob"]);
    job.run("--input gs://bucket/a").fails(2).says(&["`gs://` is not supported"]);
    assert!(!job.path("out").exists());
}

#[test]
fn the_output_is_never_read_as_input() {
    for output in ["corpus/out", "corpus", "."] {
        let job = Job::with_files(2);
        let flags = format!("--output {output}");
        assert_eq!((job.counts(&flags), job.counts(&flags)), ((2, 0), (0, 2)), "{output}");
    }
    let job = Job::with_files(1);
    job.run("").succeeds();
    symlink("../out/data", job.path("corpus/link")).unwrap();
    assert_eq!(job.counts(""), (0, 1));
    job.run("--input out/data/f0.parquet").fails(2).says(&["the output would write to"]);
}

#[test]
fn links_are_followed_but_not_in_cycles() {
    let job = Job::with_files(1);
    job.add("../elsewhere/blob", 10..20);
    symlink("../elsewhere/blob", job.path("corpus/linked.parquet")).unwrap();
    symlink(".", job.path("corpus/again")).unwrap();
    job.run("").succeeds();
    job.assert_complete(0..20);
}

#[test]
fn two_inputs_never_share_an_output() {
    for (other, rows) in [("a.PARQUET", 1), ("a-00001.parquet", 120)] {
        let job = Job::new();
        job.add("a.parquet", 0..rows);
        job.run("").succeeds();
        let before = job.snapshot();
        job.add(other, 0..1);
        job.run("").fails(2).says(&["a.parquet", other, "both be written"]);
        assert_eq!(job.snapshot(), before);
    }
    let job = Job::new();
    job.add("a.pq", 0..1);
    job.add("a.parquet/0.parquet", 0..1);
    job.run("").fails(2).says(&["a.pq", "a.parquet/0.parquet"]);
}

#[test]
fn a_large_input_is_split_and_an_empty_one_is_kept() {
    let job = Job::new();
    job.add("big.parquet", 0..120);
    job.add("empty.parquet", 0..0);
    assert_eq!(job.counts(""), (4, 0));
    assert_eq!(job.outputs(), ["big-00000.parquet", "big-00001.parquet", "big-00002.parquet", "empty.parquet"]);
    job.assert_complete(0..120);
}

#[test]
fn skip_reports_unreadable_files_and_finishes_the_others() {
    let job = Job::with_files(2);
    job.write("corpus/a-cut.parquet", "PAR1");
    job.write("corpus/page.parquet", "<html>");
    symlink("nowhere", job.path("corpus/broken.parquet")).unwrap();
    fs::copy(job.path("corpus/f0.parquet"), job.path(OsStr::from_bytes(b"corpus/\xff.parquet"))).unwrap();
    job.run("").fails(1).says(&["a-cut.parquet"]);
    assert!(job.outputs().is_empty());

    job.pipeline("on_error = 'skip'", "", "");
    let report = job.run("").fails(1).says(&["a-cut.parquet", "page.parquet", "broken.parquet", "not UTF-8"]).json();
    assert_eq!((report["unreadable"].as_array().unwrap().len(), &report["complete"]), (4, &json!(false)));
    assert_eq!(job.ids(), Vec::from_iter(0..20));
    assert_eq!(job.manifest()["pending"].as_array().unwrap().len(), 4);
}

#[test]
fn skip_lists_bad_rows_until_they_are_fixed() {
    let job = Job::new();
    let write = |texts: [&[u8]; 3]| {
        let texts = Arc::new(BinaryArray::from_iter_values(texts));
        job.write_parquet("corpus/in/a.parquet", &table(vec![("id", row_numbers(3)), ("text", texts)]));
    };
    write([b"good", b"\xff", b"good"]);
    job.tokenizing("");
    job.run("").fails(1).says(&["a.parquet", "row 1"]);
    job.edit_pipeline("[input]", "[input]\non_error = 'skip'");

    let report = job.run("").succeeds().says(&["bad_rows"]).json();
    job.assert_complete([0, 2]);
    let listed = fs::read(job.path("out/_rocpipe/bad_rows/in/a.jsonl")).unwrap();
    let listed: serde_json::Value = serde_json::from_slice(&listed).unwrap();
    assert_eq!(
        (&listed["file"], &listed["row"], &listed["place"]),
        (&json!("in/a.parquet"), &json!(1), &json!("row 1"))
    );
    assert_eq!(report["rows_dropped"], json!({ listed["reason"].as_str().unwrap(): 1 }));
    assert_eq!(job.manifest()["rows_dropped"], report["rows_dropped"]);

    write([b"good", b"fixed", b"good"]);
    job.run("").succeeds();
    job.assert_complete(0..3);
    assert!(job.files("out/_rocpipe/bad_rows").is_empty());
}
