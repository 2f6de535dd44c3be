//! `types`, `rename` and Hive partitions.

use serde_json::json;

use super::*;

#[test]
fn a_pinned_type_converts_what_it_can_hold_and_other_values_are_bad_rows() {
    for (pinned, stored, data_type, values) in [
        ("float64", ("Int64", "1 9007199254740993 null"), "Float64", "[1.0,null]"),
        ("float64", ("Utf8", r#""0.5" "9007199254740993" null"#), "Float64", "[0.5,null]"),
        ("float16", ("Float64", "0.5 70000.5 null"), "Float16", "[0.5,null]"),
        ("string", ("Float64", r#"0.5 "NaN" null"#), "Utf8", r#"["0.5",null,null]"#),
        ("timestamp", ("Int64", "1704164645123 null null"), "Timestamp(µs)", "[null,null]"),
        ("date", ("Boolean", "true null null"), "Date32", "[null,null]"),
        ("int8", ("Float64", "1.0 1.5 300.0"), "Int8", "[1]"),
        ("int64", ("Utf8", r#""12" "twelve" null"#), "Int64", "[12,null]"),
        ("string", ("Int64", "1 null 2"), "Utf8", r#"["1",null,"2"]"#),
        ("string", ("List(Int64)", "[1] [] null"), "Utf8", r#"["[1]","[]",null]"#),
        ("json", ("Utf8", r#""a" "1" null"#), "json", r#"["\"a\"","\"1\"",null]"#),
        ("date", ("Utf8", r#""2020-01-02" "2020-01-02T03:00:00" "no""#), "Date32", r#"["2020-01-02"]"#),
        ("list<float32>", ("List(Int64)", "[1] [] null"), "List(Float32)", "[[1.0],[],null]"),
        (
            "struct<a: float64>",
            (r#"Struct("a": Int64, "b": Int64)"#, r#"{"a":1} {"b":2} null"#),
            r#"Struct("a": Float64)"#,
            r#"[{"a":1.0},null]"#,
        ),
    ] {
        for is_json in [false, true] {
            let scratch = Scratch::new();
            let line = |value: &str| format!("{{\"text\":\"a\",\"x\":{}}}\n", value.replace("\"NaN\"", "NaN"));
            let rows = table(vec![("text", strings([Some("a"); 3])), ("x", array(stored.0, stored.1))]);
            // The good lines at the end keep the file from being refused as a whole.
            let lines: String = stored.1.split(' ').map(line).collect();
            let filler = "{\"text\":\"\"}\n".repeat(3);
            match is_json {
                true => _ = scratch.write("in/a.jsonl", lines + &filler),
                false => scratch.write_parquet("in/a.parquet", &rows),
            }
            scratch.run(&pipeline(&format!("on_error = 'skip'\ntypes = {{ x = '{pinned}' }}"), "")).succeeds();
            let values =
                if is_json { format!("{},null,null,null]", &values[..values.len() - 1]) } else { values.to_owned() };
            assert_written(&scratch, "x", data_type, &values);
        }
    }
}

#[test]
fn a_nested_field_is_pinned_by_either_spelling_and_stages_see_the_pinned_value() {
    let scratch = Scratch::new();
    scratch.write("in/a.jsonl", r#"{"text":12,"meta":{"year":"1984","tags":[{"n":1},{"n":"b"}]}}"#);
    let types = "types = { text = 'string', meta.year = 'int16', 'meta.tags.n' = 'string' }";
    scratch.run(&pipeline(types, "")).succeeds();
    assert_eq!(written(&scratch, "meta").1, r#"[{"year":1984,"tags":[{"n":"1"},{"n":"b"}]}]"#);
    let from_number = written(&scratch, "ids");

    std::fs::remove_file(scratch.path("in/a.jsonl")).unwrap();
    for (text, types) in [(array("Utf8", r#""12""#), ""), (array("Int64", "12"), "types = { text = 'string' }")] {
        scratch.write_parquet("in/a.parquet", &table(vec![("text", text)]));
        scratch.run(&pipeline(types, "")).afresh().succeeds();
        assert_eq!(written(&scratch, "ids"), from_number);
    }
}

#[test]
fn mistakes_in_types_and_rename_are_shown_at_their_place() {
    let scratch = Scratch::new();
    scratch.write("in/a.jsonl", CLEAN_LINES);
    for (input, said) in [
        ("types = { id = 'integer' }", ["unknown type `integer`", "int8 to int64"]),
        ("types = { idd = 'int64' }", ["no column `idd`", "did you mean `id`?"]),
        ("rename = { idd = 'key' }", ["no column `idd`", "did you mean `id`?"]),
        ("rename = { meta.id = 'key' }", ["only whole columns", "in quotes"]),
    ] {
        scratch.run(&pipeline(input, "")).fails(2).says(&said).says(&["pipeline.toml:3"]);
    }
}

#[test]
fn a_column_is_renamed_in_each_file_that_has_it() {
    let scratch = Scratch::new();
    let rename = "rename = { content = 'text', id = 'key' }";
    scratch.write_parquet("in/a.parquet", &table(vec![("id", row_numbers(1)), ("content", strings([Some("a")]))]));
    scratch.write("in/b.jsonl", "{\"content\":\"b\",\"text\":null}\n{\"text\":\"c\",\"content\":null,\"key\":0.5}\n");
    scratch.run(&pipeline(rename, "columns = ['key', 'text']")).succeeds();
    assert_written(&scratch, "text", "Utf8", r#"["a","b","c"]"#);
    assert_written(&scratch, "key", "Float64", "[0.0,null,0.5]");

    // Neither of two values is chosen over the other.
    scratch.write("in/b.jsonl", "{\"text\":\"a\"}\n{\"content\":\"b\",\"text\":\"c\"}\n");
    scratch.run(&pipeline(rename, "")).afresh().fails(1).says(&["line 2: it has both `content` and `text`"]);
    scratch
        .write_parquet("in/a.parquet", &table(vec![("text", strings([Some("a")])), ("content", strings([Some("a")]))]));
    scratch.run(&pipeline(rename, "")).afresh().fails(1).says(&["two columns named `text` once `rename` is applied"]);
}

#[test]
fn a_partition_can_be_filtered_on_and_is_written_only_if_named() {
    let scratch = Scratch::new();
    let row = table(vec![("text", strings([Some("a")]))]);
    scratch.write_parquet("in/lang=de/year=2020/a.parquet", &row);
    scratch.write_parquet("in/lang=en%2Fus/year=9/a.parquet", &row);
    scratch.write("in/lang=en%2Fus/year=__HIVE_DEFAULT_PARTITION__/a.jsonl", r#"{"text":"a"}"#);
    let filter = "[[stage]]\nop = 'filter'\ncolumn = 'lang'\nequals = 'en/us'";
    assert_eq!(scratch.run(&pipeline(filter, "")).succeeds().json()["rows_dropped"], json!({"filter": 1}));
    assert_eq!(scratch.read_parquet("out/data/lang=de/year=2020/a.parquet").num_columns(), 1);
    scratch.rocpipe(&["verify", "pipeline.toml"]).succeeds();
    let preview = scratch.rocpipe(&["preview", "pipeline.toml", "--json", "--device", "cpu"]).succeeds().json();
    assert_eq!(preview["rows_out"], 2);

    scratch.run(&pipeline("", "columns = ['lang', 'year']")).afresh().succeeds();
    assert_written(&scratch, "lang", "Utf8", r#"["de","en/us","en/us"]"#);
    assert_written(&scratch, "year", "Int64", "[2020,9,null]");
    scratch.run(&pipeline("types = { year = 'string' }", "columns = ['year']")).afresh().succeeds();
    assert_written(&scratch, "year", "Utf8", r#"["2020","9",null]"#);

    scratch.write_parquet("in/year=01/a.parquet", &row);
    scratch
        .run(&pipeline(filter, ""))
        .afresh()
        .fails(1)
        .says(&["year=01/a.parquet: it lies in no partition folder `lang=…`"]);
    scratch.run(&pipeline("", "columns = ['year']")).afresh().succeeds();
    assert_written(&scratch, "year", "Int64", "[2020,9,null,1]");
    std::fs::rename(scratch.path("in/year=01"), scratch.path("in/year=old")).unwrap();
    scratch.run(&pipeline("", "columns = ['year']")).afresh().succeeds();
    assert_written(&scratch, "year", "Utf8", r#"["2020","9",null,"old"]"#);
}

#[test]
fn a_column_or_a_stage_output_hides_a_partition_of_its_name() {
    let scratch = Scratch::new();
    scratch.write("in/ids=1/lang=en/a.jsonl", r#"{"text":"","lang":"fr"}"#);
    scratch.run(&pipeline("", "columns = ['lang', 'ids']")).succeeds();
    assert_eq!([written(&scratch, "lang").1, written(&scratch, "ids").1], [r#"["fr"]"#, "[[]]"]);

    scratch.write("in/ids=0/lang=de/a.jsonl", r#"{"text":""}"#);
    scratch.run(&pipeline("", "columns = ['lang']")).afresh().succeeds();
    assert_eq!(written(&scratch, "lang").1, r#"[null,"fr"]"#);

    // Once finished files have the partition's values, a file's own are not passed over in silence.
    std::fs::rename(scratch.path("in/ids=1"), scratch.path("later")).unwrap();
    scratch.run(&pipeline("", "columns = ['lang']")).afresh().succeeds();
    std::fs::rename(scratch.path("later"), scratch.path("in/ids=1")).unwrap();
    scratch.run(&pipeline("", "columns = ['lang']")).fails(1).says(&["it has a column `lang`", "from the partition"]);
}
