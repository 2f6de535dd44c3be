//! Inputs that cannot be read, and are repaired later. Until then their rows are no one's originals.

use std::fs;
use std::os::unix::fs::symlink;

use parquet::file::reader::{FileReader, SerializedFileReader};

use super::done;
use crate::job::fixture::Job;

const NAME: &str = "corpus/b.parquet";

type Spoil = fn(&Job);

pub fn cut_footer(job: &Job) {
    job.write(NAME, &fs::read(job.path(NAME)).unwrap()[..500]);
}

/// Spoils the second of the file's three parts.
pub fn damage_the_middle(job: &Job) {
    let reader = SerializedFileReader::new(fs::File::open(job.path(NAME)).unwrap()).unwrap();
    job.overwrite_keeping_mtime(NAME, reader.metadata().row_group(1).column(1).byte_range().0, &[0xFF; 16]);
}

pub fn dangle(job: &Job) {
    job.remove(NAME);
    symlink("nowhere", job.path(NAME)).unwrap();
}

/// The ids 0 to 119 of `b.parquet` come first. Later files have 0 to 9 again, and 60 to 69.
fn job(stages: usize, input: &str) -> Job {
    let job = Job::with_files(1);
    job.add("a.parquet", 120..130);
    job.add("b.parquet", 0..120);
    job.add("g.parquet", 60..70);
    job.deduplicating(stages, input);
    job
}

fn repair(job: &Job) {
    job.remove(NAME);
    job.add("b.parquet", 0..120);
    job.run("").succeeds();
    job.assert_complete(0..130);
    job.assert_equals_a_run_from_nothing();
}

#[test]
fn under_fail_nothing_is_written_until_the_input_is_repaired() {
    for spoil in [cut_footer, damage_the_middle, dangle] {
        let job = job(1, "");
        spoil(&job);
        job.run("").fails(1).says(&["b.parquet"]);
        assert_eq!(job.outputs(), [""; 0]);
        repair(&job);
    }
}

#[test]
fn under_skip_no_shard_waits_for_what_cannot_be_read() {
    let others = || (0..10).chain(60..70).chain(120..130).collect();
    let cases: [(Spoil, usize, Vec<i64>); 4] = [
        (cut_footer, 2, others()),
        (dangle, 2, others()),
        (damage_the_middle, 1, (0..50).chain(60..70).chain(100..130).collect()),
        (damage_the_middle, 2, (0..50).chain(60..70).chain(100..130).collect()),
    ];
    for (spoil, stages, ids) in cases {
        let job = job(stages, "on_error = 'skip'");
        spoil(&job);
        for (pass, ..) in job.passes() {
            let outcomes = ["0/2", "1/2"].map(|shard| job.run(&format!("--pass {pass} --shard {shard}")).finish());
            let failed = outcomes.iter().filter(|outcome| outcome.code == Some(1) && outcome.stderr.contains(NAME));
            assert!(failed.count() == 1 || !["sign", "write"].contains(&&*pass), "{pass}: {outcomes:#?}");
        }
        assert_eq!((job.ids(), &job.manifest()["pending"][0]), (ids, &"b.parquet".into()));
        assert_eq!(done(&job.run("").fails(1).says(&[NAME]).json()), vec![0; 3 * stages + 1]);
        job.command("verify", "").fails(1).says(&["unreadable: b.parquet"]);
        repair(&job);
    }
}

#[test]
fn a_part_that_could_not_be_read_is_tried_again_although_its_file_seems_the_same() {
    let job = job(2, "on_error = 'skip'");
    let intact = fs::read(job.path(NAME)).unwrap();
    damage_the_middle(&job);
    job.run("").fails(1);
    job.overwrite_keeping_mtime(NAME, 0, &intact);
    let done = done(&job.run("").succeeds().json());
    assert_eq!((done[0], done[6]), (1, 2));
    job.assert_complete(0..130);
    job.assert_equals_a_run_from_nothing();
}
