//! What a global shuffle needs of disks and of open files.

use std::fs;
use std::process::Command;

use super::fixture::SHUFFLE;
use crate::job::crashes::fill_the_disk_in_each_pass;
use crate::job::fixture::Job;
use crate::job::many_files::count_listings;
use crate::job::passes::check::field;
use crate::support::{Outcome, binary, needed};

#[test]
#[ignore = "needs the right to mount a tmpfs in a namespace of its own"]
fn each_pass_resumes_after_a_full_disk() {
    let job = Job::new();
    job.add("a.parquet", 0..8000);
    job.pipeline("", "", &format!("{SHUFFLE}\nmix = {{ column = 'id' }}"));
    fill_the_disk_in_each_pass(&job, &["count", "scatter", "write"]);
    job.assert_complete(0..8000);
}

#[test]
#[ignore = "needs ROCPIPE_TEST_FILTER_DATA, ROCPIPE_TEST_TOKENIZERS and an optimised build"]
fn the_scratch_estimate_is_near_the_real_size_on_real_text() {
    let tokenizer = needed("ROCPIPE_TEST_TOKENIZERS").join("gpt2.json");
    let stage = format!("[[stage]]\nop = 'tokenize'\ninput = 'text'\noutput = 'input_ids'\ntokenizer = {tokenizer:?}");
    for mix in [None, Some("tokens = '1M'"), Some("")] {
        let job = Job::new();
        for (table, name) in [("a", "speeches.parquet"), ("b", "mails.parquet")] {
            let real = fs::read(needed("ROCPIPE_TEST_FILTER_DATA").join(name)).unwrap();
            job.write(&format!("corpus/{table}/{name}"), real);
        }
        mix.map_or_else(|| job.pipeline("", &stage, SHUFFLE), |mix| job.mixing(&stage, mix));
        job.edit_pipeline("[output]", "[output]\ncolumns = ['input_ids']");
        let (estimates, report) = (field(&job, "scratch_bytes"), job.run("").succeeds().json());
        let scatter = job.passes().len() - 2;
        let real = report["passes"][scatter]["bytes_written"].as_f64().unwrap();
        let ratio = estimates[scatter].as_f64().unwrap() / real;
        assert!((0.85..1.5).contains(&ratio), "{mix:?}: {estimates} against {real}");
    }
}

#[test]
fn check_says_how_much_scratch_space_each_pass_needs() {
    let job = Job::mixed();
    let shown = job.rocpipe(&["check", "pipeline.toml", "--device", "cpu"]).succeeds().stdout;
    let line = |pass: &str| shown.lines().find(|line| line.starts_with(&format!("  {pass} "))).unwrap();
    assert!(line("count").ends_with("of scratch, kept") && line("scatter").ends_with("removed afterwards"), "{shown}");
    let (estimate, report) = (field(&job, "scratch_bytes")[2].as_f64().unwrap(), job.run("").succeeds().json());
    let ratio = estimate / report["passes"][2]["bytes_written"].as_f64().unwrap();
    assert!((0.7..1.5).contains(&ratio), "{ratio}");
}

#[test]
fn many_inputs_go_to_many_files_with_few_open_and_one_scratch_file_each() {
    let job = Job::with_files(100);
    job.pipeline("", "", "shuffle = { seed = 1, scope = 'global', files = 70 }");
    for (pass, scratch_files) in [("scatter", 100), ("write", 0)] {
        let script = format!("ulimit -n 64 && exec \"$0\" run pipeline.toml --device cpu --threads 2 --pass {pass}");
        let output = Command::new("sh").args(["-c", &script, &binary()]).current_dir(job.path("")).output();
        Outcome::from(output.unwrap()).exited(0);
        assert_eq!(job.scattered().len(), scratch_files);
    }
    job.assert_complete(0..1000);
}

#[test]
fn more_inputs_and_files_take_no_more_listings() {
    let listings = |files| {
        let job = Job::with_files(files);
        job.pipeline("", "", &format!("shuffle = {{ seed = 1, scope = 'global', files = {files} }}"));
        let mut listings = Vec::from(["run", "run", "verify"].map(|it| count_listings(job.command(it, ""), 0)));
        job.add("new.parquet", 1000..1010);
        listings.push(count_listings(job.run(""), 0));
        job.edit_pipeline("seed = 1", "seed = 2");
        listings.push(count_listings(job.run("--overwrite"), 0));
        listings
    };
    // Removing a part's old record may take a listing of its own, as the records' random names fall.
    let (many, few) = (listings(12), listings(2));
    assert!(many.iter().zip(&few).all(|(many, few)| *many <= few + 1), "{many:?} against {few:?}");
}
