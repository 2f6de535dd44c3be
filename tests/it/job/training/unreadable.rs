//! Bad rows and unreadable inputs under `on_error = "skip"`.

use std::fs;

use super::fixture::SHUFFLE;
use crate::job::fixture::Job;
use crate::job::passes::done;
use crate::job::passes::unreadable::{cut_footer, damage_the_middle, dangle};

/// `b.parquet` has three parts.
fn job(mix: &str) -> Job {
    let job = Job::new();
    job.add("a.parquet", 120..130);
    job.add("b.parquet", 0..120);
    job.pipeline("on_error = 'skip'", "", &format!("{SHUFFLE}\n{mix}"));
    job
}

fn repair(job: &Job) -> Vec<u64> {
    job.remove("corpus/b.parquet");
    job.add("b.parquet", 0..120);
    let tasks = done(&job.run("").succeeds().json());
    job.assert_equals_a_run_from_nothing();
    tasks
}

#[test]
fn no_shard_waits_for_a_new_input_that_cannot_be_read() {
    for spoil in [cut_footer, damage_the_middle, dangle] {
        let job = job("");
        spoil(&job);
        (0..4).for_each(|round| _ = job.run(&format!("--shard {}/2", round % 2)).finish());
        assert!(job.ids().ends_with(&Vec::from_iter(120..130)) && !job.is_complete());
        job.run("").fails(1).says(&["b.parquet"]);
        assert_eq!(repair(&job)[0], 3, "a.parquet is not read again");
    }
}

#[test]
fn the_old_files_stay_while_an_input_that_they_have_rows_of_cannot_be_read() {
    for (spoil, mix) in [cut_footer, dangle].into_iter().zip(["", "mix = { column = 'id' }"]) {
        let job = job(mix).finished();
        let written = job.modified("out/data");
        spoil(&job);
        let report = job.run("").fails(1).says(&["b.parquet"]).json();
        assert_eq!((report["stale"].as_array().unwrap().len(), job.is_complete()), (written.len(), false));
        repair(&job);
        assert_eq!(job.modified("out/data"), written);
    }
}

#[test]
fn a_mix_takes_new_inputs_while_one_part_stays_unreadable() {
    let job = job("mix = { column = 'id', tokens = 3000 }");
    damage_the_middle(&job);
    job.run("").fails(1);
    job.add("c.parquet", 130..170);
    job.run("").fails(1).says(&["b.parquet"]);
    assert!(job.ids().last() >= Some(&130));
    repair(&job);
}

#[test]
fn each_input_table_has_its_own_on_error() {
    let job = Job::mixed();
    job.edit_pipeline("name = 'b'", "name = 'b'\non_error = 'skip'");
    ["a", "b"].iter().for_each(|table| _ = job.write(&format!("corpus/{table}/cut.parquet"), "PAR1"));
    job.run("").fails(1).says(&["a/cut.parquet"]);
    assert_eq!(job.outputs(), [""; 0]);
    job.remove("corpus/a/cut.parquet");
    job.run("").fails(1).says(&["b/cut.parquet"]);
    let written = job.modified("out/data");
    job.remove("corpus/b/cut.parquet");
    assert_eq!((job.counts(""), job.modified("out/data")), ((0, 4), written));
    job.assert_equals_a_run_from_nothing();
}

#[test]
fn bad_rows_are_listed_once_and_for_as_long_as_their_input_is_there() {
    for mix in ["", "mix = { column = 'id' }"] {
        let job = job(mix);
        let line = |id| format!("{{\"id\":{id},\"text\":\"row\"}}\n");
        let write = |name: &str, id| job.write(&format!("corpus/{name}.jsonl"), line(id) + "{cut\n" + &line(id + 1));
        [("c", 130), ("d", 132), ("e", 134)].into_iter().for_each(|(name, id)| _ = write(name, id));
        job.run("").succeeds().says(&["bad rows were dropped"]);
        job.assert_complete(0..136);
        assert_eq!(job.manifest()["bad_rows"], 3);

        let lists = || job.files("out/_rocpipe/bad_rows");
        job.remove("corpus/e.jsonl");
        job.run("--prune").succeeds();
        assert_eq!(lists(), ["c.jsonl", "d.jsonl"]);
        job.remove("corpus/d.jsonl");
        job.edit_pipeline("seed = 1", "seed = 2");
        job.run("--overwrite").succeeds();
        assert_eq!(lists(), ["c.jsonl"]);
        assert_eq!(fs::read_to_string(job.path("out/_rocpipe/bad_rows/c.jsonl")).unwrap().lines().count(), 1);
    }
}
