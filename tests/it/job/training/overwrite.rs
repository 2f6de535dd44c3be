//! Another pipeline, or a wider schema, takes over the folder.

use arrow_schema::DataType;

use super::fixture::SHUFFLE;
use crate::job::fixture::Job;
use crate::job::passes::done;
use crate::job::widening::{add, drifting_job, type_of_x};

#[test]
fn overwriting_goes_to_and_from_a_job_with_no_shuffle_or_split() {
    let job = Job::shuffled();
    job.run("--pass scatter").succeeds();
    for output in ["", SHUFFLE, "split = { validation = 0.2 }", SHUFFLE, ""] {
        job.pipeline("", "", output);
        job.run("").fails(2).says(&["different pipeline"]);
        job.run("--overwrite").succeeds();
        job.assert_equals_a_run_from_nothing();
    }
}

#[test]
fn other_weights_keep_the_results_of_dedup_and_count() {
    let job = Job::mixed();
    job.edit_pipeline("[output]", "[[stage]]\nop = 'dedup'\ninput = 'text'\nmethod = 'exact'\n[output]");
    let job = job.finished();
    job.edit_pipeline("'corpus/a'\nweight = 1", "'corpus/a'\nweight = 3");
    job.run("").fails(2).says(&["different pipeline", "weight"]);
    assert_eq!(done(&job.run("--overwrite").succeeds().json())[..6], [0, 0, 0, 0, 1, 4]);
    job.assert_equals_a_run_from_nothing();
}

#[test]
fn a_mix_that_cannot_be_drawn_keeps_the_counts_and_the_old_dataset() {
    let job = Job::mixed();
    job.edit_pipeline("tokens = 140", "tokens = 9000");
    job.run("").fails(2).says(&["max_epochs", "`split` and `too_long`"]);
    job.edit_pipeline("tokens = 9000", "tokens = 140");
    assert_eq!(done(&job.run("").succeeds().json())[..2], [0, 1]);

    let before = job.modified("out");
    job.edit_pipeline("tokens = 140", "tokens = 9000");
    ["check", "run"].iter().for_each(|it| _ = job.command(it, "--overwrite").fails(2).says(&["max_epochs"]));
    assert_eq!(job.modified("out"), before);
}

#[test]
fn the_schema_is_widened_in_the_middle_of_a_pass_and_after_the_dataset_was_complete() {
    for mix in ["", "mix = { column = 'id' }"] {
        let job = drifting_job();
        job.pipeline("", "", &format!("{SHUFFLE}\n{mix}"));
        job.run("--threads 1").succeeds().says(&["is widened"]);
        assert_eq!((type_of_x(&job), job.scattered().len()), (Some(DataType::Float64), 0));
        job.assert_complete(0..15);

        add(&job, "g", 15..18, "1,\"new\":true");
        job.run("").fails(1).says(&["would have to change for `new`", "was complete"]);
        assert_eq!(job.ids(), Vec::from_iter(0..15));
        job.run("--overwrite").succeeds();
        job.assert_complete(0..18);
    }
}
