//! Which rows are kept, which fail, and how large an expression or a row may be.

use std::sync::Arc;

use arrow_array::{Float32Array, Int8Array, TimestampMillisecondArray};
use serde_json::json;

use super::{compute, filter, output, run, shown};
use crate::support::data::{row_numbers, string_rows, strings, table};
use crate::support::{Scratch, repository};

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    let scores = Float32Array::from(vec![Some(0.1), None, Some(f32::NAN), Some(-0.0), Some(0.65)]);
    let columns = table(vec![
        ("id", row_numbers(5)),
        ("score", Arc::new(scores)),
        ("small", Arc::new(Int8Array::from(vec![1, 0, 127, 2, -3]))),
        ("year", strings([Some("2020"), Some("n/a"), None, Some("2024"), Some("?")])),
    ]);
    scratch.write_parquet("in.parquet", &columns);
    scratch
}

#[test]
fn a_comparison_with_nan_is_null() {
    let scratch = scratch();
    let cases = [
        ("score >= 0.65", "false null null false true"),
        ("NOT score <> 0.1", "true null null false false"),
        ("score = score", "true null null true true"),
        ("score NOT BETWEEN 0 AND 0.1", "false null null false true"),
        ("score NOT IN (0, 0.65)", "true null null false false"),
        ("score IN (0.1, 'nan'::FLOAT)", "true null null null null"),
        ("CASE score WHEN score THEN 1 ELSE 0 END", "1 0 0 1 1"),
        ("isnan(score)", "false null true false false"),
    ];
    let stages: String = cases.iter().zip(0..).map(|((sql, _), index)| compute(&format!("c{index}"), sql)).collect();
    run(&scratch, &stages).succeeds();
    for ((sql, expected), index) in cases.iter().zip(0..) {
        assert_eq!(shown(&output(&scratch), &format!("c{index}")), *expected, "{sql}");
    }
    let report = run(&scratch, &(filter("NOT score < 0.1") + "name = 'low'")).succeeds().json();
    assert_eq!((shown(&output(&scratch), "id"), &report["rows_dropped"]), ("0 4".to_owned(), &json!({"low": 3})));
}

#[test]
fn a_row_for_which_sql_raises_an_error_is_bad_at_any_batch_size() {
    let scratch = scratch();
    for (sql, cause, dropped, kept) in [
        (
            "1 + CAST(year AS INT)",
            "row 1: `CAST(year AS INT)`: cannot cast 'n/a' to INTEGER",
            json!({"cast_failed": 2}),
            "0 2 3",
        ),
        (
            "abs(small + 1)",
            "row 2: `small + 1`: the result for 127 and 1 does not fit TINYINT",
            json!({"overflow": 1}),
            "0 1 3 4",
        ),
        ("id % (small)", "row 1: `id % (small)`: division by zero", json!({"division_by_zero": 1}), "0 2 3 4"),
    ] {
        for batch_bytes in [1, 1 << 20] {
            run(&scratch, &compute("y", sql)).batch_bytes(batch_bytes).fails(1).says(&["in.parquet", cause]);
            let skipping = run(&scratch, &format!("on_error = 'skip'\n{}", compute("y", sql))).batch_bytes(batch_bytes);
            assert_eq!(skipping.succeeds().json()["rows_dropped"], dropped);
            assert_eq!(shown(&output(&scratch), "id"), kept);
        }
    }
}

#[test]
fn a_row_that_is_dropped_or_decided_cannot_fail() {
    let scratch = scratch();
    let stages = [
        compute("a", "CASE WHEN small = 0 THEN -1 ELSE id % small END"),
        compute("b", "coalesce(TRY_CAST(year AS INT), small::INT + 1)"),
        filter("small = 0 OR id % small >= 0"),
        filter("regexp_full_match(year, '\\d+') AND year::INT > 2000"),
        compute("c", "year::INT + small * 2"),
    ];
    assert_eq!(run(&scratch, &stages.concat()).succeeds().json()["rows_dropped"], json!({"filter": 3}));
    assert_eq!(shown(&output(&scratch), "c"), "2022 2028");
}

#[test]
fn a_long_list_is_searched() {
    let scratch = scratch();
    let values = Vec::from_iter((3..100_003).map(|value| value.to_string())).join(",");
    run(&scratch, &filter(&format!("id IN ({values})"))).succeeds();
    assert_eq!(shown(&output(&scratch), "id"), "3 4");
}

#[test]
fn long_chains_and_deep_nesting_do_not_overflow_the_stack() {
    let scratch = scratch();
    let stages = [
        filter(&format!("{}id > 2", "false OR ".repeat(30_000))),
        compute("sum", &format!("id{}", " + 1".repeat(990))),
        compute("nested", &format!("{}year{}", "concat(".repeat(900), ", '')".repeat(900))),
    ];
    run(&scratch, &stages.concat()).succeeds();
    assert_eq!(["sum", "nested"].map(|name| shown(&output(&scratch), name)), ["993 994", "2024 ?"]);
}

#[test]
fn an_expression_that_is_too_deep_is_a_mistake() {
    let scratch = scratch();
    for (sql, message) in [
        (format!("id{}", "+1".repeat(100_000)), "1000 levels deep"),
        (format!("id{} +", "+1".repeat(100_000)), "it ends here"),
        (format!("{}id", "(".repeat(5000)), "1000 levels deep"),
        (format!("id{}", "[1]".repeat(5000)), "1000 levels deep"),
        // A parser that tried each of these as a keyword and then as a function would take 2⁴⁰ steps.
        (format!("{}id +", "CAST(".repeat(40)), "not a valid SQL"),
        (format!("{}id +", "trim(position(CASE WHEN NOT (floor(".repeat(40)), "not a valid SQL"),
    ] {
        run(&scratch, &filter(&sql)).fails(2).says(&[message]);
    }
}

#[test]
fn a_batch_is_split_when_its_text_grows_and_a_row_has_a_limit() {
    let scratch = Scratch::new();
    let grow = |letters: usize| compute("text", &format!("replace(text, 'x', '{}')", "y".repeat(letters)));
    scratch.write_parquet("in.parquet", &table(vec![("text", strings(vec![Some("x".repeat(100)); 200]))]));
    let stages = grow(20_000) + &compute("text", "strlen(text)");
    let report = run(&scratch, &stages).args(["--memory", "256MiB", "--threads", "1"]).succeeds().json();
    assert_eq!(shown(&output(&scratch), "text"), ["2000000"; 200].join(" "));
    assert!(report["counters"]["batches_redone_smaller"].as_u64().unwrap() > 0, "{report}");

    scratch.write_parquet("in.parquet", &table(vec![("text", strings([Some("x".repeat(100_000))]))]));
    run(&scratch, &grow(3000)).fails(1).says(&["row 0", "the limit for a row"]);
}

#[test]
fn the_recipes_expressions_mask_mail_and_ip_addresses() {
    let recipe = std::fs::read_to_string(repository("pipelines/mask-addresses.toml")).unwrap();
    let stages = &recipe[recipe.find("[[stage]]").unwrap()..recipe.find("[output]").unwrap()];
    let cases = [
        ("Write to a.b+c@mail.example.co.uk, or <x_y@b-c.org>.", "Write to <EMAIL>, or <<EMAIL>>."),
        ("Größe: 10.0.0.255:80 and [192.168.1.1].", "Größe: <IP>:80 and [<IP>]."),
        ("@home a@b v1.2.3 256.1.1.1 1.2.3.4567", "@home a@b v1.2.3 256.1.1.1 1.2.3.4567"),
    ];
    // Each would take hours if every start were tried against the rest of the row.
    let hostile = ["a", "a@", "a.", "1.", "@a."].map(|unit| unit.repeat(300_000));
    let texts = cases.iter().map(|(text, _)| *text).chain(hostile.iter().map(String::as_str));
    let scratch = Scratch::new();
    scratch.write_parquet("in.parquet", &table(vec![("text", strings(texts.map(Some)))]));
    run(&scratch, stages).succeeds();
    let masked = string_rows(&output(&scratch), "text");
    assert_eq!(masked[..3], cases.map(|(_, expected)| Some(expected.to_owned())));
    assert_eq!(masked[3].as_ref(), Some(&hostile[0]));
}

#[test]
fn a_value_that_arrow_cannot_convert_costs_only_its_row() {
    let scratch = Scratch::new();
    let times = Arc::new(TimestampMillisecondArray::from(vec![i64::MAX, 0, i64::MAX]));
    scratch.write_parquet("in.parquet", &table(vec![("id", row_numbers(3)), ("t", times)]));
    let stages = "stage = [{ op = 'filter', where = 'id > 0' }, { op = 'filter', where = \"t > '1960-01-01'\" }]";
    let pipeline = format!("input.path = 'in.parquet'\noutput.path = 'out'\n{stages}\n");
    scratch.run(&pipeline).fails(1).says(&["row 2", "`t > '1960-01-01'`"]);
    let report = scratch.run(&(pipeline + "input.on_error = 'skip'")).succeeds().json();
    assert_eq!(report["rows_dropped"], json!({ "filter": 1, "cannot_evaluate": 1 }));
}
