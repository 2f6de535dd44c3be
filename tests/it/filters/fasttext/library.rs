//! Comparisons with fastText's own C++ code, on real text. `library.py` prepares the folder and checks the output.

use std::fs;

use super::pipeline;
use crate::gpu::double;
use crate::support::{Scratch, needed, repository};

/// `models` is the script's name for a set of them, and `megabytes` is the amount of text.
fn compare(models: &str, megabytes: &str, devices: &[&str]) {
    let (scratch, script) = (Scratch::new(), repository("tests/it/filters/fasttext/library.py"));
    let [corpus, data] = ["ROCPIPE_TEST_CORPUS", "ROCPIPE_TEST_FILTER_DATA"].map(needed);
    scratch.python(&script, &["prepare", models, megabytes, corpus.to_str().unwrap(), data.to_str().unwrap()]);
    let pipeline = pipeline(&fs::read_to_string(scratch.path("stages.toml")).unwrap());
    for device in devices {
        scratch.run_on(device, &pipeline).afresh().envs(double::environment(64)).succeeds();
        println!("on {device}:\n{}", scratch.python(&script, &["compare"]).stdout);
    }
}

#[test]
#[ignore = "needs Python with fasttext, ROCPIPE_TEST_CORPUS and ROCPIPE_TEST_FILTER_DATA"]
fn languages_equal_the_librarys() {
    compare("languages", "3", &["cpu"]);
    compare("languages", "0.2", &["hip"]);
}

#[test]
#[ignore = "needs Python with fasttext, ROCPIPE_TEST_CORPUS and ROCPIPE_TEST_FILTER_DATA"]
fn trained_models_of_every_kind_equal_the_librarys() {
    compare("trained", "0.06", &["cpu", "hip"]);
}
