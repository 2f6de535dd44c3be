//! Compares what this build writes and prints with what a release did.

use std::fs::{self, File};

use arrow_array::RecordBatch;
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::{Value, json};

use super::case::Case;

/// How far a float may be from the released one, as a share of that one or of 1. `docs/stages.md` allows 2e-6 of a sum
/// of magnitudes, and the sums here are several times their results.
const FLOAT_TOLERANCE: f64 = 1e-5;

/// The fields that must keep their type but may change their value. Each pattern is the end of a field's path.
const MAY_DIFFER: &[&str] = &[
    // Times and the release's version.
    "seconds",
    ".time.*",
    ".made_by.rocpipe",
    ".versions[]",
    // An output's exact bytes, which hold the Parquet library's version, and when and where it was written.
    ".bytes_written",
    "verify.json.bytes",
    "manifest.json.bytes",
    ".files[].bytes",
    ".files[].checksum",
    ".files[].identity",
    ".files[].temporary",
    // A digest of the inputs' absolute paths.
    ".input.paths",
    // Prose for people.
    ".cause",
];

/// Checks that `current` has every field of `released`, with the same type and value. It may have more fields.
#[track_caller]
pub fn assert_compatible(name: &str, released: &Value, current: &Value) {
    let differences = differences(name, released, current);
    assert!(differences.is_empty(), "{}", differences[..differences.len().min(20)].join("\n"));
}

fn differences(path: &str, released: &Value, current: &Value) -> Vec<String> {
    let is_same = match (released, current) {
        (Value::Object(released), Value::Object(current)) => {
            let field = |(key, released): (&String, &Value)| match current.get(key) {
                Some(current) => differences(&format!("{path}.{key}"), released, current),
                None => vec![format!("{path}.{key} is gone")],
            };
            return released.iter().flat_map(field).collect();
        }
        (Value::Array(released), Value::Array(current)) if released.len() == current.len() => {
            let items = released.iter().zip(current);
            return items
                .flat_map(|(released, current)| differences(&format!("{path}[]"), released, current))
                .collect();
        }
        (Value::Number(released), Value::Number(current)) if released.is_f64() != current.is_f64() => false,
        (Value::Number(_), Value::Number(_)) | (Value::String(_), Value::String(_)) if may_differ(path) => true,
        (Value::Number(released), Value::Number(current)) if released.is_f64() => {
            let (released, current) = (released.as_f64().unwrap(), current.as_f64().unwrap());
            (released - current).abs() <= FLOAT_TOLERANCE * released.abs().max(1.0)
        }
        _ => released == current,
    };
    if is_same { Vec::new() } else { vec![format!("{path} was {released}, and is {current}")] }
}

fn may_differ(path: &str) -> bool {
    let any_field = path.rsplit_once('.').map_or(String::new(), |(parent, _)| format!("{parent}.*"));
    MAY_DIFFER.iter().any(|pattern| path.ends_with(pattern) || any_field.ends_with(pattern))
}

/// Checks that two output folders of a case have the same data files, with the same schema, codecs and values.
#[track_caller]
pub fn assert_same_data(case: &Case, released: &str, current: &str) {
    let names = case.files(&format!("{released}/data"));
    assert!(!names.is_empty(), "the release has no data files");
    assert_eq!(names, case.files(&format!("{current}/data")));
    for name in names {
        let paths = [released, current].map(|folder| case.path(&format!("{folder}/data/{name}")));
        if !name.ends_with(".parquet") {
            assert!(fs::read(&paths[0]).unwrap() == fs::read(&paths[1]).unwrap(), "{name} has other bytes");
            continue;
        }
        let [released, current] = paths.clone().map(|path| case.scratch.read_parquet(path));
        assert_eq!(released.schema(), current.schema(), "{name}");
        let mut both = [&released, &current].map(rows);
        // Version 0.1 left these rows in the order of their packing, which undid the shuffle.
        if case.name == "shuffled-best-fit" {
            both.iter_mut().for_each(|rows| rows.as_array_mut().unwrap().sort_by_key(Value::to_string));
        }
        assert_compatible(&name, &both[0], &both[1]);
        let [released, current] = paths.map(|path| {
            let file = SerializedFileReader::new(File::open(path).unwrap()).unwrap();
            let chunks = file.metadata().row_group(0).columns().iter();
            chunks.map(|chunk| (chunk.column_descr_ptr(), chunk.compression())).collect::<Vec<_>>()
        });
        assert_eq!(released, current, "the Parquet types and codecs of {name}");
    }
}

/// NaN and the infinities become null, which equals no number.
fn rows(table: &RecordBatch) -> Value {
    let builder = arrow_json::WriterBuilder::new().with_explicit_nulls(true);
    let mut writer = builder.build::<_, arrow_json::writer::JsonArray>(Vec::new());
    writer.write(table).unwrap();
    writer.finish().unwrap();
    serde_json::from_slice(&writer.into_inner()).unwrap()
}

/// Checks that `current` has each file of `released`'s `_rocpipe/`, in the same format.
#[track_caller]
pub fn assert_same_state(case: &Case, released: &str, current: &str) {
    let current = state_files(case, current);
    for (name, released) in state_files(case, released) {
        let found = current.iter().find(|(other, _)| *other == name);
        assert_compatible(&name, &released, &found.unwrap_or_else(|| panic!("_rocpipe/{name} is gone")).1);
    }
}

/// The name and contents of each file in `_rocpipe/`. A record is named by its checksum, so here its part stands for that.
fn state_files(case: &Case, output: &str) -> Vec<(String, Value)> {
    let read = |name: String| {
        let text = case.text(&format!("{output}/_rocpipe/{name}"));
        let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        let contents = match name.rsplit_once('.').unwrap().1 {
            "json" => parse(&text),
            "jsonl" => text.lines().map(parse).collect(),
            _ => text.into(),
        };
        match name.rsplit_once('/') {
            Some((folder, _)) if name.starts_with("records/") => {
                (format!("{folder}/{}", contents["part"]["name"]), contents)
            }
            _ => (name, contents),
        }
    };
    case.files(&format!("{output}/_rocpipe")).into_iter().map(read).collect()
}

#[test]
fn the_comparison_allows_only_new_fields_new_times_and_rounding() {
    let released = json!({"rows": 3, "seconds": 1.5, "time": {"read": 0.5}, "x": [1.0, null], "device": "cpu"});
    let with = |key: &str, value: Value| {
        let mut current = released.clone();
        current[key] = value;
        differences("", &released, &current).len()
    };
    for (key, value) in
        [("new", json!(1)), ("seconds", json!(9.0)), ("time", json!({"read": 9.0})), ("x", json!([1.000001, null]))]
    {
        assert_eq!(with(key, value), 0, "{key}");
    }
    let changes = [
        ("rows", json!(4)),
        ("rows", json!(3.0)),
        ("seconds", json!("1.5")),
        ("time", json!({})),
        ("x", json!([1.0001, null])),
        ("x", json!([null, null])),
        ("x", json!([1.0])),
        ("device", json!("gpu")),
    ];
    for (key, value) in changes {
        assert_eq!(with(key, value.clone()), 1, "{key} = {value}");
    }
}
