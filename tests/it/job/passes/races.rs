//! Two runs in one folder, with one of them paused in the commit of a task.

use super::done;
use crate::job::fixture::{Job, OVERTAKEN};

const TASK_STEPS: [&str; 3] = ["sealed", "checked", "published"];

/// Two parts, which have five ids in common.
fn job() -> Job {
    let job = Job::with_files(1);
    job.add("f1.parquet", 5..20);
    job.deduplicating(1, "");
    job
}

#[test]
fn of_two_attempts_at_a_task_the_first_record_wins() {
    for (earlier, step) in
        [&[][..], &["sign"], &["sign", "match"]].into_iter().flat_map(|it| TASK_STEPS.map(|step| (it, step)))
    {
        let job = job();
        earlier.iter().for_each(|pass| _ = job.run(&format!("--pass {pass}")).succeeds());
        let slow = job.paused_at(step, "--threads 1");
        job.run("").succeeds();
        let (scratch, written) = (job.contents("out/_rocpipe/passes"), job.snapshot());
        slow.resume().exited(0);
        assert!(job.contents("out/_rocpipe/passes") == scratch, "{earlier:?} {step}");
        assert!(job.snapshot() == written, "{earlier:?} {step}");
        job.assert_complete(0..20);
    }
}

#[test]
fn a_run_whose_links_another_has_used_up_goes_on() {
    let job = job();
    ["sign", "match"].iter().for_each(|pass| _ = job.run(&format!("--pass {pass}")).succeeds());
    let slow = job.paused_at("claimed", "");
    job.run("--pass cluster").succeeds();
    assert_eq!(done(&slow.resume().exited(0).json()), [0, 0, 0, 2]);
    job.assert_complete(0..20);
}

#[test]
fn a_run_whose_verdicts_another_has_replaced_stops_and_says_so() {
    let job = job();
    job.deduplicating(1, "on_error = 'skip'");
    ["sign", "match", "cluster"].iter().for_each(|pass| _ = job.run(&format!("--pass {pass}")).succeeds());
    let slow = job.paused_at("claimed", "");
    job.add("a.parquet", 15..25);
    job.run("").succeeds();
    slow.resume().exited(0).says(&[OVERTAKEN, "passes/cluster/", "another run"]);
    job.assert_complete(0..25);
}

#[test]
fn an_input_that_gains_rows_after_it_was_signed_is_not_taken_for_a_damaged_scratch_file() {
    let (job, line) = (Job::new(), |id| format!("{{\"id\":{id},\"text\":\"{id}\"}}\n"));
    job.deduplicating(1, "");
    // Both versions have one size, so that reading the second as the first gives whole rows.
    job.write("corpus/a.jsonl", " ".repeat(line(1).len()) + &line(0));
    job.run("--pass sign").succeeds();
    let slow = job.paused_at("recorded", "");
    job.write("corpus/a.jsonl", line(0) + &line(1));
    slow.resume().exited(1).says(&["a.jsonl", "changed while it was read"]);
    job.run("").succeeds();
    job.assert_complete(0..2);
}

#[test]
fn a_slow_run_commits_nothing_by_verdicts_that_another_has_replaced() {
    for step in ["sealed", "recorded", "checked", "cleared"] {
        let job = job();
        job.run("").succeeds();
        job.remove("out/data/f1.parquet");
        let slow = job.paused_at(step, "");
        job.add("a.parquet", 15..25);
        job.run("").succeeds();
        let written = job.snapshot();
        slow.resume().exited(0).says(&[OVERTAKEN, "another run"]);
        assert!(job.snapshot() == written, "{step}");
        job.assert_complete(0..25);
    }
}

#[test]
fn verdicts_that_are_replaced_during_a_commit_are_noticed_while_the_dataset_is_incomplete() {
    let outcomes = [("sealed", 1, "another run has made the passes anew"), ("checked", 0, "duplicates changed during")];
    for (step, code, message) in outcomes {
        let job = job();
        job.run("").succeeds();
        job.remove("out/data/f1.parquet");
        let slow = job.paused_at(step, "");
        job.add("a.parquet", 15..25);
        ["sign", "match", "cluster"].iter().for_each(|pass| _ = job.run(&format!("--pass {pass}")).succeeds());
        slow.resume().exited(code).says(&[message, "run again"]);
        assert!(!job.is_complete(), "{step}");
        assert_eq!(done(&job.run("").succeeds().json()), [0, 0, 0, 2]);
        job.assert_complete(0..25);
    }
}

#[test]
fn verdicts_that_a_slow_run_makes_for_older_inputs_are_not_used() {
    for (job, late) in [(job(), "a.parquet"), (Job::mixed(), "a/e.parquet")] {
        let slow = job.paused_at("sealed", "--threads 1");
        job.add(late, 15..45);
        job.run("").succeeds();
        let written = job.snapshot();
        slow.resume().exited(0);
        assert!(job.snapshot() == written && job.is_complete(), "{late}");
        job.assert_equals_a_run_from_nothing();
    }
}

#[test]
fn a_slow_run_keeps_the_keys_of_a_file_that_it_has_not_listed() {
    let job = job();
    job.run("").succeeds();
    let slow = job.paused_at("manifest", "");
    job.add("late.parquet", 15..25);
    job.run("--pass sign").succeeds();
    slow.resume().exited(0);
    assert_eq!(done(&job.run("").succeeds().json())[0], 0);
    job.assert_complete(0..25);
}

#[test]
fn overwriting_removes_the_scratch_files_of_the_other_pipeline() {
    let job = job();
    job.change_pipeline();
    job.run("").succeeds();
    for stages in [2, 1, 0] {
        if stages == 0 {
            job.change_pipeline()
        } else {
            job.deduplicating(stages, "")
        }
        job.run("").fails(2).says(&["different pipeline"]);
        job.run("--overwrite").succeeds();
        job.assert_equals_a_run_from_nothing();
    }
    assert_eq!(job.files("out/_rocpipe/passes"), [""; 0]);
}

#[test]
fn keys_are_not_given_up_without_overwrite() {
    let job = job();
    job.run("--pass sign").succeeds();
    job.change_pipeline();
    job.run("").fails(2).says(&["different pipeline"]);
}

#[test]
fn a_pipeline_that_was_overwritten_in_a_pass_leaves_nothing() {
    let pipelines: [fn(&Job); 2] = [Job::change_pipeline, |job| job.deduplicating(2, "")];
    for (write_pipeline, step) in pipelines.into_iter().flat_map(|it| TASK_STEPS.map(|step| (it, step))) {
        let job = job();
        let old = job.paused_at(step, "--threads 1");
        write_pipeline(&job);
        job.run("--overwrite").succeeds();
        let written = job.modified("out/data");
        old.resume().exited(1).says(&["took over"]);
        assert_eq!(job.manifest()["complete"], true, "{step}");
        // The task that was past its check has left a result, which no one uses and the next run removes.
        job.run("").succeeds();
        assert_eq!(job.modified("out/data"), written, "{step}");
        job.assert_equals_a_run_from_nothing();
    }
}
