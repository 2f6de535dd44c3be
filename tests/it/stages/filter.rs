//! `filter`, and rows that a stage cannot take: every row is written or counted.

use std::sync::Arc;

use arrow_array::types::{Float32Type, Int32Type, Int64Type};
use arrow_array::{BooleanArray, DictionaryArray, Float32Array, Int64Array};
use serde_json::{Value, json};

use super::harness::back_ends;
use super::tensor::Tensor;
use crate::support::Scratch;
use crate::support::data::{float_rows, lists, row_numbers, scalar_rows, table};

const BIG: i64 = 1 << 60;

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    let floats = [Some(0.1), None, Some(f32::NAN), Some(-2.0), Some(f32::INFINITY), Some(0.5)];
    let vectors =
        [Some(vec![1.0, 2.0]), Some(vec![5.0]), None, Some(vec![3.0, 0.0]), Some(vec![]), Some(vec![7.0, 1.0])];
    let ids = [vec![0], vec![1, 2], vec![], vec![-1], vec![1], vec![0, 1]];
    let languages = [Some("en"), Some("de"), None, Some("en"), Some("EN"), Some("")];
    let columns = table(vec![
        ("id", row_numbers(6)),
        ("float", Arc::new(Float32Array::from(floats.to_vec()))),
        ("boxed", lists::<Float32Type>(&floats.map(|value| value.map(|value| vec![value])))),
        ("big", Arc::new(Int64Array::from_iter_values((0..6).map(|row| BIG + row)))),
        ("flag", Arc::new(BooleanArray::from(vec![Some(true), Some(false), None, Some(false), Some(true), None]))),
        ("language", Arc::new(languages.into_iter().collect::<DictionaryArray<Int32Type>>())),
        ("vector", lists::<Float32Type>(&vectors)),
        ("ids", lists::<Int32Type>(&ids.map(Some))),
    ]);
    scratch.write_parquet("in.parquet", &columns);
    scratch.write("sum.npy", Tensor::new(&[1, 2], [1.0, 1.0]).npy());
    scratch.write("table.npy", Tensor::new(&[2, 1], [10.0, 20.0]).npy());
    scratch
}

/// The ids that were written. It also checks that the report counts every other row as dropped.
#[track_caller]
fn kept_ids(scratch: &Scratch, report: &Value) -> Vec<i64> {
    let ids = scalar_rows::<Int64Type>(&scratch.read_parquet("out/data/in.parquet"), "id");
    let dropped: u64 = report["rows_dropped"].as_object().unwrap().values().map(|count| count.as_u64().unwrap()).sum();
    assert_eq!(
        (&report["rows_in"], &report["rows_out"], dropped),
        (&json!(6), &json!(ids.len()), 6 - ids.len() as u64)
    );
    ids.into_iter().flatten().collect()
}

#[test]
fn bounds_are_inclusive_and_exact_and_drop_null_and_nan() {
    let scratch = scratch();
    for (column, condition, kept) in [
        ("float", "max = 0.1", &[0, 3][..]),
        ("float", "min = -2", &[0, 3, 4, 5]),
        ("float", "min = -inf\nmax = inf", &[0, 3, 4, 5]),
        ("boxed", "equals = 0.1", &[0]),
        ("float", "min = 9\nmax = 9.5", &[]),
        ("big", &format!("min = {}\nmax = {}", BIG + 1, BIG + 2), &[1, 2]),
        ("big", &format!("max = {BIG}.0"), &[0]),
        ("flag", "equals = false", &[1, 3]),
        ("language", "equals = 'en'", &[0, 3]),
        ("language", "equals = ''", &[5]),
    ] {
        let stage = format!("[[stage]]\nop = 'filter'\ncolumn = '{column}'\n{condition}");
        let report = back_ends(&scratch, &stage).remove(0).1.succeeds().json();
        assert_eq!(kept_ids(&scratch, &report), kept, "{stage}");
    }
}

const SUM: &str = "[[stage]]\nop = 'gemm'\ninput = 'vector'\noutput = 'sum'\nweights = 'sum.npy'\n";

#[test]
fn filters_work_before_between_and_after_other_stages() {
    let scratch = scratch();
    let filter = |keys: &str| format!("[[stage]]\nop = 'filter'\n{keys}\n");
    let stages = [
        // This drops the two rows whose width is wrong, so they are no error.
        &filter("column = 'float'\nmax = 1"),
        SUM,
        &filter("column = 'sum'\nmax = 5"),
        "[[stage]]\nop = 'sheaf'\nsections = ['sum', 'boxed']\noutput = 'gap'\ntolerance = 4\n",
        &filter("column = 'gap_ok'\nequals = false"),
    ];
    for (back_end, run) in back_ends(&scratch, &stages.concat()) {
        let report = run.succeeds().json();
        assert_eq!(
            (kept_ids(&scratch, &report), &report["rows_dropped"]),
            (vec![3], &json!({"filter": 5})),
            "{back_end}"
        );
        assert_eq!(float_rows(&scratch.read_parquet("out/data/in.parquet"), "gap"), [Some(vec![5.0])]);
    }
}

#[test]
fn a_row_that_does_not_fit_is_named_or_skipped() {
    let scratch = scratch();
    let stage = |keys: &str| format!("[[stage]]\noutput = 'y'\n{keys}\n");
    for (stage, reason, cause, kept) in [
        (SUM.to_owned(), "wrong_shape", "`vector` has the wrong width: expected 2, found 1", &[0, 2, 3, 5][..]),
        (
            stage("op = 'nearest'\ninput = 'vector'\nreferences = 'sum.npy'"),
            "wrong_shape",
            "expected 2, found 1",
            &[0, 2, 3, 5],
        ),
        (stage("op = 'sheaf'\nsections = ['ids', 'vector']"), "wrong_shape", "expected 1, found 2", &[2, 5]),
        (stage("op = 'add'\ninput = 'ids'\nother = 'vector'"), "wrong_shape", "expected [1], found [2]", &[2, 5]),
        (
            stage("op = 'embed'\ninput = 'ids'\ntable = 'table.npy'"),
            "unknown_token",
            "id 2, and the table has 2",
            &[0, 2, 4, 5],
        ),
        (
            "[[stage]]\nop = 'filter'\ncolumn = 'ids'\nmin = -1".to_owned(),
            "wrong_shape",
            "expected 1, found 2",
            &[0, 3, 4],
        ),
    ] {
        let first_bad = (0..).find(|row| !kept.contains(row)).unwrap();
        back_ends(&scratch, &stage).remove(0).1.fails(1).says(&["in.parquet", &format!("row {first_bad}:"), cause]);
        for (back_end, run) in back_ends(&scratch, &format!("on_error = 'skip'\n{stage}")).into_iter().step_by(2) {
            let report = run.succeeds().json();
            assert_eq!(kept_ids(&scratch, &report), kept, "{stage} on {back_end}");
            assert_eq!(report["rows_dropped"], json!({reason: 6 - kept.len()}));
            if stage == SUM {
                let sums = float_rows(&scratch.read_parquet("out/data/in.parquet"), "sum");
                assert_eq!(sums, [Some(vec![3.0]), None, Some(vec![3.0]), Some(vec![8.0])]);
            }
        }
    }
}

#[test]
fn a_row_with_too_many_overlaps_is_refused_before_they_are_made() {
    let scratch = Scratch::new();
    scratch.write_parquet("in.parquet", &table(vec![("x", lists::<Int32Type>(&[Some(vec![0; 100_000])]))]));
    let stage = "tensors.x.shape = [-1, 1]\n[[stage]]\nop = 'sheaf'\nsections = ['x']\noverlaps = 'all'\noutput = 'y'";
    back_ends(&scratch, stage).remove(0).1.fails(1).says(&["row 0", "4999950000 overlaps"]);
}

/// Checks that `filter` is refused after `stages`, then runs the `where` that the mistake advises.
#[track_caller]
fn kept_by_advice(scratch: &Scratch, stages: &str, filter: &str, code: i32) -> (String, Vec<i64>) {
    let run = |keys: &str| back_ends(scratch, &format!("{stages}[[stage]]\nop = 'filter'\n{keys}")).remove(0).1;
    let refusal = run(filter).fails(code).stderr;
    let advice = refusal.split('`').find(|quoted| quoted.starts_with("where = ")).expect(&refusal);
    assert!(!refusal.contains("did you mean"), "{refusal}");
    (advice.to_owned(), kept_ids(scratch, &run(advice).succeeds().json()))
}

#[test]
fn a_key_that_does_not_exist_gets_the_where_to_write() {
    let scratch = scratch();
    for (filter, kept) in [
        ("column = 'language'\nnot_equals = 'en'", &[1, 2, 4, 5][..]),
        ("column = 'language'\nnot_equals = ['en', \"it's\", '']", &[1, 2, 4]),
        ("column = 'language'\nin = ['en', 'de']", &[0, 1, 3]),
        ("column = 'language'\nequals = ['de', '']", &[1, 5]),
        ("column = 'id'\ngreater_than = 1\nnot_in = [3]\nmax = 4", &[2, 4]),
        ("column = 'language'\nmin_length = 1", &[0, 1, 3, 4]),
    ] {
        assert_eq!(kept_by_advice(&scratch, "", filter, 2).1, kept, "{filter}");
    }
}

#[test]
fn a_column_with_a_value_for_each_window_gets_the_where_to_write() {
    let scratch = scratch();
    scratch.write("references.npy", Tensor::new(&[2, 1], [1.0, 0.5]).npy());
    // This leaves the rows of ids [0], [1] and [0, 1], whose windows have the vectors 10 and 20.
    let stages = "[[stage]]\nop = 'filter'\nwhere = 'id IN (0, 4, 5)'
        [[stage]]\nop = 'embed'\ninput = 'ids'\noutput = 'windows'\ntable = 'table.npy'\nwindow = 1
        [[stage]]\nop = 'nearest'\ninput = 'windows'\noutput = 'near'\nreferences = 'references.npy'\nmetric = 'dot'\n";
    let advice = "where = \"list_max(near_score) <= 15\"".to_owned();
    assert_eq!(kept_by_advice(&scratch, stages, "column = 'near_score'\nmax = 15", 2), (advice, vec![0]));
    assert_eq!(kept_by_advice(&scratch, stages, "column = 'near_score'\nequals = 20", 2).1, [4, 5]);

    assert_eq!(kept_by_advice(&scratch, &format!("{stages}k = 2\n"), "column = 'near_score'\nmin = 6", 2).1, [4]);
}

#[test]
fn lists_from_the_input_are_refused_only_at_a_row_that_has_several_values() {
    let scratch = scratch();
    assert_eq!(kept_by_advice(&scratch, "", "column = 'ids'\nmin = 0\nmax = 1", 1).1, [0, 4, 5]);
    let stages =
        "[[stage]]\nop = 'relu'\ninput = 'boxed'\noutput = 'y'\n[[stage]]\nop = 'filter'\ncolumn = 'y'\nmax = 0.1";
    let kept = kept_ids(&scratch, &back_ends(&scratch, stages).remove(0).1.succeeds().json());
    assert_eq!(kept, [0, 3]);
}

#[test]
fn a_list_of_one_score_is_a_number_to_where() {
    let scratch = scratch();
    let stages =
        format!("on_error = 'skip'\n{SUM}[[stage]]\nop = 'filter'\nwhere = 'sum > 4 AND sum / 2 = sum[1] - 4'");
    assert_eq!(kept_ids(&scratch, &back_ends(&scratch, &stages).remove(0).1.succeeds().json()), [5]);
}
