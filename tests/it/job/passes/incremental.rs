//! When files arrive, change or go, a run does only what follows from that, and equals a run from nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::process::Command;

use serde_json::json;

use super::done;
use crate::job::fixture::{Job, PART_ROWS};

/// Returns the tasks that a run did in each pass, and the data files that it wrote.
#[track_caller]
fn run(job: &Job, flags: &str) -> (Vec<u64>, Vec<String>) {
    let before = job.modified("out/data");
    let done = done(&job.run(flags).succeeds().json());
    let written = job.modified("out/data").into_iter().filter(|(name, time)| before.get(name) != Some(time));
    (done, written.map(|(name, _)| name.replace(".parquet", "")).collect())
}

fn finished_job(stages: usize) -> Job {
    let job = Job::with_files(3);
    job.add("g.parquet", 25..40);
    job.deduplicating(stages, "");
    job.run("").succeeds();
    job
}

#[test]
fn only_changed_files_are_signed_and_only_parts_with_other_verdicts_are_written() {
    let job = finished_job(1);
    let check = |flags, signed: u64, written: &[&str], ids| {
        let (done, files) = run(&job, flags);
        assert_eq!((done[0], files), (signed, written.iter().map(|&name| name.to_owned()).collect()));
        job.assert_complete(0..ids);
        job.assert_equals_a_run_from_nothing();
    };
    job.add("last.parquet", 35..45);
    check("", 1, &["last"], 45);
    job.add("a.parquet", 12..15);
    check("", 1, &["a", "f1"], 45);
    job.add("a.parquet", 42..47);
    check("", 1, &["a", "f1", "last"], 47);
    job.add("f2.parquet", 20..25);
    check("", 1, &["f2", "g"], 47);
    job.remove("corpus/a.parquet");
    check("--prune", 0, &["last"], 45);
}

#[test]
fn an_input_that_is_gone_but_not_pruned_keeps_its_keys() {
    let job = finished_job(1);
    let before = job.snapshot();
    fs::rename(job.path("corpus/f2.parquet"), job.path("away")).unwrap();
    let report = job.run("").succeeds().says(&["stale", "f2.parquet"]).json();
    assert_eq!((&report["stale"], &job.manifest()["complete"]), (&json!(["f2.parquet"]), &json!(false)));
    fs::rename(job.path("away"), job.path("corpus/f2.parquet")).unwrap();
    assert_eq!(run(&job, ""), (vec![0, 0, 0, 1], vec!["g".to_owned()]));
    assert!(job.snapshot() == before);
    job.assert_equals_a_run_from_nothing();
}

/// By part, the ids of its rows, and those of them that no earlier row has.
fn model(inputs: &BTreeMap<String, Range<i64>>) -> BTreeMap<String, (Vec<i64>, Vec<i64>)> {
    let (mut seen, mut parts) = (BTreeSet::new(), BTreeMap::new());
    for (name, ids) in inputs {
        let ids = Vec::from_iter(ids.clone());
        let chunks = if ids.is_empty() { vec![&ids[..]] } else { ids.chunks(PART_ROWS).collect() };
        for (index, rows) in chunks.iter().enumerate() {
            let part = if chunks.len() > 1 { format!("{name}-{index:05}") } else { name.clone() };
            parts.insert(part, (rows.to_vec(), rows.iter().copied().filter(|&id| seen.insert(id)).collect()));
        }
    }
    parts
}

#[test]
fn any_sequence_of_changes_equals_a_run_from_nothing() {
    for stages in [1, 2] {
        let (job, mut random) = (Job::new(), fastrand::Rng::with_seed(stages as u64));
        job.deduplicating(stages, "");
        job.add("m.parquet", 60..90);
        let mut inputs = BTreeMap::from([("m".to_owned(), 60..90)]);
        job.run("").succeeds();
        for step in 0..7 {
            let (before, name) = (model(&inputs), random.choice(["a", "b", "x", "y"]).unwrap());
            if inputs.remove(name).is_some() && random.bool() {
                job.remove(&format!("corpus/{name}.parquet"));
            } else {
                let (start, rows) = (random.i64(0..120), random.choice([0, 5, 30, 70]).unwrap());
                job.add(&format!("{name}.parquet"), start..start + rows);
                inputs.insert(name.to_owned(), start..start + rows);
            }
            let after = model(&inputs);
            let is_new = |part: &&String| part.starts_with(name);
            let changed = after.keys().filter(|part| is_new(part) || before[*part] != after[*part]);
            let (done, written) = run(&job, "--prune --force");
            assert_eq!(done[0], after.keys().filter(is_new).count() as u64, "step {step}: {inputs:?}");
            assert_eq!(written, Vec::from_iter(changed.cloned()), "step {step}: {inputs:?}");
            job.assert_complete(BTreeSet::from_iter(inputs.values().cloned().flatten()));
            job.assert_equals_a_run_from_nothing();
        }
    }
}

#[test]
fn lost_scratch_files_are_made_again_and_no_data_file_is() {
    for stages in [1, 2] {
        let job = finished_job(stages);
        fs::remove_dir_all(job.path("out/_rocpipe/passes")).unwrap();
        job.command("verify", "").fails(1).says(&["missing: _rocpipe/passes/sign"]);
        assert_eq!(job.manifest()["complete"], false);
        let (done, written) = run(&job, "");
        assert_eq!((done[0], done[3 * stages], written), (4, 0, vec![]));
        job.assert_complete(0..40);
    }
}

#[test]
fn a_copied_output_goes_on_with_its_keys() {
    let job = finished_job(2);
    fs::rename(job.path("out"), job.path("original")).unwrap();
    assert!(Command::new("cp").arg("-r").args([job.path("original"), job.path("out")]).status().unwrap().success());
    fs::remove_dir_all(job.path("original")).unwrap();
    assert_eq!(run(&job, ""), (vec![0; 7], vec![]));
    job.add("last.parquet", 35..45);
    let (done, written) = run(&job, "");
    assert_eq!((done[0], done[3], written), (1, 1, vec!["last".to_owned()]));
    job.assert_complete(0..45);
}
