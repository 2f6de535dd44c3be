//! The cost of a run grows linearly with the number of files.
//!
//! Listing a folder is the one call whose cost grows with the dataset. So the tests count listings in the debug log, and
//! check that more files cause no more of them.

use super::fixture::Job;
use crate::support::Rocpipe;

pub fn count_listings(command: Rocpipe, exit_code: i32) -> usize {
    let log = command.env("ROCPIPE_LOG", "rocpipe::store=debug").finish().exited(exit_code).stderr;
    let listings = log.matches("listed a folder").count();
    assert!(listings > 0, "the log shows no listing:\n{log}");
    listings
}

/// The number of listings in each kind of run, over `files` inputs of `rows` rows.
fn listings_of_each_kind_of_run(files: i64, rows: i64) -> Vec<(&'static str, usize)> {
    let job = Job::new();
    let write_inputs =
        |rows| (0..files).for_each(|file| job.add(&format!("f{file}.parquet"), file * rows..(file + 1) * rows));
    write_inputs(rows);
    let mut listings = vec![("first run", count_listings(job.run(""), 0)), ("no-op", count_listings(job.run(""), 0))];

    job.change_pipeline();
    listings.push(("overwrite", count_listings(job.run("--overwrite"), 0)));
    write_inputs(rows + 1);
    listings.push(("changed inputs", count_listings(job.run(""), 0)));
    job.assert_complete(0..files * (rows + 1));

    (1..files).for_each(|file| job.remove(&format!("corpus/f{file}.parquet")));
    listings.push(("prune", count_listings(job.run("--prune --force"), 0)));
    job.assert_complete(0..rows + 1);
    assert_eq!(job.files("out/_rocpipe/records").len(), job.outputs().len());
    listings
}

#[test]
fn redoing_or_pruning_more_files_takes_no_more_listings() {
    // Inputs of one part, then of two.
    for rows in [10, 60] {
        assert_eq!(listings_of_each_kind_of_run(20, rows), listings_of_each_kind_of_run(2, rows), "{rows} rows");
    }
}

#[test]
fn redoing_damaged_files_takes_no_listing_for_each() {
    let [many, few] = [20, 2].map(|files| {
        let job = Job::with_files(files);
        job.run("").succeeds();
        for name in job.outputs() {
            job.overwrite_keeping_mtime(&format!("out/data/{name}"), 30, b"rot");
        }
        job.command("verify", "--sample 0").fails(1);
        let listings = count_listings(job.run(""), 0);
        job.assert_complete(0..files * 10);
        listings
    });
    assert_eq!(many, few);
}

#[test]
fn foreign_files_share_the_listings_of_their_record_folders() {
    let job = Job::with_files(1);
    job.run("").succeeds();
    (0..1000).for_each(|file| _ = job.write(&format!("out/data/theirs-{file}.parquet"), ""));
    // There are 256 record folders, and a few other folders to list.
    assert!(count_listings(job.command("check", ""), 0) < 256 + 10);
}
