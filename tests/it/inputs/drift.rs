//! Types that change between files, and within one. `job/widening.rs` covers what that does to a job under way.

use arrow_array::DictionaryArray;
use arrow_array::types::Int8Type;
use arrow_schema::extension::Json;
use arrow_schema::{DataType, Schema};
use parquet::file::properties::WriterProperties;
use serde_json::json;

use super::*;

/// Writes a file for each group of values in `files`, such as `1 2 | 3`. Each value is the `x` of one line.
fn write_json(scratch: &Scratch, files: &str) {
    for (index, values) in files.split('|').enumerate() {
        let line = |value| format!("{{\"text\":\"a\",\"x\":{value}}}\n");
        scratch.write(&format!("in/{index}.jsonl"), values.split_whitespace().map(line).collect::<String>());
    }
}

fn write_stored(scratch: &Scratch, name: &str, x: ArrayRef) {
    scratch.write_parquet(name, &table(vec![("text", strings(vec![Some("a"); x.len()])), ("x", x)]));
}

#[test]
fn json_values_get_the_narrowest_type_that_holds_them_all() {
    const BIG: &str = "1267650600228229401496703205377";
    for (files, data_type, values) in [
        ("null null | 7", "Int64", "[null,null,7]"),
        ("1 | 2.5", "Float64", "[1.0,2.5]"),
        ("1 | 18446744073709551615", "UInt64", "[1,18446744073709551615]"),
        ("9007199254740993 5.0", "Int64", "[9007199254740993,5]"),
        ("9007199254740993 | 0.5", "json", r#"["9007199254740993","0.5"]"#),
        ("-1 | 18446744073709551615", "json", r#"["-1","18446744073709551615"]"#),
        (BIG, "json", &format!(r#"["{BIG}"]"#)),
        (r#"NaN NaN "b""#, "Utf8", r#"[null,null,"b"]"#),
        (r#"NaN | "b" | NaN"#, "Utf8", r#"[null,"b",null]"#),
        (r#"true | "b" null | [1]"#, "json", r#"["true","\"b\"",null,"[1]"]"#),
        (r#"[] | [{"k":1}]"#, r#"List(Struct("k": Int64))"#, r#"[[],[{"k":1}]]"#),
        (r#"{"a":1} | {"b":"c"}"#, r#"Struct("a": Int64, "b": Utf8)"#, r#"[{"a":1},{"b":"c"}]"#),
        // These fit the type of the first file, so the schema stays as it is.
        ("1 | 2.0", "Int64", "[1,2]"),
        ("null | null", "Utf8", "[null,null]"),
        (r#"{} | {"a":1}"#, "json", r#"["{}","{\"a\":1}"]"#),
        (r#"{"a":1} | {"b":null}"#, r#"Struct("a": Int64)"#, r#"[{"a":1},{}]"#),
    ] {
        for input in ["", "on_error = 'skip'"] {
            let scratch = Scratch::new();
            write_json(&scratch, files);
            assert_eq!(scratch.run(&pipeline(input, "")).succeeds().json()["rows_dropped"], json!({}), "{files}");
            assert_written(&scratch, "x", data_type, values);
        }
    }
}

#[test]
fn only_the_field_that_conflicts_becomes_json_text_and_a_warning_names_it() {
    let scratch = Scratch::new();
    write_json(&scratch, r#"{"title":"Moon","year":1} {"title":1984}"#);
    scratch.run(&pipeline("", "")).succeeds().says(&["warning: written as JSON text", "`x.title`"]);
    assert_eq!(written(&scratch, "x").1, r#"[{"title":"\"Moon\"","year":1},{"title":"1984"}]"#);
}

#[test]
fn stored_types_are_widened_without_loss() {
    let zoned = r#"Timestamp(s, "+00:00")"#;
    for (first, second, data_type, values) in [
        (("Null", "null"), ("Utf8", r#""a""#), "Utf8", r#"[null,"a"]"#),
        (("Int64", "1"), ("Float64", "2.5"), "Float64", "[1.0,2.5]"),
        (("Int8", "-1"), ("UInt16", "65535"), "Int32", "[-1,65535]"),
        (("Int32", "16777217"), ("Float32", "0.5"), "Float64", "[16777217.0,0.5]"),
        (("Int64", "9007199254740993"), ("Float64", "\"NaN\""), "json", r#"["9007199254740993","NaN"]"#),
        (("Int64", "-1"), ("UInt64", "1"), "json", r#"["-1","1"]"#),
        (("Decimal128(4, 0)", "1234"), ("Decimal128(2, 2)", "0.25"), "Decimal128(6, 2)", "[1234.00,0.25]"),
        (("Utf8", r#""é\"""#), (zoned, "0"), "json", r#"["\"é\\\"\"","\"1970-01-01T00:00:00Z\""]"#),
        (("List(Null)", "[]"), ("List(Int8)", "[1]"), "List(Int8)", "[[],[1]]"),
        (("List(non-null Int8)", "[1]"), ("List(Int8)", "[null]"), "List(Int8)", "[[1],[null]]"),
        (("FixedSizeList(1 x Int8)", "[1]"), ("List(Int8)", "[2, 3]"), "List(Int8)", "[[1],[2,3]]"),
        ((r#"Struct("a": Utf8)"#, r#"{"a":"b"}"#), ("Int8", "1"), "json", r#"["{\"a\":\"b\"}","1"]"#),
        (
            (r#"Struct("a": non-null Int8)"#, r#"{"a":1}"#),
            (r#"Struct("b": non-null Int8)"#, r#"{"b":2}"#),
            r#"Struct("a": Int8, "b": Int8)"#,
            r#"[{"a":1},{"b":2}]"#,
        ),
        (("Float64", "null"), ("Utf8", r#""a""#), "Utf8", r#"[null,"a"]"#),
        (("Utf8", r#""a""#), ("Float64", "null"), "Utf8", r#"["a",null]"#),
        (("Float64", "null"), ("Int8", "1"), "Float64", "[null,1.0]"),
        (("Int64", "1"), ("Int8", "2"), "Int64", "[1,2]"),
        (("LargeUtf8", r#""a""#), ("Utf8", r#""b""#), "LargeUtf8", r#"["a","b"]"#),
    ] {
        let scratch = Scratch::new();
        write_stored(&scratch, "in/a.parquet", array(first.0, first.1));
        write_stored(&scratch, "in/b.parquet", array(second.0, second.1));
        scratch.run(&pipeline("", "")).succeeds();
        assert_written(&scratch, "x", data_type, values);
    }
}

#[test]
fn json_after_parquet_is_read_as_the_stored_type_if_that_holds_it() {
    for (stored, json, data_type, values) in [
        (("Date32", r#""2020-01-01""#), r#""2020-01-02""#, "Date32", r#"["2020-01-01","2020-01-02"]"#),
        (("Date32", r#""2020-01-01""#), r#""soon""#, "json", r#"["\"2020-01-01\"","\"soon\""]"#),
        (("Date32", "null"), r#""2020-01-02T03:04:05""#, "json", r#"[null,"\"2020-01-02T03:04:05\""]"#),
        (("Date32", "null"), r#""2020-01-01T19:00:00-05:00""#, "json", r#"[null,"\"2020-01-01T19:00:00-05:00\""]"#),
        (("Decimal128(9, 2)", "1"), r#""1.230""#, "Decimal128(9, 2)", "[1.00,1.23]"),
        (("Decimal128(9, 2)", "1"), r#""1.239""#, "json", r#"["1.00","\"1.239\""]"#),
        (("Time32(ms)", "null"), r#""01:02:03.4567""#, "json", r#"[null,"\"01:02:03.4567\""]"#),
        (("Timestamp(s)", "null"), r#""2020-01-02T03:04:05Z""#, "Timestamp(s)", r#"[null,"2020-01-02T03:04:05"]"#),
        (("Timestamp(s)", "null"), r#""2020-01-02T03:04:05.5""#, "json", r#"[null,"\"2020-01-02T03:04:05.5\""]"#),
        (("Float32", "0.5"), "1e300", "json", r#"["0.5","1e300"]"#),
        (("Int8", "1"), "300", "Int64", "[1,300]"),
        (("Int8", "1"), r#""a""#, "json", r#"["1","\"a\""]"#),
        (("Null", "null"), "true", "Boolean", "[null,true]"),
    ] {
        let scratch = Scratch::new();
        write_stored(&scratch, "in/-.parquet", array(stored.0, stored.1));
        write_json(&scratch, json);
        scratch.run(&pipeline("", "")).succeeds();
        assert_written(&scratch, "x", data_type, values);
    }
}

#[test]
fn a_file_without_rows_may_have_any_types() {
    for name in ["a", "c"] {
        let scratch = Scratch::new();
        let none = array("Float64", "1").slice(0, 0);
        scratch.write_parquet(&format!("in/{name}.parquet"), &table(vec![("text", none.clone()), ("x", none)]));
        write_stored(&scratch, "in/b.parquet", strings([Some("b")]));
        scratch.run(&pipeline("", "")).succeeds();
        assert_written(&scratch, "x", "Utf8", r#"["b"]"#);
    }
}

#[test]
fn a_json_column_that_another_tool_rewrote_as_strings_is_not_encoded_twice() {
    let scratch = Scratch::new();
    let texts = strings([Some(r#"{"a":1}"#), Some("b")]);
    let json = Field::new("x", texts.data_type().clone(), true).with_extension_type(Json::default());
    let rows = RecordBatch::try_new(Arc::new(Schema::new(vec![json])), vec![texts.slice(0, 1)]).unwrap();
    scratch.write_parquet("in/a.parquet", &rows);
    scratch.write_parquet("in/b.parquet", &table(vec![("x", arrow_cast::cast(&texts, &DataType::Binary).unwrap())]));
    scratch.run("[input]\npath = 'in'\n[output]\npath = 'out'").succeeds();
    assert_written(&scratch, "x", "json", r#"["{\"a\":1}","{\"a\":1}","\"b\""]"#);
}

#[test]
fn parquet_after_json_gives_the_type_for_nulls_and_dates() {
    for (json, stored, values) in [
        ("null", ("Int64", "1"), "[null,1]"),
        ("[]", ("List(Int64)", "[1]"), "[[],[1]]"),
        (r#""2020-01-01""#, ("Date32", r#""2020-01-02""#), r#"["2020-01-01","2020-01-02"]"#),
    ] {
        let scratch = Scratch::new();
        write_json(&scratch, json);
        write_stored(&scratch, "in/a.parquet", array(stored.0, stored.1));
        scratch.run(&pipeline("", "")).succeeds();
        assert_written(&scratch, "x", stored.0, values);
    }
}

#[test]
fn one_float_does_not_cost_a_filtered_column_its_large_integers() {
    let scratch = Scratch::new();
    write_json(&scratch, "1 | 1152921504606846977 1152921504606846979 NaN");
    let filter = "on_error = 'skip'\n[[stage]]\nop = 'filter'\ncolumn = 'x'\nmin = 1";
    scratch.run(&pipeline(filter, "columns = ['x']")).succeeds();
    assert_written(&scratch, "x", "Int64", "[1,1152921504606846977,1152921504606846979]");
}

#[test]
fn categories_may_differ_between_row_groups() {
    let group = |group: usize| {
        let names: Vec<String> = (0..100).map(|row| format!("{group}-{row}")).collect();
        let categories: DictionaryArray<Int8Type> = names.iter().map(String::as_str).collect();
        table(vec![("text", strings(names.iter().map(Some))), ("x", Arc::new(categories))])
    };
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), group(0).schema(), None::<WriterProperties>).unwrap();
    for index in 0..3 {
        writer.write(&group(index)).unwrap();
        writer.flush().unwrap();
    }
    let scratch = Scratch::new();
    scratch.write("in/a.parquet", writer.into_inner().unwrap());
    for (output, batch_bytes) in [("", 1 << 20), ("", 2000), ("shuffle = { seed = 1 }", 2000)] {
        let output = format!("columns = ['text', 'x']\n{output}");
        scratch.run(&pipeline("", &output)).batch_bytes(batch_bytes).afresh().succeeds();
        let (texts, categories) = (written(&scratch, "text").1, written(&scratch, "x").1);
        assert!(texts == categories && texts.matches('-').count() == 300, "{output}");
    }
}

#[test]
fn a_column_that_a_stage_reads_keeps_its_kind() {
    let scratch = Scratch::new();
    scratch.write("in/a.jsonl", "{\"text\":\"a\",\"n\":1}\n{\"text\":5,\"n\":1}\n{\"text\":NaN,\"n\":2}\n");
    scratch
        .write("in/b.jsonl", "{\"text\":\"b\",\"n\":0.5}\n{\"text\":\"c\",\"n\":1.5}\n{\"text\":\"d\",\"n\":\"e\"}\n");
    // A file that the stages cannot read adds nothing to the schema.
    scratch.write("in/0-stats.jsonl", "{\"n\":\"many\",\"mean\":1}\n");
    let filter = "on_error = 'skip'\n[[stage]]\nop = 'filter'\ncolumn = 'n'\nmin = 1";
    let outcome = scratch.run(&pipeline(filter, "columns = ['text', 'n']")).fails(1);
    assert_eq!(outcome.json()["rows_dropped"], json!({"filter": 1, "wrong_type": 2}));
    outcome.says(&["0-stats.jsonl: it has no column `text`"]);
    assert_written(&scratch, "text", "Utf8", r#"["a",null,"c"]"#);
    assert_written(&scratch, "n", "Float64", "[1.0,2.0,1.5]");
}

#[test]
fn a_message_names_the_field_the_value_and_the_type() {
    let scratch = Scratch::new();
    let line = |id: &str| format!("{{\"text\":\"a\",\"doc\":{{\"id\":{id}}}}}\n");
    scratch.write("in/a.jsonl", [line("1"), line("2"), line("18446744073709551615")].concat());
    let said = "a.jsonl, line 3: column `doc.id` has the number 18446744073709551615, but its type is int64";
    scratch.run(&pipeline("types = { doc.id = 'int64' }", "")).fails(1).says(&[said]);
}

#[test]
fn a_nested_key_that_a_stage_reads_must_be_somewhere_in_each_file() {
    let scratch = Scratch::new();
    let filter = "[[stage]]\nop = 'filter'\ncolumn = 'x.score'\nmin = 1";
    write_json(&scratch, r#"{"score":1} | {"other":1}"#);
    scratch.run(&pipeline(filter, "")).fails(1).says(&["1.jsonl: it has no column `x.score`"]);

    // The key comes after more than any sample holds.
    let padding = format!("{{\"text\":\"a\",\"padding\":null{}}}\n", " ".repeat(1 << 20)).repeat(17);
    scratch.write("in/1.jsonl", padding + r#"{"text":"a","x":{"score":2}}"#);
    scratch.run(&pipeline(filter, "")).succeeds();
    assert_eq!(written(&scratch, "x").1, r#"[{"score":1},{"score":2}]"#);
}

#[test]
fn a_pipeline_may_name_a_column_that_only_later_files_have() {
    let scratch = Scratch::new();
    write_json(&scratch, r#"null | {"a":1} [] | {"a":2.5}"#);
    scratch.write("in/3.jsonl", r#"{"text":"a","url":"b"}"#);
    scratch.run(&pipeline("", "columns = ['url', 'x.a']")).succeeds();
    assert_written(&scratch, "url", "Utf8", r#"[null,null,null,null,"b"]"#);
    assert_written(&scratch, "x.a", "Float64", "[null,1.0,null,2.5,null]");
}

#[test]
fn keys_that_are_data_become_json_text_unless_the_pipeline_names_one() {
    let counts = |keys| Vec::from_iter((0..keys).map(|key| format!(r#"{{"w{key}":1}}"#))).join(" ");
    let scratch = Scratch::new();
    for (keys, output, is_json) in
        [(1000, "", true), (2000, "", true), (100, "", false), (1000, "columns = ['x', 'x.w1']", false)]
    {
        write_json(&scratch, &counts(keys));
        assert_eq!(scratch.run(&pipeline("", output)).afresh().succeeds().json()["rows_out"], keys);
        assert_eq!(written(&scratch, "x").0 == "json", is_json, "{keys} keys");
    }

    // A struct that the first file fills stays one, however few of its keys later rows have.
    write_json(&scratch, &format!("{} | {}", counts(600).replace("} {", ","), counts(600)));
    scratch.run(&pipeline("", "")).afresh().succeeds();
    assert!(written(&scratch, "x").0.starts_with("Struct"));
    std::fs::remove_file(scratch.path("in/1.jsonl")).unwrap();

    // A list is JSON text if its struct would take many times the memory of its text.
    let list = format!("[{}]", counts(200).replace(' ', ","));
    write_json(&scratch, &format!("{list} [{}{{}}]", "{},".repeat(6000)));
    scratch.run(&pipeline("", "")).afresh().succeeds();
    assert_eq!(written(&scratch, "x").0, "json");
}

#[test]
fn preview_and_inspect_widen_as_a_run_does() {
    let scratch = Scratch::new();
    write_json(&scratch, &format!("{} 2.5 | \"a\"", "1 |".repeat(99)));
    scratch.write("pipeline.toml", pipeline("", ""));
    let report = scratch.rocpipe(&["preview", "pipeline.toml", "--json", "--device", "cpu"]).succeeds().json();
    assert_eq!((&report["rows_out"], &report["rows_dropped"]), (&json!(101), &json!({})));
    let report = scratch.rocpipe(&["inspect", "in", "--json"]).succeeds().json();
    assert_eq!((&report["rows"], &report["columns"][1]["type"]), (&json!(101), &json!("json")));
}

#[test]
#[ignore = "needs Python with pyarrow and tokenizers"]
fn random_drifting_files_give_back_the_values_that_python_reads() {
    script("drift.py", &[]);
}
