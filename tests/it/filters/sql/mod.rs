//! `filter` with `where`, and `compute`.

mod columns;
mod mistakes;
mod rows;

use arrow_array::RecordBatch;
use arrow_cast::display::{ArrayFormatter, FormatOptions};

use crate::support::data::column;
use crate::support::{Rocpipe, Scratch, python_test};

fn filter(sql: &str) -> String {
    format!("[[stage]]\nop = 'filter'\nwhere = {}\n", serde_json::Value::from(sql))
}

fn compute(output: &str, sql: &str) -> String {
    format!("[[stage]]\nop = 'compute'\noutput = '{output}'\nexpression = {}\n", serde_json::Value::from(sql))
}

/// Runs on `in.*`. `rest` may start with more keys of `[input]`.
fn run(scratch: &Scratch, rest: &str) -> Rocpipe {
    scratch.run(&format!("output.path = 'out'\n[input]\npath = 'in.*'\n{rest}")).afresh()
}

#[track_caller]
fn output(scratch: &Scratch) -> RecordBatch {
    scratch.read_parquet(format!("out/data/{}", scratch.files("out/data")[0]))
}

/// A column's values as text, with a space between rows.
#[track_caller]
fn shown(rows: &RecordBatch, name: &str) -> String {
    let values = ArrayFormatter::try_new(column(rows, name), &FormatOptions::new().with_null("null")).unwrap();
    Vec::from_iter((0..rows.num_rows()).map(|row| values.value(row).to_string())).join(" ")
}

#[test]
#[ignore = "needs ROCPIPE_TEST_PYTHON"]
fn random_expressions_agree_with_duckdb() {
    python_test("tests/it/filters/sql/against_duckdb.py", &["1", "1500"]);
}
