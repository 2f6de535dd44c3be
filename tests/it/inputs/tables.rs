//! Folders that have a table of contents: table formats, and what `datasets` saves.
//! `job/upstream.rs` covers rocpipe's own outputs.

use std::fs;
use std::ops::Range;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use arrow_array::Int64Array;
use arrow_array::types::Int64Type;
use arrow_ipc::writer::StreamWriter;
use serde_json::json;

use super::*;
use crate::support::Rocpipe;
use crate::support::data::scalar_rows;

const DELTA_LOG: &str = "_delta_log/00000000000000000000.json";
const DUCKLAKE_FILE: &str = "ducklake-019d0000-1111-7222-8333-abcdefabcdef.parquet";

/// For each format: its name in the refusal, a file that marks it, and a data file.
const TABLES: [(&str, &str, &str); 10] = [
    ("Delta Lake", DELTA_LOG, "day=1/lang=en/part-0.parquet"),
    ("Delta Lake", "_delta_log/00000000000000000010.checkpoint.parquet", "Xy/part-0.parquet"),
    ("Iceberg", "metadata/00002-0.metadata.json", "data/lang=en/00000-0.parquet"),
    ("Iceberg", "metadata/v3.gz.metadata.json", "data/00000-0.parquet"),
    ("Hudi", ".hoodie/hoodie.properties", "lang=en/a.parquet"),
    ("Hudi", "2024/03/.hoodie_partition_metadata", "2024/03/a.parquet"),
    ("Paimon", "schema/schema-0", "lang=en/bucket-0/data-0.parquet"),
    ("Lance", "_versions/1.manifest", "data/0.lance"),
    ("DuckLake", "main/docs/ducklake-019d0000-1111-7222-8333-abcdefabcdef-delete.parquet", "main/docs/a.parquet"),
    ("Spark Structured Streaming", "_spark_metadata/0", "lang=en/part-0.parquet"),
];

fn write_ids(scratch: &Scratch, name: &str, ids: Range<i64>) {
    let rows = table(vec![("id", Arc::new(Int64Array::from_iter_values(ids)))]);
    if name.ends_with(".arrow") {
        let mut stream = StreamWriter::try_new(Vec::new(), &rows.schema()).unwrap();
        stream.write(&rows).unwrap();
        scratch.write(name, stream.into_inner().unwrap());
    } else {
        scratch.write_parquet(name, &rows);
    }
}

fn copy(scratch: &Scratch, path: &str) -> Rocpipe {
    scratch.run(&format!("[input]\npath = '{path}'\n[output]\npath = 'out'\n")).afresh()
}

/// The ids that a run reads from `path`. `inspect` must count as many.
#[track_caller]
fn ids(scratch: &Scratch, path: &str) -> Vec<i64> {
    copy(scratch, path).succeeds();
    let tables = scratch.files("out/data").into_iter().map(|name| scratch.read_parquet(format!("out/data/{name}")));
    let mut ids: Vec<i64> = tables.flat_map(|rows| scalar_rows::<Int64Type>(&rows, "id")).flatten().collect();
    ids.sort();
    assert_eq!(scratch.rocpipe(&["inspect", path, "--json"]).succeeds().json()["rows"], ids.len(), "{path}");
    ids
}

/// What `save_to_disk` writes for one shard, and what a later `map` adds.
fn save_and_map(scratch: &Scratch, folder: &str, ids: Range<i64>) {
    let shard = "data-00000-of-00001.arrow";
    write_ids(scratch, &format!("{folder}/{shard}"), ids.clone());
    write_ids(scratch, &format!("{folder}/cache-0123456789abcdef.arrow"), ids);
    scratch.write(&format!("{folder}/state.json"), json!({ "_data_files": [{ "filename": shard }] }).to_string());
    scratch.write(&format!("{folder}/dataset_info.json"), "{}");
}

#[test]
fn a_table_is_refused_from_above_and_from_within() {
    for (format, marker, data) in TABLES {
        let scratch = Scratch::new();
        write_ids(&scratch, "in/loose.parquet", 0..1);
        write_ids(&scratch, &format!("in/db/t/{data}"), 1..2);
        scratch.write(&format!("in/db/t/{marker}"), "{}");
        let (first, _) = data.split_once('/').unwrap();
        let (last, _) = data.rsplit_once('/').unwrap();
        fs::create_dir(scratch.path("linked")).unwrap();
        symlink(format!("../in/db/t/{last}"), scratch.path("linked/part")).unwrap();

        let within = [format!("in/db/t/{first}"), format!("in/db/t/{last}/"), format!("in/db/*/{first}")];
        let around = ["in", "in/db/t", "in/db/*", "in/**", "in/db/t/*", "in/d?/t", "linked", "linked/part"];
        for path in around.into_iter().chain(within.iter().map(String::as_str)) {
            copy(&scratch, path).fails(2).says(&["pipeline.toml:2", format, "Export its current rows"]);
            assert!(!scratch.path("out").exists());
        }
        for command in ["inspect", "init"] {
            scratch.rocpipe(&[command, "in"]).fails(2).says(&[format]);
        }
        assert_eq!(ids(&scratch, "in/l*"), [0], "a glob that passes {format} by");
    }
}

#[test]
fn a_glob_or_path_that_asks_for_a_tables_files_reads_them() {
    let scratch = Scratch::new();
    scratch.write(&format!("in/t/{DELTA_LOG}"), "{}");
    write_ids(&scratch, "in/t/part-0.parquet", 0..1);
    write_ids(&scratch, &format!("in/t/lang=en/{DUCKLAKE_FILE}"), 1..2);
    for path in ["in/t/*.parquet", "in/*/part-*", "in/t/part-0.parquet"] {
        assert_eq!(ids(&scratch, path), [0]);
    }
    assert_eq!(ids(&scratch, "in/t/lang=en/*.parquet"), [1]);
    assert_eq!(ids(&scratch, &format!("in/t/lang=en/{DUCKLAKE_FILE}")), [1]);
    assert_eq!(ids(&scratch, "in/**/*.parquet"), [0, 1]);

    // Here the pattern matches a folder, as Spark names them.
    fs::rename(scratch.path("in/t"), scratch.path("in/t.parquet")).unwrap();
    copy(&scratch, "in/*.parquet").fails(2).says(&["in/t.parquet holds a Delta Lake table"]);
}

#[test]
fn names_that_only_resemble_a_table_of_contents_change_nothing() {
    let scratch = Scratch::new();
    write_ids(&scratch, "in/data/a.arrow", 0..1);
    write_ids(&scratch, "in/metadata/b.parquet", 1..2);
    write_ids(&scratch, "in/lang=en/ducklake-notes.parquet", 2..3);
    for name in ["metadata/photos.metadata.json", "schema", "_versions/notes.txt", "data/state.json"] {
        scratch.write(&format!("in/{name}"), "{}");
    }
    scratch.write("in/data/dataset_info.json", "");
    scratch.write(&format!("in/.trash/t/{DELTA_LOG}"), "{}");
    assert_eq!(ids(&scratch, "in"), [0, 1, 2]);
    assert_eq!(ids(&scratch, "in/data"), [0]);
    assert_eq!(ids(&scratch, "in/lang=en"), [2]);
}

#[test]
fn a_saved_dataset_gives_the_files_that_its_state_lists() {
    let scratch = Scratch::new();
    save_and_map(&scratch, "in/one", 0..2);
    for (split, ids) in [("train", 2..3), ("test", 3..4), ("removed", 9..10)] {
        save_and_map(&scratch, &format!("in/dict/{split}"), ids);
    }
    scratch.write("in/dict/dataset_dict.json", json!({ "splits": ["train", "test"] }).to_string());
    write_ids(&scratch, "in/one.parquet", 4..5);

    copy(&scratch, "in/one").succeeds().says(&["does not list", "cache-0123456789abcdef.arrow"]);
    assert!(scratch.rocpipe(&["inspect", "in/one"]).succeeds().stdout.contains("cache-0123456789abcdef.arrow"));
    let cases: [(&str, &[i64]); 8] = [
        ("in/one", &[0, 1]),
        ("in/one/*", &[0, 1]),
        ("in/one/*.arrow", &[0, 0, 1, 1]),
        ("in/dict", &[2, 3]),
        ("in/dict/train", &[2]),
        ("in/*/tr*", &[2]),
        ("in/*", &[0, 1, 2, 3, 4]),
        ("in", &[0, 1, 2, 3, 4]),
    ];
    for (path, expected) in cases {
        assert_eq!(ids(&scratch, path), expected, "{path}");
    }
}

#[test]
fn a_saved_dataset_that_is_not_whole_is_an_error() {
    let scratch = Scratch::new();
    save_and_map(&scratch, "in/train", 0..2);
    scratch.write("in/dataset_dict.json", json!({ "splits": ["train", "test"] }).to_string());
    copy(&scratch, "in").fails(1).says(&["the split `test`"]);

    let listing = |names: &[&str]| json!(Vec::from_iter(names.iter().map(|name| json!({ "filename": name }))));
    let shard = "data-00000-of-00001.arrow";
    let states = [
        (json!({ "_data_files": listing(&[shard, "gone.arrow"]) }).to_string(), "gone.arrow: it is missing"),
        (json!({ "_data_files": listing(&[shard, shard]) }).to_string(), "twice"),
        (json!({ "_data_files": listing(&["../a.arrow"]) }).to_string(), "no file in its folder"),
        (json!({ "_data_files": listing(&[shard]), "_indices_data_files": listing(&["i"]) }).to_string(), "indices"),
        (r#"{"_data_files": [{"filen"#.to_owned(), "damaged"),
    ];
    for (state, cause) in states {
        scratch.write("in/train/state.json", state);
        copy(&scratch, "in/train").fails(1).says(&["state.json", cause]);
        scratch.rocpipe(&["inspect", "in/train"]).fails(1).says(&[cause]);
    }
}

#[test]
#[ignore = "needs Python with pyarrow, datasets and tokenizers"]
fn what_datasets_saves_and_caches_gives_the_rows_that_it_loads() {
    script("saved_datasets.py", &[]);
}
