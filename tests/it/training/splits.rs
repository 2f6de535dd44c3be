//! Which rows are held out, as inputs and settings change.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::Int64Array;
use arrow_array::types::Int64Type;

use super::{GLOBAL, pipeline};
use crate::support::Scratch;
use crate::support::data::{scalar_rows, table};

/// Each `site` has rows in every file.
fn write(scratch: &Scratch, name: &str, ids: Range<i64>) {
    let sites = Int64Array::from_iter_values(ids.clone().map(|id| id % 200));
    let rows = table(vec![("id", Arc::new(Int64Array::from_iter_values(ids))), ("site", Arc::new(sites))]);
    scratch.write_parquet(&format!("in/{name}.parquet"), &rows);
}

fn values(scratch: &Scratch, split: &str, column: &str) -> BTreeSet<i64> {
    let files = scratch.files(&format!("out/data/{split}")).into_iter();
    let files = files.map(|name| scratch.read_parquet(format!("out/data/{split}/{name}")));
    files.flat_map(|rows| scalar_rows::<Int64Type>(&rows, column)).flatten().collect()
}

#[test]
fn held_out_rows_stay_when_files_are_added_or_the_order_or_the_fraction_changes() {
    for by in ["", "split_by = 'site'"] {
        let scratch = Scratch::new();
        let test = |output: &str| {
            scratch.run(&pipeline(&format!("{by}\n{output}"))).afresh().succeeds();
            let column = if by.is_empty() { "id" } else { "site" };
            assert!(values(&scratch, "test", column).is_disjoint(&values(&scratch, "train", column)));
            values(&scratch, "test", "id")
        };
        write(&scratch, "b", 0..2000);
        let first = test("split.test = 0.2");
        assert!((250..550).contains(&first.len()), "{}", first.len());

        write(&scratch, "a", 2000..4000);
        let second = test(&format!("split.test = 0.2\n{GLOBAL}"));
        assert!(second.range(..2000).eq(&first) && second.len() > first.len());
        let third = test("split.test = 0.3\nshuffle.seed = 2");
        assert!(third.is_superset(&second) && third.len() > second.len());
        let lost = third.difference(&test("split = { test = 0.3, dev = 0.05 }")).count();
        assert!((1..third.len() / 8).contains(&lost), "{lost} of {}", third.len());
    }
}
