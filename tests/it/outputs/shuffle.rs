//! `shuffle`.

use arrow_array::types::Int64Type;
use arrow_array::{RecordBatch, UInt32Array};
use twox_hash::XxHash3_64;

use super::columns::{COPY, assert_same_values, assorted};
use super::corpus::{Corpus, OUTPUT, pipeline};
use crate::support::Scratch;
use crate::support::data::{scalar_rows, token_rows};

/// The order as `docs/outputs.md` defines it.
pub fn documented_order(seed: u64, file: &str, rows: usize) -> Vec<usize> {
    let mut state = XxHash3_64::oneshot_with_seed(seed, file.as_bytes());
    let mut splitmix64 = || {
        state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let steps = [(30, 0xbf58_476d_1ce4_e5b9), (27, 0x94d0_49bb_1331_11eb), (31, 1)];
        steps.into_iter().fold(state, |z, (shift, factor)| (z ^ (z >> shift)).wrapping_mul(factor))
    };
    let mut keyed: Vec<_> = (0..rows).map(|row| (splitmix64(), row)).collect();
    keyed.sort();
    keyed.into_iter().map(|(_, row)| row).collect()
}

fn ids(rows: &RecordBatch) -> Vec<usize> {
    scalar_rows::<Int64Type>(rows, "id").into_iter().map(|id| id.unwrap() as usize).collect()
}

#[test]
fn rows_follow_the_documented_order_at_any_batch_size_and_thread_count() {
    let corpus = Corpus::mixed(300);
    for (seed, threads, batch_bytes) in [(1, "1", 1 << 20), (1, "3", 300), (2, "2", 4000)] {
        let run = corpus.scratch.run(&pipeline(&format!("shuffle = {{ seed = {seed} }}")));
        run.afresh().args(["--threads", threads]).batch_bytes(batch_bytes).succeeds();
        let rows = corpus.scratch.read_parquet(OUTPUT);
        let order = documented_order(seed, "docs.parquet", corpus.ids.len());
        assert_eq!(ids(&rows), order);
        assert!(token_rows(&rows, "input_ids").iter().eq(order.iter().map(|&row| &corpus.ids[row])));
    }
}

#[test]
fn columns_of_any_type_move_with_their_row() {
    let scratch = Scratch::new();
    scratch.write_parquet("in/docs.parquet", &assorted());
    scratch.run(&format!("{COPY}shuffle = {{ seed = 5 }}")).succeeds();
    let rows = scratch.read_parquet(OUTPUT);
    assert!(!ids(&rows).is_sorted());
    let order = UInt32Array::from_iter_values(ids(&rows).into_iter().map(|row| row as u32));
    assert_same_values(&rows, &arrow_select::take::take_record_batch(&assorted(), &order).unwrap());
}

#[test]
fn documents_are_shuffled_before_they_are_packed() {
    let corpus = Corpus::mixed(70_000);
    corpus.scratch.run(&pipeline("shuffle = { seed = 9 }\npack = { length = 100 }")).succeeds();
    let order = documented_order(9, "docs.parquet", corpus.ids.len());
    let stream: Vec<i32> = order.into_iter().flat_map(|row| corpus.ids[row].clone().unwrap_or_default()).collect();
    let expected: Vec<_> = stream.chunks(100).map(|row| Some(row.to_vec())).collect();
    assert_eq!(token_rows(&corpus.scratch.read_parquet(OUTPUT), "input_ids"), expected);
}
