//! The result does not depend on the threads, the memory, the batches, the number of tasks or the device.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use serde_json::{Value, json};

use super::plain::{self, Choice, assert_verdicts, same_bytes, same_words};
use super::{SHOW, dedup, pipeline, read_rows, varied_text, write_rows};
use crate::gpu::double;
use crate::support::{Rocpipe, Scratch};

const FILTER: &str = "op = 'filter', where = 'n % 5 <> 0'";
const RANK: &str = "op = 'compute', output = 'rank', expression = 'n % 4'";

/// Returns a pipeline with both methods, and its verdicts.
fn two_stages(scratch: &Scratch) -> (String, Vec<Value>) {
    let mut random = Rng::with_seed(5);
    let rows = (0..300).map(|n| json!({ "n": n, "text": varied_text(&mut random), "group": n % 3 / 2 }));
    let mut rows = write_rows(scratch, "in", &["a.parquet", "b.parquet", "c.parquet"], rows.collect());
    rows.retain(|row| row["n"].as_u64().unwrap() % 5 != 0);
    rows.iter_mut().for_each(|row| row["rank"] = json!(row["n"].as_u64().unwrap() % 4));
    let choice = Choice { max: "rank", min: "", within: "group" };
    let rows = plain::kept(&rows, &plain::verdicts(&[], &rows, same_bytes, choice));
    let stages = [FILTER, RANK, &dedup(&["method = 'exact'", &choice.keys()]), &dedup(&[SHOW, &choice.keys()])];
    (pipeline(&stages, ""), plain::verdicts(&[], &rows, same_words, choice))
}

#[test]
fn threads_memory_and_tasks_change_nothing() {
    let scratch = Scratch::new();
    let (pipeline, expected) = two_stages(&scratch);
    for (threads, memory, keys, tasks) in [("1", "64MiB", "200", 16), ("7", "1GiB", "12", 256)] {
        let run = scratch.run(&pipeline).args(["--threads", threads, "--memory", memory]).batch_bytes(500);
        let report = run.env("ROCPIPE_MATCH_KEYS", keys).afresh().succeeds().json();
        assert_eq!(json!([report["passes"][4]["name"], report["passes"][4]["tasks_done"]]), json!(["match-2", tasks]));
        assert_verdicts(&read_rows(&scratch, "out/data"), &expected, memory);
    }
}

#[test]
fn each_pass_may_have_batches_of_its_own() {
    let scratch = Scratch::new();
    let (pipeline, expected) = two_stages(&scratch);
    for [first, second, last] in [[1, 1 << 20, 700], [1 << 20, 900, 1]] {
        let passes = ["sign", "match", "cluster", "sign-2", "match-2", "cluster-2", "write"];
        for (pass, bytes) in passes.into_iter().zip([first, 1, 1, second, 1, 1, last]) {
            scratch.run(&pipeline).args(["--pass", pass]).batch_bytes(bytes).succeeds();
        }
        assert_verdicts(&read_rows(&scratch, "out/data"), &expected, &format!("{first} {second} {last}"));
        std::fs::remove_dir_all(scratch.path("out")).unwrap();
    }
}

fn on_double(scratch: &Scratch, pipeline: &str, wave: u32) -> Rocpipe {
    scratch.run_on("hip", pipeline).envs(double::environment(wave)).env("ROCPIPE_AUDIT", "all").afresh()
}

#[test]
fn a_device_gives_the_same_clusters() {
    let scratch = Scratch::new();
    let (pipeline, expected) = two_stages(&scratch);
    let real = std::env::var("ROCPIPE_TEST_DEVICE").map(|device| scratch.run_on(&device, &pipeline).afresh());
    let doubles = [(32, "host"), (64, "device")];
    let doubles = doubles.map(|(wave, pages)| on_double(&scratch, &pipeline, wave).env("ROCPIPE_PAGES", pages));
    for run in doubles.into_iter().chain(real) {
        let report = run.batch_bytes(8000).succeeds().json();
        assert!(
            [2, 3].iter().all(|&stage| report["stages"][stage]["device"].as_str().unwrap().contains(':')),
            "{report}"
        );
        assert_verdicts(&read_rows(&scratch, "out/data"), &expected, &report["device"].to_string());
    }
}

/// Their keys are far larger than they are. So is the last column, for which the engine cuts a batch into slices.
fn tiny_rows(run_on: impl Fn(&Scratch, &str) -> Rocpipe) {
    let (scratch, mut random) = (Scratch::new(), Rng::with_seed(6));
    let rows = (0..1500).map(|n| json!({ "n": n, "text": format!("{}{}", random.u32(..500), ["", "!"][n % 2]) }));
    let mut rows = write_rows(&scratch, "in", &["a.parquet"], rows.collect());
    let large = format!("op = 'compute', output = 'large', expression = \"text || '{}'\"", "x".repeat(20_000));
    let stages = [FILTER, &dedup(&["method = 'exact'"]), &dedup(&[SHOW, "bands = 400, band_size = 2"]), &large];
    let run = run_on(&scratch, &pipeline(&stages, "")).batch_bytes(100_000);
    run.env("ROCPIPE_LOG", "debug").succeeds().says(&["a batch did not fit"]);

    let (mut texts, mut clusters) = (HashSet::new(), HashMap::<_, Vec<_>>::new());
    rows.retain(|row| row["n"].as_u64().unwrap() % 5 != 0 && texts.insert(row["text"].to_string()));
    let word = |row: &Value| row["text"].as_str().unwrap().replace('!', "");
    rows.iter().for_each(|row| clusters.entry(word(row)).or_default().push(&row["id"]));
    let verdict = |row: &Value| {
        let cluster = &clusters[&word(row)];
        json!([row["id"], (*cluster[0] != row["id"]).then_some("dedup"), cluster[0], cluster.len()])
    };
    assert_verdicts(&read_rows(&scratch, "out/data"), &Vec::from_iter(rows.iter().map(verdict)), "tiny rows");
}

#[test]
fn batches_of_tiny_rows_are_split() {
    tiny_rows(Scratch::run);
}

#[test]
fn batches_of_tiny_rows_are_split_on_a_device() {
    tiny_rows(|scratch, pipeline| on_double(scratch, pipeline, 64));
}
