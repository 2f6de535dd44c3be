//! `tests/released/training/` is a finished mix. These tests fail if a hash, a record or a scratch file changes its format.

use std::fs;

use serde_json::json;

use crate::job::passes::done;
use crate::support::Scratch;

#[test]
fn a_frozen_training_set_stays_complete_and_a_lost_file_gets_the_same_rows() {
    let scratch = Scratch::frozen("training");
    let run = || scratch.rocpipe(&["run", "pipeline.toml", "--json", "--device", "cpu"]).succeeds().json();
    let verified = scratch.rocpipe(&["verify", "pipeline.toml", "--json"]).succeeds().json();
    assert_eq!(verified["recomputed"], json!(["code/a", "web/a"]));
    let report = run();
    assert_eq!((done(&report), &report["complete"]), (vec![0; 4], &json!(true)));

    let lost = "out/data/train/part-00001.parquet";
    let rows = scratch.read_parquet(lost);
    fs::remove_file(scratch.path(lost)).unwrap();
    assert_eq!(done(&run()), [0, 0, 2, 1]);
    assert_eq!(scratch.read_parquet(lost), rows);
}
