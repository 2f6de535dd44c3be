//! What is stale, and what is written again, when inputs change.

use std::fs;

use serde_json::json;

use super::fixture::SHUFFLE;
use crate::job::fixture::Job;
use crate::job::passes::done;

fn data_files(job: &Job) -> Vec<String> {
    job.outputs().iter().map(|name| format!("data/{name}")).collect()
}

#[test]
fn a_complete_dataset_has_no_scattered_files_and_a_rerun_writes_nothing() {
    for job in [Job::shuffled().finished(), Job::mixed().finished()] {
        assert_eq!((job.scattered().len(), job.is_complete()), (0, true));
        let before = job.modified("out");
        for flags in ["", "--overwrite", "--prune"] {
            assert_eq!(job.counts(flags), (0, 4));
        }
        job.command("verify", "").succeeds();
        assert_eq!(job.command("check", "").succeeds().json()["to_do"], json!([]));
        assert_eq!(job.modified("out"), before);
    }
}

#[test]
fn a_folder_that_is_copied_after_any_pass_goes_on_from_there() {
    let job = Job::mixed();
    for (index, (pass, ..)) in job.passes().into_iter().enumerate() {
        job.run(&format!("--pass {pass}")).succeeds();
        let copy = format!("after-{pass}");
        job.contents("out").iter().for_each(|(name, bytes)| _ = job.write(&format!("{copy}/{name}"), bytes));
        let report = job.run(&format!("--output {copy}")).succeeds().json();
        assert_eq!((done(&report)[..=index].iter().sum(), &report["complete"]), (0u64, &json!(true)), "{pass}");
    }
    assert!(job.contents("after-scatter/data") == job.contents("out/data"));
}

#[test]
fn a_new_or_changed_input_makes_every_data_file_stale() {
    for (name, ids, all) in [("h.parquet", 90..150, 0..150), ("g.parquet", 20..40, 0..40)] {
        let job = Job::shuffled().finished();
        job.add(name, ids);
        assert_eq!(job.problems("stale"), data_files(&job));
        assert_eq!((job.is_complete(), &job.manifest()["stale"]), (false, &json!(job.outputs())));
        job.run("").succeeds();
        job.assert_complete(all);
        assert_eq!(
            job.files("out/_rocpipe/records").len(),
            job.outputs().len() + if name == "g.parquet" { 3 } else { 6 }
        );
        job.assert_equals_a_run_from_nothing();
    }
}

#[test]
fn an_input_that_is_only_touched_has_no_data_file_written_again() {
    for (job, name, ids) in [(Job::shuffled(), "f0.parquet", 0..10), (Job::mixed(), "b/f.parquet", 100..110)] {
        let before = job.finished();
        let (job, written) = (&before, before.modified("out/data"));
        job.add(name, ids);
        assert_eq!((job.counts(""), job.modified("out/data")), ((0, 4), written));
        job.assert_equals_a_run_from_nothing();
    }
}

#[test]
fn a_mix_counts_only_the_new_input() {
    let job = Job::mixed().finished();
    job.add("b/h.parquet", 120..130);
    assert_eq!(done(&job.run("").succeeds().json())[..3], [1, 1, 5]);
    job.assert_equals_a_run_from_nothing();
}

#[test]
fn nothing_is_written_without_an_input_that_is_gone_until_it_is_pruned() {
    for (job, name) in [(Job::shuffled().finished(), "f1.parquet"), (Job::mixed().finished(), "b/g.parquet")] {
        let (path, written) = (job.path("corpus").join(name), job.modified("out/data"));
        fs::rename(&path, job.path("away")).unwrap();
        job.command("check", "").succeeds().says(&["inputs that are gone", name]);
        let report = job.run("").succeeds().says(&["--prune", name]).json();
        assert_eq!((done(&report).iter().sum(), job.is_complete()), (0u64, false));
        assert!(data_files(&job).iter().all(|file| job.problems("stale").contains(file)));

        // It comes back, as after a missing mount.
        fs::rename(job.path("away"), &path).unwrap();
        assert_eq!(done(&job.run("").succeeds().json()).iter().sum::<u64>(), 0);
        assert_eq!((job.is_complete(), job.modified("out/data")), (true, written));

        fs::remove_file(path).unwrap();
        assert_eq!(job.command("check", "--prune").succeeds().json()["to_do"].as_array().unwrap().len(), 3);
        assert_eq!(job.run("--prune").succeeds().json()["files_pruned"], 1);
        job.assert_equals_a_run_from_nothing();
    }
}

#[test]
fn pruning_most_inputs_needs_force() {
    let job = Job::shuffled().finished();
    ["f1", "g"].iter().for_each(|name| job.remove(&format!("corpus/{name}.parquet")));
    job.run("--prune").fails(2).says(&["2 of the shuffle's inputs", "--force"]);
    assert_eq!(job.ids(), Vec::from_iter(0..90));
    job.run("--prune --force").succeeds();
    job.assert_complete(0..10);
}

#[test]
fn only_the_splits_whose_rows_changed_are_written_and_surplus_files_go() {
    let job = Job::with_files(1);
    job.pipeline("", "", &format!("{SHUFFLE}\nsplit_by = 'id'"));
    let held_out = |job: &Job| job.files("out/data/validation").len();
    job.add("g.parquet", 10..90);
    let job = job.finished();
    // A file of the held-out rows alone doubles their share, and so their number of files.
    job.copy("out/data/validation/part-00000.parquet", "corpus/h.parquet");
    job.copy("corpus/h.parquet", "corpus/i.parquet");
    let train = job.modified("out/data/train");
    job.run("").succeeds();
    assert!(held_out(&job) > 1);
    ["h", "i"].iter().for_each(|name| job.remove(&format!("corpus/{name}.parquet")));
    job.run("--prune").succeeds();
    assert_eq!((held_out(&job), job.modified("out/data/train")), (1, train));
    job.assert_complete(0..90);
}

#[test]
fn without_a_global_shuffle_an_input_has_its_own_file_in_each_split() {
    let job = Job::with_files(3);
    job.pipeline("", "", "split = { validation = 0.2 }");
    let job = job.finished();
    job.add("f1.parquet", 10..15);
    assert_eq!(job.problems("stale"), ["data/train/f1.parquet", "data/validation/f1.parquet"]);
    job.remove("out/data/validation/f0.parquet");
    job.remove("corpus/f2.parquet");
    assert_eq!(job.counts("--prune"), (2, 0));
    job.assert_complete(0..15);
}
