//! Keys, links and a cluster that are each larger than `--memory`.

use std::sync::Arc;

use arrow_array::Int64Array;

use crate::job::fixture::Job;
use crate::support::data::{strings, table};

#[test]
#[ignore = "needs Python, and an optimised build"]
fn millions_of_rows_and_one_huge_cluster_stay_within_the_budget() {
    const FILES: i64 = 3;
    const FILE_ROWS: i64 = 1_000_000;
    const BUDGET: usize = 128 << 20;
    let job = Job::new();
    for file in 0..FILES {
        let ids = file * FILE_ROWS..(file + 1) * FILE_ROWS;
        let texts = strings(ids.clone().map(|id| Some(format!("row {}", if id % 2 == 0 { id } else { 1 }))));
        let rows = table(vec![("id", Arc::new(Int64Array::from_iter_values(ids))), ("text", texts)]);
        job.write_parquet(&format!("corpus/f{file}.parquet"), &rows);
    }
    let stage = "[[stage]]\nop = 'dedup'\ninput = 'text'\nkeep = { max = 'id' }\ncluster = 'cluster'";
    job.pipeline("", stage, "");

    let peak = job.peak_bytes(&["--memory", &BUDGET.to_string()]);
    assert!(peak <= BUDGET, "the peak was {} MiB", peak >> 20);
    job.assert_complete((0..FILES * FILE_ROWS).step_by(2).chain([FILES * FILE_ROWS - 1]));
}

#[test]
#[ignore = "needs Python, and an optimised build"]
fn cluster_names_that_are_far_longer_than_their_rows_stay_within_the_budget() {
    const BUDGET: usize = 128 << 20;
    let job = Job::new();
    job.write_parquet(
        &format!("corpus/{}.parquet", "x".repeat(200)),
        &table(vec![("text", strings([Some("a")].repeat(2 << 20)))]),
    );
    job.pipeline(
        "",
        "[[stage]]\nop = 'dedup'\ninput = 'text'\nmethod = 'exact'\ncluster = 'cluster'\nflag = 'flag'",
        "",
    );
    let peak = job.peak_bytes(&["--memory", &BUDGET.to_string()]);
    assert!(peak <= BUDGET, "the peak was {} MiB", peak >> 20);
}
