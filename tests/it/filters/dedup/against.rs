//! `against`: rows that earlier outputs kept.

use std::fs;
use std::time::SystemTime;

use fastrand::Rng;
use serde_json::{Value, json};

use super::plain::{self, Choice, assert_verdicts, overlap};
use super::{ANY_OVERLAP, SHOW, chain_link, dedup, ids, pipeline, read_rows, write_rows};
use crate::support::{Rocpipe, Scratch};

/// Writes two files of random links to `folder`.
fn links(scratch: &Scratch, folder: &str, seed: u64) -> Vec<Value> {
    let mut random = Rng::with_seed(seed);
    let mut rows = Vec::from_iter((0..70).map(|_| chain_link(random.u64(..150))));
    rows.iter_mut().for_each(|row| (row["score"], row["group"]) = (json!(random.u8(..4)), json!(random.bool())));
    write_rows(scratch, folder, &[&format!("{folder}-1.jsonl"), &format!("{folder}-2.jsonl")], rows)
}

/// Runs `stages` from `NAME/` to `NAME-out/`.
fn run_earlier(scratch: &Scratch, name: &str, stages: &[&str]) -> Rocpipe {
    scratch.run(&pipeline(stages, "")).args(["--input", name, "--output", &format!("{name}-out")])
}

/// Makes the output `NAME-out/`, and returns the rows that passed its `dedup` stage, which its last stage then drops.
fn earlier(scratch: &Scratch, name: &str, seed: u64, choice: Choice) -> Vec<Value> {
    let mut rows = links(scratch, name, seed);
    let stage = dedup(&[ANY_OVERLAP, &choice.keys()]);
    let stages = ["op = 'filter', where = 'score > 0'", &stage, "op = 'filter', where = 'score > 1'"];
    run_earlier(scratch, name, &stages).succeeds();
    fs::remove_dir_all(scratch.path(name)).unwrap();
    rows.retain(|row| row["score"] != 0);
    kept_by(name, &rows, choice)
}

/// The rows that pass the `dedup` stage of `NAME-out/`, named as other jobs name them.
fn kept_by(name: &str, rows: &[Value], choice: Choice) -> Vec<Value> {
    let mut kept = plain::kept(rows, &plain::verdicts(&[], rows, overlap, choice));
    kept.iter_mut().for_each(|row| row["id"] = json!(format!("{name}-out/{}", row["id"].as_str().unwrap())));
    kept
}

fn run_against(scratch: &Scratch, folders: &str, choice: Choice) -> Rocpipe {
    scratch.run(&pipeline(&[dedup(&[ANY_OVERLAP, SHOW, &choice.keys(), &format!("against = {folders}")])], ""))
}

fn snapshot(scratch: &Scratch, folder: &str) -> Vec<(std::path::PathBuf, SystemTime)> {
    let entries = walkdir::WalkDir::new(scratch.path(folder)).sort_by_file_name().into_iter().map(Result::unwrap);
    entries.map(|entry| (entry.path().to_owned(), entry.metadata().unwrap().modified().unwrap())).collect()
}

#[test]
fn rows_that_earlier_outputs_kept_win_their_clusters() {
    for choice in [Choice::FIRST, Choice { max: "score", min: "", within: "group" }] {
        let scratch = Scratch::new();
        let (x, y, rows) =
            (earlier(&scratch, "x", 1, choice), earlier(&scratch, "y", 2, choice), links(&scratch, "in", 3));
        let before = snapshot(&scratch, "x-out");
        // Each run finds the output of the one before it.
        for (folders, kept) in [
            ("'x-out'", x.clone()),
            ("['y-out', 'x-out/']", [&y[..], &x].concat()),
            ("['x-out', 'y-out']", [&x[..], &y].concat()),
            ("['x-out', './x-out/']", x.clone()),
            ("[]", Vec::new()),
        ] {
            run_against(&scratch, folders, choice).succeeds();
            assert_verdicts(&read_rows(&scratch, "out/data"), &plain::verdicts(&kept, &rows, overlap, choice), folders);
        }
        assert_eq!(snapshot(&scratch, "x-out"), before);
    }
}

#[test]
fn a_chain_reaches_an_earlier_row_through_our_rows_but_not_through_one_that_they_dropped() {
    let scratch = Scratch::new();
    write_rows(&scratch, "x", &["x.jsonl"], [1, 0, 10, 11].map(chain_link).into());
    write_rows(&scratch, "in", &["a.jsonl"], [4, 3, 12, 2].map(chain_link).into());
    // A row that they only flagged has not passed their stage either.
    run_earlier(&scratch, "x", &[&dedup(&[ANY_OVERLAP, SHOW])]).succeeds();
    scratch.run(&pipeline(&[dedup(&[ANY_OVERLAP, "against = 'x-out'"])], "")).succeeds();
    assert_eq!(ids(&read_rows(&scratch, "out/data")), ["a.jsonl:2"]);
}

#[test]
fn the_last_stage_that_fits_counts() {
    let scratch = Scratch::new();
    write_rows(&scratch, "x", &["x.jsonl"], [0, 5, 10].map(chain_link).into());
    write_rows(&scratch, "in", &["a.jsonl"], [0, 5, 10].map(chain_link).into());
    let (exact, without) = (dedup(&["method = 'exact'"]), |link| format!("op = 'filter', where = 'link <> {link}'"));
    run_earlier(&scratch, "x", &[&exact, &without(0), &exact, &without(5), &dedup(&[])]).succeeds();
    for (stage, expected) in [(&exact, &["a.jsonl:0"][..]), (&dedup(&[]), &["a.jsonl:0", "a.jsonl:1"])] {
        scratch.run(&pipeline(&[format!("{stage}, against = 'x-out'")], "")).afresh().succeeds();
        assert_eq!(ids(&read_rows(&scratch, "out/data")), expected);
    }
}

#[test]
fn only_keys_of_the_same_columns_are_compared() {
    let scratch = Scratch::new();
    write_rows(&scratch, "x", &["x.jsonl"], vec![json!({"text": "a", "url": "u", "day": 2})]);
    write_rows(&scratch, "in", &["a.jsonl"], vec![json!({"text": "a", "url": "v", "day": 2.0, "year": 2})]);
    let by_url = "op = 'dedup', input = 'url', within = 'day'";
    run_earlier(&scratch, "x", &[&dedup(&["within = 'day'"]), by_url]).succeeds();
    let run = |within, rest| scratch.run(&pipeline(&[dedup(&[within, "against = 'x-out'"])], rest));
    run("within = 'day'", "").fails(2).says(&["within `day` as DOUBLE", "within `day` as INTEGER", "`types`"]);
    run("within = 'year'", "").fails(2).says(&["within `year` as INTEGER", "`rename`"]);

    write_rows(&scratch, "in", &["a.jsonl"], vec![json!({"text": "a", "url": "v", "day": 2})]);
    assert_eq!(run("within = 'day'", "").succeeds().json()["rows_dropped"], json!({"dedup": 1}));
}

#[test]
fn two_outputs_that_name_each_other_come_to_rest() {
    let scratch = Scratch::new();
    ["x", "y"].into_iter().zip(1..).for_each(|(name, seed)| _ = links(&scratch, name, seed));
    run_earlier(&scratch, "x", &[&dedup(&[])]).succeeds();
    let matches_done = |(name, other): (&str, &str)| {
        let stage = dedup(&[&format!("against = '{other}-out'")]);
        run_earlier(&scratch, name, &[&stage]).succeeds().json()["passes"][1]["tasks_done"].clone()
    };
    assert_eq!([("y", "x"), ("x", "y"), ("y", "x"), ("x", "y")].map(matches_done), [1, 1, 0, 0]);
}

#[test]
fn the_output_follows_an_earlier_one_that_changes() {
    let (scratch, choice) = (Scratch::new(), Choice::FIRST);
    let rows = links(&scratch, "in", 3);
    for seed in [1, 2] {
        let kept = earlier(&scratch, "x", seed, choice);
        let report = run_against(&scratch, "'x-out'", choice).succeeds().json();
        assert_eq!(report["passes"][0]["tasks_done"], if seed == 1 { 2 } else { 0 });
        assert_verdicts(&read_rows(&scratch, "out/data"), &plain::verdicts(&kept, &rows, overlap, choice), "changed");
        assert_eq!(run_against(&scratch, "'x-out'", choice).succeeds().json()["files_done"], 0);
    }
}

#[test]
fn a_folder_that_does_not_fit_is_refused() {
    let scratch = Scratch::new();
    for name in ["in", "x", "plain", "half", "keyless"] {
        links(&scratch, name, 1);
    }
    run_earlier(&scratch, "x", &[&dedup(&[])]).succeeds();
    run_earlier(&scratch, "plain", &[]).succeeds();
    run_earlier(&scratch, "half", &[&dedup(&[])]).args(["--pass", "sign"]).succeeds();
    run_earlier(&scratch, "keyless", &[&dedup(&[])]).succeeds();
    fs::remove_dir_all(scratch.path("keyless-out/_rocpipe/passes/sign")).unwrap();
    let theirs = "That output: minhash, 14 bands of 8 over 5-grams, seed 1";
    for (keys, phrases) in [
        ("against = 'x-out', method = 'exact'", ["This stage:  exact", theirs]),
        ("against = 'x-out', ngram = 4", ["4-grams", theirs]),
        ("against = 'x-out', bands = 13", ["13 bands", theirs]),
        ("against = 'x-out', band_size = 7", ["bands of 7", theirs]),
        ("against = 'x-out', seed = 2", ["seed 2", theirs]),
        ("against = 'x-out', within = 'group'", ["within `group` as BOOLEAN", theirs]),
        ("against = ['x-out', 'plain-out']", ["plain-out", "no `dedup` stage"]),
        ("against = 'half-out'", ["half-out", "finish its job"]),
        ("against = 'keyless-out'", ["keyless-out", "run its pipeline again"]),
        ("against = 'x'", ["has no _rocpipe/manifest.json", "name a job's output folder"]),
        ("against = 'x-out/data'", ["x-out/data", "name a job's output folder"]),
        ("against = 'absent'", ["absent", "name a job's output folder"]),
        ("against = './out/'", ["`against` names", "own output"]),
    ] {
        scratch.run(&pipeline(&[dedup(&[keys])], "")).fails(2).says(&phrases);
        scratch.rocpipe(&["check", "pipeline.toml", "--device", "cpu"]).fails(2).says(&phrases);
        assert_eq!(scratch.files("out"), [""; 0], "{keys}");
    }
}

#[test]
fn a_damaged_file_of_theirs_is_named_and_left_alone() {
    for pass in ["sign", "cluster"] {
        let (scratch, choice) = (Scratch::new(), Choice::FIRST);
        let (theirs, rows, stage) = (links(&scratch, "x", 1), links(&scratch, "in", 3), dedup(&[ANY_OVERLAP]));
        run_earlier(&scratch, "x", &[&stage]).succeeds();
        let folder = format!("x-out/_rocpipe/passes/{pass}");
        let name = scratch.files(&folder).into_iter().find(|name| name.ends_with(".bin")).unwrap();
        let path = scratch.path(&folder).join(&name);
        let mut bytes = fs::read(&path).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(&path, bytes).unwrap();

        let before = snapshot(&scratch, "x-out");
        run_against(&scratch, "'x-out'", choice)
            .fails(1)
            .says(&[&name, "Remove it, and run the pipeline of that output"]);
        assert_eq!(snapshot(&scratch, "x-out"), before);

        fs::remove_file(path).unwrap();
        run_earlier(&scratch, "x", &[&stage]).succeeds();
        run_against(&scratch, "'x-out'", choice).succeeds();
        let kept = kept_by("x", &theirs, choice);
        assert_verdicts(&read_rows(&scratch, "out/data"), &plain::verdicts(&kept, &rows, overlap, choice), pass);
    }
}
