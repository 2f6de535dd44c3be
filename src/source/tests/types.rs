//! Text in each of its types, and columns that pass through from files that differ.

use arrow_array::BinaryArray;

use super::*;

fn cast(array: &ArrayRef, data_type: &str) -> ArrayRef {
    arrow_cast::cast(array, &data_type.parse().unwrap()).unwrap()
}

fn both_formats(rows: &RecordBatch) -> [TestFile; 2] {
    [TestFile::parquet(rows), TestFile::new("a.arrow", stream_bytes(rows, 2, Default::default()))]
}

#[test]
fn every_type_of_text_reads_and_passes_through_as_any_other() {
    const TYPES: [&str; 7] =
        ["Utf8", "LargeUtf8", "Utf8View", "Binary", "LargeBinary", "BinaryView", "Dictionary(Int8, Utf8)"];
    let text = array("Utf8", r#""wörld" null "" "longer than a view holds inline""#);
    for planned in TYPES {
        let plan = TestFile::parquet(&table(vec![("t", cast(&text, planned))]))
            .plan(vec![("t", ReadAs::Text), ("t", ReadAs::PassThrough)]);
        for file in TYPES.iter().flat_map(|found| both_formats(&table(vec![("t", cast(&text, found))]))) {
            let loaded = file.read(&plan, ONE_BATCH).unwrap();
            assert_eq!(
                loaded.texts(0),
                strings(&[Some("wörld"), None, Some(""), Some("longer than a view holds inline")])
            );
            assert_eq!(&loaded.array(1), &cast(&text, planned));
        }
    }
}

#[test]
fn a_nested_field_is_null_where_its_parent_is() {
    let doc = array(
        r#"Struct("n": Int32, "body": Struct("text": non-null Utf8))"#,
        r#"{"body": {"text": "a"}} null {"n": 1} {"body": {"text": "b"}}"#,
    );
    for file in both_formats(&table(vec![("id", array("Int64", "0 1 2 3")), ("doc", doc)])) {
        let loaded = file.read_as_first_input(vec![("doc.body.text", ReadAs::Text), ("doc.n", ReadAs::PassThrough)]);
        assert_eq!(loaded.texts(0), strings(&[Some("a"), None, None, Some("b")]));
        assert_eq!(&loaded.array(1), &array("Int32", "null null 1 null"));
    }
}

#[test]
fn invalid_utf8_is_a_bad_row_in_text_and_in_a_string_that_passes_through() {
    let plan_for = |read_as| TestFile::parquet(&table(vec![("t", array("Utf8", r#""a""#))])).plan(vec![("t", read_as)]);
    // The halves of "é" are valid together, but not as two rows.
    let bytes = BinaryArray::from(vec![&b"ok"[..], b"a\xc3", b"\xa9", b"fine"]);
    for file in both_formats(&table(vec![("t", Arc::new(bytes))])) {
        let [text, passed_through] =
            [ReadAs::Text, ReadAs::PassThrough].map(|read_as| file.read(&plan_for(read_as), ONE_BATCH).unwrap());
        assert_eq!(text.texts(0), strings(&[Some("ok"), None, None, Some("fine")]));
        assert_eq!(&passed_through.array(0), &array("Utf8", r#""ok" null null "fine""#));
        assert_eq!(text.bad_rows(), ["row 1 invalid_utf8", "row 2 invalid_utf8"]);
        assert_eq!(passed_through.bad_rows(), text.bad_rows());
    }
}

#[test]
fn a_later_files_type_is_converted_only_if_no_value_can_change() {
    let plan = |data_type, rows| {
        TestFile::parquet(&table(vec![("x", array(data_type, rows))])).plan(vec![("x", ReadAs::PassThrough)])
    };
    let file = |data_type, rows| TestFile::parquet(&table(vec![("x", array(data_type, rows))]));
    for (found, planned, rows) in [
        ("Int32", "Int64", "1 null"),
        ("UInt8", "Float32", "255"),
        ("Int64", "Float64", "-9007199254740992"),
        ("Decimal128(4, 1)", "Decimal128(9, 2)", "1.5"),
        ("Null", "List(Int64)", "null null"),
        ("Utf8", "Int64", "null null"),
        ("LargeList(LargeUtf8, field: 'element')", "List(Utf8)", r#"["a", null] null []"#),
        (
            r#"Struct("b": Int32, "a": Utf8)"#,
            r#"Struct("a": LargeUtf8, "b": Int64, "c": Boolean)"#,
            r#"{"a": "x", "b": 1} null"#,
        ),
        ("Timestamp(ms)", "Timestamp(µs)", r#""2020-01-02T03:04:05.678""#),
    ] {
        let loaded = file(found, rows).read(&plan(planned, rows), ONE_BATCH).unwrap();
        assert_eq!(&loaded.array(0), &array(planned, rows), "{found} as {planned}");
    }
    for (found, planned, row) in [
        ("Int64", "Int32", "1"),
        ("Int8", "UInt64", "1"),
        ("Float64", "Float32", "1"),
        ("Utf8", "Int64", r#""1""#),
        ("Timestamp(ns)", "Timestamp(ms)", "1"),
        (r#"Struct("a": Int8, "b": Int8)"#, r#"Struct("a": Int8)"#, r#"{"a": 1}"#),
    ] {
        let error_text = file(found, row).error_text(&plan(planned, "null"));
        assert!(error_text.contains("column `x` holds") && error_text.contains("but its type is"), "{error_text}");
    }
    let with_null = file("List(Int32)", "[1] [null]").read(&plan("List(non-null Int32)", "[1]"), ONE_BATCH).unwrap();
    assert_eq!(with_null.bad_rows(), ["row 1 wrong_type"]);
    let rounded = file("Int64", "9007199254740993 1").read(&plan("Float64", "1"), ONE_BATCH).unwrap();
    assert_eq!(rounded.bad_rows(), ["row 0 wrong_type"]);
}
